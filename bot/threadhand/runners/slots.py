"""Holds a process to `max_runs`."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from threadhand.agent.loop import end_if_stopped
from threadhand.agent.progress import Progress
from threadhand.agent.session import Session


class Slots:
    def __init__(self, most: int) -> None:
        self._most = most
        self._free = asyncio.Semaphore(most)

    @asynccontextmanager
    async def taken(self, session: Session) -> AsyncIterator[None]:
        if self._free.locked():
            await self._wait_for_slot(session)
        else:
            await self._free.acquire()
        try:
            yield
        finally:
            self._free.release()

    async def _wait_for_slot(self, session: Session) -> None:
        """A Stop is carried out at once meanwhile. The session's next request keeps its place in the queue."""
        state = session.state
        slot = asyncio.create_task(self._free.acquire())

        async def until(holds: Callable[[], object]) -> None:
            change = asyncio.create_task(session.journal.until(holds))
            try:
                await asyncio.wait([slot, change], return_when=asyncio.FIRST_COMPLETED)
            finally:
                change.cancel()

        try:
            while not slot.done():
                if state.active or state.queued_commands:
                    waiting = f"Waiting its turn: {self._most} runs are under way (max_runs)."
                    session.report(Progress("restart", waiting))
                    await until(lambda: state.has_unhandled_stop)
                    await end_if_stopped(session)
                else:
                    await until(lambda: state.active or state.queued_commands)
        except BaseException:
            if not slot.cancel():
                self._free.release()
            raise
