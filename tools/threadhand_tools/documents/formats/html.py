"""A web page as Markdown."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from bs4.element import NavigableString
from markdownify import MarkdownConverter

from threadhand_tools.documents.formats import marks
from threadhand_tools.documents.parts import Part, Refusal

MAX_DEPTH = 5_000
MAX_SPAN = 1_000
_NOT_CONTENT = {"script", "style", "template", "title", "datalist", "rp"}
_INVISIBLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_GONE = re.compile(r"display\s*:\s*none", re.I)
_STRUCK = re.compile(r"text-decoration(-line)?\s*:[^;]*line-through", re.I)
_SHIFTED = re.compile(r"vertical-align\s*:\s*(super|sub)\b", re.I)
_EMBEDDED = {"iframe": "Embedded page", "embed": "Embedded file", "object": "Embedded file", "audio": "Sound"}
_BLOCKS = (
    *("address", "aside", "center", "details", "dialog", "fieldset", "figure", "footer", "form", "header", "hgroup"),
    *("legend", "main", "nav", "summary"),
)
# markdownify takes three calls for each level of elements.
sys.setrecursionlimit(3 * MAX_DEPTH + 100)


def read(data: bytes) -> Iterator[Part]:
    """The first line of `data` is the page's address."""
    address, _, html = data.decode().partition("\n")
    # Python's own parser nests every <p> or <li> that has no end tag, although HTML allows leaving it out.
    page = BeautifulSoup(html, "lxml")
    title = " ".join(page.head.title.get_text().split()) if page.head and page.head.title else ""
    if base := page.find("base", href=True):
        address = _absolute(address, str(base["href"]))
    converter = _Converter(address)
    try:
        text = re.sub(r"\n{3,}", "\n\n", converter.convert_soup(page)).strip()
    except RecursionError:
        raise Refusal(f"has elements nested past the limit of {MAX_DEPTH:,}. Download it with curl.") from None
    note = "Text that the page hides is left out." if converter.has_hidden_text else ""
    yield Part(
        f"Title: {title}\n\n{text}" if title else text,
        note=note if text else "The page has no text without JavaScript.",
    )


def _absolute(address: str, link: str) -> str:
    with suppress(ValueError):
        return "" if link.startswith(("data:", "javascript:")) else urljoin(address, link.strip())
    return ""


def _number(element: Tag, name: str, otherwise: int) -> int:
    value = str(element.get(name, "")).strip()
    return int(value) if re.fullmatch(r"-?[0-9]{1,9}", value) else otherwise


def _children(element: Tag, *names: str) -> list[Tag]:
    return [child for child in element.children if isinstance(child, Tag) and child.name in names]


def _is_hidden(element: Tag) -> bool:
    """A cell that is invisible still takes up its column."""
    style = _GONE if element.name in ("td", "th") else _INVISIBLE
    return element.get("hidden") not in (None, "until-found") or bool(style.search(str(element.get("style", ""))))


class _Converter(MarkdownConverter):
    """markdownify finds each `convert_` method by the name of its element."""

    def __init__(self, address: str) -> None:
        super().__init__(heading_style="atx", escape_underscores=False, escape_asterisks=False, table_infer_header=True)
        self._address = address
        self._markers: dict[int, str] = {}
        self.has_hidden_text = False

    def process_tag(self, node: Any, parent_tags: Any = None) -> str:
        if node.name in _NOT_CONTENT and not node.has_attr("shadowrootmode"):
            return ""
        if node.attrs and _is_hidden(node):
            self.has_hidden_text |= bool(node.get_text(strip=True))
            return ""
        style = str(node.get("style", ""))
        if _INVISIBLE.search(style):
            self.has_hidden_text |= bool(node.get_text(strip=True))
            node.clear()
        for name in ("href", "src", "data"):
            if name in node.attrs:
                node[name] = _absolute(self._address, str(node[name]))
        if (text := _in_place_of(node)) is not None:
            if node.name != "embed":
                return text
            # lxml waits for an end tag that <embed> never has, and so puts what follows inside it.
            node.insert(0, text)
        _spell_out_style(node, style)
        if node.name == "ol":
            self._number_items(node)
        elif node.name == "table":
            _prepare_table(node)
        elif node.name in _BLOCKS:
            node.name = "div"
        text = str(super().process_tag(node, parent_tags))  # type: ignore[misc]  # Its stubs omit this method.
        shift = _SHIFTED.search(style)
        if node.name in ("sup", "sub") or shift:
            return marks.shifted(text, up=node.name == "sup" or bool(shift and shift[1].lower() == "super"))
        return text

    def _number_items(self, ordered: Tag) -> None:
        items = [item for item in _children(ordered, "li") if not _is_hidden(item)]
        step = -1 if ordered.has_attr("reversed") else 1
        number = _number(ordered, "start", len(items) if step < 0 else 1)
        for item in items:
            number = _number(item, "value", number)
            self._markers[id(item)] = f"{_numeral(number, str(ordered.get('type', '')))}. "
            number += step

    def convert_li(self, el: Tag, text: str, parent_tags: Any) -> str:
        """markdownify's own counts the items above each one, which takes minutes for a long list."""
        marker = self._markers.get(id(el), "* ")
        return marker + re.sub(r"\n(?=.)", "\n" + " " * len(marker), text.strip()) + "\n" if text.strip() else ""

    def convert_td(self, el: Tag, text: str, parent_tags: Any) -> str:
        return " " + " ".join(text.split()).replace("|", "\\|") + " |"

    convert_th = convert_td

    def convert_tr(self, el: Tag, text: str, parent_tags: Any) -> str:
        rule = "|" + " --- |" * _number(el, "data-heads-columns", 0) + "\n" if el.has_attr("data-heads-columns") else ""
        return f"|{text}\n{rule}"

    def convert_img(self, el: Tag, text: str, parent_tags: Any) -> str:
        """In a table or a heading, markdownify's own drops a picture that has no description."""
        alt, source = " ".join(str(el.get("alt", "")).split()), el.get("src", "")
        return f"![{alt}]({source})" if alt or source else "[Picture]"

    def convert_ins(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"{marks.change('Inserted', '')}{text}]" if text.strip() else text

    def convert_rt(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"({text})"

    def convert_button(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f" {text} "

    def convert_del(self, el: Tag, text: str, parent_tags: Any) -> str:
        """In code, markdownify's own leaves the text unmarked."""
        return text.replace(bare, f"~~{bare}~~") if (bare := text.strip()) else text

    convert_s = convert_strike = convert_del


def _spell_out_style(element: Tag, style: str) -> None:
    """Writes in what only a style sheet draws: the tick in a table of prices, or the line through an old price."""
    label = element.get("aria-label") or element.get("title")
    if label and element.name in ("i", "span") and not element.find(True) and not element.get_text(strip=True):
        element.name, element.string = "span", f"[{label}]"
    elif _STRUCK.search(style) and element.name not in ("del", "s", "strike"):
        for words in element.find_all(string=True):
            if type(words) is NavigableString and words.strip() and words.parent and words.parent.name != "del":
                words.wrap(Tag(name="del"))


def _in_place_of(element: Tag) -> str | None:
    """The text for an element that a browser draws otherwise than as its contents."""
    if element.name in _EMBEDDED:
        return f"[{_EMBEDDED[element.name]}: {element.get('src') or element.get('data', '')}]"
    kind = str(element.get("type", "")).lower()
    match element.name:
        case "svg":
            texts = (each.get_text(" ", strip=True) for each in element.find_all(["title", "text", "foreignobject"]))
            labels = list(filter(None, texts)) or element.get_attribute_list("aria-label")
            return f"[Drawing: {'; '.join(labels)}]" if labels else ""
        case "canvas":
            return f"[Drawn by a script, left out. {element.get_text(' ', strip=True)}".strip() + "]"
        case "progress" | "meter" if element.has_attr("value"):
            return f"[{element['value']} of {element.get('max', '1')}]"
        case "math":
            tex = element.find("annotation", encoding="application/x-tex")
            return f"${element.get('alttext') or (tex.get_text() if tex else _formula(element))}$"
        case "select":
            options = element.find_all("option")
            labels = [
                each.get_text(strip=True) + (" (selected)" if each.has_attr("selected") else "") for each in options
            ]
            return f"[Choice: {', '.join(labels)}]"
        case "input" if kind in ("checkbox", "radio"):
            return "☑ " if element.has_attr("checked") else "☐ "
        case "input":
            value = "" if kind in ("hidden", "password") else element.get("value") or element.get("placeholder")
            return f"[{value}]" if value else ""
    return None


def _formula(element: Tag) -> str:
    """MathML on one line."""
    parts = [_formula(child) for child in element.children if isinstance(child, Tag)]
    forms = {"msup": "{}^{}", "msub": "{}_{}", "msubsup": "{}_{}^{}", "mfrac": "({}/{})", "mroot": "{}^(1/{})"}
    if (form := forms.get(element.name)) and form.count("{}") == len(parts):
        return form.format(*(part if part.isalnum() else f"({part})" for part in parts))
    text = "".join(parts) if parts else element.get_text(strip=True)
    return f"√({text})" if element.name == "msqrt" else text


def _numeral(number: int, kind: str) -> str:
    """Text refers to "clause (b)" by the letter that a browser shows."""
    text = str(number)
    if kind in ("a", "A") and 0 < number <= 26:
        text = chr(ord("a") + number - 1)
    elif kind in ("i", "I") and 0 < number < 40:
        text = "x" * (number // 10) + ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")[number % 10]
    return text.upper() if kind.isupper() else text


def _prepare_table(table: Tag) -> None:
    """Gives each row a cell in each column, as Markdown has no spans. A table that holds tables is only layout."""
    for wrapper in table.find_all("form"):
        if wrapper.parent and wrapper.parent.name in ("table", "thead", "tbody", "tfoot", "tr"):
            wrapper.unwrap()
    groups = [
        _children(group, "tr") for group in (*_children(table, "thead"), table, *_children(table, "tbody", "tfoot"))
    ]
    if table.find("table") or table.get("role") == "presentation":
        for row in (row for rows in groups for row in rows):
            for element in (*_children(row, "td", "th"), row):
                element.name = "div"
        return
    grids = [_filled([row for row in rows if not _is_hidden(row)]) for rows in groups]
    if rows := [row for grid in grids for row in grid]:
        rows[0]["data-heads-columns"] = str(max(len(_children(row, "td", "th")) for row in rows))


def _filled(rows: list[Tag]) -> list[Tag]:
    covered_until: dict[int, int] = {}
    for index, row in enumerate(rows):
        cells: list[Tag] = []
        own = [cell for cell in _children(row, "td", "th") if not _is_hidden(cell)]
        for cell in (*own, None):
            while covered_until.get(len(cells), -1) >= index:
                cells.append(_cell(marks.MERGED))
            if cell is None:
                break
            width = max(1, min(_number(cell, "colspan", 1), MAX_SPAN))
            if (height := _number(cell, "rowspan", 1) or len(rows)) > 1:
                covered_until |= dict.fromkeys(range(len(cells), len(cells) + width), index + height - 1)
            cells += [cell, *(_cell("") for _ in range(width - 1))]
        if len(cells) > len(own):
            row.clear()
            row.extend(cells)
    return rows


def _cell(text: str) -> Tag:
    cell = Tag(name="td")
    cell.string = text
    return cell
