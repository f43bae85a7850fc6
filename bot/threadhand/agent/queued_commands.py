"""Commands that need the workspace or the model. Each is safe to repeat after a crash."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from threadhand.agent.calls.workspace_waits import show_progress, wait_for_files
from threadhand.agent.compaction import compact, tokens_to_keep
from threadhand.agent.environment.environment import project_of
from threadhand.agent.limits import over_budget
from threadhand.agent.session import Session
from threadhand.errors import Problem
from threadhand.policy.permissions import is_looser, mode_of
from threadhand.session.events import (
    CommandDone,
    CommandQueued,
    Erased,
    Event,
    ModelNote,
    Revoked,
    Rewound,
    SettingChanged,
    ThreadNotice,
)
from threadhand.session.state import State
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import File, ToolError
from threadhand_tools.workspace.workspace import Undone

log = logging.getLogger(__name__)

T = TypeVar("T")
CommandHandler = Callable[[Session, int, CommandQueued], Awaitable[list[Event]]]


class _CommandStopped(Exception):
    """Its text is what the thread is told."""


async def run_queued_command(session: Session, seq: int) -> None:
    command = session.state.queued_commands[seq]
    events: list[Event]
    try:
        events = await HANDLERS[command.name](session, seq, command)
    except _CommandStopped as stopped:
        events = [ThreadNotice(str(stopped), key=_notice_key(seq)), CommandDone(seq)]
        # The Stop has done its job, unless there are processes for it to end as well.
        if (stop := _queued_stop(session.state)) and not session.environment.busy:
            events.append(CommandDone(stop))
    except Exception as error:
        if not isinstance(error, Problem | ToolError | OSError):
            log.exception("%s failed", command.name)
        why = mask(str(error), session.secrets)
        events = [
            ThreadNotice(f"`{command.name}` failed:", verbatim=why, failed=True, key=_notice_key(seq)),
            CommandDone(seq),
        ]
        if command.name == "project" and session.state.active:
            events.append(ModelNote(f"The change of project failed, so the workspace is as it was. {why}"))
    await session.journal.record(lambda: events if seq in session.state.queued_commands else [])


async def _unless_stopped(session: Session, seq: int, work: Coroutine[Any, Any, T], when_stopped: str) -> T:
    """Runs `work` until a Stop that is newer than the command, or the time limit, cancels it."""
    state, task = session.state, asyncio.create_task(work)

    def is_stopped() -> bool:
        request = state.active
        return bool(request and request.stopped_by and request.stopped_at > seq) or _queued_stop(state) is not None

    await session.journal.run_until(task, is_stopped, seconds=session.settings.max_run_minutes * 60)
    if task.cancelled():
        raise _CommandStopped(when_stopped)
    return task.result()


def _queued_stop(state: State) -> int | None:
    return next((seq for seq, command in state.queued_commands.items() if command.name == "stop"), None)


def _notice_key(seq: int) -> str:
    """Lets a command's outcome replace its notice of progress."""
    return f"command-{seq}"


def _listing(files: list[str]) -> str:
    return "\n".join(files[:20]) + (f"\nand {len(files) - 20} more" if len(files) > 20 else "")


async def _diff(session: Session, seq: int, command: CommandQueued) -> list[Event]:
    comparing = session.environment.workspace.diff(may_read=session.policy().may_read)
    patch = await _unless_stopped(session, seq, comparing, "The diff was stopped.")
    if not patch:
        return [ThreadNotice("No files have changed."), CommandDone(seq)]
    masked = mask(patch.decode(errors="surrogateescape"), session.secrets)
    file = File("changes.patch", "text/x-diff", masked.encode(errors="surrogateescape"))
    return [ThreadNotice(files=(await session.services.blobs.put(session.id, file),)), CommandDone(seq)]


async def _restore(session: Session, seq: int, since: int) -> Undone:
    trees = [request.snapshot for request in session.state.requests if request.seq >= since and request.snapshot]
    if not trees:
        return Undone([])
    # Stop ends only the wait for the files. Once writing has begun, it is finished, so no file is left half restored.
    await _unless_stopped(session, seq, wait_for_files(session), "Stopped before any file was restored.")
    undone = await session.environment.workspace.undo(trees[0], key=str(seq), may_read=session.policy().may_read)
    return replace(undone, files=[mask(name, session.secrets) for name in undone.files])


def _not_undone(undone: Undone) -> list[Event]:
    text = " ".join(undone.notes)
    return [ModelNote(text), ThreadNotice(text)] if text else []


async def _undo(session: Session, seq: int, command: CommandQueued) -> list[Event]:
    since = int(command.argument)
    undone = await _restore(session, seq, since)
    files = _listing(undone.files)
    return [
        ModelNote(f"{command.by.name} undid the last changes. These files are as they were before:\n{files}"),
        ThreadNotice("Undone. These files are as they were before that request:", verbatim=files or "(none)"),
        *_not_undone(undone),
        CommandDone(seq, restored=since),
    ]


async def _rewind(session: Session, seq: int, command: CommandQueued) -> list[Event]:
    to = int(command.argument)
    request = next((request for request in session.state.requests if request.seq == to), None)
    if not request or request.forgotten:
        raise Problem("That message is no longer in the model's view.")
    undone = await _restore(session, seq, to)
    restored = f", and {len(undone.files)} changed file(s) restored" if undone.files else ""
    text = f"Rewound{restored}. Here is the message, to edit and send again:"
    notice = ThreadNotice(text, verbatim=request.messages[to].text)
    return [Rewound(to), notice, *_not_undone(undone), CommandDone(seq, restored=to)]


async def _compact(session: Session, seq: int, command: CommandQueued) -> list[Event]:
    state = session.state
    if paused := await over_budget(session, command.by):
        raise Problem(paused.detail)
    before = state.history.tokens(0)
    summarising = compact(session, keep=tokens_to_keep(session, session.window), payer=command.by)
    if not await _unless_stopped(session, seq, summarising, "The summary was stopped. Nothing is lost."):
        return [ThreadNotice("There is nothing to summarise yet."), CommandDone(seq)]
    after = session.state.history.tokens(0)
    return [
        ThreadNotice(f"Summarised: from about {before:,} tokens to {after:,}. The log keeps it all."),
        CommandDone(seq),
    ]


async def _project(session: Session, seq: int, command: CommandQueued) -> list[Event]:
    project = project_of(session.settings, command.argument)
    if not project:
        raise Problem(f"The project {command.argument} has been removed from the settings.")
    await session.environment.release()
    key = _notice_key(seq)
    await session.journal.append(ThreadNotice("Fetching the project… `stop` cancels this.", key=key))
    environment = session.environment
    confined = environment.confined(project)
    switching = environment.workspace.switch(confined, report=partial(show_progress, session))
    await _unless_stopped(session, seq, switching, "The change of project was stopped.")
    text = "This thread now works on a fresh copy of:"
    if confined != project:
        why = (
            "there is no sandbox" if environment.sandbox_problem else "a second person must approve this branch's code"
        )
        text = f"The setup command will not run unasked, because {why}. {text}"
    endings = _end_grants_and_mode(session, command)
    if endings:
        text = f"This project has its own approvers, so the thread's grants and any looser mode have ended. {text}"
    return [
        *endings,
        SettingChanged("project", command.argument, command.by),
        ModelNote(
            f"The workspace was replaced with a fresh copy of the project {command.argument}, for {command.by.name}."
        ),
        ThreadNotice(text, verbatim=command.argument, key=key),
        CommandDone(seq),
    ]


def _end_grants_and_mode(session: Session, command: CommandQueued) -> list[Event]:
    """On a switch to a project with its own approvers, since those who gave them need not be among these."""
    settings, state = session.settings, session.state
    named = settings.named_project(command.argument)
    if not named or named.approvers is None:
        return []
    events: list[Event] = [Revoked(grant, command.by) for grant in (*state.grants, *state.host_grants)]
    if is_looser(mode_of(settings, state), settings.approval_mode):
        events.append(SettingChanged("mode", settings.approval_mode, command.by))
    return events


async def _stop(session: Session, seq: int, command: CommandQueued) -> list[Event]:
    if not session.environment.busy:
        return [ThreadNotice("Nothing is running."), CommandDone(seq)]
    await session.environment.stop_processes()
    note = ModelNote(f"{command.by.name} ended your background processes.")
    return [note, ThreadNotice("The background processes have ended."), CommandDone(seq)]


async def _delete(session: Session, seq: int, command: CommandQueued) -> list[Event]:
    await session.environment.erase()
    await session.services.blobs.erase(session.id)
    if command.argument:
        return [Erased()]  # The argument says why. Nobody in the thread asked, so an old thread is not stirred up.
    return [Erased(), ThreadNotice("This conversation and its workspace are erased. The audit ledger stays.")]


HANDLERS: dict[str, CommandHandler] = {
    "diff": _diff,
    "undo": _undo,
    "rewind": _rewind,
    "compact": _compact,
    "project": _project,
    "stop": _stop,
    "delete": _delete,
}
