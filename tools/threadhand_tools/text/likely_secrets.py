"""Finds the values that look like secrets, in settings that nobody declared as such.

Masking every value would also blank out ports, paths and `true`.
"""

import re
from urllib.parse import quote, unquote

from threadhand_tools.text.secrets import MASK

MIN_CHARACTERS = 6
_SECRET_NAME = re.compile(
    r"key|(?<!max_)token|secret|passw|pwd|auth(?!or(?!iz))|cred|cookie|signature|(\b|_)(pat|sig|pass)\b", re.I
)
_NAMES_A_PATH = re.compile(r"(?i:[_-](file|path|dir|sock))$|^(OLD)?PWD$")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=%-]{20,}")
_URL = re.compile(r"[a-z][\w+.-]*://(?:([^/]*)@)?[^/?#]*([^?#]*)\??([^#]*)", re.I)
_ARGUMENT = re.compile(r"(-[\w-]+|[A-Z_]+)=([^=].*)")
"""Such as `--token=VALUE` or `API_KEY=VALUE`."""
_HEADER = re.compile(r"([\w-]+): (.+)")

_SECRET_FILE = re.compile(
    r"(?<![\w.-])(?:\.env(?!\.(?:example|sample|template|dist)\b)(?:[.-][\w.-]+)?|\.envrc|\.dev\.vars|\.npmrc|\.pypirc"
    r"|(?!process\.|import\.)[\w-]+\.env|pip\.conf)(?![\w.-])|\.aws/credentials"
)
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\r\n]*))""")
_REFERENCE = re.compile(r"\$\{?[A-Z_][A-Z0-9_]*\}?|\$\(.*\)")
_CODE = re.compile(r"\w+ = (?:await )?[A-Za-z_][\w.]*[(\[].*")
"""Such as `token = load()`, in source that is printed together with a file of secrets."""


def secrets_in(label: str, value: str) -> set[str]:
    """The parts of `value` to mask. `label` is the name of the variable or header, or the argument before this one."""
    value = value.strip()
    if _URL.match(value):
        return {secret for address in value.split() for secret in _secrets_in_url(address)}
    found = set()
    if named := _ARGUMENT.fullmatch(value) or _HEADER.fullmatch(value):
        found |= _secrets_in_url(named[2]) if _URL.match(named[2]) else _secrets_in_word(named[1], named[2])
    elif _RANDOM.fullmatch(value) and not value.startswith("-"):
        found.add(value)
    return _long_enough(found | _secrets_by_name(label, value))


def names_secret_file(text: str) -> bool:
    """Whether a path or a shell line names a file such as `.env`, whose `NAME=value` lines usually hold secrets."""
    return bool(_SECRET_FILE.search(text))


def assigned_secrets(text: str) -> set[str]:
    """The secrets in the `NAME=value` lines of a file such as `.env`."""
    return {secret for match in _ASSIGNMENT.finditer(text) for secret in _secrets_assigned_by(match)}


def mask_assignments(text: str) -> str:
    """Masks the secrets in `NAME=value` lines. The names, the other values and the number of lines stay."""

    def masked(match: re.Match[str]) -> str:
        name, value = match[1], match[0][len(match[1]) :]
        for secret in sorted(_secrets_assigned_by(match), key=len, reverse=True):
            value = value.replace(secret, MASK + "\n" * secret.count("\n"))
        return name + value

    return _ASSIGNMENT.sub(masked, text)


def _secrets_assigned_by(match: re.Match[str]) -> set[str]:
    value = match[2] or match[3] or (match[4] or "").partition(" #")[0].strip()
    return set() if _REFERENCE.fullmatch(value) or _CODE.fullmatch(match[0]) else secrets_in(match[1], value)


def _secrets_in_url(address: str) -> set[str]:
    if not (url := _URL.match(address)):
        return set()
    login, path, query = url.groups("")
    found = {login.split(":", 1)[-1], *filter(_RANDOM.fullmatch, path.split("/"))}
    for pair in query.split("&"):
        name, _, item = pair.partition("=")
        found |= _secrets_in_word(name, item)
    return _long_enough(found | {spell(secret) for secret in _long_enough(found) for spell in (quote, unquote)})


def _secrets_in_word(label: str, value: str) -> set[str]:
    return _secrets_by_name(label, value) | ({value} if _RANDOM.fullmatch(value) else set())


def _secrets_by_name(label: str, value: str) -> set[str]:
    if re.fullmatch(r"[\w-]+", label) and _SECRET_NAME.search(label) and not _NAMES_A_PATH.search(label):
        return {value, re.sub(r"(?i)^(bearer|basic|token)\s+", "", value)}
    return set()


def _long_enough(values: set[str]) -> set[str]:
    return {value for value in values if len(value) >= MIN_CHARACTERS}
