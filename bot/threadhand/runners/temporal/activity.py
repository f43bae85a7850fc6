"""A worker's side: `advance` as an activity, and following what the gateway writes."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from threadhand.agent.loop import advance
from threadhand.agent.processes import MayAsk, until_one_ends, wake_for_ends
from threadhand.agent.progress import Progress
from threadhand.agent.session import Services, Session
from threadhand.errors import Problem
from threadhand.runners.slots import Slots
from threadhand.runners.temporal.fence import FencedLog
from threadhand.runners.temporal.requirements import database_url
from threadhand.runners.temporal.takeover import claim, free_workspace, has_used_own_servers
from threadhand.runners.temporal.workflow import ADVANCE, RETRY, WATCH
from threadhand.session.journal import TEAM
from threadhand.store.database.pg_notify import PgNotify
from threadhand.store.positions import positions_of
from threadhand.store.store import Store

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 1
POLL_SECONDS = 1
PROBE_SECONDS = 2
CUT_OFF_SECONDS = 12
"""A worker that has had no answer from the database for this long leaves its threads to other workers."""
RETRY_AFTER_REFUSAL = timedelta(seconds=0.3)
"""A cut-off worker still polls, and may refuse a thread many times. Growing waits would delay the takeover."""
QUICK_RETRIES = 30
"""After so many attempts the waits grow as usual, so that a long outage does not keep Temporal busy."""


class Advancer:
    def __init__(
        self,
        name: str,
        services: Services,
        store: Store,
        reload: Callable[[], Awaitable[object]],
        may_ask: MayAsk,
    ) -> None:
        """Create this before any journal is opened, because it makes later journals write through the fence."""
        settings = services.settings
        self._name, self._services, self._store, self._reload = name, services, store, reload
        self._may_ask = may_ask
        self._fence = services.journals.log = FencedLog(store.log)
        self._signals = PgNotify(settings.home, database_url(settings), "workers", self._hear)
        self._slots = Slots(settings.max_runs)
        self._runs: dict[str, asyncio.Task[None]] = {}
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._followed: dict[str, Session] = {}
        """The sessions that run on this worker, or have left processes on it."""
        self._served_until: dict[str, float] = {}
        """When a followed session's own MCP servers will have ended for idleness."""
        self._hinted = asyncio.Event()
        self._reloading = asyncio.Lock()
        self._last_reload = 0
        self._is_cut_off = False
        services.journals.watchers.append(lambda journal, entry: self._signals.changed(journal.session))

    async def keep_up(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for job in (self._signals.run(), self._follow_logs(), self._follow_reloads(), self._watch_database()):
                tasks.create_task(job)

    @activity.defn(name=ADVANCE)
    async def advance(self, session: str) -> str | None:
        """Returns this worker's name if the session awaits one of its processes."""
        if self._is_cut_off:
            raise ApplicationError(
                "This worker cannot reach the database.",
                category=ApplicationErrorCategory.BENIGN,
                next_retry_delay=RETRY_AFTER_REFUSAL if activity.info().attempt < QUICK_RETRIES else None,
            )
        run = asyncio.create_task(self._take_turn(session))
        await _heartbeat_until_done(run)
        if run.cancelled():
            log.info("Left %s to another worker.", session)
        elif error := run.exception():
            expected = isinstance(error, Problem | RPCError)
            log.error("A run of %s is held up: %s", session, error, exc_info=None if expected else error)
        else:
            return self._name if run.result() else None
        # The error's text may quote the conversation, so Temporal does not get it.
        raise ApplicationError("Cut short. The worker's log says why.", category=ApplicationErrorCategory.BENIGN)

    @activity.defn(name=WATCH)
    async def watch(self, session: str) -> None:
        """Writes nothing. The workflow advances the session afterwards, however this ends."""
        if followed := self._followed.get(session):
            await _heartbeat_until_done(asyncio.create_task(until_one_ends(followed)))

    async def _take_turn(self, id: str) -> bool:
        """Temporal may send a retry to the very worker that still has the attempt before it."""
        if earlier := self._runs.get(id):
            await _confirm()
            _cancel_once(earlier)
        async with self._turns.setdefault(id, asyncio.Lock()):
            run = asyncio.current_task()
            assert run
            self._runs[id] = run
            try:
                position = (await positions_of(self._store.database, [id])).get(id)
                return bool(position and position.runnable and await self._run(id, run))
            finally:
                del self._runs[id]

    async def _run(self, id: str, run: asyncio.Task[Any]) -> bool:
        """True if the session awaits a process."""
        await self._take_up_reload()
        row = await self._store.sessions.get(id)
        assert row
        session = self._followed[id] = await self._services.session(row.thread, partial(self._report, id))
        last_worker, task = session.state.worker, activity.info()
        try:
            await claim(session, self._name, _confirm)
            with self._fence.holding(id, partial(_cancel_once, run)):
                await free_workspace(session, last_worker)
                async with self._slots.taken(session):
                    session.report(Progress("restart"))
                    await advance(session, recovering=task.attempt > 1 or task.activity_id == RETRY)
                    while await wake_for_ends(session, self._may_ask):
                        await advance(session)
                return bool(session.state.processes.awaited)
        except asyncio.CancelledError:
            await session.environment.release()
            raise
        finally:
            if has_used_own_servers(session):
                self._served_until[id] = time.monotonic() + session.settings.process_idle_minutes * 60

    async def _watch_database(self) -> None:
        """Without the database a run can neither store a result nor hear of Stop, but it would go on heartbeating."""
        unanswered = 0.0
        while True:
            try:
                async with asyncio.timeout(PROBE_SECONDS):
                    await positions_of(self._store.database, [TEAM])
                unanswered = 0
            except Problem:
                unanswered += POLL_SECONDS
            except TimeoutError:
                # Counted in probes and not by the clock, so that a worker which was merely paused is not cut off.
                unanswered += PROBE_SECONDS + POLL_SECONDS
            self._set_cut_off(unanswered >= CUT_OFF_SECONDS)
            await asyncio.sleep(POLL_SECONDS)

    def _set_cut_off(self, is_cut_off: bool) -> None:
        if is_cut_off and not self._is_cut_off:
            log.error("The database has not answered for %s s. Other workers take the threads.", CUT_OFF_SECONDS)
        elif self._is_cut_off and not is_cut_off:
            log.info("The database answers again.")
        self._is_cut_off = is_cut_off
        if is_cut_off:
            for run in self._runs.values():
                _cancel_once(run)

    def _report(self, session: str, progress: Progress) -> None:
        if self._fence.holds(session):
            self._signals.report(session, progress)

    def _hear(self, session: str, progress: Progress | None) -> None:
        if session in self._followed:
            self._hinted.set()

    async def _follow_logs(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._hinted.wait()
            self._hinted.clear()
            if followed := dict(self._followed):
                with suppress(Problem):
                    positions = await positions_of(self._store.database, followed)
                    await asyncio.gather(*(self._follow(followed[id], at.seq) for id, at in positions.items()))

    async def _follow(self, session: Session, seq: int) -> None:
        if seq > session.state.seq:
            try:
                await session.journal.refresh()
            except Problem:
                return
        if session.id in self._runs or self._followed.get(session.id) is not session:
            return
        has_moved = session.state.worker != self._name
        has_own_servers = time.monotonic() < self._served_until.get(session.id, 0)
        if has_moved or not (session.environment.busy or has_own_servers):
            del self._followed[session.id]
            self._served_until.pop(session.id, None)
        if has_moved:
            await session.environment.release()

    async def _follow_reloads(self) -> None:
        while True:
            with suppress(Problem):
                await self._take_up_reload()
            await asyncio.sleep(POLL_SECONDS)

    async def _take_up_reload(self) -> None:
        team = await self._services.journals.open(TEAM)
        async with self._reloading:
            if (newest := team.state.last_reload) == self._last_reload:
                return
            try:
                await self._reload()
                log.info("Read the settings and tools again.")
            except Problem as problem:
                log.error("This worker keeps the settings that it had. %s", problem)
            self._last_reload = newest


async def _heartbeat_until_done(run: asyncio.Task[Any]) -> None:
    """If the activity is cancelled, so is `run`."""
    with suppress(asyncio.CancelledError):
        while not run.done():
            activity.heartbeat()
            await asyncio.wait([run], timeout=HEARTBEAT_SECONDS)
    _cancel_once(run)
    await asyncio.wait([run])


def _cancel_once(run: asyncio.Task[Any]) -> None:
    """A second cancellation would interrupt the run while it stops its commands."""
    if not run.cancelling():
        run.cancel()


async def _confirm() -> None:
    """Unlike `activity.heartbeat`, this waits for Temporal's answer, and raises if the attempt is over."""
    handle = activity.client().get_async_activity_handle(task_token=activity.info().task_token)
    await handle.heartbeat(rpc_timeout=timedelta(seconds=5))
