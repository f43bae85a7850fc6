"""What a server answered, and that answer as a document to convert."""

import re
from contextlib import suppress
from dataclasses import dataclass
from html.parser import HTMLParser

from threadhand.features.fetch_url.address import WebAddress
from threadhand_tools.documents.document import Source
from threadhand_tools.documents.kinds import document_kind
from threadhand_tools.text.encoding import (
    BOM,
    chosen_encoding,
    declared_label,
    guess_note,
    is_binary,
    is_guess,
    labelled,
    text_of,
)
from threadhand_tools.tool import ToolError

MAX_REFRESH_SECONDS = 10
"""A page that waits longer before it moves on is meant to be read."""
HEAD_BYTES = 16_000
STUB_BYTES = 2_000
_REFRESH = re.compile(r"""\s*(\d{1,9})[\d.]*[\s;,]+(?:url\s*=\s*)?["']?([^"']+)""", re.IGNORECASE)
MAX_HTML_BYTES = 5_000_000
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_OFFICE_TYPES = ("application/vnd.openxmlformats-officedocument.", "application/vnd.oasis.opendocument.")
_DOWNLOAD = "Download it with curl in run_shell."


@dataclass(frozen=True)
class WebResponse:
    address: WebAddress
    status: int
    media_type: str = ""
    charset: str | None = None
    body: bytes = b""
    location: str | None = None
    """Set for a redirect."""


def source_of(response: WebResponse, asked: str | None) -> tuple[Source, str]:
    """With a note if its encoding was guessed, which `asked` replaces. Blocks: call it in a thread."""
    name, body = str(response.address.url), response.body
    is_html = response.media_type in _HTML_TYPES
    # A forge shows a notebook, and an error page stands in for a document, under the file's own name.
    kind = document_kind("" if is_html or response.status >= 300 else response.address.url.name, body[:4096])
    if kind == "archive" and response.media_type.startswith(_OFFICE_TYPES):
        kind = "office"
    if kind in ("pdf", "office"):
        return Source(name, kind, body), ""
    if kind == "archive" or is_binary(body):
        raise ToolError(f"{name} is neither text nor a document ({len(body):,} bytes). {_DOWNLOAD}")
    if is_html and len(body) > MAX_HTML_BYTES:
        raise ToolError(f"{name} is a page of over {MAX_HTML_BYTES:,} bytes. {_DOWNLOAD}")
    label = response.charset or (declared_label(body) if is_html else None)
    encoding = chosen_encoding(name, body, asked, label)
    text = body.decode(encoding, errors="replace").removeprefix(BOM)
    note = guess_note(encoding) if is_guess(encoding) and not (asked or labelled(label)) else ""
    if is_html:
        return Source(name, "html", f"{name}\n{text}".encode(errors="replace")), note
    return Source(name, kind or "text", text.encode(errors="replace")), note


def refresh_target(response: WebResponse) -> str | None:
    """Where a page sends a browser at once, by `<meta http-equiv=refresh>`. Blocks: call it in a thread."""
    head = response.body[:HEAD_BYTES]
    if response.media_type not in _HTML_TYPES or response.status >= 300 or b"refresh" not in head.lower():
        return None
    finder = _RefreshFinder(counts_noscript=len(response.body) <= STUB_BYTES)
    # The parser raises this for a declaration such as `<![if`, which browsers skip.
    with suppress(AssertionError):
        finder.feed(text_of(head, response.charset or declared_label(head)))
    refresh = _REFRESH.match(finder.content)
    return refresh[2].strip() if refresh and int(refresh[1]) <= MAX_REFRESH_SECONDS else None


class _RefreshFinder(HTMLParser):
    """In a page with content of its own, a refresh inside `<noscript>` leads only to a plea to turn on JavaScript."""

    def __init__(self, *, counts_noscript: bool) -> None:
        super().__init__()
        self._counts_noscript, self._is_skipping = counts_noscript, False
        self.content = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "noscript":
            self._is_skipping = not self._counts_noscript
        elif tag == "meta" and given.get("http-equiv", "").lower() == "refresh" and not self._is_skipping:
            self.content = self.content or given.get("content", "")

    def handle_endtag(self, tag: str) -> None:
        if tag == "noscript":
            self._is_skipping = False
