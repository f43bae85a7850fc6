"""The gateway's side: wakes workflows, and follows what workers write."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import timedelta

from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy

from threadhand.agent.progress import Progress
from threadhand.agent.session import Services
from threadhand.errors import Problem
from threadhand.runners.temporal.client import explain
from threadhand.runners.temporal.requirements import database_url, queue_of
from threadhand.runners.temporal.workflow import WORKFLOW_TASK_TIMEOUT, SessionWorkflow
from threadhand.session.events import Reloaded
from threadhand.session.journal import TEAM
from threadhand.session.state import State
from threadhand.store.database.pg_notify import PgNotify
from threadhand.store.positions import unsettled
from threadhand.store.store import Store
from threadhand_tools.backoff import Backoff

log = logging.getLogger(__name__)

POLL_SECONDS = 1
STILL_SECONDS = 15
"""A runnable session whose log stands still for so long gets a workflow, if it has none."""
UNCLAIMED_SECONDS = 3
CALL_TIMEOUT = timedelta(seconds=5)
CALLS_AT_ONCE = 20
MAX_BACKOFF = 4


class TemporalRunner:
    def __init__(
        self,
        client: Client,
        services: Services,
        store: Store,
        touch: Callable[[str], None],
        report: Callable[[str, Progress], None],
    ) -> None:
        settings = services.settings
        self._client, self._services, self._store, self._touch, self._report = client, services, store, touch, report
        self._queue = queue_of(settings)
        self._signals = PgNotify(settings.home, database_url(settings), "gateway", self._hear)
        self._calls = asyncio.Semaphore(CALLS_AT_ONCE)
        self._unsent: dict[str, bool] = {}
        """Sessions whose workflow is still to be started, and whether a running one must also get a signal."""
        self._senders: dict[str, asyncio.Task[None]] = {}
        self._grown: set[str] = set()
        self._has_grown = asyncio.Event()
        self._seen: dict[str, tuple[int, float]] = {}
        """Where each unsettled log stood at the last poll, and since when."""
        self._tasks: list[asyncio.Task[None]] = []
        self._trouble = ""
        services.journals.watchers.append(lambda journal, entry: self._signals.changed(journal.session))

    async def start(self, platforms: Collection[str]) -> None:
        # Workers read the settings again, since they may have changed while the gateway was down.
        await (await self._services.journals.open(TEAM)).append(Reloaded())
        for session in await self._store.sessions.runnable(platforms):
            self.wake(session)
        self._tasks = [asyncio.create_task(job) for job in (self._signals.run(), self._follow(), self._poll(platforms))]

    def wake(self, session: str, *, signal: bool = True) -> None:
        self._unsent[session] = signal or self._unsent.get(session, False)
        if session not in self._senders:
            self._senders[session] = asyncio.create_task(self._keep_sending(session))

    async def drain(self, seconds: float) -> None:
        """The workers go on, so only wakes are waited for."""
        if self._senders and not self._trouble:
            await asyncio.wait(self._senders.values(), timeout=min(seconds, CALL_TIMEOUT.total_seconds()))
        tasks = [*self._tasks, *self._senders.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _keep_sending(self, session: str) -> None:
        backoff = Backoff(first=0.5, longest=MAX_BACKOFF)
        try:
            while session in self._unsent:
                signal = self._unsent.pop(session)
                try:
                    async with self._calls:
                        await self._send(session, signal)
                    self._trouble = ""
                except Exception as error:
                    problem = error if isinstance(error, Problem) else explain(error, self._services.settings)
                    if not self._trouble:
                        log.error("Requests are stored, and wait. %s", problem)
                    self._trouble = str(problem)
                    self.wake(session, signal=signal)
                    await asyncio.sleep(backoff.next_delay())
        finally:
            del self._senders[session]

    async def _send(self, session: str, signal: bool) -> None:
        worker = self._last_worker((await self._services.journals.open(session)).state)
        await self._client.start_workflow(
            SessionWorkflow.run,
            args=[session, worker],
            id=f"{self._queue}-{session}",
            task_queue=self._queue,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            start_signal="wake" if signal else None,
            start_signal_args=[worker] if signal else [],
            rpc_timeout=CALL_TIMEOUT,
        )

    def _last_worker(self, state: State) -> str:
        """The worker to try first. Empty once the thread's processes on it have ended for idleness."""
        worked_at = next((request.last_work_at for request in reversed(state.requests) if request.last_work_at), 0)
        return state.worker if time.time() - worked_at < self._services.settings.process_idle_minutes * 60 else ""

    def _hear(self, session: str, progress: Progress | None) -> None:
        if progress:
            self._report(session, progress)
        else:
            self._grown.add(session)
            self._has_grown.set()

    async def _follow(self) -> None:
        while True:
            await self._has_grown.wait()
            self._has_grown.clear()
            grown, self._grown = self._grown, set()
            await asyncio.gather(*map(self._show, grown))

    async def _show(self, session: str) -> None:
        # Opening a journal refreshes it, and the updater holds the same object.
        if await self._state_of(session):
            self._touch(session)
        else:
            self._seen.pop(session, None)

    async def _state_of(self, session: str) -> State | None:
        """Never raises: one task follows all the logs."""
        try:
            return (await self._services.journals.open(session)).state
        except Problem:
            return None

    async def _poll(self, platforms: Collection[str]) -> None:
        """Makes up for every hint that is lost, and for a workflow that Temporal has lost."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(Problem):
                positions, now = await unsettled(self._store.database, platforms), time.monotonic()
                self._seen = {session: seen for session, seen in self._seen.items() if session in positions}
                for session, (seq, runnable) in positions.items():
                    before, since = self._seen.get(session, (None, now))
                    if seq != before:
                        self._seen[session] = (seq, now)
                        self._hear(session, None)
                    elif runnable and now - since >= STILL_SECONDS:
                        self._seen[session] = (seq, now)
                        self.wake(session, signal=False)
                    elif runnable and UNCLAIMED_SECONDS <= now - since < UNCLAIMED_SECONDS + 2 * POLL_SECONDS:
                        await self._explain_wait(session)

    async def _explain_wait(self, session: str) -> None:
        state = await self._state_of(session)
        # A worker begins by appending its claim, so a log that ends with the request has had no worker.
        if state and state.active and state.active.seq == state.seq:
            self._report(session, Progress("restart", "Waiting for a free worker."))
