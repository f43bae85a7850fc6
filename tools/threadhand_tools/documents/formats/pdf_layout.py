"""Lays a page's phrases out as lines of text, with spaces that keep each figure under its column's heading.

A PDF has no tables, only places. Guessing at cells merges rows, and plain text cannot tell a debit from a credit.
"""

from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from threadhand_tools.documents.formats.pdf_text import Phrase

MAX_COLUMNS = 300
PROSE_LINES = 5
PROSE_CHARACTERS = 30


def lay_out(phrases: list[Phrase]) -> str:
    return "\n\n".join("\n".join(_lines(block)) for block in _blocks([each for each in phrases if each.text]))


def _blocks(phrases: list[Phrase]) -> list[list[Phrase]]:
    """Splits the page where one column of prose ends and the next begins, so that they are read in turn."""
    stretches = [phrases[:1]]
    for last, phrase in pairwise(phrases):
        if phrase.baseline > last.baseline + (PROSE_LINES - 1) * last.size:
            stretches.append([])
        stretches[-1].append(phrase)
    blocks = [list(stretches[0])]
    for before, stretch in pairwise(stretches):
        if _is_prose(before) and (_is_prose(stretch) or _goes_on_beside(before, stretch)):
            blocks.append([])
        blocks[-1] += stretch
    return [block for block in blocks if block]


def _goes_on_beside(before: list[Phrase], stretch: list[Phrase]) -> bool:
    """Whether `stretch` is a further column of the same width, though short or full of figures, as on a last page."""
    beside = [each for each in before if each.baseline <= stretch[0].baseline + each.size]
    lines = [each for each in beside if len(each.text) >= PROSE_CHARACTERS]
    if len(lines) < PROSE_LINES:
        return False
    edge, width = median(each.right for each in lines), median(each.right - each.left for each in lines)
    # The cells of a table end anywhere, while most lines of running text reach the column's edge.
    is_flush = sum(abs(each.right - edge) < 0.08 * width for each in lines) > 0.6 * len(beside)
    return is_flush and any(each.left > edge and 0.85 < (each.right - each.left) / width < 1.15 for each in stretch)


def _is_prose(phrases: list[Phrase]) -> bool:
    """Several long lines of running text, unlike the cells of a table that is drawn column by column."""
    long = [each for each in phrases if len(each.text) >= PROSE_CHARACTERS]
    return len(long) >= PROSE_LINES and sum(len(each.text) for each in long) > 0.6 * sum(
        len(each.text) for each in phrases
    )


def _lines(phrases: list[Phrase]) -> Iterator[str]:
    rows: list[list[Phrase]] = []
    for phrase in sorted(phrases, key=lambda each: -each.baseline):
        if not rows or rows[-1][0].baseline - phrase.baseline > 0.45 * min(phrase.size, rows[-1][0].size):
            rows.append([])
        rows[-1].append(phrase)
    margin = min(each.left for each in phrases)
    width = max(each.right for each in phrases) - margin
    # A character of the result stands for this many points: few enough that no phrase pushes the next one aside.
    unit = 0.9 * median((each.right - each.left) / len(each.text) for each in phrases)
    for row in rows:
        row.sort(key=lambda each: each.left)
        unit = min([unit, *((b.left - a.left) / (len(a.text) + 2) for a, b in pairwise(row) if b.left > a.right)])
    unit = max(unit, width / MAX_COLUMNS, 0.3 * median(each.size for each in phrases))
    above = None
    for row in rows:
        if above is not None and above - row[0].baseline > 1.9 * row[0].size and len(row) == 1:
            yield ""
        line = ""
        for phrase in row:
            line = (f"{line}  " if line else "").ljust(round((phrase.left - margin) / unit)) + phrase.text
        yield line
        above = row[0].baseline
