"""Gathers the characters of a PDF page into phrases: words that stand together on one line."""

import ctypes
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pypdfium2.raw as pdfium

from threadhand_tools.documents.formats import marks
from threadhand_tools.documents.formats.right_to_left import has_right_to_left, in_reading_order

Box = tuple[float, float, float, float]
"""Left, bottom, right and top."""
MAX_WORD_GAP = 0.8
"""In font sizes. A wider gap lies between two columns."""
# TeX's fonts keep these signs at the places of control characters, and older files do not say what they stand for.
_TEX_SIGNS = dict(zip("\x0b\x0c\r\x0e\x0f\x1b\x1c\x1d\x1e\x1f", ("ff", "fi", "fl", "ffi", "ffl") * 2, strict=True))
_TEX_SIGNS |= {"\x10": "“", "\x11": "”", "\x15": "–", "\x16": "—"}
_TEX_BULLET = "\x88"
_ACCENTS = dict(
    zip("`´ˆ˜¯˘˙¨˚˝ˇ¸", "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", strict=True)
)
_ACCENT = re.compile(f"[{''.join(_ACCENTS)}](?=\\w)")
_FRACTION = re.compile(f"(?<!\\S){marks.RAISE}(\\w+){marks.LEVEL} ?{marks.LOWER}(\\w+){marks.LEVEL}")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\ufffe": "-", "\xad": "-"})
_CONTROL = re.compile("[\x00-\x1f\x80-\x9f]")


@dataclass(slots=True)
class Phrase:
    text: str
    left: float
    right: float
    baseline: float
    size: float
    angle: int = 0


class PageText:
    """Places are as a reader has them, who turns the page until most of its text is level."""

    def __init__(self, textpage: Any, rules: Sequence[Box]) -> None:
        """`rules` are the thin level lines on the page, some of which may strike words out."""
        self._textpage = textpage
        characters = _characters(textpage)
        runs = _runs(textpage, characters)
        if struck := _struck(textpage, runs, rules):
            for first, last in struck:
                characters[first] = f"~~{characters[first]}"
                characters[last] += "~~"
            runs = _runs(textpage, characters)
        lengths: Counter[int] = Counter()
        for run in runs:
            lengths[run.angle] += len(run.text)
        self._angle = max(lengths, key=lengths.__getitem__, default=0)
        self.phrases = _joined([run for run in runs if run.angle == self._angle])
        # A watermark or the title of an axis would otherwise be scattered among the lines that it crosses.
        turned = _joined([run for run in runs if run.angle != self._angle])
        self.turned = [f"[At an angle: {'  '.join(each.text for each in turned)}]"] if turned else []

    def add(self, text: str, box: Box) -> None:
        left, bottom, right, top = _level(box, self._angle)
        self.phrases.append(Phrase(text, left, right, max(bottom + (top - bottom) / 4, top - 14), 10))

    def within(self, box: Box) -> str:
        # Half a point less on each side keeps out the neighbours that a box only touches.
        text = self._textpage.get_text_bounded(box[0] + 0.5, box[1] + 0.5, box[2] - 0.5, box[3] - 0.5)
        return " ".join(_readable(text.replace("\r\n", " ")).split())


def _characters(textpage: Any) -> list[str]:
    """One for each of PDFium's, so that the indexes agree."""
    text, count = str(textpage.get_text_range()), textpage.count_chars()
    if len(text) != count:
        text = "".join(chr(pdfium.FPDFText_GetUnicode(textpage, index)) for index in range(count))
        text = re.sub("\x02", lambda at: "-" if pdfium.FPDFText_IsHyphen(textpage, at.start()) else at[0], text)
    characters = list(text.replace("\r\n", "  ").replace("\t", " ").replace("\xa0", " "))
    # PDFium counts a character beyond U+FFFF as its two halves in UTF-16, and swaps them beside Hebrew or Arabic.
    for halves in re.finditer("[\ud800-\udfff]{2}", text):
        whole = "".join(sorted(halves[0])).encode("utf-16-le", errors="surrogatepass")
        characters[halves.start() : halves.end()] = whole.decode("utf-16-le", errors="replace"), ""
    # TeX draws an accent by itself, and then the letter under it.
    for at in (accent.start() for accent in _ACCENT.finditer(text)):
        (left, _, right, _), letter = textpage.get_charbox(at), textpage.get_charbox(at + 1)
        if letter[0] < (left + right) / 2 < letter[2]:
            characters[at : at + 2] = (
                "",
                unicodedata.normalize("NFC", text[at + 1].replace("ı", "i") + _ACCENTS[text[at]]),
            )
    return characters


def _runs(textpage: Any, characters: Sequence[str]) -> list[Phrase]:
    """Characters that follow each other at one height and size. This loop takes most of a conversion's time."""
    runs: list[Phrase] = []
    handle, rect, get_box = textpage.raw, pdfium.FS_RECTF(), pdfium.FPDFText_GetLooseCharBox
    run, height, space = None, (0.0, 0.0), ""
    is_mixed = has_right_to_left("".join(characters))
    for index, character in enumerate(characters):
        if character == " ":
            space = " "
            continue
        if not character:
            continue
        get_box(handle, index, rect)
        if run and height == (rect.bottom, rect.top) and not run.angle and not is_mixed:
            left = rect.left
            if run.left <= left < run.right + MAX_WORD_GAP * run.size:
                run.text += space + character
                run.right, space = rect.right, ""
                continue
        height = (rect.bottom, rect.top)
        runs.append(run := _start_run(handle, index, space + character, (rect.left, rect.bottom, rect.right, rect.top)))
        space = ""
    return list(_left_to_right(runs)) if is_mixed else runs


def _left_to_right(letters: list[Phrase]) -> Iterator[Phrase]:
    """The letters of each line as they stand. PDFium's own order for Hebrew and Arabic can swap the words."""
    for _, same_line in groupby(letters, lambda letter: round(letter.baseline)):
        line = list(same_line)
        if any(has_right_to_left(letter.text) for letter in line):
            line.reverse()  # The letters of a ligature have one place, and the sort keeps their order.
            line.sort(key=lambda letter: letter.left)
            for before, letter in zip([None, *line], line, strict=False):
                is_apart = before is None or letter.left - before.right > 0.12 * letter.size
                letter.text = " " * is_apart + letter.text.strip()
        yield from line


def _struck(textpage: Any, runs: list[Phrase], rules: Sequence[Box]) -> set[tuple[int, int]]:
    """The first and last character under each rule that runs through words and ends with them, as a deletion does."""
    by_height: dict[int, list[Phrase]] = {}
    for run in runs if rules else ():
        if not run.angle and run.size < 100:
            for height in range(round(run.baseline + 0.17 * run.size), round(run.baseline + 0.5 * run.size) + 1):
                by_height.setdefault(height, []).append(run)
    struck = set()
    for left, bottom, right, top in rules:
        middle = (bottom + top) / 2
        crossed = [run for run in by_height.get(round(middle), ()) if run.left < right - 2 and left + 2 < run.right]
        if crossed:
            size = crossed[0].size
            first, last = (textpage.get_index(x, middle, size, size / 2) for x in (left + size / 3, right - size / 3))
            if first is not None and last is not None and 0 <= last - first <= (right - left) / size * 6:
                struck.add((first, last))
    return struck


def _start_run(handle: Any, index: int, text: str, box: Box) -> Phrase:
    x, y, matrix = ctypes.c_double(), ctypes.c_double(), pdfium.FS_MATRIX()
    pdfium.FPDFText_GetCharOrigin(handle, index, x, y)
    pdfium.FPDFText_GetMatrix(handle, index, matrix)
    # The text that OCR lays over a scan leans by a degree or two, and still counts as level.
    angle = round(math.degrees(math.atan2(matrix.b, matrix.a)) / 15) * 15 % 360
    left, bottom, right, top = _level(box, angle)
    size = abs(pdfium.FPDFText_GetFontSize(handle, index)) * math.hypot(matrix.c, matrix.d)
    baseline = _level((x.value, y.value, x.value, y.value), angle)[1]
    return Phrase(text, left, right, baseline, size if size > 2 else max(top - bottom, 2), angle)


def _level(box: Box, angle: int) -> Box:
    if not angle:
        return box
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    corners = [(x * cos + y * sin, y * cos - x * sin) for x in box[::2] for y in box[1::2]]
    xs, ys = zip(*corners, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _joined(runs: list[Phrase]) -> list[Phrase]:
    phrases: list[Phrase] = []
    for run in runs:
        if not phrases or not _continues(phrases[-1], run):
            phrases.append(run)
            continue
        last = phrases[-1]
        rise = (run.baseline - last.baseline) / max(last.size, run.size)
        if run.size < 0.9 * last.size and abs(rise) > 0.1:
            gap = " " if run.left - last.right > 0.2 * last.size else ""
            run.text = gap + (marks.RAISE if rise > 0 else marks.LOWER) + run.text.lstrip() + marks.LEVEL
        elif last.size < 0.9 * run.size:
            if rise < -0.1:
                last.text = f"{marks.RAISE}{last.text.lstrip()}{marks.LEVEL} "
            last.baseline, last.size = run.baseline, run.size
        last.text += run.text
        last.left, last.right = min(last.left, run.left), max(last.right, run.right)
    for phrase in phrases:
        phrase.text = _readable(in_reading_order(phrase.text)).strip()
    return phrases


def _continues(last: Phrase, run: Phrase) -> bool:
    size = max(last.size, run.size)
    if run.angle != last.angle or abs(run.baseline - last.baseline) > 0.6 * size:
        return False
    return run.right > last.left and run.left <= last.right + MAX_WORD_GAP * size


def _readable(text: str) -> str:
    text = text.replace("~~~~", "")
    if text.isascii() and text.isprintable():
        return text

    def sign(control: re.Match[str]) -> str:
        beside = text[max(0, control.start() - 2) : control.end() + 2]
        return _TEX_SIGNS.get(control[0], "\ufffd") if any(map(str.isalnum, beside)) else "\ufffd"

    return marks.finish(
        _FRACTION.sub(r"(\1/\2)", _CONTROL.sub(sign, text.replace(_TEX_BULLET, "•")).translate(_LIGATURES))
    )
