"""What a worker does before it advances a session."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from threadhand.agent.session import Session
from threadhand.session.events import Claimed, Event, ModelNote
from threadhand_tools.locks import locked
from threadhand_tools.workspace.cleanup import LOCK

log = logging.getLogger(__name__)

LOCK_PATIENCE_SECONDS = 2
MOVED = (
    "This thread has moved to another worker. Its files are as they were, but the background processes that you "
    "started are gone, and its own MCP servers start afresh. Start again whatever you still need."
)


async def claim(session: Session, worker: str, confirm: Callable[[], Awaitable[None]]) -> None:
    """`confirm` raises unless Temporal still gives this activity to us.

    It is called between reading the last claim and writing ours, so a late worker cannot displace its successor.
    """
    state = session.state
    if state.worker not in ("", worker):
        await session.environment.release()

    def events() -> list[Event]:
        if state.last_claim != seen:
            return []
        has_moved = state.worker not in ("", worker)
        if has_moved and _may_have_left_processes(session):
            return [Claimed(worker), ModelNote(MOVED)]
        return [Claimed(worker)]

    while True:
        seen = state.last_claim
        await confirm()
        if await session.journal.record(events):
            return


def has_used_own_servers(session: Session) -> bool:
    tools = _tools_of_own_servers(session)
    return bool(tools) and any(call.name in tools for call in reversed(session.state.calls.values()))


def _tools_of_own_servers(session: Session) -> set[str]:
    return {
        tool.name
        for tool in session.environment.permitted(session.settings)
        if tool.local and tool.source != "built-in"
    }


def _may_have_left_processes(session: Session) -> bool:
    state, own_servers = session.state, _tools_of_own_servers(session)
    # Start at the last reply before the previous move, because its calls may have run after that move.
    rounds = [round for request in state.requests for round in request.rounds]
    since = max((round.seq for round in rounds if round.seq < state.last_move), default=0)
    calls = (call for round in rounds if round.seq >= since for call in round.calls)
    return any(call.result and (call.result.polling or call.name in own_servers) for call in calls)


async def free_workspace(session: Session, last_worker: str) -> None:
    """A frozen worker keeps its locks. Deleting the lock files lets the other workers lock new ones."""
    settings, lock = session.settings, session.environment.folders.private / LOCK
    with suppress(OSError):
        # The only other holder is the gateway, when it packs a workspace that has long been idle.
        if time.time() - lock.stat().st_mtime >= settings.workspace_idle_days * 86_400 or not await _is_stuck(lock):
            return
        log.warning("Taking the workspace of %s from %s, which does not answer.", session.id, last_worker)
        lock.unlink()
        for mirror in list((settings.home / "projects").glob("*.lock")):
            if await _is_stuck(mirror) and mirror.read_text() == last_worker.rpartition("-")[0]:
                mirror.unlink()


async def _is_stuck(lock: Path) -> bool:
    try:
        async with asyncio.timeout(LOCK_PATIENCE_SECONDS), locked(lock):
            return False
    except TimeoutError:
        return True
