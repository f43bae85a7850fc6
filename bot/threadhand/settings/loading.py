"""Settings from flags, the environment, the home's `.env` and `config.toml`, from the strongest to the weakest."""

import io
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from threadhand.errors import UsageProblem
from threadhand.settings.keys import (
    FEATURE_VARIABLES,
    KEYS,
    KNOWN_VARIABLES,
    PREFIX,
    KeyPath,
    dotted,
    from_text,
    type_at,
)
from threadhand.settings.schema import Settings

_EXPECTED = {
    "tuple_type": 'it must be a list, such as ["a", "b"]',
    "dict_type": "it must be a table",
    "model_type": "it must be a table",
    "dataclass_type": "it must be a table",
    "missing": "it is required",
    "bool_parsing": "it must be true or false",
}

# Mistakes in settings that were pasted from a page or a chat, each with its cure. The faulty line itself is never
# shown, since it may hold a secret.
_PASTING_MISTAKES = {
    r"^\s*```": "Remove the ``` lines around the settings.",
    r"[^\S \t]|[\u200b\ufeff]": "The line holds a no-break or invisible space. Type it again with plain spaces.",
    r"=[\s\[]*[“”‘’„]": "The value is in typographic quotes. Use straight ones.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true or false in small letters.",
    r'"[^"]*\\': "In double quotes a backslash starts an escape. Use single quotes.",
}


@dataclass(frozen=True)
class Layer:
    """The settings from one file, variable or flag."""

    origin: str
    values: Mapping[str, object]

    def holds(self, path: KeyPath) -> bool:
        value: Any = self.values
        for part in path:
            if not isinstance(value, Mapping):
                break
            if part not in value:
                return False
            value = value[part]
        return True


def home_folder(environ: Mapping[str, str]) -> Path:
    """Creates the home if it is missing, so that only its owner can open it."""
    if chosen := environ.get("THREADHAND_HOME", "").strip():
        home = Path(os.path.expanduser(chosen)).absolute()
    else:
        from platformdirs import user_data_path

        home = user_data_path("threadhand", appauthor=False)
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UsageProblem(f"Cannot make the folder {home}: {error.strerror}. Set THREADHAND_HOME.") from None
    return home


def load_settings(flags: Mapping[str, object] = {}, environ: Mapping[str, str] | None = None) -> Settings:
    """A flag whose value is None was not given."""
    return load_with_layers(flags, os.environ if environ is None else environ)[0]


def load_with_layers(flags: Mapping[str, object], environ: Mapping[str, str]) -> tuple[Settings, list[Layer]]:
    home = home_folder(environ)
    config, dotenv = home / "config.toml", home / ".env"
    saved = parse_dotenv(read_text(dotenv), dotenv)
    layers = [
        Layer(str(config), parse_config(read_text(config), config)),
        *variable_layers(saved, str(dotenv)),
        *variable_layers(environ, "the environment"),
        *(Layer(f"--{key.replace('_', '-')}", {key: value}) for key, value in flags.items() if value is not None),
    ]
    # Docker Compose passes an unset variable on as an empty one, which must not hide the value in .env.
    variables = saved | {name: value for name, value in environ.items() if value or name not in saved}
    variables |= {name: variables[name].strip() for name in KNOWN_VARIABLES if name in variables}
    try:
        return validate(layers, home, variables), layers
    except ValidationError as error:
        raise UsageProblem("\n".join(explain(fault, layers) for fault in faults(error))) from None


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        raise UsageProblem(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageProblem(f"Cannot read {path}: {error.strerror}.") from None


def parse_config(text: str, path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(text + "\n")
    except tomllib.TOMLDecodeError as error:
        cause = str(error).replace("at end of document", f"at line {len(text.splitlines())}, the end")
        raise UsageProblem(f"{path} is not valid TOML: {cause}. {_cure(text, cause)}") from None
    # `home` and `environ` are fields of `Settings` that no file may set. `type_at` refuses them as unknown.
    for key in values.keys() & (Settings.model_fields.keys() - KEYS):
        type_at([key], str(path))
    return values


def _cure(text: str, cause: str) -> str:
    if "overwrite" in cause or "twice" in cause:
        return "It is set twice: keep one."
    place = re.search(r"at line (\d+)", cause)
    line = f"{text}\n".split("\n")[int(place[1]) - 1] if place else ""
    cures = (cure for mistake, cure in _PASTING_MISTAKES.items() if re.search(mistake, line))
    return next(cures, 'A setting is written as key = "text".')


def variable_name(written: str) -> str:
    """Our own variables are recognised in any letter case."""
    name = written.upper()
    return name if name.startswith(PREFIX) or name in KNOWN_VARIABLES else written


def parse_dotenv(text: str, path: Path) -> dict[str, str]:
    """`$NAME` is not expanded, since a password may contain `$`."""
    variables = {}
    for binding in parse_stream(io.StringIO(text)):
        written, line = binding.original
        # The parser counts the blank lines before a binding as part of it.
        line += written.removesuffix(written.lstrip()).count("\n")
        if binding.error or (binding.key and binding.value is None):
            raise UsageProblem(f"{path}, line {line}: expected NAME=value, with any quote closed.")
        if binding.key and binding.value is not None:
            if binding.value.startswith(("“", "‘", "„")):
                raise UsageProblem(f"{path}, line {line}: the value is in typographic quotes. Use straight ones.")
            name = variable_name(binding.key)
            variables[name] = binding.value
            if name in FEATURE_VARIABLES:
                variables[binding.key] = binding.value  # mcp.json or sandbox_env may name it as it is written.
    return variables


def cut_at_comment(text: str) -> list[str]:
    """The variables of a `.env` whose unquoted value ends at a `#` that looks like part of it, as in `#incidents`."""
    bindings = [each for each in parse_stream(io.StringIO(text)) if each.key and each.value is not None]
    return [str(each.key) for each in bindings if re.search(r"""^[^=]*=(?!\s*['"])[^#]*\s#\S""", each.original.string)]


def variable_layers(variables: Mapping[str, str], place: str) -> list[Layer]:
    layers = []
    for name, text in variables.items():
        if not name.startswith(PREFIX) or not text.strip():
            continue
        key, origin = name.removeprefix(PREFIX).lower(), f"{name} in {place}"
        if key in KEYS:
            layers.append(Layer(origin, {key: from_text([key], text, origin)}))
        # Only a near miss is an error, since others set such variables too: Kubernetes sets THREADHAND_SERVICE_HOST.
        elif close := get_close_matches(key, KEYS, 1, 0.8):
            raise UsageProblem(f"{origin} is not a setting. Did you mean {PREFIX}{close[0].upper()}?")
    return layers


def validate(layers: Sequence[Layer], home: Path, variables: dict[str, str]) -> Settings:
    values: dict[str, object] = {}
    for layer in layers:
        values = _merged(values, layer.values)
    return Settings.model_validate(values | {"home": home}).model_copy(update={"environ": variables})


def faults(error: ValidationError) -> list[ErrorDetails]:
    return error.errors(include_input=False, include_url=False)


def origin_of(path: KeyPath, layers: Sequence[Layer]) -> str:
    return next((layer.origin for layer in reversed(layers) if layer.holds(path)), "")


def explain(fault: ErrorDetails, layers: Sequence[Layer]) -> str:
    """One line for a validation error. The value is never shown, since it may be a secret in the wrong place."""
    path = [part for part in fault["loc"] if part != "[key]"]
    cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not path:  # The fault lies between several settings, which its message names.
        origins = dict.fromkeys(origin_of([key], layers) for key in cause.split() if key in KEYS)
        return f"{' and '.join(filter(None, origins))}: {cause}."
    origin = origin_of(path, layers) or origin_of(path[:-1], layers)
    try:
        type_at(path, origin)
    except UsageProblem as unknown:
        return str(unknown)
    if fault["type"] == "tuple_type" and path[-1] == "rules":
        return f"{origin}: {dotted(path)}: it must be a list of tables, each under [[{dotted(path)}]]."
    return f"{origin}: {dotted(path)}: {_EXPECTED.get(fault['type'], cause)}."


def _merged(weak: Mapping[str, object], strong: Mapping[str, object]) -> dict[str, object]:
    merged = dict(weak)
    for key, value in strong.items():
        before = merged.get(key)
        merged[key] = _merged(before, value) if isinstance(before, Mapping) and isinstance(value, Mapping) else value
    return merged
