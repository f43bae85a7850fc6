"""What an Excel workbook shows besides its values: hidden rows and columns, units, comments, text boxes and charts."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial

from lxml import etree

from threadhand_tools.documents.formats import marks
from threadhand_tools.documents.formats.package import Element, Package, is_on, local_name, reference, text_in
from threadhand_tools.documents.formats.sheets import Row, SheetDetails

MAX_COLUMNS = 16_384
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"} | dict.fromkeys(("5", "6", "7", "8", "42", "44"), '0"currency"')
_LITERAL = re.compile(r'\[\$([^\]-]*)[^\]]*\]|"([^"]*)"|\\(.)|([$£€¥₹])|\[[^\]]*\]|[_*].')
_HEADER_CODE = re.compile(r'&(?:"[^"]*"|K[\w+-]{6}|\d+|[A-Z])')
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
            elif name.startswith("odd") and (text := " ".join(_HEADER_CODE.sub(" ", element.text or "").split())):
                details.remarks.append(f"[{name.removeprefix('odd')}: {text}]")

    def _cells(self, row: Element) -> dict[int, Dress]:
        cells, formats = {}, self._formats
        for position, cell in enumerate(row if formats else ()):
            if (dress := formats.get(cell.get("s"))) and cell.get("t", "n") == "n":
                cells[_column_of(cell.get("r", ""), position)] = dress
        for formula in row.iter("{*}f"):
            cell = formula.getparent()
            saved = cell.findtext("{*}v")
            if (not saved and cell.get("t") != "str") or (saved == "0" and self._is_uncalculated):
                text = f"={formula.text or '…'} [no saved value]"
                cells[_column_of(cell.get("r", ""), row.index(cell))] = partial(_instead, text)
        return cells


def _instead(text: str, value: str) -> str:
    return text


def _column_of(address: str, otherwise: int = 0) -> int:
    """A cell may have no address, and then follows the one before it."""
    return _column_index(address.rstrip("0123456789")) if address else otherwise


@cache
def _column_index(letters: str) -> int:
    return sum(26**power * (ord(letter) - 64) for power, letter in enumerate(reversed(letters))) - 1


def _dress_for(code: str) -> Dress | None:
    """What a number format says that the number does not: a percentage, a currency or a unit, or leading zeros."""
    section = code.partition(";")[0]
    pattern = _LITERAL.sub("", section).strip()
    unit = "".join("".join(groups) for groups in _LITERAL.findall(section)).strip(" ()-+")
    if not re.search("[0#]", pattern) or re.search("[ymdhs]", pattern, re.IGNORECASE):
        return None
    if "%" in pattern:
        return _if_number(lambda value: f"{float(value) * 100:.13g}%")
    if re.fullmatch("0{2,}", pattern) and not unit:
        return _if_number(lambda value: value.zfill(len(pattern)))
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
