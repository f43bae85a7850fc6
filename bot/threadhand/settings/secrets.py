"""The configured values that must never be shown."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel, SecretStr

from threadhand.errors import UsageProblem
from threadhand.settings.keys import PLATFORM_TOKENS
from threadhand.settings.schema import Settings
from threadhand_tools.text.secrets import MIN_SECRET, is_distinctive
from threadhand_tools.text.secrets import SHORTEST_SECRET as SHORTEST_SECRET

SECRET_NAME = re.compile(r"(?:^|_)(?:KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_HEADERS_NAME = re.compile(r"OTEL_\w+_HEADERS")
_ROUTING_HEADER = re.compile(r"dataset|project|orgid|name|version", re.IGNORECASE)
"""The value of such a header is often a repository's name, so masking it would garble output."""

# A password before the host, a token in the user's place, or either in the query.
URL_SECRET = re.compile(
    r"(?<=://)[^\s/:]*:([^\s/]+)(?=@)|(?<=://)([^\s/:@]+)(?=@)|[?&]\w*(?:password|key|token|secret)=([^\s&#]+)",
    re.IGNORECASE,
)


def configured_secrets(settings: Settings) -> tuple[str, ...]:
    """Longest first, so that a secret that contains another is masked whole."""
    names = {*PLATFORM_TOKENS, *filter(SECRET_NAME.search, settings.environ)}
    found, urls = set(), list(settings.environ.values())
    # A key's name says what it holds, so a feature's settings need no list here.
    for key, value in _values(settings):
        if key.endswith(("_url", "project", "source")):
            urls.append(value.get_secret_value() if isinstance(value, SecretStr) else value)
        elif isinstance(value, SecretStr):
            found.add(value.get_secret_value())
        elif key.endswith("_env"):
            names.update([value] if isinstance(value, str) else value)
        elif key.endswith("_key_file"):
            found.update(_key_lines(value))
    found.update(settings.environ.get(name, "").strip() for name in names)
    for name in filter(_HEADERS_NAME.fullmatch, settings.environ):
        found.update(_header_secrets(settings.environ[name]))
    for url in urls:
        for match in URL_SECRET.finditer(url):
            secret = match[match.lastindex or 0]
            found.update((secret, unquote(secret)))
    declared = (value for value in _declared(settings).values() if len(value) >= MIN_SECRET)
    return tuple(sorted({*declared, *filter(is_distinctive, found)}, key=lambda secret: (-len(secret), secret)))


def check_secrets(settings: Settings) -> None:
    """Raises for a declared secret that could not be masked."""
    for name, value in _declared(settings).items():
        if 0 < len(value) < MIN_SECRET:
            raise UsageProblem(
                f"{name} is given as a secret, but a value of under {MIN_SECRET} characters cannot be masked. "
                "Use a longer one. If it is no secret, move it from sandbox_env to sandbox_vars."
            )


def _declared(settings: Settings) -> dict[str, str]:
    """By variable. A model's key is not among them, since a local server takes a word such as `ollama`."""
    names: list[str] = []
    for key, value in _values(settings):
        if key.endswith(("sandbox_env", "secret_env")):
            names += [value] if isinstance(value, str) else value
    return {name: settings.environ.get(name, "").strip() for name in names}


def _values(table: BaseModel) -> Iterator[tuple[str, Any]]:
    """Each key that has a value, in this table and in the named tables below it."""
    for key, value in table:
        if isinstance(value, dict):
            yield from (pair for each in value.values() if isinstance(each, BaseModel) for pair in _values(each))
        elif value:
            yield key, value


def _header_secrets(pairs: str) -> Iterator[str]:
    """The whole list of `name=value`, and each value as it is written and as it is sent, less a word such as Bearer."""
    yield pairs.strip()
    for name, _, value in (pair.partition("=") for pair in pairs.split(",")):
        if SECRET_NAME.search(name.strip().replace("-", "_")) or not _ROUTING_HEADER.search(name):
            yield from (re.split(r" |%20", each.strip())[-1] for each in (value, unquote(value)))


def _key_lines(file: Path) -> list[str]:
    """The lines of a PEM file, less its BEGIN and END lines, which every key shares."""
    try:
        lines = file.read_text(errors="replace").splitlines()
    except OSError:
        return []  # `doctor` and the first use of the key report an unreadable file.
    return [line.strip() for line in lines if "-----" not in line]
