"""An Outlook message (.msg): its heading, its plain text, and the names of its attachments."""

import codecs
import struct
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from threadhand_tools.documents.parts import Part

PROPERTIES = "__properties_version1.0"
# Property ids, from Microsoft's [MS-OXPROPS].
_HEADINGS = {"From": (0x0C1A, 0x5D01), "To": (0x0E04,), "Cc": (0x0E03,), "Subject": (0x0037,)}
_BODY, _ATTACHMENT_NAMES = 0x1000, (0x3707, 0x3704, 0x3001)
_SENT, _CODE_PAGE = 0x00390040, 0x3FFD0003
_CODECS = {page: codecs.lookup(f"cp{page}").name for page in (874, 932, 936, 949, 950, *range(1250, 1259), 65001)}
codecs.lookup("utf-16-le")


def read(file: Any) -> Iterator[Part]:
    """`file` is an `OleFileIO`."""
    table = file.openstream(PROPERTIES).read()[32:]
    numbers = {tag: value for tag, _, value in struct.iter_unpack("<IIQ", table[: len(table) // 16 * 16])}
    codec = _CODECS.get(numbers.get(_CODE_PAGE, 0) & 0xFFFF, "cp1252")

    def text(number: int, folder: str = "") -> str:
        for kind, encoding in (("001F", "utf-16-le"), ("001E", codec)):
            if file.exists(path := f"{folder}__substg1.0_{number:04X}{kind}"):
                return str(file.openstream(path).read().decode(encoding, errors="replace")).rstrip("\0")
        return ""

    lines = [f"{name}: {value}" for name, ids in _HEADINGS.items() if (value := " ".join(map(text, ids)).strip())]
    if sent := numbers.get(_SENT):
        lines.append(f"Sent: {datetime(1601, 1, 1, tzinfo=UTC) + timedelta(seconds=sent // 10_000_000)}")
    for folder in dict.fromkeys(path[0] for path in file.listdir() if path[0].startswith("__attach")):
        names = filter(None, (text(number, f"{folder}/") for number in _ATTACHMENT_NAMES))
        lines.append(f"[Attachment, left out: {next(names, 'without a name')}]")
    body = text(_BODY) or "[The message has no plain text. Any formatted text is left out: ask for it as a PDF.]"
    yield Part("\n".join([*lines, "", body]))
