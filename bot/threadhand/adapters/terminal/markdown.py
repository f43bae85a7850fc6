"""Untrusted Markdown, drawn for a terminal as it streams in."""

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console
from rich.markdown import Markdown
from rich.segment import Segment, Segments

from threadhand.adapters.terminal.ansi import safe
from threadhand_tools.markdown import bounded_tables

# Laying out a long block again for each frame would slow the run.
MAX_LAID_OUT = 20_000


def _parse(text: str) -> list[Token]:
    # Without HTML, or `List<String>` would lose its second half.
    return MarkdownIt("commonmark", {"html": False}).use(bounded_tables).enable("strikethrough").parse(text)


def drawn(console: Console, text: str) -> list[list[Segment]]:
    """The text's rows on the screen. A link shows its address, so that its label cannot mislead."""
    if len(text) > MAX_LAID_OUT:
        return [[Segment(row)] for row in safe(text).split("\n")]
    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = _parse(safe(text))
    rows = console.render_lines(markdown, pad=False)
    # Entities become characters only in the parser, so the result is made safe again.
    rows = [_trimmed([Segment(safe(part.text), part.style) for part in row]) for row in rows]
    filled = [index for index, row in enumerate(rows) if row]
    return rows[filled[0] : filled[-1] + 1] if filled else []


def _trimmed(row: list[Segment]) -> list[Segment]:
    while row and not row[-1].text.strip():
        row.pop()
    return [*row[:-1], Segment(row[-1].text.rstrip(), row[-1].style)] if row else []


def joined(rows: list[list[Segment]]) -> Segments:
    return Segments([part for row in rows for part in (*row, Segment.line())])


def settled_length(text: str) -> int:
    """How much of a growing text is whole blocks, which nothing that follows can change."""
    rows = text.split("\n")[:-1]
    if "\r" in text or len(text) > MAX_LAID_OUT:
        return 0
    starts = [token.map[0] for token in _parse("\n".join(rows)) if token.level == 0 and token.map]
    return sum(len(row) + 1 for row in rows[: starts[-1]]) if len(starts) > 1 else 0
