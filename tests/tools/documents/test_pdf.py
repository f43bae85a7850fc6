"""chromium.pdf was printed by Chromium, and tex.pdf set by pdfTeX with bitmap fonts, which name none of their signs."""

import io

import pytest
from PIL import Image

from tests.tools.documents.making import pdf, picture_at, text_at
from threadhand_tools.text.secrets import MASK
from threadhand_tools.tool import ToolError

SENTENCE = "The refund for order 4173 was sent to the bank on Monday morning."
SCAN = picture_at(0, 0, 612, 792)


def column_of(lines, word):
    return next(line.index(word) for line in lines if word in line)


@pytest.mark.parametrize("by_column", [False, True], ids=["drawn by row", "drawn by column"])
async def test_each_amount_stays_in_its_row_and_under_its_heading(read, by_column):
    rows = [("Item", "Debit", "Credit"), ("Rent", "1,200.00", ""), ("Refund", "", "75.50"), ("", "3.00", "")] * 2
    cells = [(50 + 120 * at, 700 - 15 * n, text) for n, row in enumerate(rows) for at, text in enumerate(row) if text]
    lines = (
        await read(
            "f.pdf",
            pdf("".join(text_at(*cell) for cell in (sorted(cells, key=lambda c: c[0]) if by_column else cells))),
        )
    ).lines
    assert [line.split() for line in lines[1:]] == [[text for text in row if text] for row in rows]
    assert column_of(lines, "Debit") == column_of(lines, "1,200.00") == column_of(lines, "3.00")
    assert column_of(lines, "Credit") == column_of(lines, "75.50")


async def test_a_letter_with_a_logo_and_a_contents_page_are_text(read):
    entry = "1 Tides" + " ." * 45 + " 3"
    letter = await read("f.pdf", pdf(picture_at(50, 720, 80, 40) + text_at(50, 700, SENTENCE), text_at(50, 700, entry)))
    assert (letter.lines, letter.images) == (["[Page 1 of 2, with pictures]", SENTENCE, "[Page 2 of 2]", entry], ())


async def test_what_chromium_prints(read):
    page = await read("chromium.pdf")
    text = "\n".join(page.lines)
    assert "Office fees were ~~100~~ 900 €, for 10^6 litres of H_2O," in text and "שלום עולם 😀" in text
    assert not page.lacks("הסכום הוא 1,250.50 שקל (כולל מס) עבור Acme Ltd בלבד.", "المبلغ هو 1,250.50 دينار لا غير")
    assert not page.lacks("[At an angle: DRAFT COPY]", "[“Terms” links to https://example.com/t]")
    assert abs(column_of(page.lines, "Credit") - column_of(page.lines, "75.50")) <= 2
    assert text.index("until alpha ends") < text.index("Beta two starts")


async def test_what_tex_sets(read):
    assert not (await read("tex.pdf")).lacks(
        "The official figures differ from the efficient workflow—",
        "by “a fifth”—because the harbour's instrumentation",
        "litres, x^2_i + (1/2) ≤ α, cost 3–4 pounds.^1",
        "^1 A footnote.",
    )


async def test_an_accent_that_is_drawn_by_itself_joins_its_letter(read):
    content = "BT /F 11 Tf 50 700 Td [(Jos) -110 (\xb4) 443 (e, it\xb4s late)] TJ ET"
    assert (await read("f.pdf", pdf(content))).lines[1] == "José, it´s late"


async def test_a_page_that_lies_on_its_side(read):
    turned = "0 1 -1 0 612 0 cm " + text_at(50, 500, "Rent") + text_at(200, 500, "12") + text_at(50, 485, "Fee")
    lines = (await read("f.pdf", pdf(turned, page="/Rotate 90"))).lines
    assert [line.split() for line in lines[1:]] == [["Rent", "12"], ["Fee"]]


async def test_fields_and_comments(read):
    name = ("\ufeff" + "Renée Müller").encode("utf-16-be").hex()
    annotations = (
        f"<</Subtype/Widget/FT/Tx/T(name)/V<{name}>/Rect[120 696 300 712]>>"
        "<</Subtype/Widget/FT/Btn/T(paid)/V/Yes/AS/Yes/Rect[50 600 62 612]>>"
        "<</Subtype/Text/T(Sam)/Contents(Make it sixty)/Rect[300 645 320 665]>>"
        "<</Subtype/StrikeOut/Rect[48 645 70 662]>>"
    )
    content = text_at(50, 700, "Name:") + text_at(50, 650, "Pay in 30 days.")
    lines = (await read("f.pdf", pdf(content, page=f"/Annots[{annotations}]"))).lines
    assert [" ".join(line.split()) for line in lines[1:]] == [
        *("Name: [name: Renée Müller]", "Pay in 30 days.", "[paid: ☑]"),
        *("[Comment by Sam: Make it sixty] beside “Pay in 30 days.”", "[Struck out: Pay]"),
    ]


async def test_a_page_without_text_is_shown_as_a_picture(read):
    page = await read("f.pdf", pdf(text_at(50, 700, SENTENCE), SCAN + text_at(50, 20, "Scanned on Monday"), ""))
    assert not page.lacks("[Page 2 of 3, with pictures]", "[Page 3 of 3, blank]")
    assert "Shown as pictures, in order: page 2." in page.footer
    (image,) = (Image.open(io.BytesIO(each.data)).convert("L") for each in page.images)
    assert (image.height > 1_700, image.getpixel((50, 900)) < 30, image.getpixel((1_350, 900)) > 225) == (
        True,
        True,
        True,
    )


async def test_a_result_ends_before_its_fifth_picture(read):
    first = await read("f.pdf", pdf(*[SCAN] * 6))
    assert (len(first.images), len(first.lines), "use offset=5." in first.footer) == (4, 4, True)
    assert "in order: page 5, page 6." in (await read("f.pdf", pdf(*[SCAN] * 6), offset=5)).footer


async def test_a_page_is_reached_and_shown_by_its_number(read):
    book = pdf(*("".join(text_at(50, 750 - 15 * n, f"{page} {SENTENCE}") for n in range(45)) for page in range(1, 61)))
    page = await read("f.pdf", book, page=59)
    assert (page.lines[:2], len(page.images)) == (["[Page 59 of 60]", f"59 {SENTENCE}"], 1)
    with pytest.raises(ToolError, match="is number 60"):
        await read("f.pdf", book, page=61)


async def test_a_page_with_a_secret_is_not_drawn(desk, read):
    desk.use(secrets=("sk-0123456789abcdef",))
    page = await read("f.pdf", pdf(text_at(50, 700, "Key: sk-0123456789abcdef")), page=1)
    assert (page.lines[1], page.images, "holds a secret" in page.footer) == (f"Key: {MASK}", (), True)


async def test_a_page_past_the_only_one(read):
    with pytest.raises(ToolError, match="is read as a single page"):
        await read("f.pdf", pdf(text_at(50, 700, "Total 5")), page=7)


async def test_a_short_second_column_is_read_after_the_first(read):
    left = [f"Line {n} of the first column runs to its edge" for n in range(9)]
    right = ["Line 9 of the other column runs to its edge", "and ends."]
    drawn = (text_at(x, 700 - 14 * n, line) for x, lines in ((50, left), (320, right)) for n, line in enumerate(lines))
    assert (await read("f.pdf", pdf("".join(drawn)))).lines[1:] == left + right


async def test_amounts_stay_beside_long_descriptions_that_were_drawn_first(read):
    items = "".join(text_at(50, 700 - 14 * n, f"Item {n} has a description as long as prose") for n in range(9))
    amounts = "".join(text_at(320, 700 - 14 * n, f"{n}.50") for n in range(9))
    lines = (await read("f.pdf", pdf(items + amounts))).lines[1:]
    assert [(line.split()[1], line.split()[-1]) for line in lines] == [(f"{n}", f"{n}.50") for n in range(9)]
