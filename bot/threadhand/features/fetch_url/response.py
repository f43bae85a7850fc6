"""What a server answered, and that answer as text."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from charset_normalizer.utils import any_specified_encoding, iana_name

from threadhand.features.fetch_url.address import WebAddress
from threadhand_tools.documents.conversion import Converted, convert
from threadhand_tools.documents.kinds import document_kind
from threadhand_tools.text.encoding import BOM, WINDOWS_1252, encoding_of, is_binary
from threadhand_tools.tool import ToolError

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


async def as_text(response: WebResponse) -> Converted:
    name, body = str(response.address.url), response.body
    is_html = response.media_type in _HTML_TYPES
    # A forge shows a notebook, and an error page stands in for a document, under the file's own name.
    kind = document_kind("" if is_html or response.status >= 300 else response.address.url.name, body[:4096])
    if kind == "archive" and response.media_type.startswith(_OFFICE_TYPES):
        kind = "office"
    if kind in ("pdf", "office"):
        return await convert(name, kind, body)
    if kind == "archive" or is_binary(body):
        raise ToolError(f"{name} is neither text nor a document ({len(body):,} bytes). {_DOWNLOAD}")
    if is_html and len(body) > MAX_HTML_BYTES:
        raise ToolError(f"{name} is a page of over {MAX_HTML_BYTES:,} bytes. {_DOWNLOAD}")
    text = await asyncio.to_thread(_decode, response, is_html)
    if is_html:
        page = await convert(name, "html", f"{name}\n{text}".encode())
        return page if page.text else Converted(note="The page has no text without JavaScript.")
    return await convert(name, "notebook", text.encode()) if kind == "notebook" else Converted(text)


def _decode(response: WebResponse, is_html: bool) -> str:
    body = response.body
    declared = response.charset or (any_specified_encoding(body) if is_html else None)
    text = None
    # A server may declare any name, also that of a codec which is no character set.
    with suppress(ValueError, LookupError):
        encoding = iana_name(declared or "")
        # Browsers read Latin-1 as Windows-1252, so pages rely on that.
        text = body.decode(WINDOWS_1252 if encoding == "latin_1" else encoding, errors="replace")
    if text is None:
        text = body.decode(encoding_of(body), errors="replace")
    # UTF-7 can spell half of a surrogate pair, which could not be stored.
    return text.removeprefix(BOM).encode(errors="replace").decode()
