"""Turns a file's bytes into text, and new text back into bytes of the same kind."""

import codecs
import re
import threading
from collections import defaultdict, deque
from contextlib import suppress
from functools import cache

import webencodings

from threadhand_tools.tool import ToolError

BOM = "\ufeff"
UTF_8 = "utf-8"
MAX_HEAD_BYTES = 8_000
BEFORE_CONVERTING = (
    "Converting from a guessed encoding can garble the file for good. To convert it, first learn its real encoding "
    "from the project or the person, and keep the original."
)
_NAMES = {
    "big5hkscs": "Big5",
    "cp932": "Shift_JIS",
    "cp949": "EUC-KR",
    "euc_jis_2004": "EUC-JP",
    "iso2022_jp_2": "ISO-2022-JP",
    "mac-cyrillic": "x-mac-cyrillic",
    "mac-roman": "Macintosh",
}
# Under these labels browsers read more characters, such as € and ①, than Python's codec of that name has.
_SUPERSETS = {"gbk": "gb18030", "euc_jp": "euc_jis_2004", "iso2022_jp": "iso2022_jp_2"}
_ASCII = "".join(map(chr, range(128))) + r"\u0041"
_LOADING = threading.Lock()


def encoding_of(data: bytes, label: str | None = None) -> str:
    """The codec for `data`. A BOM, or a `label` that browsers know, declares it. Otherwise chardet decides."""
    import chardet  # Both are slow to import, and many commands read no file.
    from bs4.dammit import EncodingDetector

    if by_bom := EncodingDetector.strip_byte_order_mark(data[:4])[1]:
        return codecs.lookup(by_bom).name
    if by_label := labelled(label):
        return by_label
    with _LOADING:
        _load_models()
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=browser_encodings(), compat_names=False)
    return UTF_8 if found["encoding"] in (None, "ascii") else codecs.lookup(found["encoding"]).name


@cache
def _load_models() -> None:
    """chardet loads 27 MiB at its first use, in every thread that arrives before the first has finished."""
    import chardet

    chardet.detect(b"text", include_encodings=browser_encodings())


@cache
def browser_encodings() -> frozenset[str]:
    """What a guess chooses from. ripgrep reads the same, and among all of chardet's, "5 €" passes for DOS Hebrew."""
    return frozenset({"ascii", *filter(None, map(labelled, webencodings.LABELS))})


def labelled(label: str | None) -> str | None:
    """The codec that browsers take `label` for."""
    found = webencodings.lookup(label or "")
    # These two have no codec in Python, and no page has text in them.
    if not found or found.name in ("replacement", "x-user-defined"):
        return None
    return str(_SUPERSETS.get(found.codec_info.name, found.codec_info.name))


def chosen_encoding(name: str, data: bytes, asked: str | None, label: str | None = None) -> str:
    """The codec that a call `asked` for, or else `encoding_of`.

    Sound Unicode is read as nothing else, and ASCII stays ASCII, since a garbled secret would pass the mask.
    """
    found = encoding_of(data, label)
    if not asked or asked.upper() == name_of(found).upper() or labelled(asked) == found:
        return found
    if is_wide(found) or not (is_guess(found) or has_undecodable(data, found)):
        raise ToolError(
            f"{name} is {name_of(found)}, and `encoding` only corrects a guess. Leave it out. "
            "To convert a file, use `iconv` in run_shell."
        )
    with suppress(LookupError, ValueError):
        codec = labelled(asked) or codecs.lookup(asked).name
        if _ASCII.encode(codec) == _ASCII.encode() and _ASCII.encode().decode(codec, errors="replace") == _ASCII:
            return codec
    raise ToolError(f"{name} cannot be read as {asked[:40]!r}. Name an encoding such as Windows-1250 or Shift_JIS.")


def guess_note(encoding: str) -> str:
    other = "Windows-1250" if encoding == "cp1252" else "Windows-1252"
    return (
        f"Encoding: {name_of(encoding)}, a guess. If letters or signs such as £ look wrong, "
        f'name another in each call, as in encoding="{other}".'
    )


def text_of(data: bytes, label: str | None = None) -> str:
    """`data` as text to read, without its BOM. For text that is written back, use `decode`."""
    return data.decode(encoding_of(data, label), errors="replace").removeprefix(BOM)


def declared_label(html: bytes) -> str | None:
    """The label in a page's `<meta charset>`. One that could be read as ASCII is not in UTF-16, whatever it says."""
    from bs4.dammit import EncodingDetector

    label = EncodingDetector.find_declared_encoding(html[:MAX_HEAD_BYTES], is_html=True, search_entire_document=True)
    return UTF_8 if label and label.startswith("utf-16") else label


def whole_lines(start: bytes) -> bytes:
    """The start of a file without its last, cut line, where half a character would keep UTF-8 from being known."""
    return start[: start.rfind(b"\n") + 1] or start.rstrip(bytes(range(0x80, 0x100)))


def name_of(encoding: str) -> str:
    """The name under which people, iconv and ripgrep know a codec."""
    if is_wide(encoding):
        return encoding[:6].upper()
    return _NAMES.get(encoding) or re.sub(r"^CP(?=125|874)", "Windows-", encoding.upper()).replace("ISO8", "ISO-8")


def is_wide(encoding: str) -> bool:
    """Whether a newline takes several bytes, so that lines cannot be split before they are decoded."""
    return encoding.startswith(("utf-16", "utf-32"))


def is_guess(encoding: str) -> bool:
    return not encoding.startswith("utf")


def has_undecodable(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeDecodeError:
        return True
    return False


def is_binary(start: bytes) -> bool:
    return b"\0" in start[:4096] and not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def has_cr_endings(text: str | bytes) -> bool:
    """Whether every line ends with a lone CR, as in Excel's "Macintosh" CSV. Beside any LF, a CR ends no line."""
    if isinstance(text, bytes):
        return b"\r" in text and b"\n" not in text
    return "\r" in text and "\n" not in text


def decode(name: str, data: bytes, encoding: str) -> str:
    """Loses nothing: the BOM stays as a character, and each undecodable byte becomes a surrogate."""
    if is_wide(encoding) and has_undecodable(data, encoding):
        raise ToolError(f"{name} is {name_of(encoding)} with broken characters. Mend it with `iconv -c` in run_shell.")
    return data.decode(encoding, errors="surrogateescape")


def encode(name: str, text: str, encoding: str, before: bytes) -> bytes:
    """`text` as the new content of a file that held `before`. Each line that stays keeps its bytes."""
    if encoding == UTF_8 and not before.startswith(codecs.BOM_UTF8) and has_undecodable(before, encoding):
        added = set(text) - set(decode(name, before, encoding))
        if letter := min((each for each in added if not each.isascii()), default=""):
            raise ToolError(
                f"{name} is not valid UTF-8 and its encoding is unknown, so {letter!r} cannot be written to it. "
                f"Do without that character, or name the file's real `encoding`. {BEFORE_CONVERTING}"
            )
    try:
        if not is_guess(encoding):
            return text.encode(encoding, errors="surrogateescape")
        # Shift_JIS and Big5 spell some characters in two ways, so encoding a line again could change it.
        kept: defaultdict[str, deque[bytes]] = defaultdict(deque)
        for raw in before.splitlines():
            kept[raw.decode(encoding, errors="surrogateescape")].append(raw)
        return b"".join(
            kept[piece].popleft() if kept.get(piece) else piece.encode(encoding, errors="surrogateescape")
            for piece in re.split(r"([\r\n]+)", text)
        )
    except UnicodeEncodeError as error:
        verb = "seems to be" if is_guess(encoding) else "is"
        raise ToolError(
            f"{name} {verb} {name_of(encoding)}, which has no {error.object[error.start]!r}. "
            f"Do without that character, or name the file's real `encoding`. {BEFORE_CONVERTING}"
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
