"""LibreOffice wrote the .od* samples, XlsxWriter book.xlsx, python-pptx deck.pptx and extract-msg refund.msg."""

import io

import pytest
from PIL import Image

from tests.tools.documents.making import WORD, presentation, word, workbook, zipped
from threadhand_tools.tool import ToolError


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


async def test_every_cell_of_a_workbook_with_what_is_hidden_marked(read):
    assert (await read("book.xlsx")).lines == [
        "[4 sheets. page=N starts at one.]",
        *("Sheet 1: Q4, A1:F8, 8 × 6 cells", "Sheet 2: Old (hidden), C5:C5, 1 × 1 cells"),
        *("Sheet 3: Empty, no cells", "Sheet 4: Pie, a chart"),
        "[Sheet 1: Q4, A1:F8, 8 × 6 cells]",
        "| Row | A | B | C | D (hidden) | E | F |",
        "| 1 | Invoices |  |  |  |  |  |",
        "| 2 | Customer | Amount | Share | Cost | Zip | Due |",
        "| 3 | Acme | 1250.5 € [Comment by Bo: Disputed] | 7% | 5 | 00501 | 2026-03-02 |",
        "| 4 (hidden) | Globex\\|Co | 300 $ | 7% | 5 | 00501 | 2026-03-03 |",
        "| 5 | Initech<br>Ltd | 0.0049 | 7% | 5 | 00501 | 2026-03-04 |",
        "| 6 | Total | =SUM(B3:B5) [no saved value] | #DIV/0! |  | TRUE | 37:30:00 |",
        "| 8 | Terms |  |  |  |  |  |",
        *("[Text box: Prices exclude VAT]", "[Chart “By customer” of Q4!$A$3:$A$5, Q4!$B$3:$B$5]"),
        *("[Picture: xl/media/image1.png]", "[Merged cells: A1:C1]", "[A8 links to https://example.com/terms]"),
        "[Header: Confidential]",
        *("[Sheet 2: Old (hidden), C5:C5, 1 × 1 cells]", "| Row | C |", "| 5 | 7 |"),
        *("[Sheet 3: Empty, no cells]", "[Sheet 4: Pie, a chart]", "[Chart of Q4!$B$3:$B$5]"),
    ]


async def test_an_opendocument_workbook(read):
    assert not (await read("book.ods")).lacks(
        "| Row | A | B | C | D (hidden) | E | F |",
        "| 3 | Acme | 1250.5 EUR [Comment: Disputed] | 7% | 5 | 00501 | 2026-03-02 |",
        "| 4 (hidden) | Globex\\|Co | 300 | 7% | 5 | 00501 | 2026-03-03 |",
        *("[Text box: Prices exclude VAT]", "Sheet 2: Old (hidden), C5:C5, 1 × 1 cells"),
    )


@pytest.mark.parametrize(
    ("code", "stored", "text"),
    [
        ("0.00", "0.0049", "0.0049"),
        ("General", "0.30000000000000004", "0.3"),
        ("0", "4111111111111111", "4111111111111111"),
        ("#,##0,&quot;k&quot;", "1234567", "1234567"),
        ("0.0 &quot;kg&quot;", "2.55", "2.55 kg"),
        ("_(&quot;$&quot;* #,##0.00_);_(&quot;$&quot;* \\(#,##0.00\\)", "-12.5", "-12.5 $"),
        ("0&quot;%&quot;", "7", "7 %"),
        ("0 &quot;Dr&quot;;0 &quot;Cr&quot;", "-5", "-5 Cr"),
        ("0 &quot;Dr&quot;;0 &quot;Cr&quot;", "5", "5 Dr"),
        ("000-00-0000", "5011234", "005011234"),
    ],
)
async def test_a_format_adds_its_unit_and_never_changes_the_value(read, code, stored, text):
    styles = (
        f'<numFmts><numFmt numFmtId="164" formatCode="{code}"/></numFmts><cellXfs><xf/><xf numFmtId="164"/></cellXfs>'
    )
    sheet = f'<sheetData><row r="2"><c r="B2" s="1"><v>{stored}</v></c></row></sheetData>'
    assert (await read("f.xlsx", workbook({"S": sheet}, styles))).lines[-1] == f"| 2 | {text} |"


async def test_a_formula_without_a_value_below_the_last_cell_is_kept(read):
    sheet = '<sheetData><row r="1"><c r="A1"><v>1</v></c></row><row r="2"><c r="B2"><f>A1*2</f></c></row></sheetData>'
    assert "=A1*2 [no saved value]" in (await read("f.xlsx", workbook({"S": sheet}))).lines[-1]


async def test_a_formula_without_a_value_above_the_first_cell_is_kept(read):
    sheet = '<sheetData><row r="1"><c r="A1"><f>B2*2</f></c></row><row r="2"><c r="B2"><v>1</v></c></row></sheetData>'
    assert "=B2*2 [no saved value]" in "".join((await read("f.xlsx", workbook({"S": sheet}))).lines)


async def test_what_is_raised_or_struck_out_in_a_cell(read):
    styles = '<fonts><font><strike val="0"/></font><font><strike/></font></fonts>'
    styles += '<cellXfs><xf fontId="0"/><xf fontId="1"/></cellXfs>'
    strings = '<si><r><t>10</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>6</t></r></si>'
    strings += "<si><r><rPr><strike/></rPr><t>100</t></r><r><t>900</t></r></si>"
    cells = '<c t="s"><v>0</v></c><c t="s"><v>1</v></c><c s="1"><v>5</v></c><c s="0"><v>6</v></c>'
    book = workbook({"S": f'<sheetData><row r="1">{cells}</row></sheetData>'}, styles, strings)
    assert (await read("f.xlsx", book)).lines[-1] == "| 1 | 10^6 | ~~100~~900 | ~~5~~ | 6 |"


async def test_a_stray_cell_in_the_last_row(read):
    rows = '<row r="2"><c r="A2"><v>1</v></c></row><row r="9" hidden="1"><c r="B9"><v>2</v></c></row>'
    rows += '<row r="1048576"><c r="AZ1048576"><v>3</v></c></row>'
    sheet = f'<dimension ref="A2:AZ1048576"/><sheetData>{rows}</sheetData>'
    title, _, *lines = (await read("f.xlsx", workbook({"S": sheet}))).lines
    assert title == "[Sheet 1: S, A2:AZ1048576, 1,048,575 × 52 cells]"
    assert [line.replace(" ", "").strip("|") for line in lines] == ["2|1", "9(hidden)||2", f"1048576{'|' * 52}3"]


async def test_a_word_form(read):
    def field(settings):
        start = f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{settings}</w:ffData></w:fldChar></w:r>'
        return start + '<w:r><w:instrText>FORM</w:instrText></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'

    def row(text):
        return f"<w:tr><w:tc><w:p>{run(text)}</w:p></w:tc></w:tr>"

    entries = '<w:listEntry w:val="Basic"/><w:listEntry w:val="Gold"/>'
    paragraphs = [
        field('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>'),
        field('<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>'),
        field(f'<w:ddList><w:result w:val="1"/>{entries}</w:ddList>'),
        f"<w:r><w:ruby><w:rt>{run('とう')}</w:rt><w:rubyBase>{run('東')}</w:rubyBase></w:ruby></w:r>",
        '<w:r><w:pict><v:textpath xmlns:v="urn:schemas-microsoft-com:vml" string="Sale"/></w:pict></w:r>',
        '<w:r><w:drawing><x:chart xmlns:x="urn:chartex" r:id="r1"/></w:drawing></w:r>',
        '<w:r><w:object><w:control r:id="r1"/></w:object></w:r>',
    ]
    table = f"<w:tbl>{row('Rent')}<w:sdt><w:sdtPr/><w:sdtContent>{row('Fee')}</w:sdtContent></w:sdt></w:tbl>"
    body = "".join(f"<w:p>{each}</w:p>" for each in paragraphs) + table
    form = await read("f.docx", word(body, ("chartEx", "c.xml", "<x/>")))
    assert [line.strip() for line in form.lines[:7]] == [
        *("[☑]", "[☐]", "[Gold]", "東(とう)", "[Sale]", "[Chart: word/c.xml]", "[Form field, left out: word/c.xml]")
    ]
    assert "Fee" in form.lines[-1]


async def test_a_sheet_behind_one_of_80000_rows_is_named_first_and_reached(read):
    book = workbook({"Long": [[n] * 8 for n in range(1, 80_001)], "Totals": [["Sum", 42]]})
    assert (await read("f.xlsx", book)).lines[1:3] == [
        *("Sheet 1: Long, A1:H80000, 80,000 × 8 cells", "Sheet 2: Totals, A1:B1, 1 × 2 cells")
    ]
    assert (await read("f.xlsx", book, page=2)).lines[-1] == "| 1 | Sum | 42 |"


async def test_what_word_shows_beside_its_letters(read):
    raised = '<w:vertAlign w:val="superscript"/>'
    paragraphs = [
        run("Pay ") + '<w:del w:author="Ann"><w:r><w:delText>100</w:delText></w:r></w:del>'
        f'<w:ins w:author="Ann">{run("900")}</w:ins><w:r><w:commentReference w:id="0"/></w:r>',
        run("10") + run("1", raised) + run("2", '<w:rStyle w:val="Up"/>') + run(" aside", "<w:vanish/>"),
        run("5 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/><w:t>g, 3</w:t><w:noBreakHyphen/><w:t>4</w:t></w:r>',
    ]
    comment = f'<w:comment w:id="0" w:author="Sam"><w:p>{run("Why?")}</w:p></w:comment>'
    document = word(
        "".join(f"<w:p>{each}</w:p>" for each in paragraphs),
        (
            "comments",
            "c.xml",
            f"<w:comments {WORD}>{comment}</w:comments>",
        ),
        ("header", "h.xml", f"<w:hdr {WORD}><w:p>{run('Draft')}</w:p></w:hdr>"),
        ("styles", "s.xml", f'<w:styles {WORD}><w:style w:styleId="Up"><w:rPr>{raised}</w:rPr></w:style></w:styles>'),
    )
    assert (await read("f.docx", document)).lines == [
        "[Header: Draft]",
        "Pay [Deleted by Ann: 100][Inserted by Ann: 900] [Comment by Sam: Why?]",
        *("10^12[Hidden:  aside]", "5 μg, 3-4"),
    ]


async def test_a_word_file_that_is_only_a_pasted_scan_shows_it(read):
    Image.new("RGBA", (40, 20)).save(clear := io.BytesIO(), "PNG")
    body = '<w:p><w:r><w:drawing><a:blip r:embed="r1"/></w:drawing></w:r></w:p>'
    document = await read("f.docx", word(body, ("image", "media/scan.png", clear.getvalue())))
    assert not document.lacks("[Picture: word/media/scan.png]")
    assert [Image.open(io.BytesIO(each.data)).getpixel((5, 5)) for each in document.images] == [(255, 255, 255)]


async def test_an_opendocument_text(read):
    assert not (await read("contract.odt")).lacks(
        "[Header: DRAFT, not binding]",
        "The fee is [Deleted by Ann: 100][Inserted by Ann: 900] [Comment by Bo: Too much?] euros a month.",
        "Up to 10^6 litres of H_2O, ~~never on Sundays~~[Hidden: secret aside] a_b*c \\[x] \\<y>",
    )


async def test_an_opendocument_form(read):
    names = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "text", "form")
    )
    content = f"""<office:document-content {names} xmlns:draw="urn:oasis:names:tc:opendocument:xmlns:drawing:1.0">
    <office:body><office:text><office:forms><form:form>
    <form:checkbox form:id="a" form:current-state="checked"/><form:text form:id="b" form:current-value="Ann"/>
    </form:form></office:forms>
    <text:p>Agreed <draw:control draw:control="a"/> by <draw:control draw:control="b"/></text:p>
    </office:text></office:body></office:document-content>"""
    form = zipped({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content})
    assert (await read("f.odt", form)).lines == ["Agreed [☑] by [Ann]"]


async def test_rtf(read):
    text = rb"{\rtf1\ansi Pay {\deleted\revauthdel1 100}{\revised 900} for 10{\super 6}"
    text += rb"{\*\annotation{\*\atnref 0}Why?}\par}"
    assert (await read("f.rtf", text)).lines == ["Pay [Deleted: 100][Inserted: 900] for 10^6 [Comment: Why?]"]


async def test_slides_are_numbered(read):
    assert (await read("f.pptx", presentation("Low water", "High water", comment="Check"))).lines == [
        *("[2 slides]", "[Slide 1]", "Low water", "[Comment by Sam: Check]", "[Slide 2]", "High water")
    ]
    assert (await read("f.pptx", presentation())).lines == ["[0 slides]"]


@pytest.mark.parametrize(
    ("name", "chart"), [("deck.pptx", "| Q1 | 19.2 | 7 |"), ("deck.odp", "[Chart: , EU, US; Q1, 19.2, 7; Q2, 21.4, ]")]
)
async def test_what_slides_show(read, name, chart):
    deck = await read(name)
    assert deck.lines[:5] == ["[5 slides]", "[Slide 1]", "## Tides", "- Volume 10^6", "> Thank José"]
    assert not deck.lacks(chart, "[Slide 4, hidden]", "| Brest | 6.9 |", "Grouped")
    assert len(deck.images) == 1


async def test_an_outlook_message(read):
    assert (await read("refund.msg")).lines == [
        *("From: Renée Müller renee@example.com", "To: Sam", "Subject: Refund for order 4173"),
        *("Sent: 2026-03-01 12:00:00+00:00", "[Attachment, left out: receipt.pdf]", "It was sent on Monday.", "Renée"),
    ]


async def test_a_sound_file_of_another_format_is_not_called_damaged(read):
    with pytest.raises(ToolError, match="is of a format that cannot be converted here"):
        await read("drawing.odt", zipped({"mimetype": "application/vnd.oasis.opendocument.graphics"}))


async def test_a_figure_that_word_raises_by_its_position(read):
    def at(text, height):
        return run(text, f'<w:position w:val="{height}"/>')

    paragraphs = [
        run("10") + at("1", 8) + at("2", "4pt") + run(" H") + at("2", -6) + run("O"),
        at("A whole ", 8) + at("line", 8),
        run("Lined ") + at("up", 1),
    ]
    document = await read("f.docx", word("".join(f"<w:p>{each}</w:p>" for each in paragraphs)))
    assert document.lines == ["10^12 H_2O", "A whole line", "Lined up"]


@pytest.mark.parametrize("name", ["report.docx", "contract.odt"])
async def test_highlighting_is_named_as_left_out(read, name):
    assert "highlighting are left out" in (await read(name)).footer


async def test_deleted_and_hidden_text_of_a_doc_is_struck_out(read):
    page = await read("tracked.doc")
    assert page.lines[0] == "The fee is ~~100~~900 pounds. ~~Struck. Hidden words.~~ End."
    assert "deleted by a tracked change, or hidden" in page.footer


async def test_an_ods_keeps_struck_text_and_a_leading_zero(read):
    assert not (await read("struck.ods")).lacks(
        "| 3 | Rent | 900 £ | 75% | 02134 | 2026-05-31 |", "| 5 | ~~Van~~ | 250 £ | ~~old~~ new |  |  |"
    )
