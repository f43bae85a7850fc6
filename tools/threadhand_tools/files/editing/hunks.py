"""Applies one file's hunks as models write them: counts are ignored, and line numbers are hints."""

from dataclasses import dataclass, field
from functools import cached_property

from threadhand_tools.files.editing.matching import NoMatch, NormalizedText, bare, line_ending, trimmed
from threadhand_tools.tool import ToolError


@dataclass
class Hunk:
    line: int | None
    lines: list[str] = field(default_factory=list)
    """Each with its sign, and without its line ending."""
    unterminated: set[str] = field(default_factory=set)
    """The signs of lines marked as having no newline."""
    crlf: set[int] = field(default_factory=set)
    """The indexes of the `lines` that the patch ends with CRLF."""
    anchors: list[str] = field(default_factory=list)
    """In OpenAI's format, what follows `@@`: lines above the hunk, such as those of its class and function."""
    at_end: bool = False
    """In OpenAI's format, the hunk is marked as the end of the file."""

    @property
    def old(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "+"]


@dataclass
class Patch:
    """What a patch does to one file."""

    paths: tuple[str, ...] = ()
    """What the header may mean, likeliest first: `b/` can be git's prefix or a real folder."""
    creates: bool = False
    hunks: list[Hunk] = field(default_factory=list)
    deletes: bool = False
    move_to: str = ""
    executable: bool | None = None
    """None leaves the file's mode as it is."""
    in_order: bool = False
    """OpenAI's format has no line numbers: each hunk means the first match after the hunk before it."""


class _Lines:
    """A text that ends with a newline, searchable by whole lines. Lines are counted from 0."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.exact = NormalizedText(text, str)
        self.starts = self.exact.original_starts
        self.count = len(self.starts) - 2

    @cached_property
    def loose(self) -> NormalizedText:
        return NormalizedText(self.text, trimmed)

    @cached_property
    def unindented(self) -> NormalizedText:
        return NormalizedText(self.text, bare)

    def has_crlf(self, line: int) -> bool:
        return self.text.endswith("\r\n", self.starts[line], self.starts[line + 1])


def apply(patch: Patch, text: str) -> str:
    terminated = not text or text.endswith("\n")
    file = _Lines(text if terminated else text + line_ending(text, 0))
    whole, starts = file.text, file.starts
    placed, previous_end = [], 0
    for number, hunk in enumerate(patch.hunks, 1):
        first = _place(file, hunk, previous_end, number, in_order=patch.in_order)
        placed.append((first, number, hunk))
        previous_end = first + len(hunk.old)

    has_crlf = any(hunk.crlf for hunk in patch.hunks)
    pieces, copied = [], 0
    for first, number, hunk in sorted(placed):
        means_endings = has_crlf and _has_same_endings(file, hunk, first)
        position = first
        for index, line in enumerate(hunk.lines):
            sign = line[0]
            if sign != " ":
                if position < copied:
                    raise ToolError(f"Hunk {number} overlaps another, so nothing was changed. Join them.")
                pieces.append(whole[starts[copied] : starts[position]])
                copied = position + 1 if sign == "-" else position
            if sign != "+":
                position += 1
            elif means_endings:
                pieces.append(line[1:] + ("\r\n" if index in hunk.crlf else "\n"))
            else:
                pieces.append(line[1:] + line_ending(whole, starts[max(position - 1, first)]))
        if position == file.count and hunk.unterminated:
            terminated = hunk.unterminated == {"-"}
    if copied < file.count and not terminated and whole != text:
        return "".join(pieces) + text[starts[copied] :]
    result = "".join(pieces) + whole[starts[copied] :]
    return result if terminated else result.removesuffix("\n").removesuffix("\r")


def _has_same_endings(file: _Lines, hunk: Hunk, first: int) -> bool:
    """Whether the hunk's old lines end as the file's do. If so, its author saw the endings and means the new ones."""
    old = [index for index, line in enumerate(hunk.lines) if line[0] != "+"]
    if hunk.unterminated - {"+"}:
        old = old[:-1]
    return all((index in hunk.crlf) == file.has_crlf(line) for line, index in enumerate(old, first))


def _place(file: _Lines, hunk: Hunk, previous_end: int, number: int, *, in_order: bool) -> int:
    """The line of the file at which the hunk begins."""
    anchor = _anchor_line(file, hunk.anchors, previous_end)
    old = hunk.old
    if not old:
        if in_order:
            return file.count if anchor is None or hunk.at_end else anchor + 1
        if file.count and (hunk.line is None or hunk.line > file.count):
            raise ToolError(f"Hunk {number} has nothing to place it by. Add a few unchanged lines around it.")
        return min(hunk.line or 0, file.count)

    hint = file.count if hunk.at_end else hunk.line
    # Where an anchor is not in the file, the first match could be in the wrong function.
    takes_first = in_order and (anchor is not None or not hunk.anchors)
    floor = max(previous_end, anchor or 0)
    first = _find(file.exact, old, hint, floor, number, takes_first=takes_first)
    if first is None or first < floor:
        loosely = _find(file.loose, [trimmed(line) for line in old], hint, floor, number, takes_first=takes_first)
        if first is None or (loosely is not None and loosely >= floor):
            first = loosely
    if first is None or (anchor is not None and first + len(old) <= anchor):
        message = f"Hunk {number} does not match the file, so nothing was changed. Copy its lines from read_file."
        raise NoMatch(message, "\n".join(old))
    return first


def _anchor_line(file: _Lines, anchors: list[str], previous_end: int) -> int | None:
    """The line of the last anchor, each being looked for below the one before. A model may give only a line's start."""
    found = None
    for anchor in anchors:
        view = file.unindented
        text = "\n" + view.text
        # Two hunks of one function both name it, so the first anchor may lie above the previous hunk.
        floors = (previous_end, 0) if found is None else (found + 1,)
        spellings = (f"\n{bare(anchor)}\n", f"\n{bare(anchor)}")
        offsets = (text.find(wanted, view.starts[floor]) for wanted in spellings for floor in floors)
        offset = next((offset for offset in offsets if offset >= 0), None)
        if offset is None:
            return None
        found = view.line_at(offset)
    return found


def _find(
    view: NormalizedText, old: list[str], hint: int | None, floor: int, number: int, *, takes_first: bool
) -> int | None:
    """The line at which `old` begins: the match nearest to the hint, or the only one from line `floor` on."""
    text, wanted = "\n" + view.text, "\n" + "\n".join(old) + "\n"
    following = text.find(wanted, view.starts[floor])
    if hint is not None:
        middle = view.starts[max(0, min(hint - 1, len(view.starts) - 1))]
        offsets = {text.find(wanted, middle), text.rfind(wanted, 0, middle + len(wanted))}
    elif following >= 0 and takes_first:
        offsets = {following}
    else:
        one = following if following >= 0 else text.find(wanted)
        offsets = {one, text.find(wanted, one + 1)}
    lines = sorted(view.line_at(offset) for offset in offsets if offset >= 0)
    if len(lines) < 2:
        return lines[0] if lines else None
    if hint is None or lines[0] + lines[1] == 2 * (hint - 1):
        raise ToolError(f"Hunk {number} matches at lines {lines[0] + 1} and {lines[1] + 1}. Add more unchanged lines.")
    return min(lines, key=lambda line: abs(line + 1 - hint))
