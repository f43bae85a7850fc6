"""Tells a download from a request that sends data. Nothing here touches the network."""

import json
import re
import zlib
from collections.abc import Callable
from urllib.parse import unquote

from threadhand_tools.network.exchange import Exchange, header
from threadhand_tools.network.permissions import READ_METHODS

MAX_QUESTION_BYTES = 4_000_000
MAX_DECODINGS = 4

REROUTING_HEADERS = (
    *(b"x-http-method", b"x-http-method-override", b"x-method-override", b"x-original-url", b"x-rewrite-url"),
    *(b"forwarded", b"x-forwarded-host", b"x-host"),
)
"""Some servers take the method, the path or the host from these, in place of those that were checked."""

_METHOD_IN_QUERY = re.compile(r"[?&;]_method=", re.IGNORECASE)
_GIT_LINE = re.compile(
    rb"(command=(ls-refs|fetch|bundle-uri|object-info)|(want|have|shallow|oid) [0-9a-f]{40,64}( [ -~]{1,500})?"
    rb"|(agent=|object-format=|session-id=|promisor-remote=|deepen|filter |ref-prefix |want-ref |packfile-uris )"
    rb"[^\x00-\x1f]{1,500}|[a-z-]{1,30})\n?"
)
_AUDIT_KEYS = {"name", "version", "requires", "dependencies", "install", "remove", "metadata", "dev", "integrity"}


def decoded(target: bytes) -> str:
    """The target as a server may come to read it, after several hops that each decode it."""
    text = target.decode("latin-1")
    for _ in range(MAX_DECODINGS):
        text = unquote(text)
    return text


def is_push(target: bytes) -> bool:
    return "git-receive-pack" in decoded(target).lower()


def overrides_method(target: bytes) -> bool:
    return bool(_METHOD_IN_QUERY.search(decoded(target)))


def is_plain_read(exchange: Exchange, target: bytes) -> bool:
    sends = exchange.has_body or header(exchange.headers, b"upgrade").lower() == b"websocket"
    return exchange.method in READ_METHODS and not (sends or is_push(target) or overrides_method(target))


def question_check(exchange: Exchange, target: bytes) -> Callable[[bytes], bool] | None:
    """For the few POSTs that only ask, the test that the body must pass. The test blocks, so run it in a thread.

    The path alone proves nothing, since some servers store a body under any path.
    """
    if exchange.method != "POST" or b"?" in target:
        return None
    is_question = next((check for ending, check in _QUESTIONS.items() if target.endswith(ending)), None)
    if is_question is None:
        return None

    def check(body: bytes) -> bool:
        try:
            return is_question(_unzipped(body) if header(exchange.headers, b"content-encoding") else body)
        except (ValueError, RecursionError, zlib.error):
            return False

    return check


def _unzipped(body: bytes) -> bytes:
    stream = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    plain = stream.decompress(body, MAX_QUESTION_BYTES)
    if not stream.eof or stream.unused_data:
        raise ValueError("not one whole gzip stream")
    return plain


def _is_git_fetch(body: bytes) -> bool:
    """Whether the body is a series of git's packets, each a line that a fetch sends."""
    at = 0
    while at < len(body):
        length = int(body[at : at + 4], 16)
        if length not in (0, 1, 2) and not (
            4 < length <= len(body) - at and _GIT_LINE.fullmatch(body, at + 4, at + length)
        ):
            return False
        at += max(length, 4)
    return True


def _is_lfs_download(body: bytes) -> bool:
    asked = json.loads(body)
    known = {"operation", "objects", "transfers", "ref", "hash_algo"}
    return isinstance(asked, dict) and asked.get("operation") == "download" and asked.keys() <= known


def _is_list_of_versions(body: bytes) -> bool:
    asked = json.loads(body)
    return isinstance(asked, dict) and all(
        isinstance(versions, list) and all(isinstance(each, str) and len(each) <= 256 for each in versions)
        for versions in asked.values()
    )


def _is_dependency_tree(body: bytes) -> bool:
    asked = json.loads(body)
    return isinstance(asked, dict) and asked.keys() <= _AUDIT_KEYS


_QUESTIONS = {
    b"/git-upload-pack": _is_git_fetch,
    b"/info/lfs/objects/batch": _is_lfs_download,
    b"/-/npm/v1/security/advisories/bulk": _is_list_of_versions,
    b"/-/npm/v1/security/audits": _is_dependency_tree,
    b"/-/npm/v1/security/audits/quick": _is_dependency_tree,
}
