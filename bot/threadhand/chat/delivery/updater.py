"""Makes each thread match its views. The agent never waits for the updater."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

from threadhand.agent.progress import Progress
from threadhand.agent.session import Services
from threadhand.chat.delivery.deliverer import Deliverer
from threadhand.chat.delivery.leftovers import leftover_views
from threadhand.chat.delivery.opening import has_something_to_post, open_thread
from threadhand.chat.delivery.rate_limit import RateLimiter
from threadhand.chat.delivery.refused import tell_asker
from threadhand.chat.delivery.send_queue import GIVE_UP_SECONDS, SendQueue
from threadhand.chat.delivery.state import CHECKPOINT_KEY, checkpoint_from_row, checkpoint_to_row
from threadhand.chat.platform import Platform, PlatformError
from threadhand.errors import Problem
from threadhand.policy.permissions import approvers_to_notify, thread_settings
from threadhand.session.events import Person, Stopped
from threadhand.session.journal import TEAM, Journal
from threadhand.session.log import Thread
from threadhand.store.deliveries import Delivery
from threadhand.store.store import Store
from threadhand.views.status.live import LiveProgress
from threadhand.views.unsettled import Checkpoint, UnsettledViews
from threadhand.views.view import View, ViewContext
from threadhand_tools.backoff import Backoff

log = logging.getLogger(__name__)

RETRY_SECONDS = 5
CHECKPOINT_ENTRIES = 200
"""A checkpoint is stored each time a log has grown by so many entries."""

EditScope = tuple[str, str]
"""A platform's name, and the scope of its rate of edits."""


@dataclass
class _Watched:
    """A session that is being shown right now."""

    live: LiveProgress = field(default_factory=LiveProgress)
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    send_queue: SendQueue | None = None
    live_in: EditScope | None = None
    """Set while the session has a live status message."""


@dataclass
class _Shown:
    """What is known of a session's messages between wakes. Only this process writes the deliveries."""

    erased_at: float
    delivered: dict[str, Delivery]
    unsettled: UnsettledViews = field(default_factory=UnsettledViews)
    checkpoint: Checkpoint | None = None
    """The one that is stored."""


class ThreadUpdater:
    def __init__(
        self,
        services: Services,
        store: Store,
        platforms: Mapping[str, Platform],
        page_of: Callable[[str], str] = lambda session: "",
    ) -> None:
        self._page_of = page_of
        self._services, self._store, self._platforms = services, store, platforms
        self._posts = {name: RateLimiter(platform.limits.posts) for name, platform in platforms.items()}
        self._edits = {name: RateLimiter(platform.limits.edits) for name, platform in platforms.items()}
        self._watched: dict[str, _Watched] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        # An entry lasts as long as its journal, so the limit on open journals bounds this too.
        self._shown: WeakKeyDictionary[Journal, _Shown] = WeakKeyDictionary()
        self._live_in_scope: Counter[EditScope] = Counter()
        self._live_on_platform: Counter[str] = Counter()
        self._hidden: set[str] = set()
        """The sessions whose active request shows nothing, so that their progress wakes nothing."""
        self._refused_since: dict[str, float] = {}

    async def catch_up(self) -> None:
        """Refused threads pile up for good, so after a day only a start or a change of their log tries them again."""
        for session in await self._store.sessions.undelivered(self._platforms):
            now = time.monotonic()
            if now - self._refused_since.get(session, math.inf) < GIVE_UP_SECONDS:
                self.touch(session)

    def touch(self, session: str) -> None:
        """Call this when the session's log has changed."""
        if session not in self._watched:
            self._watched[session] = _Watched()
            task = asyncio.create_task(self._keep_up(session))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._watched[session].wake.set()

    def report(self, session: str, progress: Progress) -> None:
        if session in self._hidden:
            return
        if session not in self._watched:
            self.touch(session)
        watched = self._watched[session]
        watched.live.take(progress)
        if watched.send_queue and watched.send_queue.awaits_first_edit:
            watched.wake.set()

    async def drain(self, seconds: float) -> None:
        """Lets the threads of ended requests catch up, then stops. A live status message is not waited for."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not all(watched.live_in for watched in self._watched.values()):
            await asyncio.sleep(0.05)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _keep_up(self, session: str) -> None:
        watched = self._watched[session]
        try:
            while watched.wake.is_set():
                await self._publish_with_retries(session, watched)
        except Exception:
            log.exception("A thread cannot be shown")
        finally:
            self._count_as_live(watched, None)
            del self._watched[session]

    async def _publish_with_retries(self, session: str, watched: _Watched) -> None:
        """The send queue retries the platform's calls. This retries the reads and writes around them."""
        backoff, deadline = Backoff(first=1, longest=RETRY_SECONDS), None
        while True:
            try:
                return await self._publish(session, watched)
            except Problem as problem:
                if deadline is None:
                    log.error("A thread's messages must wait: %s", problem)
                    deadline = time.monotonic() + GIVE_UP_SECONDS
                elif time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(backoff.next_delay())

    async def _publish(self, session: str, watched: _Watched) -> None:
        services, store = self._services, self._store
        row = await store.sessions.get(session)
        if not row or not (platform := self._platforms.get(row.thread.platform)):
            watched.wake.clear()
            return
        journal = await services.journals.open(session)
        thread = row.thread if row.thread.is_opened else await self._open(platform, row.thread, journal, watched)
        if not thread:
            return
        edits = self._edits[platform.name]
        scope = (platform.name, edits.scope(thread))
        team = await services.journals.open(TEAM)
        shown = self._shown.get(journal) or await self._load(journal)
        delivered = shown.delivered
        posts = self._posts[platform.name]
        queue = watched.send_queue = SendQueue(
            Deliverer(platform, posts, store.deliveries, thread, row.title, delivered, partial(_stop_unseen, journal)),
            edits,
            watched.wake,
            sharers=lambda: self._live_in_scope[scope],
            live_on_platform=lambda: self._live_on_platform[platform.name],
            on_refused=partial(tell_asker, store, services.journals, platform, journal, thread.channel),
        )

        def views() -> list[View]:
            state = journal.state
            self._note_if_hidden(journal)
            settings = thread_settings(services.settings, thread, state)
            if shown.erased_at != state.erased_at:
                # Erasing a session empties its state and deletes its deliveries.
                shown.erased_at, shown.unsettled = state.erased_at, UnsettledViews()
                shown.checkpoint = None
                delivered.clear()
            listed = approvers_to_notify(settings, thread.channel, state, team.state.admitted)
            approvers = [id for id in listed if id == "*" or platform.is_own_id(id)]
            page = self._page_of(session)
            context = ViewContext(
                session, state, settings, watched.live, platform.fits, services.blobs, delivered, approvers, page
            )
            unsettled = shown.unsettled.views(context, queue.is_shown)
            self._count_as_live(watched, scope if any(view.pace == "live" for view in unsettled) else None)
            return [*leftover_views(delivered), *unsettled] if state.erased_at else unsettled

        if await queue.run(views):
            checkpoint = shown.unsettled.checkpoint()
            await self._store_if_due(session, shown, checkpoint)
            await store.sessions.mark_delivered(session, checkpoint.seq)
            self._refused_since.pop(session, None)
        elif queue.has_given_up:
            self._refused_since.pop(session, None)
        else:
            self._refused_since.setdefault(session, time.monotonic())

    async def _open(self, platform: Platform, unopened: Thread, journal: Journal, watched: _Watched) -> Thread | None:
        """None while the run has nothing to post, or if the platform refuses. `catch_up` then tries again."""
        store = self._store
        watched.wake.clear()
        self._note_if_hidden(journal)
        if not has_something_to_post(journal.state):
            await store.sessions.mark_delivered(journal.session, journal.state.seq)
            return None
        try:
            return await open_thread(platform, self._posts[platform.name], store, journal, unopened.channel)
        except PlatformError as error:
            log.error("A run's thread cannot be opened: %s", error)
            self._refused_since.setdefault(journal.session, time.monotonic())
            await tell_asker(store, self._services.journals, platform, journal, unopened.channel, error)
            return None

    def _note_if_hidden(self, journal: Journal) -> None:
        if journal.state.active and journal.state.active.is_hidden:
            self._hidden.add(journal.session)
        else:
            self._hidden.discard(journal.session)

    async def _load(self, journal: Journal) -> _Shown:
        erased_at = journal.state.erased_at
        shown = _Shown(erased_at, await self._store.deliveries.load(journal.session))
        if row := shown.delivered.get(CHECKPOINT_KEY):
            shown.checkpoint = checkpoint_from_row(row)
            shown.unsettled.resume(shown.checkpoint, journal.state)
        self._shown[journal] = shown
        return shown

    async def _store_if_due(self, session: str, shown: _Shown, checkpoint: Checkpoint) -> None:
        stored = shown.checkpoint
        is_outdated = stored is not None and stored.revisions != checkpoint.revisions
        if is_outdated or checkpoint.seq - (stored.seq if stored else 0) >= CHECKPOINT_ENTRIES:
            await self._store.deliveries.save(session, checkpoint_to_row(checkpoint))
            shown.checkpoint = checkpoint

    def _count_as_live(self, watched: _Watched, scope: EditScope | None) -> None:
        """Keeps the counts of live status messages. `scope` is None when the session has none."""
        if watched.live_in == scope:
            return
        if left := watched.live_in:
            self._live_on_platform[left[0]] -= 1
            self._live_in_scope[left] -= 1
            if not self._live_in_scope[left]:
                del self._live_in_scope[left]
        if scope:
            self._live_on_platform[scope[0]] += 1
            self._live_in_scope[scope] += 1
        watched.live_in = scope


async def _stop_unseen(journal: Journal) -> None:
    """The thread was deleted, so nobody could follow its request, decide on it or stop it."""

    def is_running() -> bool:
        return journal.state.active is not None and not journal.state.active.stopped_by

    await journal.record(lambda: [Stopped(Person("", "Threadhand"))] if is_running() else [])
