"""Tables in untrusted Markdown, at a cost that grows no faster than the text."""

from itertools import takewhile

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.utils import EnvType

MAX_FILLED_CELLS = 5_000


def bounded_tables(parser: MarkdownIt) -> None:
    """A plugin that turns tables on. Short rows are filled up to the header's width, so 1.5 kB can make 65,000 cells.

    Once a text has had `MAX_FILLED_CELLS` of those, its tables' other rows are read as paragraphs.
    """
    # The table's rule asks the rules that may end a quote whether a line ends the table.
    parser.enable("table").block.ruler.before("table", "table_limit", _ends_table, {"alt": ["blockquote"]})


def has_cut_table(env: EnvType) -> bool:
    """`env` is what the parser was given with the text."""
    return bool(env.get("filled cells", 0) > MAX_FILLED_CELLS)


def _ends_table(state: StateBlock, line: int, end: int, only_asking: bool) -> bool:
    if not only_asking or state.parentType != "table" or state.isEmpty(line):
        return False
    env = state.env
    if state.tokens[-1].type == "thead_close":
        header = takewhile(lambda token: token.type != "thead_open", reversed(state.tokens))
        env["columns"] = sum(token.type == "th_open" for token in header)
    cells = 1 + state.src.count("|", state.bMarks[line], state.eMarks[line])
    env["filled cells"] = env.get("filled cells", 0) + max(0, env["columns"] - cells)
    return has_cut_table(env)
