"""The model's checklist, as lines of the status message and the receipt."""

from collections.abc import Sequence

from threadhand.session.request import STEP_MARKS
from threadhand.views.blocks import Line, line
from threadhand.views.text import brief, count

SHOWN_STEPS = 8


def checklist_lines(checklist: Sequence[str]) -> list[Line]:
    """A long checklist shows the steps around the first open one, so that the calls still fit the message."""
    is_done = [step.startswith(STEP_MARKS["completed"]) for step in checklist]
    first_open = is_done.index(False) if False in is_done else len(checklist)
    start = max(0, min(first_open - 1, len(checklist) - SHOWN_STEPS))
    lines = [line(brief(step, 80)) for step in checklist[start : start + SHOWN_STEPS]]
    if start:
        lines.insert(0, line(f"… {count(start, 'step')} done"))
    if later := len(checklist[start + SHOWN_STEPS :]):
        lines.append(line(f"… {count(later, 'more step')}"))
    return lines
