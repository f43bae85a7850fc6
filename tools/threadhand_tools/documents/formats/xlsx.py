"""What an Excel workbook shows besides its values: hidden rows and columns, units, comments, text boxes and charts."""

import io
import re
from collections.abc import Callable, Iterator
from functools import cache, partial

from lxml import etree

from threadhand_tools.documents.formats import marks
from threadhand_tools.documents.formats.package import (
    Element,
    Package,
    attribute,
    is_on,
    local_name,
    reference,
    text_in,
)
from threadhand_tools.documents.formats.sheets import Row, SheetDetails

MAX_COLUMNS = 16_384
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"} | dict.fromkeys(("5", "6", "7", "8", "42", "44"), '0"currency"')
_LITERAL = re.compile(r'\[\$([^\]-]*)[^\]]*\]|"([^"]*)"|\\(.)|([$£€¥₹])|\[[^\]]*\]|[_*].')
_HEADER_CODE = re.compile(r'&(?:"[^"]*"|K[\w+-]{6}|\d+|[A-Z&])')
_HEADER_FIELDS = {
    "&P": "(page number)",
    "&N": "(page count)",
    "&A": "(sheet name)",
    "&F": "(file name)",
    "&Z": "(folder)",
    "&D": "(date)",
    "&T": "(time)",
    "&G": "(picture)",
    "&&": "&",
}
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')
_ROW = re.compile(rb"<(?:\w+:)?row[\s/>]")
_ROW_NUMBER = re.compile(rb'(<(?:\w+:)?(?:row|c)\s[^>]*?\br="[A-Z]*)(\d+)')
_OBJECTS = {"oleObject": "Embedded file", "package": "Embedded file", "ctrlProp": "Check box or other control"}
_SHIFTS = {"superscript": marks.RAISE, "subscript": marks.LOWER}
Dress = Callable[[str], str]


class XlsxDetails:
    note = "Values are as stored, not rounded as shown. A formula shows its saved value. Colours are left out."

    def __init__(self, package: Package, main: str) -> None:
        self._package = package
        workbook, targets = package.xml(main), package.relationships(main)
        self._paths = {each.get("name"): targets.get(reference(each)) for each in workbook.iterfind("{*}sheets/*")}
        # Libraries that write workbooks save 0 for each formula, and ask Excel to work them out on opening.
        self._is_uncalculated = any(is_on(each.get("fullCalcOnLoad")) for each in workbook.iter("{*}calcPr"))
        styles = package.xml(next(iter(package.related(main, "styles")), ""))
        codes = _BUILT_IN_FORMATS | {
            each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")
        }
        formats = (_dress_for(codes.get(each.get("numFmtId"), "")) for each in styles.iterfind("{*}cellXfs/*"))
        self._formats = {str(index): dress for index, dress in enumerate(formats) if dress}
        fonts = {str(at) for at, font in enumerate(styles.iterfind("{*}fonts/*")) if _is_struck(font)}
        self._struck = {str(at) for at, xf in enumerate(styles.iterfind("{*}cellXfs/*")) if xf.get("fontId") in fonts}
        self._marked = {
            index: text
            for path in package.related(main, "sharedStrings")
            if path in package
            for index, text in _marked_strings(package.read(path))
        }
        self.row_indexes = {
            sheet: indexes
            for sheet, found in self._paths.items()
            if found and found.target in package and (indexes := _close_gaps(package, found.target))
        }

    def of(self, sheet: str) -> SheetDetails:
        details, package = SheetDetails(), self._package
        if not (found := self._paths.get(sheet)) or found.target not in package:
            return details
        for path in package.related(found.target, "comments"):
            authors = {str(at): each.text or "" for at, each in enumerate(package.xml(path).iter("{*}author"))}
            for each in package.xml(path).iter("{*}comment"):
                author = authors.get(each.get("authorId"), "")
                # For a threaded comment the author is an id, and the text starts with a notice for older programs.
                text = text_in(each).partition(" Comment: ")[2] if author.startswith("tc=") else text_in(each)
                place = each.get("ref", "A1").partition(":")[0]
                comment = marks.comment("" if author.startswith("tc=") else author, text or text_in(each))
                details.comments[int(re.sub(r"\D", "", place)) - 1, _column_of(place)] = comment
        for path in package.related(found.target, "drawing"):
            details.pictures += [each for each in package.related(path, "image") if each in package]
            details.remarks += [f"[Text box: {text}]" for text in map(text_in, package.xml(path).iter("{*}sp")) if text]
            details.remarks += [_chart(package.xml(each)) for each in package.related(path, "chart", "chartEx")]
            details.remarks += [
                f"[Diagram: {text_in(package.xml(each))}]" for each in package.related(path, "diagramData")
            ]
        related = package.relationships(found.target).values()
        details.remarks += [
            f"[{_OBJECTS[each.kind]}, left out: {each.target}]" for each in related if each.kind in _OBJECTS
        ]
        details.remarks += [f"[Picture: {path}]" for path in details.pictures]
        details.rows = self._rows(found.target, details)
        return details

    def _rows(self, path: str, details: SheetDetails) -> Iterator[Row]:
        """Streams the sheet, whose XML is many times the size of its values."""
        wanted = ("{*}row", "{*}col", "{*}mergeCells", "{*}hyperlink", "{*}oddHeader", "{*}oddFooter")
        targets, index = self._package.relationships(path), -1
        for _, element in etree.iterparse(self._package.open(path), tag=wanted, resolve_entities=False):
            name = local_name(element)
            if name == "row":
                index = int(element.get("r", index + 2)) - 1
                yield Row(index, is_on(element.get("hidden")) or element.get("ht") == "0", self._cells(element))
                element.clear()
            elif name == "col" and (is_on(element.get("hidden")) or element.get("width") == "0"):
                details.hidden_columns.update(
                    range(int(element.get("min")) - 1, min(int(element.get("max")), MAX_COLUMNS))
                )
            elif name == "mergeCells":
                details.remarks.append(f"[Merged cells: {', '.join(each.get('ref', '') for each in element)}]")
            elif name == "hyperlink" and (link := targets.get(reference(element))):
                details.remarks.append(f"[{element.get('ref')} links to {link.target}]")
            elif name.startswith("odd") and (text := header_text(element.text or "")):
                details.remarks.append(f"[{name.removeprefix('odd')}: {text}]")

    def _cells(self, row: Element) -> dict[int, Dress]:
        cells, formats = {}, self._formats
        for position, cell in enumerate(row if formats else ()):
            if (dress := formats.get(cell.get("s"))) and cell.get("t", "n") == "n":
                cells[_column_of(cell.get("r", ""), position)] = dress
        for position, cell in enumerate(row if self._marked or self._struck else ()):
            column = _column_of(cell.get("r", ""), position)
            if cell.get("t") == "s" and (marked := self._marked.get(cell.findtext("{*}v"))):
                cells[column] = partial(_instead, marked)
            elif cell.get("s") in self._struck:
                cells[column] = partial(_struck_out, cells.get(column, str))
        for formula in row.iter("{*}f"):
            cell = formula.getparent()
            saved = cell.findtext("{*}v")
            if (not saved and cell.get("t") != "str") or (saved == "0" and self._is_uncalculated):
                text = f"={formula.text or '…'} [no saved value]"
                cells[_column_of(cell.get("r", ""), row.index(cell))] = partial(_instead, text)
        return cells


def _close_gaps(package: Package, path: str) -> list[int]:
    """calamine holds every cell up to the last, so that one stray cell in the last row would take gigabytes.

    In a sheet that is mostly empty, this moves the rows together, and returns where each was.
    """
    size = _DIMENSION.search(package.open(path).read(4_096))
    if not size or (_column_index(size[1].decode()) + 1) * int(size[2]) < max(package.size(path), 1_000_000):
        return []
    xml = package.read(path)
    numbers: dict[bytes, int] = {}
    closed = _ROW_NUMBER.sub(lambda at: b"%s%d" % (at[1], numbers.setdefault(at[2], len(numbers) + 1)), xml)
    if len(numbers) != len(_ROW.findall(xml)):
        return []  # A row without a number follows the one before it, and would now be misplaced.
    package.replace(path, closed)
    return [int(number) - 1 for number in numbers]


def _marked_strings(xml: bytes) -> Iterator[tuple[str, str]]:
    """The shared strings with a part that is raised, lowered or struck out, by index. calamine gives 10⁶ as 106."""
    if not re.search(rb"vertAlign|strike(?: ?/| val=)", xml):
        return
    for index, (_, string) in enumerate(etree.iterparse(io.BytesIO(xml), tag="{*}si", resolve_entities=False)):
        runs = string.findall("{*}r")
        text = "".join(map(_marked_run, runs))
        if text != "".join(run.findtext("{*}t", "") for run in runs):
            yield str(index), marks.finish(text)
        string.clear()


def _marked_run(run: Element) -> str:
    text, font = str(run.findtext("{*}t", "")), run.find("{*}rPr")
    if shift := _SHIFTS.get(attribute(run.find("{*}rPr/{*}vertAlign"), "val")):
        text = shift + text + marks.LEVEL
    return _struck_out(str, text) if font is not None and _is_struck(font) else text


def _is_struck(font: Element) -> bool:
    return any(is_on(each.get("val", "1")) for each in font.iterfind("{*}strike"))


def _struck_out(dress: Dress, value: str) -> str:
    return f"~~{dress(value)}~~" if value else ""


def _instead(text: str, value: str) -> str:
    return text


def _column_of(address: str, otherwise: int = 0) -> int:
    """A cell may have no address, and then follows the one before it."""
    return _column_index(address.rstrip("0123456789")) if address else otherwise


@cache
def _column_index(letters: str) -> int:
    return sum(26**power * (ord(letter) - 64) for power, letter in enumerate(reversed(letters))) - 1


def _dress_for(code: str) -> Dress | None:
    """A format's second section is for negative numbers, and may give them another word, such as Cr for Dr."""
    first, second, *_ = [*map(_dress_for_section, code.split(";")), None]
    if first and second:
        return lambda value: (second if value.startswith("-") else first)(value)
    return first or (second and (lambda value: second(value) if value.startswith("-") else value))


def _dress_for_section(section: str) -> Dress | None:
    """What a number format says that the number does not: a percentage, a currency or a unit, or leading zeros."""
    pattern = _LITERAL.sub("", section).strip()
    unit = "".join("".join(groups) for groups in _LITERAL.findall(section)).strip(" ()-+")
    if not re.search("[0#]", pattern) or re.search("[ymdhs]", pattern, re.IGNORECASE):
        return None
    if "%" in pattern:
        return _if_number(lambda value: f"{float(value) * 100:.13g}%")
    if re.fullmatch("0[0 -]*0", pattern) and not unit:
        return _if_number(lambda value: value.zfill(pattern.count("0")))
    if re.search(r",(?![0#?])", pattern):
        # A comma at the end shows thousands or millions, so only a currency still applies to the stored value.
        unit = "".join(re.findall("[$£€¥₹]", unit))
    return _if_number(lambda value: f"{value} {unit}") if unit else None


def _if_number(dress: Dress) -> Dress:
    return lambda value: dress(value) if value[-1:].isdigit() and ":" not in value else value


def _chart(chart: Element) -> str:
    """A chart's figures are in the cells that it names."""
    ranges = dict.fromkeys(each.text or "" for each in chart.iter("{*}f"))
    return f"[Chart{f' “{title}”' if (title := text_in(chart)) else ''} of {', '.join(ranges)}]"


def header_text(coded: str) -> str:
    """A printed header or footer, with its fields named and without its formatting."""
    return " ".join(_HEADER_CODE.sub(lambda code: _HEADER_FIELDS.get(code[0], " "), coded).split())
