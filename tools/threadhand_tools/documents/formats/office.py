"""Tells Office and OpenDocument files apart by their contents, and gives each to its reader."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress

import anydoc
import olefile
import python_calamine
from lxml import etree

from threadhand_tools.documents.formats import marks, old_word, opendocument, outlook, rtf, sheets, slides, word
from threadhand_tools.documents.formats.ods import OdsDetails
from threadhand_tools.documents.formats.package import Package, enclose
from threadhand_tools.documents.formats.xlsx import XlsxDetails
from threadhand_tools.documents.parts import DAMAGED, ENCRYPTED, Part, Refusal

_MANIFEST = "META-INF/manifest.xml"
_OTHER_FORMAT = "is of a format that cannot be converted here. Ask for it as a PDF, or use a program in run_shell."
_OLD_WORD = (
    "From this old format, comments, headers, text boxes and pictures are left out, and raised figures and tracked "
    "insertions look like other text. ~~ marks what is struck out, deleted by a tracked change, or hidden. "
    "Ask for a .docx where that matters."
)
_OLD_SLIDES = (
    "From this old format, slide numbers, comments, charts and pictures are left out, a table's cells come one by one, "
    "and hidden slides and struck-out or raised text are not marked. Ask for a .pptx or a PDF where that matters."
)
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, etree.XMLSyntaxError, olefile.olefile.OleFileError),
    *(anydoc.MalformedError, anydoc.MissingPartError, python_calamine.ZipError, python_calamine.XmlError),
)


def read(data: bytes) -> Iterator[Part]:
    try:
        if data.startswith(b"PK"):
            yield from _zipped(data)
        elif data.startswith(b"{"):
            yield Part(marks.finish(anydoc.to_markdown_bytes(rtf.marked(data), "rtf")), note=rtf.NOTE)
        else:
            yield from _compound(data)
    except (anydoc.EncryptedError, python_calamine.PasswordError):
        raise Refusal(ENCRYPTED) from None
    except anydoc.ResourceLimitError as error:
        raise Refusal(f"is past the converter's limit {error.limit}. Use a program for it in run_shell.") from None
    except _DAMAGE:
        raise Refusal(DAMAGED) from None


def _zipped(data: bytes) -> Iterator[Part]:
    package = Package(data)
    if "mimetype" in package:
        kind = package.read("mimetype").decode(errors="replace")
        if _MANIFEST in package and b":encryption-data" in package.read(_MANIFEST):
            raise Refusal(ENCRYPTED)
        if "spreadsheet" in kind:
            return sheets.read(data, OdsDetails(package))
        if "epub" in kind:
            return _book(package)
        if re.search("text|presentation", kind):
            return opendocument.read(package)
    main = next(iter(package.related("", "officeDocument")), "")
    if main.endswith(".bin"):
        return sheets.read(data, sheets.NoDetails())
    root = etree.QName(package.xml(main)).localname
    if root == "workbook":
        details = XlsxDetails(package, main)
        return sheets.read(package.saved() if details.row_indexes else data, details)
    if root == "document":
        return word.read(package, main)
    if root == "presentation":
        return slides.read(package, main)
    raise Refusal(DAMAGED if main and root == "missing" else _OTHER_FORMAT)


def _compound(data: bytes) -> Iterator[Part]:
    """The container of Office before 2007, of Outlook's messages, and of any Office file that has a password."""
    file = olefile.OleFileIO(io.BytesIO(data))
    if file.exists("EncryptedPackage"):
        raise Refusal(ENCRYPTED)
    if file.exists("Workbook") or file.exists("Book"):
        yield from sheets.read(data, sheets.NoDetails())
    elif file.exists("WordDocument"):
        yield Part(anydoc.to_markdown_bytes(old_word.marked(data), "doc"), note=_OLD_WORD)
    elif file.exists("PowerPoint Document"):
        yield Part(anydoc.to_markdown_bytes(data, "ppt"), note=_OLD_SLIDES)
    elif file.exists(outlook.PROPERTIES):
        yield from outlook.read(file)
    else:
        raise Refusal(DAMAGED if file.parsing_issues else _OTHER_FORMAT)


def _book(package: Package) -> Iterator[Part]:
    for path in package.paths(".xhtml", ".html", ".htm"):
        # A chapter that is not well-formed XML still converts, only without these marks.
        with suppress(etree.XMLSyntaxError):
            for element in package.xml(path).iter("{*}sup", "{*}sub"):
                enclose(element, marks.RAISE if element.tag.endswith("p") else marks.LOWER, marks.LEVEL)
    yield Part(marks.finish(anydoc.to_markdown_bytes(package.saved(), "epub")), note="Pictures are left out.")
