"""A secret is masked although the document has it in pieces."""

import pytest

from tests.tools.documents.making import pdf, text_at, word
from threadhand_tools.text.secrets import MASK

START, END = "tok-9f8e7d", "6c5b4a3210"


@pytest.fixture(autouse=True)
def secret(desk):
    desk.use(secrets=(START + END,))


def run(text):
    return f"<w:r><w:t>{text}</w:t></w:r>"


def tracked(kind, text):
    return (
        f'<w:{kind} w:author="Ann">{run(text).replace("w:t", "w:delText") if kind == "del" else run(text)}</w:{kind}>'
    )


@pytest.mark.parametrize("hyphen", ["", "-"])
async def test_wrapped_across_the_lines_of_a_pdf(read, hyphen):
    page = await read("f.pdf", pdf(text_at(50, 700, f"Key: {START}{hyphen}") + text_at(50, 686, f"{END} ok")), page=1)
    assert (page.lines[1:], page.images) == ([f"Key: {MASK} ok"], ())


@pytest.mark.parametrize(
    ("rest", "shown"),
    [
        (tracked("ins", END), "[Inserted by Ann: ]"),
        (tracked("del", END), "[Deleted by Ann: ]"),
        (tracked("del", "old") + tracked("ins", END), "[Inserted by Ann: ]"),
        (tracked("ins", "new") + run(END), ""),
    ],
)
async def test_split_by_a_tracked_change(read, rest, shown):
    lines = (await read("f.docx", word(f"<w:p>{run('Key:' + START)}{rest}{run(',ok')}</w:p>"))).lines
    assert lines == [f"Key:{MASK}{shown},ok"]


@pytest.mark.parametrize("pages_before", [0, 1], ids=["in one batch", "in two"])
@pytest.mark.parametrize("margin", ["", "Acme handbook"])
async def test_split_by_the_end_of_a_page(read, margin, pages_before):
    # Enough text that the converter sends its first batch after the page on which the secret starts.
    filler = "".join(text_at(20, 780 - 2.5 * row, "tide " * 60, 2.2) for row in range(220 * pages_before))
    first = filler + text_at(50, 90, f"Key: {START}-") + text_at(300, 40, margin)
    file = pdf(first, text_at(300, 760, margin) + text_at(50, 700, f"{END} ok"))
    end = await read("f.pdf", file, offset=1 + 220 * pages_before)
    assert not end.lacks(f"Key: {MASK}", f"{MASK} ok")
    assert (await read("f.pdf", file, page=2)).images == ()
