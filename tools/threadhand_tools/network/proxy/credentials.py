"""Which requests get a credential, how it is added, and how it is kept out of the answer."""

import base64
import json
import re
from fnmatch import fnmatchcase
from urllib.parse import quote

from threadhand_tools.network.exchange import AnswerEdit, Headers, without
from threadhand_tools.network.permissions import Credential
from threadhand_tools.network.proxy.downloads import decoded, is_push, overrides_method
from threadhand_tools.network.routes import HostUnreachable
from threadhand_tools.text.secrets import MIN_SECRET, MaskedStream, mask

_UNCLEAR_SEGMENT = re.compile(r"\.{0,2}\s*(;.*)?|.*([\x00-\x1f?#]|%[0-9a-fA-F]{2}).*", re.DOTALL)


def secret_problem(name: str, secret: str) -> str:
    """Empty if the secret can be used."""
    if len(secret) >= MIN_SECRET and secret.isascii() and secret.isprintable():
        return ""
    return (
        f"The variable in credentials.{name}.secret_env must hold one line of {MIN_SECRET} or "
        "more ASCII characters. The operator can set it in the home's .env."
    )


def covers(credential: Credential, method: str, target: bytes, *, is_download: bool) -> bool:
    """A fetch by git counts as GET. A push never gets a credential: that is for `publish`, with its card."""
    methods = {method, "GET"} if is_download else {method}
    if methods.isdisjoint(credential.methods) or is_push(target) or overrides_method(target):
        return False
    if not credential.paths:
        return True
    segments = _segments(target.partition(b"?")[0])
    # The server may read such a path as another one, outside the rule.
    if any(map(_UNCLEAR_SEGMENT.fullmatch, segments)):
        return False
    rules = (_segments(path.encode()) for path in credential.paths)
    return any(len(rule) <= len(segments) and all(map(fnmatchcase, segments, rule)) for rule in rules)


def with_credential(headers: Headers, credential: Credential) -> Headers:
    """Replaces the client's own header. The answer must come whole and uncompressed, so that it can be masked."""
    name, value = _header_of(credential)
    kept = without(headers, name.lower().encode(), b"accept-encoding", b"range", b"if-range")
    return [*kept, (name.encode(), value.encode()), (b"Accept-Encoding", b"identity")]


class EchoMask(AnswerEdit):
    """Masks the secret in the answer of a server that sends it back."""

    def __init__(self, credential: Credential, *, has_body: bool) -> None:
        self._host = credential.host
        self._has_body = has_body
        self._forms = _forms_of(credential.secret)
        self._stream = MaskedStream(self._forms)

    def head(self, reason: bytes, headers: Headers) -> tuple[bytes, Headers]:
        encodings = {value.lower() for name, value in headers if name.lower() == b"content-encoding"}
        if encodings - {b"identity"}:
            raise HostUnreachable(f"{self._host} compressed an answer, which could hide its credential from the mask.")
        # A cookie may be a signed-in session, and so a credential itself. Masking changes a body's length.
        dropped = (b"set-cookie", b"accept-ranges", *([b"content-length"] if self._has_body else []))
        kept = [(name, value) for name, value in without(headers, *dropped) if self._masked(name) == name]
        return self._masked(reason), [(name, self._masked(value)) for name, value in kept]

    # Latin-1 maps each byte to one character and back, so any other byte stays as it is.
    def body(self, data: bytes) -> bytes:
        return self._stream.feed(data.decode("latin-1")).encode("latin-1")

    def end(self) -> bytes:
        return self._stream.flush().encode("latin-1")

    def _masked(self, data: bytes) -> bytes:
        return mask(data.decode("latin-1"), self._forms).encode("latin-1")


def _segments(path: bytes) -> list[str]:
    return re.split(r"[/\\]", decoded(path).removesuffix("/"))[1:]


def _header_of(credential: Credential) -> tuple[str, str]:
    name, _, template = credential.header.partition(":")
    scheme, _, login = template.strip().partition(" ")
    if scheme.lower() == "basic" and ":" in login:
        return name, f"Basic {base64.b64encode(login.replace('{secret}', credential.secret).encode()).decode()}"
    return name, template.strip().replace("{secret}", credential.secret)


def _forms_of(secret: str) -> tuple[str, ...]:
    """The secret as it is, in JSON, in a URL, and in Base64 at each of the three offsets that it can have there."""
    in_json = json.dumps(secret)[1:-1]
    forms = {secret, in_json, in_json.replace("/", "\\/"), quote(secret), quote(secret, safe="")}
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + secret.encode()).decode()
        # The characters at both ends also depend on the neighbouring bytes.
        inner = encoded[(0, 2, 3)[offset] : (offset + len(secret)) * 4 // 3]
        forms |= {inner, inner.replace("+", "-").replace("/", "_"), inner.replace("/", "\\/")}
    return tuple(sorted(forms))
