"""`config show` and `config set`."""

import io
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomlkit
from dotenv.parser import parse_stream
from pydantic import BaseModel, SecretStr, ValidationError
from pydantic_core import to_jsonable_python

from threadhand.errors import UsageProblem
from threadhand.settings import loading
from threadhand.settings.keys import KEYS, KNOWN_VARIABLES, PLATFORM_VARIABLES, PREFIX, dotted, from_text, type_at
from threadhand.settings.loading import Layer
from threadhand.settings.secrets import SECRET_NAME, URL_SECRET, configured_secrets
from threadhand_tools.atomic import write_atomically
from threadhand_tools.locks import try_lock

MASK = "********"
NEW_CONFIG = """\
# Threadhand's settings. `threadhand config show` lists them all; `threadhand config set KEY VALUE` changes one.
# Keys and tokens belong in .env, beside this file.

"""


def describe(flags: Mapping[str, object] = {}) -> list[tuple[str, str, str]]:
    """Every key with its value and origin, secrets masked."""
    settings, layers = loading.load_with_layers(flags, os.environ)
    secrets = configured_secrets(settings)
    rows = [("home", str(settings.home), "THREADHAND_HOME" if os.environ.get("THREADHAND_HOME") else "default")]
    for key in KEYS:
        for path, value in _leaves((key,), getattr(settings, key)):
            origin = loading.origin_of(path, layers) or "default"
            rows.append((dotted(path), _shown(path[-1], value, secrets), origin))
    for name in KNOWN_VARIABLES:
        if value := settings.environ.get(name):
            origin = "the environment" if os.environ.get(name) else str(settings.home / ".env")
            rows.append((name, _shown(name, value, secrets), origin))
    return rows


def set_value(home: Path, key: str, text: str) -> str:
    """Saves one setting, or with empty text removes it. Returns a line for the person."""
    key, text = key.strip(), text.strip()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Without the lock, one of two simultaneous changes would be lost.
        with try_lock(home, block=True):
            return _set(home, key, text)
    except OSError as error:
        raise UsageProblem(f"Cannot save {key} in {home}: {error.strerror}.") from None


def _set(home: Path, key: str, text: str) -> str:
    name = loading.variable_name(key)
    is_setting = name.startswith(PREFIX) or name.lower() in KEYS
    if name in PLATFORM_VARIABLES or (not is_setting and re.fullmatch(r"[A-Z\d_]+_(KEY|TOKEN)", name)):
        return _set_token(home, name, text)
    return _set_setting(home, _key_path(name), text)


def _set_token(home: Path, name: str, text: str) -> str:
    if re.search(r"\s", text):
        raise UsageProblem(f"{name} cannot hold spaces or line breaks. Paste the value alone.")
    _save_variable(home, name, text)
    return _report(name, text, home / ".env", _set_outside(name))


def _key_path(name: str) -> list[str]:
    """Splits a dotted key. A part with a dot in it is quoted, as in TOML: `models."gpt-4.1".model`."""
    parts = re.findall(r'"[^"]+"|[^.]+', name.removeprefix(PREFIX))
    first, *rest = [part.strip('"') for part in parts] or [""]
    return [first.lower().replace("-", "_"), *rest]


def _set_setting(home: Path, path: list[str], text: str) -> str:
    key, variable = dotted(path), PREFIX + path[0].upper()
    is_secret = type_at(path, "config set") is SecretStr or URL_SECRET.search(text) is not None
    saved = loading.parse_dotenv(loading.read_text(home / ".env"), home / ".env")
    overriding = _set_outside(variable)

    # A secret goes to .env. So does a value that .env already holds, since .env overrides config.toml.
    if len(path) == 1 and (is_secret or saved.get(variable)):
        change = [Layer("config set", {key: from_text(path, text, "config set")})] if text else []
        _check(home, path, change, saved)
        _save_variable(home, variable, text)
        if not text and (home / "config.toml").exists():
            _save_config(home, path, None, saved)
        return _report(key, text, home / ".env", overriding)
    if not overriding and saved.get(variable):
        overriding = f"{variable} in .env"
    if path[0] == "models" and path[2:] == ["api_key"]:
        _save_model_key(home, path, text, saved)
        return _report(key, text, home / ".env", overriding)
    _save_config(home, path, from_text(path, text, "config set") if text else None, saved)
    return _report(key, text, home / "config.toml", overriding)


def _save_model_key(home: Path, path: list[str], text: str, saved: dict[str, str]) -> None:
    """The key of a model in `models` goes to a variable in .env, and config.toml only names that variable."""
    variable = re.sub(r"\W", "_", f"MODEL_{path[1]}_API_KEY", flags=re.ASCII).upper()
    _save_variable(home, variable, text)
    _save_config(home, path, None, saved)
    if text or variable in saved:
        _save_config(home, [*path[:2], "api_key_env"], variable if text else None, saved)


def _set_outside(variable: str) -> str:
    return f"{variable} in the environment" if os.environ.get(variable) else ""


def _report(key: str, text: str, file: Path, overriding: str) -> str:
    line = f"Saved {key} in {file}." if text else f"Removed {key} from {file}."
    return f"{line} But {overriding} overrides it." if overriding else line


def _check(home: Path, path: list[str], layers: list[Layer], saved: dict[str, str]) -> None:
    """Refuses a bad value at `path`. A fault in another setting, or a table that is still incomplete, is let pass."""
    # These two are checked against each other, and either may be in .env.
    others = {name: text for name, text in saved.items() if name in (f"{PREFIX}COMPACT_AT", f"{PREFIX}COMPACT_KEEP")}
    layers = [*loading.variable_layers(others, ".env"), *layers]
    try:
        loading.validate(layers, home, {})
    except ValidationError as error:
        for fault in loading.faults(error):
            place = list(fault["loc"])
            is_bad_value = place[: len(path)] == path
            is_bad_table_name = place == [*path[:2], "[key]"]
            conflicts_with_another = not place and path[0] in fault["msg"]
            if is_bad_value or is_bad_table_name or conflicts_with_another:
                raise UsageProblem(f"{loading.explain(fault, layers)} Nothing was saved.") from None


def _save_config(home: Path, path: list[str], value: object, saved: dict[str, str]) -> None:
    file = home / "config.toml"
    before = loading.read_text(file) or NEW_CONFIG
    loading.parse_config(before, file)
    document = tomlkit.parse(before)
    table: Any = document
    for part in path[:-1]:
        if not isinstance(table.get(part), dict):
            if value is None:
                return
            table[part] = {}
        table = table[part]
    if value is None:
        table.pop(path[-1], None)
    else:
        try:
            table[path[-1]] = value
        except tomlkit.exceptions.ConvertError:
            raise UsageProblem("config.toml cannot hold null. Leave that field out.") from None
    after = tomlkit.dumps(document)
    _check(home, path, [Layer("config set", loading.parse_config(after, file))], saved)
    _replace(file, after)


def _save_variable(home: Path, name: str, text: str) -> None:
    """Replaces the variable's line in place and keeps its comment, or adds a line. Empty text removes the variable."""
    file = home / ".env"
    escaped = text.replace("\\", "\\\\").replace("'", "\\'")
    # `docker run --env-file` keeps quotes, so they are written only where needed.
    line = f"{name}={text}\n" if re.fullmatch(r"[\w.,:/@%+=~-]*", text) else f"{name}='{escaped}'\n"
    pending, kept = line if text else "", ""
    for binding in parse_stream(io.StringIO(loading.read_text(file))):
        written = binding.original.string
        if loading.variable_name(binding.key or "") == name:
            comment = re.search(r"\s+#[^'\"\n]*$", written.strip())
            if pending and comment:
                pending = f"{pending.rstrip()}{comment[0]}\n"
            blank_lines_before = written.removesuffix(written.lstrip())
            kept += blank_lines_before + pending
            pending = ""
        else:
            kept += written if written.endswith("\n") else written + "\n"
    _replace(file, kept + pending)


def _replace(file: Path, text: str) -> None:
    """Replaces the file in one step, or its target if it is a link. Only the owner can read the new file."""
    write_atomically(file.resolve(), text, durable=True)


def _leaves(path: tuple[str, ...], value: object) -> Iterator[tuple[tuple[str, ...], object]]:
    if isinstance(value, BaseModel):
        value = {name: item for name, item in value if name in value.model_fields_set}
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _leaves((*path, name), item)
    else:
        yield path, value


def _shown(name: str, value: object, secrets: tuple[str, ...]) -> str:
    if value is None or value == {}:
        return ""
    if SECRET_NAME.search(name) or name.lower() == "authorization":
        return MASK
    plain = value.get_secret_value() if isinstance(value, SecretStr) else to_jsonable_python(value)
    if isinstance(plain, list) and all(isinstance(item, str) for item in plain):
        plain = ",".join(plain)
    text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    if isinstance(value, SecretStr) and "@" in text:
        # A password may hold an unescaped / or @, which URL_SECRET would miss, so mask all up to the last @.
        text = f"{text.partition('://')[0]}://{MASK}@{text.rpartition('@')[2]}" if "://" in text else MASK
    text = URL_SECRET.sub(lambda match: match[0].removesuffix(match[match.lastindex or 0]) + MASK, text)
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text
