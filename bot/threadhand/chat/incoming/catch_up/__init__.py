"""Looks for what was written while the bot was away. Older threads catch up when they are next written in."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from threadhand.chat.incoming.router import MISSED_MESSAGES, MessageRouter
from threadhand.chat.platform import Platform, PlatformError, TryLater
from threadhand.errors import Problem
from threadhand.session.log import Thread
from threadhand.store.sessions import SessionRow, Sessions, Unread
from threadhand_tools.backoff import Backoff, delay

log = logging.getLogger(__name__)

T = TypeVar("T")

THREADS = 100
DAYS = 7
OVERLAP_SECONDS = 300
"""Threads are stored side by side, so a crash can keep a later message and lose an earlier one."""
MAX_TRIES = 60
MAX_UNREAD_THREADS = 1_000
NEWEST_THREADS = 15
"""Read before those that the last connection left. Under AT_ONCE, so that a short connection reads some of both."""
AT_ONCE = 20
PAUSE_SECONDS = 2.5
"""After the first few threads, reading slows down, so that live mentions keep most of the platform's rate limit."""
STEPS_BEFORE_RETRY = 4
LATE_THREADS_SECONDS = 15
"""Time for an interrupted run to open its thread, and for a missed alert to start one."""


@dataclass
class _Step:
    place: Thread
    mentions_after: float | None = None
    """Set if `place` is a channel, in which to look for mentions."""
    failures: int = 0


async def catch_up(router: MessageRouter, platform: Platform, sessions: Sessions) -> None:
    began = time.time()
    steps = await _with_retries(partial(_plan, platform.name, sessions)) or []
    await _take_steps(router, platform, sessions, steps)

    # Some sessions come about only after the connection, in threads where people have already written.
    await asyncio.sleep(LATE_THREADS_SECONDS)
    planned = {step.place.session for step in steps}
    rows = await _with_retries(partial(sessions.recent, [platform.name], since=began, limit=THREADS)) or []
    late = [_Step(row.thread) for row in rows if 0 < row.cursor < began and row.id not in planned]
    await _take_steps(router, platform, sessions, late)


async def _plan(platform: str, sessions: Sessions) -> list[_Step]:
    """The newest threads, then those that an interrupted catch-up left unread, then the other recent ones.

    If each connection began afresh, a bot that keeps reconnecting would read the same few threads over and over,
    while new threads pushed the unread ones off the list.
    """
    since = time.time() - DAYS * 86_400
    recent, unread = await sessions.recent([platform], since=since, limit=THREADS), await sessions.unread(platform)
    known = {row.id: row for row in recent}
    left = [known.get(id) or await sessions.get(id) for id in unread.threads]
    in_order = {row.id: row for row in [*recent[:NEWEST_THREADS], *left, *recent[NEWEST_THREADS:]] if row}

    # A channel that was left unread keeps its time, since its threads may have heard newer messages meanwhile.
    steps = [_Step(Thread(platform, channel), max(since, after)) for channel, after in unread.channels.items()]
    channels = set(unread.channels)
    rows = list(in_order.values())[:MAX_UNREAD_THREADS]
    for row in rows:
        steps.append(_Step(row.thread))
        if row.thread.id and (channel := row.thread.channel) not in channels:
            channels.add(channel)
            steps.append(
                _Step(Thread(platform, channel), max(since, _last_message_at(rows, channel) - OVERLAP_SECONDS))
            )
    return steps


def _last_message_at(rows: Sequence[SessionRow], channel: str) -> float:
    # A thread that the bot opened by itself does not show that it was hearing the channel at the time.
    return max((row.cursor for row in rows if row.thread.channel == channel and not row.thread.own_session), default=0)


async def _take_steps(router: MessageRouter, platform: Platform, sessions: Sessions, steps: Sequence[_Step]) -> None:
    """What is left is stored after each step, for the next connection. A step that fails lets others go first."""
    queue, threads_read = deque(steps), 0
    backoff = Backoff(first=PAUSE_SECONDS / 5, longest=60)
    if queue:
        await _store_unread(sessions, platform.name, queue)
    while queue:
        step = queue.popleft()
        try:
            if step.mentions_after is None:
                await asyncio.sleep(PAUSE_SECONDS if threads_read >= AT_ONCE else 0)
                await router.catch_up(step.place)
                threads_read += 1
            else:
                await _mentions(router, platform, sessions, step.place, step.mentions_after)
            backoff.reset()
        except PlatformError as problem:
            log.warning("Cannot catch up on a channel: %s", problem)
        except Problem as problem:
            step.failures += 1
            if step.failures < MAX_TRIES:
                queue.insert(STEPS_BEFORE_RETRY * step.failures, step)
            else:
                log.warning("Gave up catching up on a channel after %d tries.", MAX_TRIES)
            asked = problem.seconds if isinstance(problem, TryLater) else None
            await asyncio.sleep(asked or backoff.next_delay())
        await _store_unread(sessions, platform.name, queue)


async def _store_unread(sessions: Sessions, platform: str, steps: Sequence[_Step]) -> None:
    unread = Unread(
        threads=[step.place.session for step in steps if step.mentions_after is None],
        channels={step.place.channel: step.mentions_after for step in steps if step.mentions_after is not None},
    )
    await _with_retries(partial(sessions.set_unread, platform, unread))


async def _mentions(
    router: MessageRouter, platform: Platform, sessions: Sessions, channel: Thread, after: float
) -> None:
    for incoming in await platform.history(channel, after=after, limit=MISSED_MESSAGES):
        # A thread that is known already gets a step of its own.
        if incoming.mentions_bot and not ((row := await sessions.get(incoming.thread.session)) and row.cursor):
            await router.hear(incoming)


async def _with_retries(use_database: Callable[[], Awaitable[T]]) -> T | None:
    for failures in range(1, MAX_TRIES + 1):
        try:
            return await use_database()
        except Problem:
            await asyncio.sleep(delay(failures, first=PAUSE_SECONDS, longest=60))
    log.warning("Gave up catching up, since the database failed %d times.", MAX_TRIES)
    return None
