"""The agent: fold the log, do the next thing, append what happened."""

import asyncio
import logging
import time
from dataclasses import replace

from threadhand.agent import limits
from threadhand.agent.asides import decide_on_messages
from threadhand.agent.calls.authorize import result_of
from threadhand.agent.calls.execution import snapshot_ahead
from threadhand.agent.calls.scheduler import CallScheduler
from threadhand.agent.calls.workspace_waits import changed_files
from threadhand.agent.metering import OverBudget
from threadhand.agent.processes import record_ends
from threadhand.agent.prompt import context_of
from threadhand.agent.queued_commands import run_queued_command
from threadhand.agent.rounds import next_round
from threadhand.agent.session import Session
from threadhand.errors import Problem
from threadhand.session.events import Ended, Event, Finished, ModelNote, Recovered, Snapshotted
from threadhand.session.request import Call, Request
from threadhand_tools.network.record import HostReport
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import ToolError

log = logging.getLogger(__name__)


async def advance(session: Session, *, recovering: bool = False) -> None:
    """Returns when the agent has answered or needs a person. Nothing is then left in memory."""
    state, journal = session.state, session.journal
    if recovering:
        await journal.record(lambda: [Recovered()] if state.active else [])
    while True:
        seen = state.seq
        await session.refresh_environment()
        if state.queued_commands:
            await run_queued_command(session, min(state.queued_commands))
        elif request := state.active:
            with session.observed(request):
                if ended := await _supervise(session, request):
                    await _end(session, request, ended)
        if await journal.rest(seen, _waiting_for(session), runnable=bool(state.processes.awaited)):
            return


async def end_if_stopped(session: Session) -> None:
    """Carries out a Stop, if there is one. That needs no slot, since a queued command ahead of it is cut short."""
    state = session.state
    while state.has_unhandled_stop:
        if state.active and state.active.stopped_by:
            with session.observed(state.active):
                await _end(session, state.active, Ended("stopped"))
        else:
            await run_queued_command(session, min(state.queued_commands))


async def _work(session: Session, request: Request) -> Ended | None:
    state, environment = session.state, session.environment
    if not request.rounds:
        for note in await session.services.features.before_request(session):
            await session.journal.append(ModelNote(mask(note, session.secrets)))
    await session.services.shared_tools.settled()
    overview, last_note = None, 0
    while not state.queued_commands:
        if request.open_calls:
            tools = session.usable_tools()
            await CallScheduler(session, request, tools).settle()
            if request.undecided:
                if ended := await limits.due_ending(session, request):
                    return ended
                await decide_on_messages(session, request)
            elif request.open_calls:
                await snapshot_ahead(session, request, tools)
                break
        elif ended := await limits.due_ending(session, request):
            return ended
        else:
            # A new note may mean that the copy was just made, from newer files than the overview showed.
            if not overview or last_note != state.last_note:
                last_note = state.last_note
                overview = await environment.workspace.overview(may_read=session.policy().may_read)
                await session.services.features.before_prompt(session, overview)
            await record_ends(session)
            offered = environment.offered(session.settings, state, session.feature_tools())
            await next_round(session, request, context_of(session, offered, overview=overview))
    return None


async def _supervise(session: Session, request: Request) -> Ended | None:
    """Does the work, unless Stop, the clock or a failure cuts it short."""
    if request.stopped_by:
        return Ended("stopped")
    if request.final_reply and request.final_reply.text.strip():
        return Ended("answered")  # The answer was stored just before a crash. Deliver it, whatever the limits say.
    if request.recoveries >= limits.PARK_AT_RECOVERIES:
        return limits.PARKED
    began = time.time()
    work = asyncio.create_task(_work(session, request))
    seconds = limits.seconds_left(session, request)
    await session.journal.run_until(work, lambda: request.stopped_by or request.ended, seconds=seconds)
    if request.ended:
        return None
    if work.cancelled():
        ended: Ended | None = Ended("stopped") if request.stopped_by else limits.out_of_time(session)
    else:
        ended = _outcome(session, work)
    if not ended or ended.reason not in ("stopped", "time", "failed"):
        return ended
    return replace(ended, seconds=round(time.time() - max(began, request.busy_since), 3))


def _outcome(session: Session, work: asyncio.Task[Ended | None]) -> Ended | None:
    try:
        return work.result()
    except OverBudget as over:
        return over.ended
    except (Problem, ToolError, OSError) as problem:
        return Ended("failed", mask(str(problem), session.secrets))
    except Exception as error:
        log.exception("A run failed")
        return Ended("failed", f"Threadhand hit an internal error ({type(error).__name__}). Its log has the details.")


async def _end(session: Session, request: Request, ended: Ended) -> None:
    rounds, pauses = len(request.rounds), len(request.pauses)
    if ended.reason in ("stopped", "time"):
        await session.environment.stop_processes()
    if request.snapshot:
        try:
            files = await changed_files(session, request)
            ended = replace(ended, files=tuple(mask(name, session.secrets) for name in files))
        except (ToolError, OSError) as error:
            log.warning("This request cannot be undone: %s", error)
            await session.journal.record(lambda: [] if request.ended else [Snapshotted("")])
    why = f"{request.stopped_by.name} stopped the run." if request.stopped_by else ended.detail
    hosts = {call.id: session.environment.shell.take_hosts(call.id) for call in request.open_calls}

    def close() -> list[Event]:
        if (len(request.rounds), len(request.pauses)) != (rounds, pauses):
            return []
        if request.stopped_by and ended.reason != "stopped":
            return []  # Stop came while the request was ending. `advance` goes round again, and carries it out.
        events: list[Event] = [
            _cancelled(session, call, why, hosts.get(call.id, HostReport())) for call in request.open_calls
        ]
        if ended.reason == "stopped":
            events.append(ModelNote(f"{why} Do not go on with it unless you are asked to."))
        return [*events, ended]

    has_ended = await session.journal.record(close)
    if has_ended and ended.reason == "stopped":
        await record_ends(session)  # Their hosts belong in the audit, even if no round follows.
    if has_ended and request.is_hidden and session.state.requests == [request] and not session.state.announcements:
        # The thread's only run chose to post nothing, so nobody will come back to its files.
        await session.environment.erase()


def _cancelled(session: Session, call: Call, why: str, hosts: HostReport) -> Finished:
    if not call.started:
        return result_of(session, call, "cancelled", f"Not run: {why}")
    output = session.newest_output.pop(call.id, "")
    text = f"{why} This was cut short, and may have taken effect in part."
    result = result_of(session, call, "cancelled", f"{text} Its last output:\n{output}" if output else text)
    reached, refused = (tuple(mask(host, session.secrets) for host in each) for each in (hosts.reached, hosts.refused))
    return replace(result, hosts_reached=reached, hosts_refused=refused)


def _waiting_for(session: Session) -> list[str]:
    """Whose request waits for a person. Who may approve it is worked out when somebody asks, as roles can change."""
    request = session.state.latest
    return sorted(request.requesters) if request and request.waits_for_person else []
