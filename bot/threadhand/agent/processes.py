"""Tells the model that a background process has ended, and wakes the thread if the model asked for that.

The log says which processes run, and the shell knows which really do. Any difference is an end to record, so a
restart or a move to another worker is no special case. A session with an awaited process stays runnable, which is
how a new start finds it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from threadhand.agent.session import Session
from threadhand.policy.holdings import authors_of_request
from threadhand.session.events import Event, Person, ProcessEnded, Said, ThreadNotice
from threadhand.session.log import TERMINAL, Thread
from threadhand.session.processes import Process
from threadhand.session.request import Call
from threadhand.session.state import State
from threadhand_tools.shell.report import exit_code_of, state_of
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import Output

MayAsk = Callable[[Person, Thread], Awaitable[bool]]
"""Whether the person could make a request in that thread right now."""

MAX_WAKES = 10
"""In a row, with no word from a person. Each woken request could otherwise start the next, for ever."""
LOST = "Killed: the bot restarted, or this thread's sandbox was replaced. Its output is lost"
WAKE = "(Sent automatically.) A process that you asked to hear of has ended, as told above. Say how it went, and go on."
_PAUSES = ("rounds", "time", "loop", "budget")


def with_promise(session: Session, call: Call, output: Output) -> Output:
    """Says whether the end of a running process will wake the thread, so that the model promises nothing false."""
    if not output.running:
        return output
    notify = output.notify and _can_be_woken(session, call)
    known = session.state.processes.running.get(output.process)
    if notify or (known and known.is_awaited):
        minutes = session.settings.process_idle_minutes
        promise = f"You will be woken when it ends. It is stopped if you use no command for {minutes:g} minutes."
    elif _can_be_woken(session, call):
        promise = 'Nobody will be told when it ends, unless you call process with action "notify".'
    else:
        promise = "Nobody will be told when it ends, and notify does not work here. Wait for it if its result matters."
    return replace(output, text=f"{output.text}\n[{promise}]", notify=notify)


def _can_be_woken(session: Session, call: Call) -> bool:
    """A woken request would shed the budget and limits of one that the bot began, or that came with outside text."""
    request = call.request
    is_a_persons = request.via in ("", "process") and not any(said.quoted for said in request.messages.values())
    return is_a_persons and session.root is session and session.thread.platform != TERMINAL


async def record_ends(session: Session) -> None:
    """Call this before a round, in which the model then reads of them."""
    if ends := _ends(session):
        await session.journal.record(lambda: _unrecorded(session.state, ends))


async def wake_for_ends(session: Session, may_ask: MayAsk) -> bool:
    """Call this when `advance` has returned. True if an awaited process has ended, and it must be called again."""
    state = session.state
    ended = [process for process in state.processes.awaited if _has_ended(session, process)]
    if not ended or not (request := ended[0].awaited_by):
        return False
    asker = request.asker
    has_access = await may_ask(asker, session.thread)
    ends = _ends(session)

    def events() -> Sequence[Event]:
        new = _unrecorded(state, ends)
        awaited = [end for end in new if state.processes.running[end.process].is_awaited]
        if not awaited or (state.active and not state.active.waits_for_person):
            return new
        if obstacle := _obstacle(state) if has_access else "Whoever asked for it no longer has access.":
            lines = [f"{state.processes.running[end.process].summary}: {end.state}" for end in awaited]
            return [*new, ThreadNotice(f"A background process has ended. {obstacle}", verbatim="\n".join(lines))]
        requests = filter(None, (state.processes.running[end.process].awaited_by for end in awaited))
        others = {each.id: each for earlier in requests for each in authors_of_request(earlier) if each.id != asker.id}
        return [*new, Said(asker, WAKE, in_thread=False, via="process", coauthors=tuple(others.values()))]

    await session.journal.record(events)
    return True


async def until_one_ends(session: Session) -> None:
    """Returns when an awaited process has ended, and at once if there is none."""
    jobs = [session.environment.shell.process(process.id) for process in session.state.processes.awaited]
    if not jobs or None in jobs:
        return
    waits = [asyncio.create_task(job.ended()) for job in jobs if job]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()


def _obstacle(state: State) -> str:
    """Why no request can start now. A new one would close a card, or go on past a limit that nobody has lifted."""
    if state.active:
        return "I will look at it once the open card is decided."
    if state.latest and state.latest.ended and state.latest.ended.reason in _PAUSES:
        return "I will look at it when the paused request goes on."
    newest = state.requests[-MAX_WAKES:]
    if all(request.via == "process" and len(request.messages) == 1 for request in newest):
        return f"Processes have woken me {MAX_WAKES} times in a row, so mention me to go on."
    return ""


def _has_ended(session: Session, process: Process) -> bool:
    job = session.environment.shell.process(process.id)
    return job is None or not job.running


def _ends(session: Session) -> list[ProcessEnded]:
    return [_end_of(session, each) for each in session.state.processes.running.values() if _has_ended(session, each)]


def _unrecorded(state: State, ends: Sequence[ProcessEnded]) -> list[ProcessEnded]:
    return [end for end in ends if end.process in state.processes.running]


def _end_of(session: Session, process: Process) -> ProcessEnded:
    job, secrets = session.environment.shell.process(process.id), session.secrets
    if job is None:
        return ProcessEnded(process.id, LOST)
    hosts = job.take_report()
    return ProcessEnded(
        process.id,
        mask(state_of(job), secrets),
        output=mask(f"{job.transcript.newest.strip()}\n{hosts.note}".strip(), secrets),
        exit_code=exit_code_of(job),
        last_line=mask(job.transcript.last_line, secrets),
        hosts_reached=tuple(mask(host, secrets) for host in hosts.reached),
        hosts_refused=tuple(mask(host, secrets) for host in hosts.refused),
    )
