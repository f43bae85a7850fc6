"""Cuts Markdown into pieces that each fit in one message."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from threadhand_tools.text.graphemes import boundary

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_SPAN = re.compile(r"\*\*[^*\n]+\*\*|`[^`\n]+`|\[[^\[\]\n]+\]\([^()\s]+\)")
_LIST_MARKERS = re.compile(r"(?: *(?:[-+*]|\d+[.)]) {1,4})*")
_SENTENCE_ENDS = (". ", "! ", "? ", *"。！？।؟۔።")
_CLAUSE_ENDS = "，、；："
"""Scripts that use these put no spaces between words."""
_MAX_SPAN = 500
_FIRST_GUESS = 2_000


@dataclass(frozen=True)
class _Frame:
    """A code block or table. It spans `opens` to `closes`, and its code or rows span `start` to `end`.

    A cut between `start` and `end` ends the piece with `foot`, and begins the next with `head`.
    """

    opens: int
    start: int
    end: int
    closes: int
    head: str
    foot: str
    margin: str = ""
    """What each line of code starts with, inside a quote or a list."""


@dataclass(frozen=True)
class _Item:
    """A list item. A piece that starts inside it drops the indent, which would otherwise be read as code."""

    opens: int
    closes: int
    indent: int
    parent: "_Item | None"


def split_markdown(text: str, fits: Callable[[str], bool], *, first: int | None = None) -> list[str]:
    """Nothing but white space is lost. With `first`, only that many pieces are made.

    Raises ValueError if not even one character fits.
    """
    if not text.strip():
        return []
    if fits(text):
        return [text]
    return _Splitter(text, fits).split(first)


class _Splitter:
    def __init__(self, text: str, fits: Callable[[str], bool]) -> None:
        self.text, self.fits = text, fits
        self.blocks, self.frames, self.items = _outline(text)
        self.frame_starts = [frame.opens for frame in self.frames]
        self.item_starts = [item.opens for item in self.items]

    def split(self, first: int | None) -> list[str]:
        pieces, start, guess = list[str](), 0, _FIRST_GUESS
        while len(pieces) != first and (start := self._skip_blank_lines(start)) < len(self.text):
            # If the frame's head or the indent leaves no room for text, cut without repeating it.
            found = self._next(start, guess, framed=True) or self._next(start, guess, framed=False)
            if found:
                piece, start, guess = found
                if piece:
                    pieces.append(piece)
            elif self.text[start].isspace():
                start = self._next_visible(start)
            else:
                raise ValueError("Not even one character fits in a message.")
        return pieces

    def _next(self, start: int, guess: int, *, framed: bool) -> tuple[str, int, int] | None:
        """The piece from `start`, where it ends, and how many characters would have fitted. None if none fit."""

        def settled(end: int) -> int:
            return self._past_fence(end) if framed else end

        def piece(end: int) -> str:
            return self._framed(start, settled(end)) if framed else self.text[start:end].rstrip()

        def fits(end: int) -> bool:
            return not (candidate := piece(end)) or self.fits(candidate)

        room = _longest(lambda size: fits(start + size), guess, len(self.text) - start)
        frame = self._frame_around(start) if framed else None
        if not room or (frame and start + room < frame.end and 4 * room < len(frame.head)):
            return None
        # Rendering can make a shorter text longer, so a better cut is checked too.
        cuts = (cut for cut in self._cuts(start, start + room) if fits(cut))
        end = next(cuts, start + room)
        return piece(end), settled(end), room

    def _cuts(self, start: int, limit: int) -> list[int]:
        """Better places than `limit`, best first, that leave the piece at least a third full."""
        if (limit := self._past_fence(limit)) == len(self.text):
            return []
        least, frame = start + (limit - start) // 3, self._frame_around(limit)
        index = bisect_right(self.blocks, limit)
        block = self.blocks[index - 1] if index else 0
        line = self.text.rfind("\n", start, limit) + 1
        cuts = [block] if block > least else []
        if frame:
            # Lines of code and rows stay whole where they can, and a frame is never left empty.
            if line > max(start, frame.start):
                cuts.append(line)
            elif frame.opens > start:
                cuts.append(frame.opens)
        sentence = max(self.text.rfind(mark, start, limit) + len(mark) for mark in _SENTENCE_ENDS)
        clause = max(self.text.rfind(mark, start, limit) + 1 for mark in _CLAUSE_ENDS)
        word = self.text.rfind(" ", start, limit) + 1
        spans = [] if frame else list(_SPAN.finditer(self.text, max(start, line), limit + _MAX_SPAN))

        def outside_spans(cut: int) -> int:
            """Moves a cut that is inside bold text, inline code or a link to before it."""
            return next((span.start() for span in spans if span.start() < cut < span.end()), cut)

        in_prose = (line, *map(outside_spans, (sentence, clause, word)), word, boundary(self.text, limit))
        cuts += [cut for cut in in_prose if cut > max(least, 2)]
        return [cut for cut in cuts if cut > start]

    def _past_fence(self, end: int) -> int:
        """A fence or a table's header is never cut, and a closing fence stays with the last line of code."""
        frame = self._frame_around(end)
        if frame is None:
            return end
        return frame.closes if max(end, frame.start) >= frame.end else max(end, frame.start)

    def _framed(self, start: int, end: int) -> str:
        """The text from `start` to `end`, with the head and foot of any frame that is cut, and list indents removed."""
        if not self.text[start:end].strip():
            return ""
        head = foot = piece = ""
        if (frame := self._frame_around(start)) and frame.start <= start:
            head = frame.head + ("" if self.text[start - 1] in "\r\n" else frame.margin)
        if (frame := self._frame_around(end)) and frame.foot:
            foot = ("" if self.text[end - 1] == "\n" else "\n") + frame.foot
        index = bisect_right(self.item_starts, start - 1)
        item = self.items[index - 1] if index else None
        while item and start < end:
            if (stop := min(item.closes, end)) > start:
                part = head + self.text[start:stop] + (foot if stop == end else "")
                piece += re.sub(rf"(?m)^ {{0,{item.indent}}}", "", part)
                head, start = "", stop
            item = item.parent
        return (piece + (head + self.text[start:end] + foot if start < end else "")).rstrip()

    def _frame_around(self, place: int) -> _Frame | None:
        index = bisect_right(self.frame_starts, place - 1)
        return self.frames[index - 1] if index and place < self.frames[index - 1].closes else None

    def _skip_blank_lines(self, start: int) -> int:
        frame = self._frame_around(start)
        if frame and frame.foot:
            return start
        visible = self._next_visible(start)
        return visible if visible == len(self.text) else max(start, self.text.rfind("\n", start, visible) + 1)

    def _next_visible(self, start: int) -> int:
        found = re.compile(r"\S").search(self.text, start)
        return found.start() if found else len(self.text)


def _longest(fits: Callable[[int], bool], guess: int, most: int) -> int:
    """A size that fits and is within 2% of the largest that does, or 0.

    Pieces are much alike in size, so the search moves away from the guess in growing steps, and then bisects.
    """
    good, bad = 0, most + 1
    size, step = min(guess, most), guess // 50 + 1
    while bad - good > good // 50 + 1:
        if fits(size):
            good = size
        else:
            bad = size
        if bad > most:
            size = min(good + step, most)
        elif not good:
            size = bad - step
        if not good < size < bad:
            size = (good + bad) // 2
        step *= 4
    return good


def _outline(text: str) -> tuple[list[int], list[_Frame], list[_Item]]:
    """The offsets at which blocks begin (except a block right after a heading), the frames, and the list items."""
    from markdown_it import MarkdownIt

    from threadhand_tools.markdown import bounded_tables

    lines = _LINE.findall(text)
    offsets = [0, *accumulate(map(len, lines))]
    blocks, frames, after_heading = [], [], False
    items: list[_Item] = []
    for token in MarkdownIt("commonmark", {"html": False}).use(bounded_tables).disable("inline").parse(text):
        if not token.map:
            continue
        first, last = token.map[0], min(token.map[1], len(lines))
        if token.level == 0 or (token.level == 1 and token.type == "list_item_open"):
            if not after_heading:
                blocks.append(offsets[first])
            after_heading = token.type == "heading_open"
        if token.type == "fence":
            frames.append(_fence(lines[first:last], offsets[first : last + 1], token.markup, token.content))
        elif token.type == "list_item_open":
            parent = items[-1] if items else None
            while parent and parent.closes <= offsets[first]:
                parent = parent.parent
            markers = _LIST_MARKERS.match(lines[first])
            items.append(_Item(offsets[first], offsets[last], markers.end() if markers else 0, parent))
        elif token.type == "table_open":
            head = _margin(lines[first], r"[\s>]*(?:(?:[-+*]|\d+[.)])\s+)?") + lines[first + 1]
            frames.append(_Frame(offsets[first], offsets[first + 2], offsets[last], offsets[last], head, ""))
    return blocks, frames, items


def _fence(lines: Sequence[str], offsets: Sequence[int], marker: str, code: str) -> _Frame:
    head = _margin(lines[0], "[^`~]*")
    is_closed = len(lines) - 1 > code.count("\n") + (bool(code) and not code.endswith("\n"))
    end = offsets[-2] if is_closed else offsets[-1]
    margin = head[: head.index(marker)]
    return _Frame(offsets[0], offsets[1], end, offsets[-1], head, margin + marker, margin)


def _margin(line: str, margin: str) -> str:
    """The line with its list marker turned into spaces, so that repeating it adds no item."""
    return re.sub(f"^{margin}", lambda found: re.sub(r"[^>\s]", " ", found[0]), line)
