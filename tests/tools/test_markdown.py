"""A few kilobytes of table must not become gigabytes, wherever Markdown is read."""

import pytest
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from rich.console import Console

from threadhand.adapters.discord.outgoing.markup import render
from threadhand.adapters.terminal.markdown import drawn
from threadhand.features.pull_requests.markup import inert
from threadhand.features.web.markup import markdown
from threadhand.views.blocks import Markdown
from threadhand.views.splitting import split_markdown
from threadhand_tools.markdown import MAX_FILLED_CELLS, bounded_tables

SPARSE = f"{'|a' * 50}\n{'|-' * 50}\n" + "x\n" * 400 + "last\n"


@pytest.mark.parametrize(
    "read",
    [
        markdown,
        lambda text: render([Markdown(text)], str),
        lambda text: drawn(Console(), text),
        lambda text: split_markdown(text, lambda piece: len(piece) < 600),
    ],
    ids=["console", "discord", "terminal", "splitting"],
)
def test_short_rows_under_a_wide_header_do_not_multiply(read, monkeypatch):
    made, push = [], StateBlock.push
    monkeypatch.setattr(StateBlock, "push", lambda state, *details: made.append(details) or push(state, *details))
    read(SPARSE)
    assert 150 < len(made) < 3.5 * MAX_FILLED_CELLS


def test_a_forge_gets_no_tag_that_only_a_cut_table_hides():
    """In a paragraph the backticks enclose the tag. In a table's row the bar parts them."""
    assert "<b>" not in inert(f"{SPARSE}`a|<b>`\n")


def test_the_other_rows_stay_as_text():
    page = MarkdownIt("commonmark").use(bounded_tables).render(SPARSE)
    assert page.count("x") == 400 and page.endswith("last</p>\n")


@pytest.mark.parametrize("row", ["|1|2|3|4|5|6|7|8", "|Name| | | | | | | |", "| A heading between rows |"])
def test_a_long_table_as_people_write_it_is_whole(row):
    text = f"{'|a' * 8}\n{'|-' * 8}\n" + f"{row}\n" * 500
    assert MarkdownIt("commonmark").use(bounded_tables).render(text).count("<tr>") == 501
