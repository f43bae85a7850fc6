"""What an OpenDocument spreadsheet shows besides its values: hidden rows and columns, units, comments and charts."""

from collections.abc import Callable, Iterator
from functools import partial

from lxml import etree

from threadhand_tools.documents.formats.opendocument import comment_of, objects_in, words_in
from threadhand_tools.documents.formats.package import Element, Package, enclose, local_name
from threadhand_tools.documents.formats.sheets import Row, SheetDetails

MAX_COLUMNS = 16_384
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_DRAW = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_STYLE = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_LINE_THROUGH = (f"{_STYLE}text-line-through-style", f"{_STYLE}text-line-through-type")
_DRAWN = (f"{_DRAW}frame", f"{_DRAW}custom-shape")


class OdsDetails:
    note = (
        "Values are as stored, not rounded as shown. A formula shows its saved value. "
        "Colours, links, units other than currencies, page headers, and the raising of text are left out."
    )

    def __init__(self, package: Package) -> None:
        self._package = package
        self.row_indexes: dict[str, list[int]] = {}
        # All sheets are in one file, which is streamed once: `of` is called for each sheet in turn.
        wanted = (f"{_TABLE}table", f"{_TABLE}table-column", f"{_TABLE}table-row", f"{_TABLE}shapes")
        self._elements = etree.iterparse(
            package.open("content.xml"), tag=(*wanted, f"{_STYLE}style"), resolve_entities=False
        )
        self._struck: set[str] = set()
        """The names of the styles that strike text out."""

    def of(self, sheet: str) -> SheetDetails:
        details = SheetDetails()
        details.rows = self._rows(details)
        return details

    def _rows(self, details: SheetDetails) -> Iterator[Row]:
        row = column = 0
        column_styles: dict[int, str] = {}
        for _, element in self._elements:
            is_hidden = element.get(f"{_TABLE}visibility", "visible") != "visible"
            if (name := local_name(element)) == "table":
                return
            for drawn in element.iter(*_DRAWN):
                details.remarks += objects_in(self._package, drawn)
                details.remarks += [f"[Text box: {text}]"] if (text := words_in(drawn)) else []
            if name == "style":
                if any(each.get(line, "none") != "none" for each in element for line in _LINE_THROUGH):
                    self._struck.add(element.get(f"{_STYLE}name"))
            elif name == "table-column":
                end = min(column + _repeats(element, "columns"), MAX_COLUMNS)
                details.hidden_columns.update(range(column, end) if is_hidden else ())
                column_styles |= dict.fromkeys(range(column, end), element.get(f"{_TABLE}default-cell-style-name"))
                column = end
            elif name == "table-row":
                cells, end = _cells(element, self._struck, column_styles), row + _repeats(element, "rows")
                # The empty rest of a sheet is one row, repeated a million times.
                if any(map(len, element)):
                    yield from (Row(index, is_hidden, cells) for index in range(row, end))
                row = end
            element.clear()


def _repeats(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}-repeated", 1))


def _cells(row: Element, struck: set[str], column_styles: dict[int, str]) -> dict[int, Callable[[str], str]]:
    cells: dict[int, Callable[[str], str]] = {}
    column = 0
    for cell in row:
        end = min(column + _repeats(cell, "columns"), MAX_COLUMNS)
        if len(cell):
            comments = [comment_of(each) for each in cell.iterfind(f"{_OFFICE}annotation")]
            kind, shown = cell.get(f"{_OFFICE}value-type"), cell.findtext("{*}p", "")
            if comments or kind in ("percentage", "currency", "time", "boolean") or _is_padded(shown):
                dress = partial(_dress, kind, shown, cell.get(f"{_OFFICE}currency", ""), comments)
                cells |= dict.fromkeys(range(column, end), dress)
            if struck and cell.get(f"{_TABLE}style-name", column_styles.get(column)) in struck:
                cells |= dict.fromkeys(range(column, end), partial(_struck_out, cells.get(column, str)))
            elif struck and kind == "string" and (text := _with_struck_words(cell, struck)):
                cells |= dict.fromkeys(range(column, end), partial(_instead, " ".join([text, *comments])))
        column = end
    return cells


def _is_padded(shown: str) -> bool:
    return shown.startswith("0") and shown[1:].isdigit()


def _struck_out(dress: Callable[[str], str], value: str) -> str:
    return f"~~{dress(value)}~~" if value else dress(value)


def _with_struck_words(cell: Element, struck: set[str]) -> str:
    """Empty if the cell has none."""
    spans = [each for each in cell.iterfind(f"{_TEXT}p/{_TEXT}span") if each.get(f"{_TEXT}style-name") in struck]
    for span in spans:
        enclose(span, "~~", "~~")
    return " ".join(map(words_in, cell.iterfind(f"{_TEXT}p"))) if spans else ""


def _instead(text: str, value: str) -> str:
    return text


def _dress(kind: str | None, shown: str, currency: str, comments: list[str], value: str) -> str:
    if kind == "percentage" and value[-1:].isdigit():
        value = f"{float(value) * 100:.13g}%"
    elif kind in ("time", "boolean") or (shown.isdigit() and shown.lstrip("0") == value):
        value = shown
    return " ".join(filter(None, [value, currency, *comments]))
