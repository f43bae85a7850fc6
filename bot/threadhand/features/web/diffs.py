"""A card's text or a patch, as files and rows. Each line of it ends up in exactly one of those, or in a text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from typing import Literal, NamedTuple

from markupsafe import Markup

from threadhand.features.web.markup import highlighted

ROWS_AT_ONCE = 400
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_HEADING = re.compile(r"=== (.+?)(?: \(([a-z, ]{1,80})\))?")
"""A card of `publish` has this in place of git's header."""
_HEADERS = (
    *("index ", "old mode ", "new mode ", "new file mode ", "deleted file mode ", "similarity index "),
    *("dissimilarity index ", "rename from ", "rename to ", "copy from ", "copy to ", "Binary files "),
)

Kind = Literal["add", "del", "same", "hunk"]


class Row(NamedTuple):
    kind: Kind
    old: int
    new: int
    """0 on the side that lacks the line."""
    text: str


@dataclass
class DiffFile:
    number: int
    path: str
    facts: list[str] = field(default_factory=list)
    """Such as a new mode or an old name."""
    rows: list[Row] = field(default_factory=list)
    added: int = 0
    removed: int = 0

    def piece(self, start: int) -> list[tuple[Row, Markup]]:
        rows = self.rows[start : start + ROWS_AT_ONCE]
        lines = highlighted(["" if row.kind == "hunk" else row.text for row in rows], path=self.path)
        return list(zip(rows, lines, strict=False))


@dataclass
class Section:
    """A text, and the files that follow it. A later publish has two with files: what is new, and the whole branch."""

    lines: list[str] = field(default_factory=list)
    files: list[DiffFile] = field(default_factory=list)

    @property
    def heading(self) -> str:
        last = "\n".join(self.lines).rstrip().rpartition("\n")[2]
        return last.removesuffix(":") if self.files and re.fullmatch(r"\w.{0,60}:", last) else ""

    @property
    def text(self) -> str:
        text = "\n".join(self.lines).strip("\n")
        return text.rstrip().rpartition("\n")[0].rstrip() if self.heading else text


def parse(text: str) -> list[Section]:
    """Hunks are read by their counts, so a file's contents cannot pass for the header of another."""
    lines, sections = text.removesuffix("\n").split("\n"), [Section()]
    file: DiffFile | None = None
    at = files = 0
    while at < len(lines):
        line = lines[at]
        has_names = _has_names(lines[at : at + 3])
        heading = _HEADING.fullmatch(line)
        is_header = bool(heading) or line.startswith("diff --git ")
        if is_header or (has_names and (not file or file.rows)):
            file = DiffFile(files, heading[1] if heading else line.removeprefix("diff --git ").rpartition(" b/")[2])
            file.facts += [heading[2]] if heading and heading[2] else []
            sections[-1].files.append(file)
            files += 1
        if file and has_names:
            old, new = _name(line), _name(lines[at + 1])
            file.path = new or old
            if old != new and not file.facts:
                file.facts.append("deleted" if not new else f"was {old}" if old else "new file")
            at += 1
        elif file and (hunk := _HUNK.match(line)):
            at = _read_hunk(file, hunk, lines, at) - 1
        elif file and not file.rows and line.startswith(_HEADERS):
            file.facts += [] if line.startswith("index ") else [line.replace("file mode 100644", "file")]
        elif not is_header and (line or not file):
            if sections[-1].files:
                sections.append(Section())
            sections[-1].lines.append(line)
            file = None
        at += 1
    return [section for section in sections if section.files or section.text.strip()]


def _has_names(lines: list[str]) -> bool:
    """With no hunk after them, `--- a` and `+++ b` may be changed lines of a patch that has no counts."""
    return [line[:4] for line in lines[:2]] == ["--- ", "+++ "] and bool(_HUNK.match(lines[-1]))


def _name(line: str) -> str:
    name = line[4:].removesuffix("\t")
    return "" if name == "/dev/null" else re.sub(r'^("?)[ab]/', r"\1", name)


def _read_hunk(file: DiffFile, hunk: re.Match[str], lines: list[str], at: int) -> int:
    """Returns where the next line after the hunk is."""
    old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
    file.rows.append(Row("hunk", 0, 0, lines[at]))
    first, end = len(file.rows), len(lines)
    for index in range(at + 1, len(lines)):
        sign, text = lines[index][:1], lines[index][1:]
        if sign == "\\":
            file.rows.append(Row("hunk", 0, 0, lines[index]))
        elif sign == "+" and new_left:
            file.rows.append(Row("add", 0, new, text))
            new, new_left, file.added = new + 1, new_left - 1, file.added + 1
        elif sign == "-" and old_left:
            file.rows.append(Row("del", old, 0, text))
            old, old_left, file.removed = old + 1, old_left - 1, file.removed + 1
        elif sign == " " and old_left and new_left:
            file.rows.append(Row("same", old, new, text))
            old, new, old_left, new_left = old + 1, new + 1, old_left - 1, new_left - 1
        else:
            end = index
            break
    if old_left or new_left:
        # A guarded file's hunks lack the lines that stay, so the others' numbers are not known.
        file.rows[first:] = [row._replace(old=0, new=0) for row in file.rows[first:]]
    return end


Shown = tuple[Row, Markup]


def side_by_side(piece: Sequence[Shown]) -> Iterator[tuple[Shown | None, Shown | None]]:
    for is_change, group in groupby(piece, lambda shown: shown[0].kind in ("add", "del")):
        rows = list(group)
        if is_change:
            yield from zip_longest(*([each for each in rows if each[0].kind == kind] for kind in ("del", "add")))
        else:
            yield from ((each, each) for each in rows)
