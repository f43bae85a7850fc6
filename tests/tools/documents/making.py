"""Writes small documents from their formats' own syntax, so that a test shows all that its file holds."""

import io
import zipfile
from xml.sax.saxutils import escape

_SCHEMAS = "http://schemas.openxmlformats.org"
_RELATIONSHIPS = f"{_SCHEMAS}/officeDocument/2006/relationships"
SHEET = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main" xmlns:r="{_RELATIONSHIPS}"'
DRAWING = f'xmlns:a="{_SCHEMAS}/drawingml/2006/main"'
WORD = f'xmlns:w="{_SCHEMAS}/wordprocessingml/2006/main" xmlns:r="{_RELATIONSHIPS}" {DRAWING}'
SLIDE = f'xmlns:p="{_SCHEMAS}/presentationml/2006/main" xmlns:r="{_RELATIONSHIPS}" {DRAWING}'


def text_at(x, y, text, size=11):
    return f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET\n"


def picture_at(x, y, width, height):
    """Black on the left and white on the right."""
    return f"q {width} 0 0 {height} {x} {y} cm BI /W 2 /H 1 /BPC 8 /CS /G /F /AHx ID 00FF> EI Q\n"


def pdf(*contents, page="", catalog=""):
    """A page for each content stream. `page` and `catalog` are further entries of those dictionaries."""
    kids = " ".join(f"{4 + 2 * at} 0 R" for at in range(len(contents)))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(contents)}>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    ]
    for content in contents:
        resources = f"/Resources<</Font<</F 3 0 R>>>>/Contents {len(objects) + 2} 0 R"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]{resources}{page}>>")
        objects.append(f"<</Length {len(content)}>>\nstream\n{content}\nendstream")
    file, table = io.StringIO(), ""
    file.write("%PDF-1.7\n")
    for number, each in enumerate(objects, 1):
        table += f"{file.tell():010} 00000 n \n"
        file.write(f"{number} 0 obj\n{each}\nendobj\n")
    size, start = len(objects) + 1, file.tell()
    file.write(
        f"xref\n0 {size}\n0000000000 65535 f \n{table}trailer<</Size {size}/Root 1 0 R>>\nstartxref\n{start}\n%%EOF"
    )
    return file.getvalue().encode("latin-1")


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def relationships(*targets):
    """Each target is a kind and a path, and gets the id r1, r2 and so on."""
    each = (
        f'<Relationship Id="r{at}" Type="{_RELATIONSHIPS}/{kind}" Target="{path}"/>'
        for at, (kind, path) in enumerate(targets, 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{"".join(each)}</Relationships>'


def _office(main, files):
    types = f'<Types xmlns="{_SCHEMAS}/package/2006/content-types"/>'
    return zipped({"[Content_Types].xml": types, "_rels/.rels": relationships(("officeDocument", main)), **files})


def workbook(sheets, styles="", strings=""):
    """Each sheet is a list of rows, or else its XML."""

    def cell(address, value):
        if isinstance(value, str):
            return f'<c r="{address}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return f'<c r="{address}"><v>{value}</v></c>'

    def xml(rows):
        cells = (
            "".join(cell(f"{chr(65 + at)}{n}", value) for at, value in enumerate(row)) for n, row in enumerate(rows, 1)
        )
        return "<sheetData>" + "".join(f'<row r="{n}">{row}</row>' for n, row in enumerate(cells, 1)) + "</sheetData>"

    listed = "".join(f'<sheet name="{name}" sheetId="{at}" r:id="r{at}"/>' for at, name in enumerate(sheets, 1))
    paths = [f"worksheets/sheet{at}.xml" for at in range(1, len(sheets) + 1)]
    files = {
        "xl/workbook.xml": f"<workbook {SHEET}><sheets>{listed}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": relationships(
            *(("worksheet", path) for path in paths), ("styles", "styles.xml"), ("sharedStrings", "sharedStrings.xml")
        ),
        "xl/sharedStrings.xml": f"<sst {SHEET}>{strings}</sst>",
        "xl/styles.xml": f"<styleSheet {SHEET}>{styles}</styleSheet>",
    }
    for path, sheet in zip(paths, sheets.values(), strict=True):
        files[f"xl/{path}"] = f"<worksheet {SHEET}>{sheet if isinstance(sheet, str) else xml(sheet)}</worksheet>"
    return _office("xl/workbook.xml", files)


def word(body, *related):
    """Each related file is a kind, a name and its content."""
    files = {
        "word/document.xml": f"<w:document {WORD}><w:body>{body}</w:body></w:document>",
        "word/_rels/document.xml.rels": relationships(*((kind, name) for kind, name, _ in related)),
    }
    return _office("word/document.xml", files | {f"word/{name}": content for _, name, content in related})


def presentation(*texts, comment=""):
    """A slide with a text box for each text. The first has the comment."""
    listed = "".join(f'<p:sldId id="{255 + at}" r:id="r{at}"/>' for at in range(1, len(texts) + 1))
    listed = listed and f"<p:sldIdLst>{listed}</p:sldIdLst>"
    paths = [f"slides/slide{at}.xml" for at in range(1, len(texts) + 1)]
    files = {
        "ppt/presentation.xml": f"<p:presentation {SLIDE}>{listed}</p:presentation>",
        "ppt/_rels/presentation.xml.rels": relationships(
            *(("slide", path) for path in paths), ("commentAuthors", "a.xml")
        ),
        "ppt/a.xml": f'<p:cmAuthorLst {SLIDE}><p:cmAuthor id="0" name="Sam"/></p:cmAuthorLst>',
    }
    if comment:
        files["ppt/slides/_rels/slide1.xml.rels"] = relationships(("comments", "../c.xml"))
        files["ppt/c.xml"] = f'<p:cmLst {SLIDE}><p:cm authorId="0"><p:text>{comment}</p:text></p:cm></p:cmLst>'
    for path, text in zip(paths, texts, strict=True):
        shape = f"<p:sp><p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>"
        files[f"ppt/{path}"] = f"<p:sld {SLIDE}><p:cSld><p:spTree>{shape}</p:spTree></p:cSld></p:sld>"
    return _office("ppt/presentation.xml", files)
