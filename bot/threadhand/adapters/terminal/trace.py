"""What is known about a call, for the trace and for `--json`."""

import json
from pathlib import Path

from threadhand.adapters.terminal.ansi import Ansi
from threadhand.session.request import Call
from threadhand.views.status.message import OUTCOMES, VERDICTS, mark_of
from threadhand.views.text import brief, count, cut, duration, visible

STAGES = {
    "invalid": "validation",
    "denied": "approval",
    "rejected": "approval",
    "failed": "execution",
    "unknown": "execution",
}
RESULT_ROWS = 8
ROW_CHARACTERS = 300
ARGUMENT_CHARACTERS = 400


def stage_of(call: Call) -> str | None:
    """The stage at which the call failed, if it did."""
    assert call.result
    if call.result.outcome == "cancelled":
        return "approval" if call.card and not call.started else "execution"
    return STAGES.get(call.result.outcome)


def approval_of(call: Call) -> str:
    assert call.result
    if decision := call.decision:
        return f"{VERDICTS[decision.verdict]} by {decision.by.name}"
    if call.result.outcome == "denied":
        return OUTCOMES["denied"]
    if call.started:
        basis = call.started.basis or "allowed"
        return basis if basis.startswith("allowed") else f"allowed: {basis}"
    return "no approval needed" if call.result.outcome in ("ok", "failed") else "not decided"


def folder_of(call: Call, root: str) -> str:
    return str(Path(root, call.result.folder if call.result else ""))


def arguments_of(call: Call) -> str:
    return call.made.arguments if call.arguments is None else json.dumps(call.arguments, ensure_ascii=False)


def opening(ansi: Ansi, call: Call, arguments: str) -> str:
    shown = visible(cut(arguments, ARGUMENT_CHARACTERS)).replace("\n", " ")
    return f"▸ {ansi.paint(brief(call.name, 64), 'cyan')} {ansi.paint(shown, 'dim')}"


def closing(ansi: Ansi, call: Call, root: str) -> str:
    result, stage = call.result, stage_of(call)
    assert result
    facts = []
    if stage:
        facts.append(f"{'cancelled' if result.outcome == 'cancelled' else 'failed'} at {stage}")
    if result.running:
        facts.append("left running")
    elif result.outcome in ("ok", "failed"):
        facts.append(duration(result.seconds))
    if call.decision or result.outcome not in ("invalid", "cancelled"):
        facts.append(brief(approval_of(call), 120))
    if result.folder not in ("", "."):
        facts.append(f"in {brief(folder_of(call, root), 200)}")
    head = [
        ansi.paint(mark_of(result), "red" if stage else "green"),
        ansi.paint(brief(call.name, 64), "cyan"),
        brief(result.summary, 100),
        ansi.paint(f"· {' · '.join(facts)}", "dim"),
    ]
    return f"{' '.join(filter(None, head))}\n{ansi.quote(_excerpt(result.text), style='dim')}"


def _excerpt(text: str) -> str:
    """The start and the end of a result. The end matters, because a command's exit code comes last."""
    rows, half = text.strip("\n").split("\n"), RESULT_ROWS // 2
    if len(rows) > RESULT_ROWS + 1:
        rows = [*rows[:half], f"… {count(len(rows) - RESULT_ROWS, 'more line')}", *rows[-half:]]
    return "\n".join(cut(row, ROW_CHARACTERS) for row in rows)
