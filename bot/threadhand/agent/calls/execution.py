"""Running one call that has been authorized, and recording what came of it."""

import asyncio
import json
import logging
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from threadhand.accounts.accounts import MustConnect
from threadhand.agent.calls.accounts import connect_card
from threadhand.agent.calls.authorize import AuthorizedCall, limits_of, result_of
from threadhand.agent.metering import OverBudget
from threadhand.agent.processes import with_promise
from threadhand.agent.progress import Progress
from threadhand.agent.session import Session
from threadhand.policy.permissions import admins_of
from threadhand.session.events import Event, Finished, Snapshotted, Started, ThreadNotice
from threadhand.session.messages import Blob
from threadhand.session.request import Call, Request
from threadhand_tools.files.instructions import Instructions, folder_instructions, from_a_stranger
from threadhand_tools.text.secrets import mask
from threadhand_tools.text.truncate import truncate
from threadhand_tools.tool import File, Output, Plan, Risk, Tool, ToolError

log = logging.getLogger(__name__)


async def execute(session: Session, call: Call, authorized: AuthorizedCall) -> None:
    # A read can simply be repeated after a crash. Anything else is recorded as started, so that it never is.
    must_record_start = authorized.risk is not Risk.READS or authorized.card or authorized.preview.account
    if must_record_start and not await _start(session, call, authorized):
        return
    session.report(Progress("output", call=call.id))
    began, reason = time.monotonic(), ""
    try:
        change = call.request.snapshot if _can_change_files(authorized) else ""
        async with session.environment.workspace.tracking(change) if change else nullcontext():
            output = with_promise(session, call, await _run(session, call, authorized.plan))
    except MustConnect as needed:
        session.newest_output.pop(call.id, None)
        card = connect_card(call, needed)
        await session.journal.record(lambda: [] if call.result else [card])
        return
    except ToolError as error:
        output = Output(str(error), failed=True)
    except OverBudget as over:
        output, reason = Output(str(over), failed=True), "over budget"
    except Exception as error:
        log.exception("A call of %s failed", call.name)
        output = Output(f"{type(error).__name__}: {error}", failed=True)
    session.newest_output.pop(call.id, None)
    finished, notices = await _events_of(session, call, authorized, output, time.monotonic() - began)
    instructions = await _folder_instructions(session, authorized)

    def finish() -> list[Event]:
        # Decided here, because a call that runs beside this one may have brought the same instructions meanwhile.
        unread = [each for each in instructions if each.path not in session.state.instructions_read]
        return [] if call.result else [_with_instructions(session, replace(finished, reason=reason), unread), *notices]

    await session.journal.record(finish)


async def _run(session: Session, call: Call, plan: Plan) -> Output:
    """A message that arrives meanwhile does not wait for a call that can go on as a process."""
    if not (detach := plan.detach):
        return await plan.run()

    async def detach_at_a_message() -> None:
        await session.journal.until(lambda: call.is_overtaken)
        detach()

    watching = asyncio.create_task(detach_at_a_message())
    try:
        return await plan.run()
    finally:
        watching.cancel()


async def _folder_instructions(session: Session, authorized: AuthorizedCall) -> list[Instructions]:
    """The AGENTS.md of each folder below the root that the call touched, unless the model has it already."""
    touched = [path for path in (*authorized.preview.paths, authorized.preview.folder) if path not in ("", ".")]
    if not authorized.local or not touched:
        return []
    environment = session.environment
    folders = replace(environment.folders, hidden=tuple(environment.sandbox.hidden))
    return await folder_instructions(folders, touched, session.policy().may_read, session.state.instructions_read)


def _with_instructions(session: Session, finished: Finished, instructions: list[Instructions]) -> Finished:
    if not instructions:
        return finished
    notes = mask("\n\n".join(each.as_note() for each in instructions), session.secrets)
    if session.root.state.choice("foreign_code"):
        notes = from_a_stranger(notes)
    text = f"{finished.text}\n\n{truncate(notes, limits_of(session))}"
    return replace(finished, text=text, instructions=(*finished.instructions, *(each.path for each in instructions)))


def _can_change_files(authorized: AuthorizedCall) -> bool:
    return authorized.local and authorized.risk is not Risk.READS and not authorized.read_only


async def _start(session: Session, call: Call, authorized: AuthorizedCall) -> bool:
    """False if Stop, steering or another worker came first."""
    request = call.request
    if _can_change_files(authorized):
        await _ensure_snapshot(session, request)

    def start() -> list[Event]:
        if call.started or call.result or request.stopped_by or call.is_overtaken or call.card is not authorized.card:
            return []
        preview = authorized.preview
        return [Started(call.id, preview.summary, authorized.basis, authorized.granted_by, preview.account)]

    return await session.journal.record(start)


async def snapshot_ahead(session: Session, request: Request, tools: dict[str, Tool]) -> None:
    """Reads the workspace while the card waits, so Approve is quick. Skipped if files could change meanwhile."""
    waiting = [tools.get(card.call.name) for card in request.open_cards]
    is_still = not session.thread.folder and not session.environment.shell.busy
    if is_still and any(tool and tool.local and tool.risk is not Risk.READS for tool in waiting):
        await _ensure_snapshot(session, request)
        if request.snapshot:
            await session.environment.workspace.read_ahead(request.snapshot)


async def _ensure_snapshot(session: Session, request: Request) -> None:
    async with session.environment.snapshot_lock:
        if not request.snapshot and not request.irreversible:
            tree = await _snapshot(session)
            await session.journal.record(lambda: [] if request.ended or request.snapshot else [Snapshotted(tree)])


async def _snapshot(session: Session) -> str:
    try:
        return await session.environment.workspace.snapshot()
    except ToolError as error:
        log.warning("This request cannot be undone: %s", error)
        return ""


async def _events_of(
    session: Session, call: Call, authorized: AuthorizedCall, output: Output, seconds: float
) -> tuple[Finished, list[ThreadNotice]]:
    images, uploads = await _stored(session, output.images), await _stored(session, output.uploads)
    text = output.text
    if call.edited is not None:
        edited = json.dumps(call.edited, ensure_ascii=False)
        text = f"{call.editors[-1].name} edited the arguments. What really ran: {edited}\n{text}"
    finished = replace(
        result_of(session, call, "failed" if output.failed else "ok", text),
        summary=authorized.preview.summary,
        folder=authorized.preview.folder,
        seconds=round(seconds, 3),
        images=images,
        loads=output.loads,
        instructions=output.instructions,
        polling=output.polling,
        hosts_reached=tuple(mask(host, session.secrets) for host in output.hosts_reached),
        hosts_refused=tuple(mask(host, session.secrets) for host in output.hosts_refused),
        checklist=tuple(mask(step, session.secrets) for step in output.checklist),
        pushed=output.pushed,
        quotes=output.quotes,
        written=authorized.preview.paths if authorized.risk is Risk.CHANGES_FILES and not output.failed else (),
        exit_code=output.exit_code,
        last_line=mask(output.last_line, session.secrets),
        process=output.process,
        running=output.running,
        notify=output.notify,
        detached=output.running and call.is_overtaken,
    )
    announcement = mask(output.announcement, session.secrets)
    notices = []
    if uploads or announcement:
        notices.append(ThreadNotice(announcement, uploads))
    # Only a command looks at the disk, so after any other call the warning could be out of date.
    alarm = session.services.shared_tools.low_disk_alarm
    if authorized.preview.command and (warning := alarm.take_warning(session.thread.channel)):
        admins = admins_of(session.settings, session.services.journals.team.state.admitted)
        own = tuple(id for id in admins if session.services.is_own_id(session.thread.platform, id))
        notices.append(ThreadNotice(warning, pings=own))
    return finished, notices


async def _stored(session: Session, files: Sequence[File]) -> tuple[Blob, ...]:
    return tuple(await asyncio.gather(*(session.services.blobs.put(session.id, file) for file in files)))
