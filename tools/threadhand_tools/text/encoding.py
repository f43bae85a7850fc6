"""Turns a file's bytes into text, and new text back into bytes of the same kind."""

import codecs
import io
from collections import defaultdict, deque
from typing import BinaryIO

from charset_normalizer import from_bytes

from threadhand_tools.tool import ToolError

BOM = "\ufeff"
UTF_8 = "utf-8"
WINDOWS_1252 = "cp1252"
NAMES = {UTF_8: "UTF-8", WINDOWS_1252: "Windows-1252", "utf-16-le": "UTF-16", "utf-16-be": "UTF-16"}
SAMPLE_BYTES = 10_000_000
"""How much of a file decides its encoding."""
_UTF_16_MARKS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def encoding_of(data: bytes) -> str:
    """One of `NAMES`. Bytes that fit none of them count as UTF-8 with some bytes undecodable."""
    # UTF-8 is never left to a guess, which takes a lone arrow for three Windows-1252 letters.
    if data.startswith(codecs.BOM_UTF8) or not has_undecodable(data, UTF_8):
        return UTF_8
    # With more candidates, short Western files are taken for Cyrillic or Chinese.
    match = from_bytes(data, cp_isolation=["utf_16", WINDOWS_1252], threshold=1.0).best()
    if match is None:
        return UTF_8
    return _UTF_16_MARKS[data[:2]] if match.encoding == "utf_16" else WINDOWS_1252


def has_undecodable(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeDecodeError:
        return True
    return False


def is_binary(start: bytes) -> bool:
    return b"\0" in start[:4096] and start[:2] not in _UTF_16_MARKS


def has_cr_endings(text: str | bytes) -> bool:
    """Whether every line ends with a lone CR, as in Excel's "Macintosh" CSV. Beside any LF, a CR ends no line."""
    if isinstance(text, bytes):
        return b"\r" in text and b"\n" not in text
    return "\r" in text and "\n" not in text


def open_lines(name: str, file: BinaryIO) -> tuple[BinaryIO, str, str]:
    """`file` past its BOM, ready for `readline`; the encoding of those lines; and the name of the file's encoding."""
    sample = file.read(SAMPLE_BYTES + 1)
    is_whole = len(sample) <= SAMPLE_BYTES
    if utf_16 := _UTF_16_MARKS.get(sample[:2]):
        if not is_whole:
            raise ToolError(f"{name} is UTF-16 of over {SAMPLE_BYTES:,} bytes. Convert it with `iconv` first.")
        # A newline is two bytes in UTF-16, so its lines cannot be split before they are decoded.
        return io.BytesIO(sample[2:].decode(utf_16, errors="replace").encode()), UTF_8, NAMES[utf_16]
    encoding = encoding_of(sample if is_whole else sample.rpartition(b"\n")[0])
    file.seek(len(codecs.BOM_UTF8) if sample.startswith(codecs.BOM_UTF8) else 0)
    return file, encoding, NAMES[encoding]


def decode(data: bytes, encoding: str) -> str:
    """Loses nothing: the BOM stays as a character, and each undecodable byte becomes a surrogate."""
    return data.decode(encoding, errors="surrogateescape")


def encode(name: str, text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding, errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise ToolError(
            f"{name} is {NAMES[encoding]}, which has no {text[error.start]!r}. Do without that character, "
            f"or first convert the file with `iconv -f {NAMES[encoding]} -t UTF-8` in run_shell."
        ) from None


def in_style_of(old: str, new: str) -> str:
    """`new` with the BOM and the line endings of `old`. read_file shows neither, so a model cannot copy them."""
    bom = BOM if new and (old.startswith(BOM) or new.startswith(BOM)) else ""
    old, new = old.removeprefix(BOM), new.removeprefix(BOM)
    if has_cr_endings(old) and "\r" not in new:
        return bom + new.replace("\n", "\r")
    if "\r\n" in new or "\r\n" not in old:
        return bom + new
    # In a file with both endings, a line that stays keeps its own, and a new line takes the commoner one.
    endings: defaultdict[str, deque[str]] = defaultdict(deque)
    for line in old.split("\n")[:-1]:
        endings[line.removesuffix("\r")].append("\r\n" if line.endswith("\r") else "\n")
    usual = "\r\n" if 2 * old.count("\r\n") >= old.count("\n") else "\n"
    *lines, last = new.split("\n")
    ended = (line + (endings[line].popleft() if endings.get(line) else usual) for line in lines)
    return bom + "".join(ended) + last
