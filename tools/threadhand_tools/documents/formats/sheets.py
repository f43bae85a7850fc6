"""A workbook: its sheets and their sizes, then every cell's stored value, with what is hidden marked.

python-calamine reads the values of every format. What lies around them comes from the format's `Details`.
"""

import datetime
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetMetadata, SheetTypeEnum, SheetVisibleEnum

from threadhand_tools.documents.parts import Part

_ROWS_IN_A_PART = 200
_IN_PLACE = range(1 << 32)


@dataclass
class Row:
    """Rows and columns are counted from 0."""

    index: int
    is_hidden: bool = False
    cells: Mapping[int, Callable[[str], str]] = field(default_factory=dict)
    """By column, for each cell that shows more than its value: a function from the value to all of that."""


@dataclass
class SheetDetails:
    hidden_columns: set[int] = field(default_factory=set)
    comments: dict[tuple[int, int], str] = field(default_factory=dict)
    pictures: list[str] = field(default_factory=list)
    rows: Iterator[Row] = field(default_factory=lambda: iter(()))
    """In order. Reading them may add to `hidden_columns` at first, and to `remarks` at the end."""
    remarks: list[str] = field(default_factory=list)


class Details(Protocol):
    note: str
    row_indexes: dict[str, list[int]]
    """For each sheet whose gaps were closed before calamine got it: where each of its rows really is."""

    def of(self, sheet: str) -> SheetDetails: ...


class NoDetails:
    note = (
        "Values are as stored: 0.25 may be shown as 25%. From this format, hidden rows and columns are included but "
        "not marked, and currencies, comments, charts, pictures and the striking out or raising of text are left out."
    )

    def __init__(self) -> None:
        self.row_indexes: dict[str, list[int]] = {}

    def of(self, sheet: str) -> SheetDetails:
        return SheetDetails()


def read(data: bytes, details: Details) -> Iterator[Part]:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = [
        (
            about,
            None if about.typ == SheetTypeEnum.ChartSheet else workbook.get_sheet_by_index(at, load_merged_cells=False),
        )
        for at, about in enumerate(workbook.sheets_metadata)
    ]
    indexes = {about.name: details.row_indexes.get(about.name, _IN_PLACE) for about, _ in sheets}
    titles = [_title(number, about, cells, indexes[about.name]) for number, (about, cells) in enumerate(sheets, 1)]
    if len(sheets) > 1:
        yield Part("\n".join([f"[{len(sheets)} sheets. page=N starts at one.]", *titles]))
    for number, (title, (about, cells)) in enumerate(zip(titles, sheets, strict=True), 1):
        around = details.of(about.name)
        is_empty = cells is None or cells.start is None
        yield Part(f"[{title}]", number, around.pictures, needs_pictures=is_empty, note=details.note)
        lines = _lines(cells, around, indexes[about.name])
        while some := list(islice(lines, _ROWS_IN_A_PART)):
            yield Part("\n".join(some))


def column_name(index: int) -> str:
    return (column_name(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def _title(number: int, about: SheetMetadata, cells: CalamineSheet | None, indexes: Sequence[int]) -> str:
    size = "a chart" if cells is None else "no cells"
    if cells is not None and cells.start and cells.end:
        (top, left), (bottom, right) = cells.start, cells.end
        top, bottom = indexes[top] + 1, indexes[bottom] + 1
        size = f"{column_name(left)}{top}:{column_name(right)}{bottom}, {bottom - top + 1:,} × {cells.width:,} cells"
    return f"Sheet {number}: {about.name}{'' if about.visible == SheetVisibleEnum.Visible else ' (hidden)'}, {size}"


def _lines(cells: CalamineSheet | None, around: SheetDetails, indexes: Sequence[int]) -> Iterator[str]:
    upcoming = next(around.rows, None)
    top, left = (cells and cells.start) or (0, 0)
    if cells is not None and cells.start:
        names = (column_name(at) + _if_hidden(at in around.hidden_columns) for at in range(left, left + cells.width))
        yield f"| Row | {' | '.join(names)} |"
    # calamine gives the empty rows above the first cell, but not the empty columns before it.
    rows: Iterable[list[Any]] = cells.iter_rows(preserve_errors=True) if cells is not None and cells.start else ()
    commented = {row for row, _ in around.comments}
    for index, values in islice(zip(indexes, rows, strict=False), top, None):
        while upcoming and upcoming.index < index:
            yield from _beside(upcoming, range(0))
            upcoming = next(around.rows, None)
        row = upcoming if upcoming and upcoming.index == index else Row(index)
        texts = list(map(_text, values))
        for column, dress in row.cells.items():
            if 0 <= column - left < len(texts):
                texts[column - left] = dress(texts[column - left])
        if index in commented:
            texts = [f"{text} {around.comments.pop((index, at), '')}".strip() for at, text in enumerate(texts, left)]
        if any(texts):
            yield _table_row(f"{index + 1}{_if_hidden(row.is_hidden)}", texts)
        if upcoming is row:
            # A formula without a saved value is no cell to calamine, and may lie beside its range.
            yield from _beside(row, range(left, left + len(texts)))
            upcoming = next(around.rows, None)
    while upcoming:
        yield from _beside(upcoming, range(0))
        upcoming = next(around.rows, None)
    yield from (f"{column_name(column)}{row + 1}: {text}" for (row, column), text in around.comments.items())
    yield from around.remarks


def _beside(row: Row, shown: range) -> Iterator[str]:
    for column, dress in row.cells.items():
        if column not in shown and (text := dress("")):
            yield f"{column_name(column)}{row.index + 1}: {text}"


def _if_hidden(is_hidden: bool) -> str:
    return " (hidden)" if is_hidden else ""


def _table_row(label: str, texts: list[str]) -> str:
    line = " | ".join(texts)
    if line.count("|") >= len(texts) or not line.isprintable():
        line = " | ".join("<br>".join(text.splitlines()).replace("|", "\\|") for text in texts)
    return f"| {label} | {line} |"


def _text(value: Any) -> str:
    if type(value) is str:
        return value
    if type(value) is float:
        # Excel itself keeps 15 digits, and the rest is the noise of binary fractions.
        return str(int(value)) if value.is_integer() and abs(value) < 1e17 else f"{value:.15g}"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        return f"{'-' if value.days < 0 else ''}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:02g}"
    return value.value if isinstance(value, CellError) else str(value)
