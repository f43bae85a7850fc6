"""A Word document. anydoc converts it, once marks are written in for what it would drop or flatten."""

import re
from collections.abc import Iterator
from itertools import islice

import anydoc
from lxml import etree

from threadhand_tools.documents.formats import marks
from threadhand_tools.documents.formats.package import Element, Package, attribute, local_name, reference, text_in
from threadhand_tools.documents.parts import Part

NOTE = "Colours and highlighting are left out."
PICTURES_NOTE = f"{NOTE} Pictures are named by their paths in the file, which is a zip. page=1 shows the first few."
_CHANGES = {"ins": "Inserted", "del": "Deleted", "moveTo": "Moved here", "moveFrom": "Moved away"}
_OBJECTS = {"blip": "Picture", "imagedata": "Picture", "OLEObject": "Embedded file", "chart": "Chart"}
_OBJECTS |= {"control": "Form field, left out"}
_SHIFTS = {"superscript": marks.RAISE, "subscript": marks.LOWER}
_MIN_SHIFT_POINTS = 2
"""Text that is moved by less is only being lined up."""
_MAX_SHIFTED_RUNS = 20


def read(package: Package, main: str) -> Iterator[Part]:
    marker = _Marker(package, main)
    has_text = bool(text_in(package.xml(main)))
    for path in (main, *package.related(main, "footnotes", "endnotes")):
        marker.mark(path)
    margins = []
    for kind in ("header", "footer"):
        for path in package.related(main, kind):
            margins += [
                f"[Watermark: {each.attrib.pop('string')}]"
                for each in package.xml(path).iter("{*}textpath")
                if each.get("string")
            ]
            marker.mark(path)
            if text := text_in(package.xml(path)):
                margins.append(f"[{kind.title()}: {text}]")
    body = anydoc.to_markdown_bytes(package.saved(), "docx")
    pictures = list(dict.fromkeys(marker.pictures))
    yield Part(
        marks.finish("\n\n".join([*dict.fromkeys(margins), body])),
        page=1,
        pictures=pictures,
        needs_pictures=not has_text,
        note=PICTURES_NOTE if pictures else NOTE,
    )


def _choice_in(field: Element) -> str:
    """A form's check box or list keeps its state in its settings, and has no text."""
    if (box := field.find("{*}checkBox")) is not None:
        states = box.findall("{*}checked") or box.findall("{*}default")
        return "☑" if states and attribute(states[0], "val") not in ("0", "false", "off") else "☐"
    entries = [attribute(each, "val") for each in field.iterfind("{*}ddList/{*}listEntry")]
    chosen = field.findall("{*}ddList/{*}result") or field.findall("{*}ddList/{*}default")
    at = int(attribute(chosen[0], "val") or 0) if chosen else 0
    return entries[at] if 0 <= at < len(entries) else ""


class _Marker:
    def __init__(self, package: Package, main: str) -> None:
        self._package = package
        self._w = f"{{{etree.QName(package.xml(main)).namespace}}}"
        self._comments = {
            attribute(each, "id"): marks.comment(attribute(each, "author"), text_in(each))
            for path in package.related(main, "comments")
            for each in package.xml(path)
        }
        self._styles = {
            attribute(style, "styleId"): style.find("{*}rPr")
            for path in package.related(main, "styles")
            for style in package.xml(path).iter("{*}style")
        }
        self.pictures: list[str] = []

    def mark(self, path: str) -> None:
        root, w = self._package.xml(path), self._w
        # A picture is often saved twice, the second time for older programs.
        for fallback in list(root.iter("{*}Fallback")):
            choice = fallback.getprevious()
            if choice is not None and choice.find(".//{*}blip") is not None and not text_in(fallback):
                fallback.clear()
        # anydoc drops a table's row that lies in a content control, and a word that has a reading above it.
        etree.strip_elements(root, f"{w}sdtPr", f"{w}sdtEndPr", f"{w}customXmlPr")
        etree.strip_tags(root, f"{w}sdt", f"{w}sdtContent", f"{w}customXml")
        for ruby in list(root.iter(f"{w}ruby")):
            base, reading = ("".join(map(text_in, ruby.iterfind(w + name))) for name in ("rubyBase", "rt"))
            ruby.getparent().replace(ruby, self._text(f"{base}({reading})"))
        for run in list(root.iter(f"{w}r")):
            self._mark_run(run)
        self._mark_objects(root, path)
        for change in list(root.iter(*(w + name for name in _CHANGES))):
            if len(change):
                change.insert(0, self._run(marks.change(_CHANGES[local_name(change)], attribute(change, "author"))))
                change.append(self._run("]"))
        etree.strip_tags(root, *(w + name for name in _CHANGES))
        for merge in list(root.iter(f"{w}vMerge")):
            cell = merge.getparent().getparent()
            if attribute(merge, "val") != "restart" and (paragraph := cell.find(f"{w}p")) is not None:
                paragraph.append(self._run(marks.MERGED))
        etree.strip_elements(root, f"{w}vMerge")

    def _mark_run(self, run: Element) -> None:
        font = attribute(self._format(run, "rFonts"), "ascii")
        for child in list(run):
            if (text := self._text_for(child, font)) is not None:
                run.replace(child, self._text(text))
        if not (texts := run.findall(f"{self._w}t")):
            return
        if shift := _SHIFTS.get(attribute(self._format(run, "vertAlign"), "val")) or self._moved(run):
            texts[0].text = shift + texts[0].text
            texts[-1].text += marks.LEVEL
        if (hidden := self._format(run, "vanish")) is not None and attribute(hidden, "val") not in ("0", "false"):
            texts[0].text = marks.unescapable("[Hidden: ") + texts[0].text
            texts[-1].text += marks.CLOSE

    def _moved(self, run: Element) -> str:
        """The mark for a run that is above or below the text before it. A whole line is often moved for layout."""
        if not (height := self._height(run)):
            return ""
        for earlier in islice(run.itersiblings(f"{self._w}r", preceding=True), _MAX_SHIFTED_RUNS):
            rise = height - self._height(earlier)
            if earlier.find(f"{self._w}t") is not None and rise * height > 0 and abs(rise) >= _MIN_SHIFT_POINTS:
                return marks.RAISE if rise > 0 else marks.LOWER
        return ""

    def _height(self, run: Element) -> float:
        """In points. A number without a unit is in half points."""
        found = re.fullmatch(r"(-?\d+(?:\.\d+)?)(pt)?", attribute(self._format(run, "position"), "val"))
        return float(found[1]) / (1 if found[2] else 2) if found else 0

    def _text_for(self, child: Element, font: str) -> str | None:
        match local_name(child):
            case "t" | "delText":
                text = child.text or ""
                return text if (signs := marks.symbols(font, text)) == text else marks.unescapable(signs)
            case "noBreakHyphen":
                return "-"
            case "sym":
                sign = chr(int(attribute(child, "char") or "20", 16))
                return marks.unescapable(marks.symbols(attribute(child, "font"), sign))
            case "commentReference":
                return " " + marks.unescapable(self._comments.get(attribute(child, "id"), ""))
        return None

    def _mark_objects(self, root: Element, path: str) -> None:
        targets = self._package.relationships(path)
        for element in list(root.iter(*(f"{{*}}{name}" for name in _OBJECTS))):
            run = next(element.iterancestors(f"{self._w}r"), None)
            if run is not None and (found := targets.get(reference(element))):
                run.addnext(self._run(f" [{_OBJECTS[local_name(element)]}: {found.target}]"))
                if found.kind == "image" and found.target in self._package:
                    self.pictures.append(found.target)
        for drawn in list(root.iter(f"{self._w}ffData", "{*}textpath")):
            run = next(drawn.iterancestors(f"{self._w}r"), None)
            if run is not None and (text := drawn.get("string") or _choice_in(drawn)):
                run.addprevious(self._run(f" [{text}] "))
        for chunk in list(root.iter(f"{self._w}altChunk")):
            chunk.addnext(paragraph := etree.Element(f"{self._w}p"))
            if found := targets.get(reference(chunk)):
                paragraph.append(self._run(f"[Embedded file: {found.target}]"))

    def _format(self, run: Element, name: str) -> Element:
        """A run's own setting, or else that of its character style."""
        if (own := run.find(f"{self._w}rPr")) is None:
            return None
        if (found := own.find(self._w + name)) is not None:
            return found
        style = self._styles.get(attribute(own.find(f"{self._w}rStyle"), "val"))
        return None if style is None else style.find(self._w + name)

    def _text(self, text: str) -> Element:
        element = etree.Element(f"{self._w}t", {"{http://www.w3.org/XML/1998/namespace}space": "preserve"})
        element.text = text
        return element

    def _run(self, mark: str) -> Element:
        run = etree.Element(f"{self._w}r")
        run.append(self._text(marks.unescapable(mark)))
        return run
