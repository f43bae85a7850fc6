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
