import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from threadhand.views.splitting import split_markdown

MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")


def split(text, limit):
    return split_markdown(text, lambda piece: len(piece) <= limit)


def utf16_units(text):
    return len(text.encode("utf-16-le")) // 2


def escaped_length(text):
    return len(text.replace("&", "&amp;").replace("<", "&lt;"))


def code_of(*pieces):
    return [(token.info, token.content) for p in pieces for token in MARKDOWN.parse(p) if token.type == "fence"]


def leaves_a_fence_open(piece):
    return any("AFTERWARDS" in code for _, code in code_of(f"{piece}\nAFTERWARDS"))


def test_what_fits_is_left_alone():
    assert split("a" * 2_000, 2_000) == ["a" * 2_000]
    assert split(" \n\n", 2_000) == []


def test_splitting_can_stop_after_the_first_pieces():
    text = "\n\n".join(f"Paragraph {number}." for number in range(50))
    assert split_markdown(text, lambda piece: len(piece) <= 40, first=3) == split(text, 40)[:3]


def test_an_answer_one_character_too_long():
    text = ("word " * 400) + "x"
    first, second = split(text, 2_000)
    assert len(first) <= 2_000
    assert f"{first} {second}" == text


@pytest.mark.parametrize("length", range(1_992, 2_004))
def test_a_code_block_that_reaches_the_limit_before_its_fence_is_closed(length):
    opened = ("```python\n" + "print(12)\n" * 250)[:length].rstrip("\n")
    pieces = split(f"{opened}\n```\nDone.", 2_000)
    assert all(len(piece) <= 2_000 and not leaves_a_fence_open(piece) for piece in pieces)
    assert {language for language, _ in code_of(*pieces)} == {"python"}
    assert "".join(code for _, code in code_of(*pieces)) == opened.removeprefix("```python\n") + "\n"
    assert pieces[-1].endswith("Done.")


def test_a_long_text_for_a_slack_edit():
    text = "A sentence of thirty letters. " * 150
    pieces = split(text, 4_000)
    assert [piece[-1] for piece in pieces] == [".", "."]
    assert " ".join(pieces) == text.strip()


def test_a_table_repeats_its_header_and_keeps_rows_whole():
    header, rows = "| name | size |\n|---|---|\n", [f"| file{n} | {n} |" for n in range(40)]
    pieces = split(header + "\n".join(rows), 150)
    assert all(piece.startswith(header) for piece in pieces)
    assert [row for piece in pieces for row in piece.splitlines()[2:]] == rows


def test_a_heading_stays_with_its_text():
    assert split(f"{'a' * 60}\n\n## Next\n\n{'b' * 60}", 100) == ["a" * 60, f"## Next\n\n{'b' * 60}"]


def test_a_code_block_that_fits_a_message_is_not_cut():
    block = "```\n" + "line\n" * 12 + "```"
    assert split(f"{'a' * 50}\n\n{block}", 100) == ["a" * 50, block]


@pytest.mark.parametrize("span", ["**very bold words**", "`some inline code`", "[the whole label](https://a.example)"])
def test_a_cut_avoids_the_inside_of_a_span(span):
    for lead in range(10, 21):
        assert any(span in piece for piece in split(f"{'word ' * lead}{span}{' word' * 20}", 100))


def test_the_rest_of_a_nested_list_is_still_a_list():
    pieces = split("- top\n" + "    - nested item\n" * 20, 100)
    tokens = [token.type for piece in pieces for token in MARKDOWN.parse(piece)]
    assert tokens.count("list_item_open") == 21


def test_a_header_that_nearly_fills_a_message_is_not_repeated():
    text = f"| {'h' * 180} |\n|---|\n" + "| a |\n" * 200
    assert len(split(text, 200)) < 10


def test_a_limit_too_small_for_anything_is_an_error():
    with pytest.raises(ValueError, match="one character"):
        split("text", 0)


@pytest.mark.parametrize("unit", ["word ", "x", "- item\n", "```\ncode\n```\n", "| a |\n|---|\n", "\n \nx"])
def test_the_text_measured_grows_in_step_with_the_answer(unit):
    measured = []
    text = unit * (100_000 // len(unit))
    split_markdown(text, lambda piece: measured.append(len(piece)) or len(piece) <= 2_000)
    assert sum(measured) < 8 * len(text)


MARKS = ["```", "````", "~~~", "```py\n", "\n", "\n\n", "\r\n", "\r", " ", "    ", "\t", "> ", "- ", "1. ", "# ", "|"]
MARKS += ["|---|\n", "| a |\n", "**", "`", "&", "<", "😀", "。", ". ", "word", "\u2028", "\0", "[a](b)", "\xa0"]
any_markdown = st.lists(st.sampled_from(MARKS) | st.text(max_size=8), min_size=10, max_size=120).map("".join)


@settings(max_examples=150)
@given(any_markdown, st.integers(5, 120), st.sampled_from([len, utf16_units, escaped_length]))
def test_any_markdown_loses_no_text_and_never_passes_the_limit(text, limit, size):
    pieces = split_markdown(text, lambda piece: size(piece) <= limit)
    assert all(piece.strip() and size(piece) <= limit for piece in pieces)
    shown = iter("".join(pieces))
    assert all(character in shown for character in text if not character.isspace())


words = st.lists(st.text("abc", min_size=1, max_size=9), min_size=1, max_size=25).map(" ".join)
code_lines = st.lists(
    words | st.sampled_from(["", "    x", "# x", "- x", "x ``` x", "x" * 150]), min_size=1, max_size=12
)


@st.composite
def fenced(draw):
    fence, inner = draw(st.sampled_from([("```", []), ("~~~", ["```"]), ("````", ["```py", "```"])]))
    lines = [fence + draw(st.sampled_from(["", "PY"])), *draw(code_lines), *inner, fence]
    first, rest = draw(st.sampled_from([("", ""), ("> ", "> "), ("- ", "  "), ("10. ", "    "), ("- a\n  - ", "    ")]))
    return first + f"\n{rest}".join(lines)


@settings(max_examples=100)
@given(st.lists(words | fenced(), min_size=1, max_size=6).map("\n\n".join), st.integers(50, 200))
def test_code_stays_code_and_prose_stays_prose(text, limit):
    def letters(*pieces):
        tokens = [token for piece in pieces for token in MARKDOWN.parse(piece)]
        return [(token.type, token.info, mark) for token in tokens for mark in re.findall(r"\S", token.content)]

    pieces = split(text, limit)
    assert all(len(piece) <= limit and not leaves_a_fence_open(piece) for piece in pieces)
    assert letters(*pieces) == letters(text)


@pytest.mark.parametrize("character", ["👨\u200d👩\u200d👧\u200d👦", "🇵🇹", "👍🏽", "e\u0301", "क्षि"])
def test_a_character_of_several_code_points_is_never_cut(character):
    # One limit alone may fall between two characters by chance.
    for limit in (45, 46, 47):
        pieces = split(character * 100, limit)
        assert "".join(pieces) == character * 100
        assert {piece.replace(character, "") for piece in pieces} == {""}


@pytest.mark.parametrize("mark", "，、！？।")
def test_text_without_spaces_is_cut_after_a_clause(mark):
    text = f"服务器的磁盘已经满了所以{mark}" * 350
    pieces = split(text, 2_000)
    assert "".join(pieces) == text and [piece[-1] for piece in pieces] == [mark] * 3
