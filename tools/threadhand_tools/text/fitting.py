"""Fits lines into one result of a tool."""

from collections.abc import Iterable

from threadhand_tools.tool import ToolLimits

FOOTER_BYTES = 400
FOOTER_LINES = 2


def line_width(limits: ToolLimits, wanted: int) -> int:
    """`wanted`, or less if one such line might not fit a result: a character takes up to four bytes."""
    return min(wanted, (limits.result_bytes - FOOTER_BYTES) // 5)


def fit(lines: Iterable[str], limits: ToolLimits, most: int) -> tuple[list[str], bool]:
    """The lines that fit one result with a footer, and whether any were left."""
    page: list[str] = []
    room, most = limits.result_bytes - FOOTER_BYTES, min(most, max(1, limits.result_lines - FOOTER_LINES))
    for line in lines:
        room -= len(line.encode()) + 1
        if room < 0 or len(page) >= most:
            return page, True
        page.append(line)
    return page, False
