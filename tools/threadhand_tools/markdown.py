"""Tables in untrusted Markdown, at a cost that grows no faster than the text."""

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock


def most_tokens(text: str) -> int:
    """A cell is three tokens, and one with anything in it takes at least two characters."""
    return 2 * len(text) + 2_000


def bounded_tables(parser: MarkdownIt) -> None:
    """A plugin that turns tables on. Short rows are filled up to the header's width, so 1.5 kB can make 65,000 cells.

    A table therefore ends once the text has more than `most_tokens`, and its other rows are read as a paragraph.
    """
    # The table's rule asks the rules that may end a quote whether a line ends the table.
    parser.enable("table").block.ruler.before("table", "table_limit", _ends_table, {"alt": ["blockquote"]})


def _ends_table(state: StateBlock, start: int, end: int, only_asking: bool) -> bool:
    return only_asking and state.parentType == "table" and len(state.tokens) > most_tokens(state.src)
