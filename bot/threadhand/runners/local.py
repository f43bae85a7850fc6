"""One task for each active session, in this process."""

import asyncio
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from threadhand.agent.loop import advance
from threadhand.agent.processes import MayAsk, until_one_ends, wake_for_ends
from threadhand.agent.progress import Progress
from threadhand.agent.session import Services, Session
from threadhand.errors import Problem
from threadhand.runners.slots import Slots
from threadhand.store.sessions import Sessions
from threadhand_tools.backoff import Backoff

log = logging.getLogger(__name__)

MAX_BACKOFF = 30
SWEEP_SECONDS = 30


class LocalRunner:
    def __init__(
        self, services: Services, sessions: Sessions, report: Callable[[str, Progress], None], may_ask: MayAsk
    ) -> None:
        self._services, self._sessions, self._report, self._may_ask = services, sessions, report, may_ask
        self._slots = Slots(services.settings.max_runs)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._watches: dict[str, asyncio.Task[None]] = {}
        """For each session at rest that awaits a process, the task that wakes it."""
        self._woken: set[str] = set()
        self._draining = False
        self._sweeper: asyncio.Task[None] | None = None

    async def start(self, platforms: Collection[str]) -> None:
        for session in await self._sessions.runnable(platforms):
            self.wake(session, recovering=True)
        self._sweeper = asyncio.create_task(self._sweep(platforms))

    def wake(self, session: str, *, recovering: bool = False) -> None:
        if self._draining:
            return
        self._woken.add(session)
        if watch := self._watches.pop(session, None):
            watch.cancel()
        if session not in self._tasks:
            self._tasks[session] = asyncio.create_task(self._keep_advancing(session, recovering))

    async def drain(self, seconds: float) -> None:
        self._draining = True
        if self._sweeper:
            self._sweeper.cancel()
        for watch in self._watches.values():
            watch.cancel()
        if tasks := list(self._tasks.values()):
            await asyncio.wait(tasks, timeout=seconds)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _sweep(self, platforms: Collection[str]) -> None:
        """Wakes work that was stored unnoticed, as when a database server commits but its answer is lost."""
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            with suppress(Problem):
                for session in await self._sessions.runnable(platforms):
                    if session not in self._tasks:
                        self.wake(session)

    async def _keep_advancing(self, session: str, recovering: bool) -> None:
        backoff = Backoff(first=1, longest=MAX_BACKOFF)
        try:
            while session in self._woken:
                self._woken.discard(session)
                try:
                    await self._advance(session, recovering)
                    recovering = False
                    backoff.reset()
                except Exception as error:
                    # A run's own failures are in its log by now, so this is nearly always the database.
                    log.error("A run is held up: %s", error, exc_info=not isinstance(error, Problem))
                    self._report(session, Progress("restart", f"Held up, and trying again. {error}"))
                    await asyncio.sleep(backoff.next_delay())
                    recovering = True
                    self._woken.add(session)
        finally:
            del self._tasks[session]

    async def _advance(self, id: str, recovering: bool) -> None:
        row = await self._sessions.get(id)
        assert row
        session = await self._services.session(row.thread, partial(self._report, id))
        async with self._slots.taken(session):
            await advance(session, recovering=recovering)
        if await wake_for_ends(session, self._may_ask):
            self.wake(id)
        elif session.state.processes.awaited and id not in self._woken and not self._draining:
            self._watches[id] = asyncio.create_task(self._wake_at_end(session))

    async def _wake_at_end(self, session: Session) -> None:
        await until_one_ends(session)
        self.wake(session.id)
