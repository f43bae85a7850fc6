"""Commands that need the workspace or the model. Each is safe to repeat after a crash."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from bot.agent.compaction import compact
from bot.agent.events import Announced, Chose, Erased, Event, Handled, Noted, Ordered, Rewound
from bot.agent.limits import over_budget
from bot.agent.progress import Progress
from bot.agent.session import Session
from bot.agent.state import State
from bot.agent.workbench import project_of
from bot.errors import Problem
from tools.secrets import mask
from tools.tool import File, ToolError

log = logging.getLogger(__name__)

Errand = Callable[[Session, int, Ordered], Awaitable[list[Event]]]


async def carry_out(session: Session, seq: int) -> None:
    order = session.state.orders[seq]
    try:
        events = await ERRANDS[order.errand](session, seq, order)
    except Exception as error:
        if not isinstance(error, Problem | ToolError | OSError):
            log.exception("%s failed", order.errand)
        why = mask(str(error), session.services.toolbox.secrets)
        events = [
            Announced(f"`{order.errand}` failed:", verbatim=why, failed=True),
            Handled(seq),
        ]
    await session.journal.record(lambda: events if seq in session.state.orders else [])


def _listing(files: list[str]) -> str:
    return "\n".join(files[:20]) + (f"\nand {len(files) - 20} more" if len(files) > 20 else "")


async def _prepare(session: Session) -> list[Event]:
    note = await session.bench.workspace.prepare(lambda text: session.report(Progress("restart", text)))
    return [Noted(mask(note, session.services.toolbox.secrets))] if note else []


async def _diff(session: Session, seq: int, order: Ordered) -> list[Event]:
    events = await _prepare(session)
    patch = await session.bench.workspace.diff()
    if not patch:
        return [*events, Announced("No files have changed."), Handled(seq)]
    masked = mask(patch.decode(errors="surrogateescape"), session.services.toolbox.secrets)
    file = File("changes.patch", "text/x-diff", masked.encode(errors="surrogateescape"))
    return [*events, Announced(files=(await session.services.blobs.put(session.id, file),)), Handled(seq)]


async def _restore(session: Session, since: int) -> tuple[list[Event], list[str]]:
    trees = [request.snapshot for request in session.state.requests if request.seq >= since and request.snapshot]
    if not trees:
        return [], []
    events, files = await _prepare(session), await session.bench.workspace.restore(trees[0])
    return events, [mask(name, session.services.toolbox.secrets) for name in files]


async def _undo(session: Session, seq: int, order: Ordered) -> list[Event]:
    since = int(order.argument)
    events, files = await _restore(session, since)
    return [
        *events,
        Noted(f"{order.by.name} undid the last changes. These files are as they were before:\n{_listing(files)}"),
        Announced("Undone. These files are as they were before that request:", verbatim=_listing(files) or "(none)"),
        Handled(seq, restored=since),
    ]


async def _rewind(session: Session, seq: int, order: Ordered) -> list[Event]:
    to = int(order.argument)
    request = next((request for request in session.state.requests if request.seq == to), None)
    if not request or request.forgotten:
        raise Problem("That message is no longer in the model's view.")
    _, files = await _restore(session, to)
    restored = f", and {len(files)} changed file(s) restored" if files else ""
    text = f"Rewound{restored}. Here is the message, to edit and send again:"
    return [Rewound(to), Announced(text, verbatim=request.messages[to].text), Handled(seq, restored=to)]


def _stop_order(state: State) -> int | None:
    return next((seq for seq, order in state.orders.items() if order.errand == "stop"), None)


async def _compact(session: Session, seq: int, order: Ordered) -> list[Event]:
    state = session.state
    if paused := await over_budget(session, order.by):
        raise Problem(paused.detail)
    before = state.history.tokens(0)
    keep = int(min(before, session.window or before) * session.settings.compact_keep)

    def is_stopped() -> bool:
        return bool(state.active and state.active.stopped_by) or _stop_order(state) is not None

    work = asyncio.create_task(compact(session, keep=keep))
    await session.journal.run_until(work, is_stopped, seconds=session.settings.max_run_minutes * 60)
    if work.cancelled():
        handled = [Handled(each) for each in (seq, _stop_order(state)) if each]
        return [Announced("The summary was stopped. Nothing is lost."), *handled]
    if not work.result():
        return [Announced("There is nothing to summarise yet."), Handled(seq)]
    after = session.state.history.tokens(0)
    return [Announced(f"Summarised: from about {before:,} tokens to {after:,}. The log keeps it all."), Handled(seq)]


async def _project(session: Session, seq: int, order: Ordered) -> list[Event]:
    project = project_of(session.settings, order.argument)
    assert project
    await session.bench.release()
    await session.bench.workspace.switch(session.bench.confined(project))
    return [
        Chose("project", order.argument, order.by),
        Noted(f"{order.by.name} replaced the workspace with a fresh copy of the project {order.argument}."),
        Announced("This thread now works on a fresh copy of:", verbatim=order.argument),
        Handled(seq),
    ]


async def _stop(session: Session, seq: int, order: Ordered) -> list[Event]:
    if not session.bench.shell.busy:
        return [Announced("Nothing is running."), Handled(seq)]
    await session.bench.shell.stop_all()
    note = Noted(f"{order.by.name} ended your background processes.")
    return [note, Announced("The background processes have ended."), Handled(seq)]


async def _delete(session: Session, seq: int, order: Ordered) -> list[Event]:
    await session.bench.erase()
    await session.services.blobs.erase(session.id)
    return [Erased(), Announced("This conversation and its workspace are erased. The audit ledger stays.")]


ERRANDS: dict[str, Errand] = {
    "diff": _diff,
    "undo": _undo,
    "rewind": _rewind,
    "compact": _compact,
    "project": _project,
    "stop": _stop,
    "delete": _delete,
}
