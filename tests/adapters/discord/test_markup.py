import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.standins.discord.screen import read
from threadhand.adapters.discord.outgoing.content import fits, mark
from threadhand.adapters.discord.outgoing.markup import render
from threadhand.adapters.discord.outgoing.parts import parts
from threadhand.views.blocks import Bold, Code, Link, Markdown, Message, Mono, line

PIECES = [*"\\*_~|`[]()<>#+-:@ \n1.", "```", "word", "https://example.com/a_b", "<@1>", "@everyone", "😀", "||", "-# "]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def rendered(*blocks):
    return render(blocks, str)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("**done** and __also__ _this_ ~~not~~", "**done** and **also** *this* ~~not~~"),
        ("# One\n#### Four", "# One\n\n**Four**"),
        ("| a | bb |\n|---|---|\n| 日本 | `d` |", "```\na     bb\n----  --\n日本  d\n```"),
        ("- [x] one\n  - two\n- [ ] three", "- ☑ one\n  - two\n- ☐ three"),
        ("3. run\n   ```sh\n   ls\n   ```", "3. run\n```sh\nls\n```"),
        ("```py\nstill streaming", "```py\nstill streaming\n```"),
        ("````\n```\n````", "```\n``\u200b`\n```"),
        ("**half", "\\*\\*half"),
        ("a ||b|| <@1> snake_case", "a \\|\\|b\\|\\| \\<@1> snake\\_case"),
        (
            "[docs](https://example.com/a) ![pic](https://example.com/p)",
            "[docs](<https://example.com/a>) [pic](<https://example.com/p>)",
        ),
        ("[main.py](src/main.py)", "main.py (src/main.py)"),
        ("[1]: https://example.com/source", "\\[1]: <https://example.com/source>"),
        ("> a\n> > b", "> a\n> \n> b"),
    ],
)
def test_markdown_looks_native(source, expected):
    assert rendered(Markdown(source)) == expected


@pytest.mark.parametrize("source", ["> " * 30 + "deep", "- " * 30 + "deep", "*" * 900 + "deep" + "*" * 900])
def test_deep_nesting_keeps_its_text(source):
    assert "deep" in rendered(Markdown(source))


@given(texts)
def test_text_stays_text(text):
    for block in (line(text), line(Bold(text)), line(Mono(text)), Code(text, "sh")):
        assert read(rendered(block) + mark("key"), str) == text


@given(texts)
def test_markdown_keeps_its_words(text):
    assert rendered(Markdown(f"x{text}".replace("```", ""))).count("word") >= text.count("word")


def test_a_table_of_very_many_empty_cells_does_not_fit():
    head = "|a" * 50 + "\n" + "|-" * 50 + "\n"
    assert [fits(Message((Markdown(head + "|b\n" * rows),))) for rows in (5, 50)] == [True, False]


def test_an_emoji_counts_twice_toward_the_limit():
    assert [fits(Message((line(text),))) for text in ("a" * 1984, "a" * 1985, "😀" * 993)] == [True, False, False]


@pytest.mark.parametrize("shape", [Markdown, Code, line, lambda text: line("See ", Mono(text), Link("x", "y"))])
@pytest.mark.parametrize("gap", ["", " ", "\n"])
def test_parts_fit_and_lose_nothing(shape, gap):
    text = gap.join(f"{number}" for number in range(2000))
    split = parts(Message((shape(text),)))
    assert all(map(fits, split))
    assert re.sub(r"\D", "", "".join(rendered(*part.blocks) for part in split)) == re.sub(r"\D", "", text)
