"""Tells which converter a file needs, from its first bytes and its name."""

import os
from typing import Literal

Kind = Literal["pdf", "office", "archive", "notebook", "html", "text"]

DESCRIPTIONS: dict[Kind, str] = {
    "pdf": "a PDF",
    "office": "an Office document",
    "archive": "an archive",
    "notebook": "a notebook",
    "html": "a web page",
}
_ZIP = (b"PK\3\4", b"PK\5\6")
_OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_COMPRESSED = (b"\x1f\x8b", b"\xfd7zXZ\0")
_ZIPPED_OFFICE = (
    *(".docx", ".docm", ".dotx", ".xlsx", ".xlsm", ".xlsb", ".xltx", ".pptx", ".pptm", ".ppsx", ".potx"),
    *(".odt", ".ods", ".odp", ".ott", ".ots", ".otp", ".epub"),
)


def document_kind(name: str, start: bytes) -> Kind | None:
    """`start` is the file's first 4,096 bytes. None for text, and for what no converter reads."""
    suffix = os.path.splitext(name)[1].lower()
    if start.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in start[:1024]):
        return "pdf"
    if start.startswith(_OLD_OFFICE) or (suffix == ".rtf" and start.startswith(b"{\\rtf")):
        return "office"
    if start.startswith(_ZIP):
        has_office_parts = not suffix and (b"[Content_Types].xml" in start or start[30:38] == b"mimetype")
        return "office" if suffix in _ZIPPED_OFFICE or has_office_parts else "archive"
    is_bzip2 = start.startswith(b"BZh") and start[4:10] == b"1AY&SY"
    is_tar = start[257:262] == b"ustar" and b"\0" in start
    if start.startswith(_COMPRESSED) or is_bzip2 or is_tar:
        return "archive"
    return "notebook" if suffix == ".ipynb" else None
