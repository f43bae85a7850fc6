"""Reads lines of any length in bounded memory, and fits them into a result."""

from collections.abc import Iterable
from typing import BinaryIO

from threadhand_tools.text.secrets import MaskedStream, mask
from threadhand_tools.tool import ToolLimits

CHUNK = 1 << 18
FOOTER_BYTES = 400
FOOTER_LINES = 2
CUT = "[…]"


def skip_lines(file: BinaryIO, count: int) -> int:
    """Moves past `count` lines. Returns how many it passed, which is fewer if the file ends first."""
    left, unfinished = count, False
    while left and (chunk := file.read(CHUNK)):
        found = chunk.count(b"\n")
        if found >= left:
            file.seek(-len(chunk.split(b"\n", left)[-1]), 1)
            return count
        left -= found
        unfinished = not chunk.endswith(b"\n")
    return count - left + (1 if unfinished else 0)


def show_line(raw: bytes, secrets: tuple[str, ...], width: int, encoding: str, around: int = 0) -> str:
    """A line from `readline(CHUNK)`, cut to `width` characters around the byte at `around`.

    Secrets are masked before the cut, because half of a secret could not be recognised.
    """
    text = raw.decode(encoding, errors="replace").removesuffix("\n").removesuffix("\r")
    if secrets:
        text = MaskedStream(secrets).feed(text) if len(raw) == CHUNK else mask(text, secrets)
    if len(text) <= width:
        return text
    centre = len(raw[:around].decode(encoding, errors="replace"))
    start = max(0, min(centre - width // 2, len(text) - width))
    return (CUT if start else "") + text[start : start + width] + (CUT if start + width < len(text) else "")


def line_width(limits: ToolLimits, wanted: int) -> int:
    """`wanted`, or less if one such line might not fit a result: a character takes up to four bytes."""
    return min(wanted, (limits.result_bytes - FOOTER_BYTES) // 5)


def fit(lines: Iterable[str], limits: ToolLimits, most: int) -> tuple[list[str], bool]:
    """The lines that fit one result with a footer, and whether any were left."""
    page: list[str] = []
    room, most = limits.result_bytes - FOOTER_BYTES, min(most, max(1, limits.result_lines - FOOTER_LINES))
    for line in lines:
        room -= len(line.encode()) + 1
        if room < 0 or len(page) >= most:
            return page, True
        page.append(line)
    return page, False
