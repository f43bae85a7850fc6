"""A PowerPoint presentation. anydoc converts it, once marks are written in for what it would drop or flatten."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import anydoc
from lxml import etree

from threadhand_tools.documents.formats import marks
from threadhand_tools.documents.formats.package import Element, Package, attribute, is_on, reference, text_in
from threadhand_tools.documents.parts import Part

NOTE = "Lines after > are speaker notes. Arrows and the places of shapes are left out. page=N shows a slide's pictures."
_SLIDE_START = re.compile(f"^.*{marks.PAGE}.*$", re.MULTILINE)
_EMBEDDED = {"image": "Picture", "chart": "Chart", "chartEx": "Chart, left out", "video": "Film", "audio": "Sound"}
_EMBEDDED |= {"oleObject": "Embedded file", "package": "Embedded file"}


@dataclass
class Slide:
    """What anydoc does not tell of a slide."""

    is_hidden: bool
    has_text: bool
    pictures: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def numbered(markdown: str, slides: Sequence[Slide]) -> Iterator[Part]:
    """`markdown` has a line with `marks.PAGE` at the start of each slide."""
    yield Part(f"[{len(slides)} slide{'' if len(slides) == 1 else 's'}]", note=NOTE if slides else "")
    for number, (slide, text) in enumerate(zip(slides, _SLIDE_START.split(markdown)[1:], strict=True), 1):
        lines = [f"[Slide {number}{', hidden' if slide.is_hidden else ''}]", marks.finish(text).strip(), *slide.remarks]
        yield Part("\n".join(filter(None, lines)), number, slide.pictures, needs_pictures=not slide.has_text)


def read(package: Package, main: str) -> Iterator[Part]:
    targets = package.relationships(main)
    paths = [targets[reference(each)].target for each in package.xml(main).iterfind("{*}sldIdLst/{*}sldId")]
    authors = {
        author.get("id"): author.get("name", "")
        for path in package.related(main, "commentAuthors", "authors")
        for author in package.xml(path)
    }
    seen: set[str] = set()
    slides = [_mark(package, path, authors, seen) for path in paths]
    return numbered(anydoc.to_markdown_bytes(package.saved(), "pptx") if slides else "", slides)


def _mark(package: Package, path: str, authors: dict[str, str], seen: set[str]) -> Slide:
    root = package.xml(path)
    slide = Slide(is_hidden=root.get("show") in ("0", "false"), has_text=bool(text_in(root)))
    for each in package.relationships(path).values():
        if each.kind in _EMBEDDED:
            slide.remarks.append(f"[{_EMBEDDED[each.kind]}: {each.target}]")
    slide.pictures = [target for target in package.related(path, "image") if target in package]
    for comments in package.related(path, "comments"):
        for each in package.xml(comments).iter("{*}cm", "{*}reply"):
            body = each.find("{*}txBody")
            text = each.findtext("{*}text", "") if body is None else text_in(body)
            slide.remarks.append(marks.comment(authors.get(each.get("authorId"), ""), text))
    for text in _standing_text(package, path):
        if text and text not in seen:
            seen.add(text)
            slide.remarks.append(f"[In the footer or the template, from here on: {text}]")

    for run in root.iter("{*}r"):
        style, text = run.find("{*}rPr"), run.find("{*}t")
        if (shift := attribute(style, "baseline")).strip("0%") and text is not None:
            text.text = (marks.LOWER if shift.startswith("-") else marks.RAISE) + (text.text or "") + marks.LEVEL
    own = etree.QName(root).namespace
    drawing = own.replace("presentationml", "drawingml")
    for cell in root.iter("{*}tc"):
        cell.attrib.pop("rowSpan", None)
        if is_on(cell.attrib.pop("vMerge", None)) and (body := cell.find("{*}txBody")) is not None:
            body[:] = [_paragraph(drawing, marks.unescapable(marks.MERGED))]
    shape = etree.Element(f"{{{own}}}sp")
    etree.SubElement(shape, f"{{{own}}}txBody").append(_paragraph(drawing, marks.PAGE))
    root.find("{*}cSld/{*}spTree").insert(0, shape)
    return slide


def _standing_text(package: Package, path: str) -> Iterator[str]:
    """The slide's footer, and the words that its layout and master put on it. Their placeholders hold only prompts."""
    for shape in package.xml(path).iter("{*}sp"):
        if attribute(shape.find(".//{*}ph"), "type") in ("ftr", "dt"):
            yield text_in(shape)
    for layout in package.related(path, "slideLayout"):
        for template in (layout, *package.related(layout, "slideMaster")):
            yield from (
                text_in(shape) for shape in package.xml(template).iter("{*}sp") if shape.find(".//{*}ph") is None
            )


def _paragraph(namespace: str, text: str) -> Element:
    paragraph = etree.Element(f"{{{namespace}}}p")
    etree.SubElement(etree.SubElement(paragraph, f"{{{namespace}}}r"), f"{{{namespace}}}t").text = text
    return paragraph
