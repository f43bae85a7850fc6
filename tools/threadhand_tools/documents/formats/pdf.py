"""A PDF, page by page: its text as it is laid out, its form fields and comments, and which pages need a picture."""

import codecs
import ctypes
import re
from collections.abc import Callable, Iterator
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium

from threadhand_tools.documents.formats import marks
from threadhand_tools.documents.formats.pdf_layout import lay_out
from threadhand_tools.documents.formats.pdf_text import Box, PageText
from threadhand_tools.documents.parts import DAMAGED, ENCRYPTED, Part, Refusal

FEW_CHARACTERS = 200
"""A scan may carry a stamp or a page number as text, and a chart its labels."""
MANY_DRAWINGS = 10
MAX_RULE_POINTS = 2.5
_NOTE = "Drawings, such as ticks in boxes, are not in the text. page=N starts at a page, and shows it as a picture."
_MARKUP = {
    pdfium.FPDF_ANNOT_HIGHLIGHT: "Highlighted",
    pdfium.FPDF_ANNOT_UNDERLINE: "Underlined",
    pdfium.FPDF_ANNOT_SQUIGGLY: "Underlined",
    pdfium.FPDF_ANNOT_STRIKEOUT: "Struck out",
}
_WRITTEN = (pdfium.FPDF_ANNOT_TEXT, pdfium.FPDF_ANNOT_FREETEXT, pdfium.FPDF_ANNOT_POPUP)
codecs.lookup("utf-16-le")


def read(data: bytes) -> Iterator[Part]:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY)
        raise Refusal(ENCRYPTED if is_locked else DAMAGED) from None
    document.init_forms()
    if document.get_formtype() == pdfium.FORMTYPE_XFA_FULL:
        yield Part("[This is an XFA form, whose fields only Adobe Reader shows. They are left out.]")
    for index in range(document.count_attachments()):
        yield Part(f"[Attached file, left out: {document.get_attachment(index).get_name()}]")
    for number in range(1, len(document) + 1):
        title = f"Page {number} of {len(document)}"
        if (label := document.get_page_label(number - 1)) and label != str(number):
            title += f", numbered {label}"
        try:
            page = document[number - 1]
            yield _page(document, page, number, title)
            page.close()
        except pypdfium2.PdfiumError:
            yield Part(f"[{title}, which is damaged]", number)


def _page(document: Any, page: Any, number: int, title: str) -> Part:
    pictures, drawings, rules = _graphics(page)
    content = PageText(page.get_textpage(), rules)
    remarks, drawn_over = _annotations(document, page, content)
    text = "\n".join(filter(None, [lay_out(content.phrases), *content.turned, *remarks]))
    letters = sum(map(str.isalnum, text[: 50 * FEW_CHARACTERS]))
    is_mostly_picture = pictures > 0.3 or drawings >= MANY_DRAWINGS
    needs_picture = bool(pictures or drawings or drawn_over) and (
        not letters or (is_mostly_picture and letters < FEW_CHARACTERS)
    )
    if len(re.findall("[\ufffd\ue000-\uf8ff]", text)) > max(3, letters // 20):
        title, needs_picture = f"{title}, with a font whose letters cannot be read", True
    elif pictures or drawings or drawn_over:
        title += f", with {'pictures' if pictures else 'drawings'}"
    elif not text:
        title += ", blank"
    return Part(f"[{title}]\n{text}", number, [str(number)], needs_picture, _NOTE)


def _graphics(page: Any) -> tuple[float, int, list[Box]]:
    """The share of the page that pictures cover, the number of lines and shapes on it, and its thin level lines."""
    covered, drawings, rules = 0.0, 0, []
    waiting = [(pdfium.FPDFPage_GetObject(page, at), False) for at in range(pdfium.FPDFPage_CountObjects(page))]
    while waiting:
        each, is_nested = waiting.pop()
        kind = pdfium.FPDFPageObj_GetType(each)
        if kind == pdfium.FPDF_PAGEOBJ_FORM:
            count = pdfium.FPDFFormObj_CountObjects(each)
            waiting += [(pdfium.FPDFFormObj_GetObject(each, at), True) for at in range(count)]
        elif kind == pdfium.FPDF_PAGEOBJ_IMAGE:
            left, bottom, right, top = _bounds(each)
            # Inside a form the bounds are in the form's own units, so the picture counts as large.
            covered += 1 if is_nested else (right - left) * (top - bottom) / (page.get_width() * page.get_height())
        elif kind != pdfium.FPDF_PAGEOBJ_TEXT:
            drawings += 1
            left, bottom, right, top = box = _bounds(each)
            if not is_nested and top - bottom <= MAX_RULE_POINTS < right - left:
                rules.append(box)
    return covered, drawings, rules


def _bounds(each: Any) -> Box:
    left, bottom, right, top = (ctypes.c_float() for _ in range(4))
    pdfium.FPDFPageObj_GetBounds(each, left, bottom, right, top)
    return left.value, bottom.value, right.value, top.value


def _annotations(document: Any, page: Any, content: PageText) -> tuple[list[str], bool]:
    """Puts form fields into `content`. Returns the comments and links, and whether anybody drew on the page."""
    remarks, drawn_over = [], False
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium.FPDFPage_GetAnnot(page, index)
        kind = pdfium.FPDFAnnot_GetSubtype(annotation)
        pdfium.FPDFAnnot_GetRect(annotation, rect := pdfium.FS_RECTF())
        box = (rect.left, min(rect.bottom, rect.top), rect.right, max(rect.bottom, rect.top))
        if kind == pdfium.FPDF_ANNOT_WIDGET:
            if field := _field(document.formenv, annotation):
                content.add(field, box)
        elif kind == pdfium.FPDF_ANNOT_LINK:
            if address := _address(document, annotation):
                remarks.append(f"[“{content.within(box)}” links to {address}]")
        elif kind != pdfium.FPDF_ANNOT_POPUP:
            if kind in _MARKUP:
                remarks.append(f"[{_MARKUP[kind]}: {' '.join(map(content.within, _marked(annotation) or [box]))}]")
            if words := _value(annotation, b"Contents"):
                beside = content.within((0, box[1], page.get_width(), box[3])) if kind in _WRITTEN else ""
                remarks.append(
                    marks.comment(_value(annotation, b"T"), words) + (f" beside “{beside}”" if beside else "")
                )
            drawn_over |= kind not in _MARKUP and kind not in _WRITTEN
        pdfium.FPDFPage_CloseAnnot(annotation)
    return list(dict.fromkeys(remarks)), drawn_over


def _field(form: Any, widget: Any) -> str:
    """A field's name and value may be on a parent of its widget, which only the form knows."""
    if pdfium.FPDFAnnot_GetFlags(widget) & pdfium.FPDF_ANNOT_FLAG_HIDDEN:
        return ""
    kind = pdfium.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
    name, value = _value(widget, b"T"), _value(widget, b"V")
    if kind >= 0:
        name = _string(pdfium.FPDFAnnot_GetFormFieldName, form, widget)
        value = _string(pdfium.FPDFAnnot_GetFormFieldValue, form, widget)
    if kind == pdfium.FPDF_FORMFIELD_PUSHBUTTON:
        return ""
    if kind == pdfium.FPDF_FORMFIELD_SIGNATURE:
        value = "signed" if pdfium.FPDFAnnot_HasKey(widget, b"V") else "not signed"
    elif kind in (pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON) or _value(widget, b"AS"):
        value = "☐" if _value(widget, b"AS") in ("", "Off") else "☑"
    return f"[{name.rpartition('.')[2]}: {' '.join(value.split())}]"


def _marked(annotation: Any) -> list[Box]:
    boxes = []
    for index in range(pdfium.FPDFAnnot_CountAttachmentPoints(annotation)):
        pdfium.FPDFAnnot_GetAttachmentPoints(annotation, index, quad := pdfium.FS_QUADPOINTSF())
        xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        boxes.append((min(xs), min(ys), max(xs), max(ys)))
    return boxes


def _address(document: Any, annotation: Any) -> str:
    action = pdfium.FPDFLink_GetAction(pdfium.FPDFAnnot_GetLink(annotation))
    buffer = ctypes.create_string_buffer(pdfium.FPDFAction_GetURIPath(document, action, None, 0))
    pdfium.FPDFAction_GetURIPath(document, action, buffer, len(buffer))
    return buffer.value.decode(errors="replace")


def _value(annotation: Any, key: bytes) -> str:
    return _string(pdfium.FPDFAnnot_GetStringValue, annotation, key)


def _string(function: Callable[..., int], *arguments: Any) -> str:
    """PDFium gives a string's size at the first call, and fills a buffer with UTF-16 at the second."""
    buffer = ctypes.create_string_buffer(function(*arguments, None, 0))
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(pdfium.FPDF_WCHAR)), len(buffer))
    return buffer.raw.decode("utf-16-le", errors="replace").rstrip("\0")
