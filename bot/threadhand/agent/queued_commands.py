"""Commands that need the workspace or the model. Each is safe to repeat after a crash."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from functools import partial
from typing import Any, TypeVar

from threadhand.agent.calls.workspace_waits import copy_events, show_progress, wait_for_files
from threadhand.agent.compaction import compact, tokens_to_keep
from threadhand.agent.environment.environment import project_of
from threadhand.agent.limits import over_budget
from threadhand.agent.session import Session
from threadhand.agent.undo_report import name_in_markdown, report_exceptions, report_undo
from threadhand.errors import Problem
from threadhand.policy.permissions import is_looser, mode_of
from threadhand.policy.projects import rules_of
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
from threadhand_tools.workspace.open_project import OpenProject
from threadhand_tools.workspace.undo.take_back import Undone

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


async def _diff(session: Session, seq: int, command: CommandQueued) -> list[Event]:
    workspace = session.environment.workspace

    async def compare() -> dict[OpenProject, bytes]:
        if session.state.opened or session.state.undoable:
            await wait_for_files(session)  # This says so if the files are missing.
        return await workspace.diffs(may_read=session.policy().may_read)

    blobs = []
    for project, patch in (await _unless_stopped(session, seq, compare(), "The diff was stopped.")).items():
        name = re.sub(r"\W+", "-", project.name) if len(workspace.projects) > 1 else "changes"
        masked = mask(patch.decode(errors="surrogateescape"), session.secrets)
        file = File(f"{name}.patch", "text/x-diff", masked.encode(errors="surrogateescape"))
        blobs.append(await session.services.blobs.put(session.id, file))
    return [ThreadNotice(files=tuple(blobs)) if blobs else ThreadNotice("No files have changed."), CommandDone(seq)]


async def _take_back(session: Session, seq: int, changes: list[str]) -> Undone:
    if not changes:
        return Undone()
    # Stop ends only the wait for the files. Once writing has begun, it is finished, so no file is left half restored.
    await _unless_stopped(session, seq, wait_for_files(session), "Stopped before any file was restored.")
    workspace = session.environment.workspace
    return await workspace.undo(changes, name=_undo_name(seq, changes), may_read=session.policy().may_read)


def _undo_name(seq: int, changes: Iterable[str]) -> str:
    """The seq alone could come twice, in a log that was restored from a backup."""
    return f"{seq}-{next(iter(changes))}"


async def _undo_since(session: Session, seq: int, since: int) -> Undone:
    requests = [request for request in session.state.requests if request.seq >= since]
    undone = await _take_back(session, seq, [request.snapshot for request in requests if request.snapshot])
    if untracked := sum(request.irreversible for request in requests):
        undone.notes.append(f"The changes of {untracked} request(s) since then were not tracked, so they stay.")
        undone.lacks_more = True
    return undone


async def _undo(session: Session, seq: int, command: CommandQueued) -> list[Event]:
    since = int(command.argument)
    undone = await _undo_since(session, seq, since)
    report = report_undo(undone, command.by, session.secrets, is_redo=False)
    return [*report, CommandDone(seq, restored=since, in_part=not undone.is_whole)]


async def _redo(session: Session, seq: int, command: CommandQueued) -> list[Event]:
    if not session.state.undos:
        raise Problem("There is no undo to reverse.")
    undo = session.state.undos[-1]
    undone = await _take_back(session, seq, [_undo_name(undo.seq, undo.snapshots.values())])
    # A repeat that gets no further gives way, or it would keep `redo` from the earlier undos for good.
    is_repeat = not any(request.undone for request in undo.snapshots)
    gives_way = is_repeat and not (undone.files or undone.refs) and len(session.state.undos) > 1
    if stays := bool(undone.left) and not gives_way:
        undone.notes.append("Once those files are as the undo left them, `redo` again brings them back too.")
    elif undone.left:
        undone.notes.append("The next `redo` reverses the undo before this one.")
    report = report_undo(undone, command.by, session.secrets, is_redo=True)
    return [*report, CommandDone(seq, redone=True, in_part=stays)]


async def _rewind(session: Session, seq: int, command: CommandQueued) -> list[Event]:
    to = int(command.argument)
    request = next((request for request in session.state.requests if request.seq == to), None)
    if not request or request.forgotten:
        raise Problem("That message is no longer in the model's view.")
    undone = await _undo_since(session, seq, to)
    counts = {"changed file(s)": len(undone.files), "git ref(s)": len(undone.refs)}
    what = " and ".join(f"{number} {kind}" for kind, number in counts.items() if number)
    restored = f", and {what} restored, which `redo` reverses" if what else ""
    text = f"Rewound by {name_in_markdown(command.by)}{restored}. Here is the message, to edit and send again:"
    notice = ThreadNotice(text, verbatim=request.messages[to].text)
    done = CommandDone(seq, restored=to, in_part=not undone.is_whole)
    return [Rewound(to), notice, *report_exceptions(undone, session.secrets), done]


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
    key = _notice_key(seq)
    await session.journal.append(ThreadNotice("Fetching the project… `stop` cancels this.", key=key))
    environment = session.environment
    workspace, confined = environment.workspace, environment.confined(project)
    held = {each.folder for each in workspace.projects if each.files.record()}
    opening = workspace.open(confined, partial(show_progress, session))
    opened = await _unless_stopped(session, seq, opening, "The change of project was stopped.")
    how = "its earlier copy" if opened.folder in held else "a fresh copy"
    text = f"This thread now works on {how} of:"
    note = f"The thread now works on {how} of the project {command.argument}, for {command.by.name}."
    if held - {opened.folder}:
        text = f"The other projects keep their files. {text}"
    if environment.shell.busy and opened.folder != workspace.current.folder:
        text, note = f"The background processes have ended. {text}", f"{note} Your background processes have ended."
    if confined != project and opened.folder not in held:
        why = (
            "there is no sandbox" if environment.sandbox_problem else "a second person must approve this branch's code"
        )
        text = f"The setup command will not run unasked, because {why}. {text}"
    endings = _end_grants_and_mode(session, seq, command)
    if endings:
        text = f"This project has its own approvers, so the thread's grants and any looser mode have ended. {text}"
    return [
        *endings,
        *copy_events(session.state, workspace, (opened, command.argument)),
        SettingChanged("project", command.argument, command.by),
        ModelNote(note),
        ThreadNotice(text, verbatim=command.argument, key=key),
        CommandDone(seq),
    ]


def _end_grants_and_mode(session: Session, seq: int, command: CommandQueued) -> list[Event]:
    """On a switch to a project with its own approvers, since those who gave them need not be among these."""
    settings, state = session.settings, session.state
    named = settings.named_project(command.argument)
    if not named or named.approvers is None or named in rules_of(settings, session.holdings).values():
        return []
    # A grant that is newer than the command came with the approval of this very switch.
    events: list[Event] = [Revoked(grant, command.by) for grant in (*state.grants, *state.host_grants) if grant < seq]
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
    "redo": _redo,
    "rewind": _rewind,
    "compact": _compact,
    "project": _project,
    "stop": _stop,
    "delete": _delete,
}
