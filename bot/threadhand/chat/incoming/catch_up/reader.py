"""Reads what was written while the bot was away: the likeliest places first, and within the platform's rates."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial

from threadhand.chat.incoming.catch_up.backlog import Backlog, Kind, Step
from threadhand.chat.incoming.catch_up.gaps import MAX_DAYS, tell_admins
from threadhand.chat.incoming.catch_up.review import review
from threadhand.chat.incoming.router import MISSED_MESSAGES, MessageRouter
from threadhand.chat.platform import Gone, Listener, Platform, PlatformError, TryLater
from threadhand.conversations.api import Conversations
from threadhand.errors import Problem
from threadhand.policy.permissions import WHOLE
from threadhand.session.journal import TEAM
from threadhand.session.log import Thread
from threadhand.store.sessions import SessionRow
from threadhand_tools.backoff import Backoff

log = logging.getLogger(__name__)

THREADS = 100
OVERLAP_SECONDS = 300
"""Threads are stored side by side, so a crash can keep a later message and lose an earlier one."""
MAX_TRIES = 60
MAX_PAGES = 5
MAX_PEOPLE = 200
NEWEST_THREADS = 15
"""Read before those that the last connection left. Under AT_ONCE, so that a short connection reads some of both."""
AT_ONCE = 20
PAUSE_SECONDS = 2.5
"""After the first few calls of a kind, reading slows down, so that live mentions keep half of Slack's rate limit."""
STEPS_BEFORE_RETRY = 4
LATE_THREADS_SECONDS = 15
"""Time for an interrupted run to open its thread, and for a missed alert to start one."""
MARK_SECONDS = 60


async def mark_start(conversations: Conversations, platform: Platform) -> None:
    """Call it before connecting. A bot that dies as it first connects must know afterwards that it has been away."""
    with suppress(Problem):
        backlog = await Backlog.load(conversations.store, platform.name)
        backlog.absences += 1
        await backlog.save(conversations.store, platform.name)


class CatchUp:
    """One for each connection."""

    _backlog: Backlog

    def __init__(
        self, conversations: Conversations, platform: Platform, router: MessageRouter, listener: Listener
    ) -> None:
        self._conversations, self._store = conversations, conversations.store
        self._platform, self._router, self._listener = platform, router, listener
        self._began, self._saving = time.time(), asyncio.Lock()
        self._calls, self._next_call = Counter[bool](), defaultdict[bool, float](float)
        """By whether the call reads a thread, since Slack limits those apart from the reads of channels."""

    async def run(self) -> None:
        """Runs until cancelled."""
        backoff = Backoff(first=0.5, longest=60)
        while True:
            try:
                await self._plan()
                break
            except Problem:
                await asyncio.sleep(backoff.next_delay())
        async with asyncio.TaskGroup() as group:
            group.create_task(self._mark_time())
            late = group.create_task(self._add_late_threads())
            await self._take_steps()
            await late
            await self._take_steps()

    async def _plan(self) -> None:
        """The newest threads, then what an interrupted catch-up left, then the other recent threads, then the rest.

        If each connection began afresh, a bot that keeps reconnecting would read the same few threads over and over.
        """
        name, oldest = self._platform.name, self._began - MAX_DAYS * 86_400
        backlog = self._backlog = await Backlog.load(self._store, name)
        backlog.skip_to(await self._store.properties.restored_at())
        rows = await self._store.sessions.recent([name], since=oldest, limit=THREADS)
        since = max(backlog.heard_until - OVERLAP_SECONDS, backlog.first_start, oldest)
        if backlog.heard_until < oldest:
            backlog.note("too long")
        known = [_step("known", row) for row in rows]
        backlog.add(known[:NEWEST_THREADS], first=True)
        backlog.add(known[NEWEST_THREADS:])
        # A message that could not be taken in may be older than the absence, but not than the last one that was.
        heard = {row.thread.channel: 0.0 for row in rows}
        for row in rows:
            heard[row.thread.channel] = max(heard[row.thread.channel], 0 if row.thread.own_session else row.cursor)
        for channel, last in heard.items():
            start = min(since, max(last - OVERLAP_SECONDS, backlog.first_start, oldest)) if last else since
            backlog.add([Step("mentions", channel, since=start)])
        if backlog.absences > 1:
            backlog.add([Step("channels", since=since), *(_step("review", row, since) for row in rows)])
        backlog.away_since, backlog.heard_until = backlog.away_since or backlog.heard_until, self._began
        backlog.absences += 1
        await backlog.save(self._store, name)

    async def _add_late_threads(self) -> None:
        """Some sessions come about only after the connection, in threads where people have already written."""
        await asyncio.sleep(LATE_THREADS_SECONDS)
        with suppress(Problem):
            rows = await self._store.sessions.recent([self._platform.name], since=self._began, limit=THREADS)
            self._backlog.add([_step("known", row) for row in rows if 0 < row.cursor < self._began])

    async def _mark_time(self) -> None:
        """Notes that the bot is still listening. A connection counts once it has held between two looks: just after
        an outage, or after the machine has slept, the missed time has yet to be planned for."""
        looked, was_steady = time.time(), True
        while True:
            await asyncio.sleep(MARK_SECONDS)
            is_steady = self._platform.is_connected and time.time() - looked < 2 * MARK_SECONDS
            if is_steady and was_steady:
                self._backlog.heard_until = looked
                await self._save()
            looked, was_steady = time.time(), is_steady

    async def _save(self) -> None:
        with suppress(Problem):
            async with self._saving:
                await self._backlog.save(self._store, self._platform.name)

    async def _take_steps(self) -> None:
        """A step that fails lets others go first."""
        backlog, backoff = self._backlog, Backoff(first=0.5, longest=60)
        while backlog.steps:
            step = await self._next_step()
            pause = 0.0
            try:
                found = await self._take(step)
                backoff.reset()
            except Problem as problem:
                step.failures, found = step.failures + 1, []
                if not isinstance(problem, PlatformError) and step.failures < MAX_TRIES:
                    pause = backoff.next_delay(at_least=problem.seconds if isinstance(problem, TryLater) else None)
                elif not isinstance(problem, Gone) and step.kind != "review":
                    log.warning("Cannot catch up on a channel: %s", problem)
                    backlog.note("refused", step.channel)
            except Exception:
                # The step is dropped, or it would end every later catch-up too.
                log.exception("Catching up on a channel failed")
                backlog.note("refused", step.channel)
                found = []
            backlog.steps = [each for each in backlog.steps if each.key != step.key]
            if pause:
                backlog.steps.insert(STEPS_BEFORE_RETRY * step.failures, step)
            backlog.add(found, first=step.kind != "channels")
            await self._save()
            await asyncio.sleep(pause)
        with suppress(Problem):
            await tell_admins(self._conversations, self._platform, backlog, self._began)
            backlog.gaps, backlog.away_since = [], 0
        await self._save()

    async def _next_step(self) -> Step:
        """Waits until the rates allow a step, and counts it against them."""
        now = time.monotonic()
        step = min(self._backlog.steps, key=lambda each: max(now, self._next_call[bool(each.thread)]))
        await self._pace(in_thread=bool(step.thread))
        return step

    async def _pace(self, *, in_thread: bool) -> None:
        await asyncio.sleep(self._next_call[in_thread] - time.monotonic())
        self._calls[in_thread] += 1
        if self._calls[in_thread] >= AT_ONCE:
            self._next_call[in_thread] = time.monotonic() + PAUSE_SECONDS

    async def _take(self, step: Step) -> list[Step]:
        """Returns the steps that it has led to."""
        platform, place = self._platform, Thread(self._platform.name, step.channel, step.thread)
        match step.kind:
            case "known":
                await self._router.catch_up(place)
            case "mentions":
                return await self._mentions(place, step)
            case "channels":
                return await self._channels(step.since)
            case "threads":
                return await self._threads(step)
            case "person":
                if direct := await platform.direct_thread(step.channel):
                    return [Step("mentions", direct.channel, since=step.since)]
                self._backlog.note("strangers")
            case "review":
                pace = partial(self._pace, in_thread=False)
                if not await review(self._store, platform, self._listener, place, step.since, pace):
                    self._backlog.note("too many", step.channel)
        return []

    async def _mentions(self, place: Thread, step: Step) -> list[Step]:
        missed = await self._platform.history(place, after=step.since, before=step.before, limit=MISSED_MESSAGES)
        for incoming in missed:
            # A thread that is known already is read on from its last message. A direct conversation may have become
            # known just now, by a later message than this.
            is_direct = incoming.direct and not incoming.thread.id
            if is_direct or ((incoming.mentions_bot or incoming.direct) and not await self._is_known(incoming.thread)):
                await self._router.hear(incoming)
        if len(missed) < MISSED_MESSAGES:
            return []
        if place.id or step.pages + 1 == MAX_PAGES:
            self._backlog.note("too many", place.channel)
            return []
        return [replace(step, before=missed[0].id, pages=step.pages + 1, failures=0)]

    async def _is_known(self, thread: Thread) -> bool:
        row = await self._store.sessions.get((await self._store.sessions.at(thread)).session)
        return bool(row and row.cursor)

    async def _channels(self, since: float) -> list[Step]:
        found = await self._platform.active_channels(since)
        people = [] if found.is_whole else await self._people()
        if "*" in people or len(people) > MAX_PEOPLE:
            self._backlog.note("strangers")
        return [
            *(Step("mentions", place.channel, since=since) for place in found.threads),
            *(Step("threads", place.channel, since=since) for place in found.threads),
            *(Step("person", id, since=since) for id in people[:MAX_PEOPLE] if id != "*"),
        ]

    async def _people(self) -> list[str]:
        """Whoever may have sent a direct message, where the platform cannot say. Some of the ids may be groups'."""
        services = self._conversations.services
        admitted = (await services.journals.open(TEAM)).state.admitted
        rows = await self._store.sessions.recent([self._platform.name], limit=MAX_PEOPLE * 5)
        ids = [*(row.starter.id for row in rows), *services.settings.admins, *services.settings.users]
        ids += ["*" if id.startswith(WHOLE) else id for id, role in admitted.items() if role]
        return [id for id in dict.fromkeys(ids) if id == "*" or self._platform.is_own_id(id)]

    async def _threads(self, step: Step) -> list[Step]:
        found, steps = await self._platform.active_threads(step.channel, step.since), []
        if not found.is_whole:
            self._backlog.note("old threads", step.channel)
        for thread in found.threads:
            kinds: list[Kind] = ["known", "review"] if await self._is_known(thread) else ["mentions"]
            steps += [Step(kind, thread.channel, thread.id, step.since) for kind in kinds]
        return steps


def _step(kind: Kind, row: SessionRow, since: float = 0) -> Step:
    return Step(kind, row.thread.channel, row.thread.id, since)
