"""Finds the keys in a server's entry. Masking every value would also blank out ports, paths and `true`."""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

SECRET_NAME = re.compile(r"key|token|secret|passw|pwd|auth(?!or\b)|cred|cookie|signature|(\b|_)(pat|sig|pass)\b", re.I)
RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=%-]{20,}")
URL = re.compile(r"[a-z][\w+.-]*://(?:([^/]*)@)?[^/?#]*([^?#]*)\??([^#]*)", re.I)
SHORTEST = 6
_ASSIGNMENT = re.compile(r"(-[\w-]+|[A-Z_]+)=([^=].*)")
"""An argument such as `--token=VALUE` or `API_KEY=VALUE`."""
_HEADER = re.compile(r"([\w-]+): (.+)")


def keys_in(label: str, value: str) -> set[str]:
    """`label` is the name of the variable or header, or the argument before this one."""
    value = value.strip()
    found = set()
    if url := URL.match(value):
        login, path, query = url.groups("")
        found |= {login.split(":", 1)[-1], *filter(RANDOM.fullmatch, path.split("/"))}
        for pair in query.split("&"):
            name, _, item = pair.partition("=")
            found |= keys_in(name, item)
        found |= {spell(key) for key in found for spell in (quote, unquote)}
    elif named := _ASSIGNMENT.fullmatch(value) or _HEADER.fullmatch(value):
        found |= keys_in(named[1], named[2])
    elif RANDOM.fullmatch(value) and not value.startswith("-"):
        found.add(value)
    if re.fullmatch(r"[\w-]+", label) and SECRET_NAME.search(label) and not url:
        found |= {value, re.sub(r"(?i)^(bearer|basic|token)\s+", "", value)}
    return {key for key in found if len(key) >= SHORTEST}


def hide(failure: str, keys: Iterable[str]) -> str:
    """Error messages often quote a key, so this also hides keys that are too short to be masked in every result."""
    for key in sorted(keys, key=len, reverse=True):
        failure = failure.replace(key, "[hidden]")
    return failure
