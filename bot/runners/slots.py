"""Holds a process to `max_runs`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bot.agent.progress import Progress
from bot.agent.session import Session


class Slots:
    def __init__(self, most: int) -> None:
        self._most = most
        self._free = asyncio.Semaphore(most)

    @asynccontextmanager
    async def taken(self, session: Session) -> AsyncIterator[None]:
        """A request that is stopped while it waits enters without a slot: ending it needs none."""
        state = session.state
        if self._free.locked():
            session.report(Progress("restart", f"Waiting its turn: {self._most} runs are under way (max_runs)."))
        slot = asyncio.create_task(self._free.acquire())
        stop = asyncio.create_task(session.journal.until(lambda: state.active and state.active.stopped_by))
        try:
            await asyncio.wait([slot, stop], return_when=asyncio.FIRST_COMPLETED)
            slot.cancel()
            stop.cancel()
            yield
        finally:
            slot.cancel()
            stop.cancel()
            if slot.done() and not slot.cancelled():
                self._free.release()
