"""Finds a model's text in a file. Text is normalised only to locate it; changes go into the original."""

import difflib
import re
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable
from heapq import nlargest
from itertools import accumulate, islice

from threadhand_tools.tool import ToolError

SPACE = " \t"
_QUOTES = {"'": "‘’‚‹›", '"': "“”„«»"}
_STRAIGHT = [(curly, plain) for plain, family in _QUOTES.items() for curly in family]
_OPENS = r"(?<![^\s(\[{{“‘—]){}(?=\S)"
"""A quote opens at the start of a word, and closes anywhere else."""
_HINT_LINES_SEARCHED = 20_000


class NoMatch(ToolError):
    """An edit's old text, `wanted`, is not in the file."""

    def __init__(self, message: str, wanted: str) -> None:
        super().__init__(message)
        self.wanted = wanted


def straight(text: str) -> str:
    """With straight quotes for curly and angled ones, and so of the same length."""
    if not text.isascii():
        for curly, plain in _STRAIGHT:
            text = text.replace(curly, plain)
    return text


def trimmed(line: str) -> str:
    """With straight quotes, and without trailing space."""
    return straight(line).rstrip(SPACE)


def bare(line: str) -> str:
    """With straight quotes, and without indent or trailing space."""
    return straight(line).strip(SPACE)


def split_lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").split("\n")


def _starts(lines: Iterable[str]) -> "array[int]":
    """The offset at which each line begins, and last the offset after the final newline."""
    return array("q", accumulate((len(line) + 1 for line in lines), initial=0))


class NormalizedText:
    """A text with each line normalised. Its methods turn an offset in that text into a place in the original."""

    def __init__(self, original: str, normalise: Callable[[str], str]) -> None:
        self.original_lines = split_lines(original)
        lines = [normalise(line) for line in self.original_lines]
        self.text = "\n".join(lines)
        self.starts = _starts(lines)
        self.original_starts = _starts(original.split("\n"))

    def line_at(self, offset: int) -> int:
        return bisect_right(self.starts, offset) - 1

    def original_offset(self, offset: int) -> int:
        line = self.line_at(offset)
        return self.original_starts[line] + offset - self.starts[line]

    def original_end(self, line: int) -> int:
        return self.original_starts[line] + len(self.original_lines[line])


def line_ending(text: str, near: int) -> str:
    """The ending of the line at offset `near`, or of the line above if that one has none."""
    at = text.find("\n", near)
    if at < 0:
        at = text.rfind("\n")
    return "\r\n" if at > 0 and text[at - 1] == "\r" else "\n"


def in_quote_style(new: str, old: str, found: str) -> str:
    """Gives `new` the quotes that the file has where the model wrote `old`."""
    for plain, curly in _QUOTES.items():
        family = re.compile(f"[{plain}{curly}]")
        written, real = family.findall(old), family.findall(found)
        if written == real:
            continue
        if family.findall(new) == written:
            # The edit leaves the quotes as they were, so each takes the form that it has in the file.
            new = "".join(piece + quote for piece, quote in zip(family.split(new), [*real, ""], strict=True))
        elif set(real) == {plain}:
            new = family.sub(plain, new)
        elif plain not in real and plain in new:
            opening, closing = (curly[0], curly[1]) if set(real) <= set(curly[:2]) else _pair_in(found, family)
            new = re.sub(_OPENS.format(plain), opening, new).replace(plain, closing)
    return new


def _pair_in(found: str, family: re.Pattern[str]) -> tuple[str, str]:
    """Other languages have pairs of their own, and « opens in one what it closes in another."""
    opens = re.compile(_OPENS.format(family.pattern))
    opening, closing = set(opens.findall(found)), set(family.findall(opens.sub("", found)))
    if len(opening) != 1 or len(closing) != 1 or opening == closing:
        quotes = " ".join(dict.fromkeys(family.findall(found)))
        raise ToolError(f"The file has {quotes} there, not straight quotes. Write each quote as it is to be stored.")
    return opening.pop(), closing.pop()


def nearest_lines(text: str, wanted: str) -> str:
    """A hint, never a match: the numbered lines around the one most like the longest line of `wanted`."""
    lines, wanted_lines = split_lines(text), [bare(line)[:200] for line in split_lines(wanted)[:12]]
    anchor = max(wanted_lines, key=len)
    matcher = difflib.SequenceMatcher(b=anchor, autojunk=False)

    def likeness(number: int, measure: Callable[[], float]) -> float:
        matcher.set_seq1(bare(lines[number][:400])[:200])
        return measure()

    # difflib is slow. In a long file only lines that share a word are rated, and only the best 20 are rated exactly.
    words = re.compile("|".join(re.findall(r"\w+", anchor)))
    sharing = (number for number, line in enumerate(lines) if words.search(line))
    candidates = range(len(lines)) if len(lines) <= _HINT_LINES_SEARCHED else islice(sharing, _HINT_LINES_SEARCHED)
    likely = nlargest(20, candidates, key=lambda number: likeness(number, matcher.quick_ratio))
    best = max(likely, key=lambda number: likeness(number, matcher.ratio), default=None)
    if best is None or likeness(best, matcher.ratio) < 0.6:
        return ""
    first = max(0, best - wanted_lines.index(anchor) - 1)
    shown = lines[first : first + len(wanted_lines) + 2]
    return "\n".join(f"{number}\t{line[:300]}" for number, line in enumerate(shown, first + 1))
