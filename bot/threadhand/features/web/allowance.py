"""The CPU time that one page may spend on Markdown and colours. Past it, the rest is shown as it was written."""

import math
from contextvars import ContextVar

MAX_PAGE_SECONDS = 2.0

_left = ContextVar("seconds_left", default=math.inf)


def begin_page() -> None:
    """Call it in the thread that draws the page."""
    _left.set(MAX_PAGE_SECONDS)


def is_spent() -> bool:
    return _left.get() <= 0


def spend(seconds: float) -> None:
    _left.set(_left.get() - seconds)
