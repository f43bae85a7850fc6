"""When each pull request is polled, so that many cost little and none waits for another."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from threadhand.errors import Problem
from threadhand.features.pull_requests import ForgeSettings
from threadhand.features.pull_requests.clients import ForgeClients
from threadhand.features.pull_requests.forge import ForgeError
from threadhand.features.pull_requests.store import PullRequests, Watch
from threadhand.features.pull_requests.watcher import Watcher
from threadhand.host import Host

log = logging.getLogger(__name__)

BUSY_POLLS = 30
"""After so many polls without news, a pull request is polled less often, unless its project's list shows a change."""
MAX_SKIPPED = 14
TURN_SECONDS = 1.0
"""GitHub asks for one request at a time. A poll that takes longer than this no longer holds up the next."""


@dataclass
class _Pace:
    version: int
    task: asyncio.Task[None] | None = None
    listed_as: object = None
    seen: object = None
    quiet: int = 0
    """The passes since the last news."""
    due: int = 0
    """The pass in which it is polled next."""


@dataclass
class _Project:
    task: asyncio.Task[None] | None = None
    passes: int = 0
    paces: dict[tuple[str, str], _Pace] = field(default_factory=dict)


class Polling:
    def __init__(self, host: Host, clients: ForgeClients, store: PullRequests, watcher: Watcher) -> None:
        self._host, self._clients, self._store, self._watcher = host, clients, store, watcher
        self._projects: dict[str, _Project] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._watching: set[str] = set()
        self._changed: set[str] = set()

    def note_change(self, session: str) -> None:
        """A thread that has become idle or was stopped may have a fix to start or to end."""
        if session in self._watching:
            self._changed.add(session)

    async def start_pass(self) -> None:
        """Each project has a task of its own, which is left alone if it is still at work on the pass before."""
        by_source: defaultdict[str, list[Watch]] = defaultdict(list)
        try:
            for watch in await self._store.open_watches():
                by_source[watch.source].append(watch)
        except Problem as problem:
            log.warning("The pull requests could not be polled: %s", problem)
            return
        self._projects = {source: self._projects.get(source) or _Project() for source in by_source}
        self._watching = {watch.thread.session for watches in by_source.values() for watch in watches}
        changed, self._changed = self._changed, set()
        for source, project in self._projects.items():
            for (session, _), pace in project.paces.items():
                pace.due = 0 if session in changed else pace.due
            if not project.task or project.task.done():
                project.task = self._start(self._pass_over(source, project, by_source[source]))

    async def idle(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.idle()

    async def _pass_over(self, source: str, project: _Project, watches: Sequence[Watch]) -> None:
        project.passes += 1
        earlier, project.paces = project.paces, {}
        for watch in watches:
            key = (watch.thread.session, watch.folder)
            pace = project.paces[key] = earlier.get(key) or _Pace(watch.version)
            if pace.version != watch.version:
                pace.version, pace.quiet, pace.due = watch.version, 0, 0
            pace.quiet += 1
        is_any_resting = any(pace.due > project.passes for pace in project.paces.values())
        listed = await self._recently_changed(source) if is_any_resting else {}
        for watch, pace in zip(watches, project.paces.values(), strict=True):
            is_listed_anew = listed.get(watch.number, pace.listed_as) != pace.listed_as
            if (is_listed_anew or pace.due <= project.passes) and (not pace.task or pace.task.done()):
                pace.listed_as = listed.get(watch.number, pace.listed_as)
                pace.task = self._start(self._poll(watch, pace, project.passes))
                await asyncio.wait([pace.task], timeout=TURN_SECONDS)

    async def _recently_changed(self, source: str) -> dict[int, object]:
        """One request tells of new commits, comments and merges in all of a project's pull requests."""
        with suppress(ForgeError, TimeoutError):
            async with asyncio.timeout(5 * TURN_SECONDS):
                client = self._clients.for_source(self._host.settings, source).client
                async for page in client.recent_pulls("all"):
                    return {pull.number: (pull.updated_at, pull.head, pull.state) for pull in page}
        return {}

    async def _poll(self, watch: Watch, pace: _Pace, now: int) -> None:
        seen = None
        try:
            seen = await self._watcher.poll(watch)
        except Problem as problem:
            log.warning("The pull request of %s could not be polled: %s", watch.branch, problem)
        except Exception:
            log.exception("Polling the pull request of %s failed", watch.branch)
        digest = seen and hash((seen.pull, tuple(seen.checks), tuple(seen.reviews)))
        if seen and pace.seen is None:
            # After a restart, an old pull request rests at once.
            seconds = self._host.settings.of(ForgeSettings).forge_poll_seconds
            pace.quiet = int((time.time() - watch.published_at) / seconds)
        elif digest != pace.seen:
            pace.quiet = 0
        pace.seen = digest
        is_running = seen and any(check.state == "pending" for check in seen.checks) and pace.quiet < 6 * BUSY_POLLS
        rests = seen and not seen.is_unsettled and not is_running and pace.quiet > BUSY_POLLS
        pace.due = now + 1 + (MAX_SKIPPED if rests else 0)

    def _start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
