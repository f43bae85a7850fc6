"""An OpenDocument text or presentation. anydoc converts it, once marks are written in for what it would flatten."""

from collections.abc import Iterator

import anydoc
from lxml import etree

from threadhand_tools.documents.formats import marks
from threadhand_tools.documents.formats.package import Element, Package, attribute, enclose, local_name
from threadhand_tools.documents.formats.slides import Slide, numbered
from threadhand_tools.documents.formats.word import NOTE, PICTURES_NOTE
from threadhand_tools.documents.parts import Part

_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_DRAW = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"


def read(package: Package) -> Iterator[Part]:
    content = package.xml("content.xml")
    styles = {
        attribute(each, "name"): each for root in (package.xml("styles.xml"), content) for each in root.iter("{*}style")
    }
    _mark_changes(content)
    _mark_spans(content, styles)
    _mark_controls(content)
    if content.find("{*}body/{*}presentation") is not None:
        slides = [_mark_slide(package, page, styles) for page in content.iter(f"{_DRAW}page")]
        yield from numbered(anydoc.to_markdown_bytes(package.saved(), "odp") if slides else "", slides)
        return
    has_text, pictures = bool(words_in(content)), pictures_in(package, content)
    for comment in list(content.iter("{*}annotation")):
        _replace(comment, f" {comment_of(comment)}")
    for frame in list(content.iter(f"{_DRAW}frame")):
        frame.tail = marks.unescapable(" ".join(objects_in(package, frame))) + (frame.tail or "")
        if local_name(frame.getparent()) == "text":
            frame.addnext(paragraph := etree.Element(f"{_TEXT}p"))
            paragraph.text = frame.tail
    margins = [
        f"[{local_name(each).partition('-')[0].title()}: {words_in(each)}]"
        for each in package.xml("styles.xml").iterfind(".//{*}master-page/*")
        if words_in(each)
    ]
    body = marks.finish(anydoc.to_markdown_bytes(package.saved(), "odt"))
    text = "\n\n".join([*dict.fromkeys(margins), body])
    yield Part(text, 1, pictures, needs_pictures=not has_text, note=PICTURES_NOTE if pictures else NOTE)


def words_in(element: Element) -> str:
    """The text of the paragraphs under `element`, on one line."""
    for gap in element.iter(f"{_TEXT}s", f"{_TEXT}tab", f"{_TEXT}line-break"):
        gap.text = " "
    paragraphs = ("".join(each.itertext()) for each in element.iter(f"{_TEXT}p", f"{_TEXT}h"))
    return " ".join(" ".join(paragraphs).split())


def comment_of(annotation: Element) -> str:
    return marks.comment(annotation.findtext("{*}creator", ""), words_in(annotation))


def pictures_in(package: Package, element: Element) -> list[str]:
    """A frame with a chart or a table also has a picture of it, which is not counted."""
    images = (frame[0] for frame in element.iter(f"{_DRAW}frame") if len(frame) and local_name(frame[0]) == "image")
    return list(dict.fromkeys(path for image in images if (path := attribute(image, "href")) in package))


def objects_in(package: Package, frame: Element) -> Iterator[str]:
    """Marks for a frame's picture, or for its chart with the figures in it."""
    for first in frame[:1]:
        path = attribute(first, "href").removeprefix("./").rstrip("/")
        if local_name(first) == "image":
            yield f"[Picture: {path}]"
        elif local_name(first).startswith("object"):
            embedded = package.xml(f"{path}/content.xml")
            if embedded.find(".//{*}chart") is not None:
                titles = [words_in(title) for title in embedded.iter("{*}title")]
                rows = [", ".join(_chart_value(cell) for cell in row) for row in embedded.iter("{*}table-row")]
                yield f"[Chart: {'; '.join(titles + rows)}]"
            elif local_name(embedded) != "math":
                yield f"[Embedded file: {path}]"


def _chart_value(cell: Element) -> str:
    return "" if attribute(cell, "value").lower() == "nan" else words_in(cell)


def _replace(element: Element, mark: str) -> None:
    element.clear(keep_tail=True)
    element.tag, element.text = f"{_TEXT}span", marks.unescapable(mark)


def _mark_changes(content: Element) -> None:
    changes = {attribute(region, "id"): region[0] for region in content.iter(f"{_TEXT}changed-region") if len(region)}
    for place in list(content.iter(f"{_TEXT}change", f"{_TEXT}change-start", f"{_TEXT}change-end")):
        change = changes.get(attribute(place, "change-id"))
        if change is None or local_name(change) not in ("insertion", "deletion"):
            continue
        kind = "Inserted" if local_name(change) == "insertion" else "Deleted"
        start = marks.change(kind, change.findtext(".//{*}creator", ""))
        _replace(place, {"change": f"{start}{words_in(change)}]", "change-start": start}.get(local_name(place), "]"))
        if local_name(place.getparent()) in ("text", "section", "table-cell", "list-item"):
            place.tag = f"{_TEXT}p"


def _mark_controls(content: Element) -> None:
    """A form's fields keep their values in a list at the document's start, and the text only points at them."""
    fields = {attribute(each, "id"): each for each in content.iterfind(".//{*}form/*")}
    for place in list(content.iter(f"{_DRAW}control")):
        if (field := fields.get(attribute(place, "control"))) is None or local_name(field) == "password":
            continue
        if local_name(field) in ("checkbox", "radio"):
            is_set = attribute(field, "current-state") == "checked" or attribute(field, "current-selected") == "true"
            words = ["☑" if is_set else "☐", attribute(field, "label")]
        else:
            chosen = [attribute(each, "label") for each in field if attribute(each, "current-selected") == "true"]
            words = chosen or [attribute(field, "current-value") or attribute(field, "label")]
        _replace(place, f"[{' '.join(words).strip()}]")
        if local_name(place.getparent()) == "text":
            place.tag = f"{_TEXT}p"


def _mark_spans(content: Element, styles: dict[str, Element]) -> None:
    for span in content.iter(f"{_TEXT}span"):
        if (style := styles.get(attribute(span, "style-name"))) is None:
            continue
        settings = style.find("{*}text-properties")
        if span.text and (signs := marks.symbols(attribute(settings, "font-name"), span.text)) != span.text:
            span.text = marks.unescapable(signs)
        if shift := attribute(settings, "text-position").partition(" ")[0].strip("0%"):
            enclose(span, marks.LOWER if shift.startswith(("sub", "-")) else marks.RAISE, marks.LEVEL)
        if attribute(settings, "display") == "none":
            enclose(span, marks.unescapable("[Hidden: "), marks.CLOSE)


def _mark_slide(package: Package, page: Element, styles: dict[str, Element]) -> Slide:
    style = styles.get(attribute(page, "style-name"))
    is_hidden = style is not None and attribute(style.find("{*}drawing-page-properties"), "visibility") == "hidden"
    remarks = [mark for frame in page.iter(f"{_DRAW}frame") for mark in objects_in(package, frame)]
    remarks += map(comment_of, page.iter("{*}annotation"))
    etree.strip_elements(page, "{*}annotation", f"{_TEXT}page-number", with_tail=False)
    slide = Slide(is_hidden, bool(words_in(page)), pictures_in(package, page), remarks)
    frame = etree.Element(f"{_DRAW}frame", {"{urn:oasis:names:tc:opendocument:xmlns:presentation:1.0}class": "title"})
    etree.SubElement(etree.SubElement(frame, f"{_DRAW}text-box"), f"{_TEXT}p").text = marks.PAGE
    page.insert(0, frame)
    return slide
