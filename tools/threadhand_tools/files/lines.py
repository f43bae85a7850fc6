"""Reads the lines of a text file, of any length and encoding, in bounded memory."""

import codecs
import io
from dataclasses import dataclass
from typing import BinaryIO

from threadhand_tools.text.encoding import BOM, UTF_8, chosen_encoding, is_wide, name_of, whole_lines
from threadhand_tools.text.likely_secrets import mask_assignments
from threadhand_tools.text.secrets import MaskedStream, mask
from threadhand_tools.tool import ToolError

CHUNK = 1 << 18
CUT = "[…]"
SAMPLE_BYTES = 10_000_000
"""How much of a file decides its encoding."""


@dataclass(frozen=True)
class Lines:
    source: BinaryIO
    """The file past its BOM, ready for `readline`."""
    encoding: str
    """The encoding of `source`."""
    stored_as: str
    """The encoding of the file on disk."""


def open_lines(name: str, file: BinaryIO, *, holds_secrets: bool, asked: str | None = None) -> Lines:
    """With `holds_secrets`, the values that look like secrets are masked. `asked` replaces a guessed encoding."""
    sample = file.read(SAMPLE_BYTES + 1)
    is_whole = len(sample) <= SAMPLE_BYTES
    encoding = chosen_encoding(name, sample if is_whole else whole_lines(sample), asked)
    if not is_wide(encoding) and not holds_secrets:
        file.seek(len(codecs.BOM_UTF8) if sample.startswith(codecs.BOM_UTF8) else 0)
        return Lines(file, encoding, encoding)
    if not is_whole and holds_secrets:
        raise ToolError(f"{name} may hold secrets, which are masked only up to {SAMPLE_BYTES:,} bytes. Split it first.")
    if not is_whole:
        raise ToolError(f"{name} is {name_of(encoding)} of over {SAMPLE_BYTES:,} bytes. Convert it with `iconv` first.")
    text = sample.decode(encoding, errors="replace").removeprefix(BOM)
    return Lines(io.BytesIO((mask_assignments(text) if holds_secrets else text).encode()), UTF_8, encoding)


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
