"""Decides when one thread's posts and edits go out. A post never waits for an edit."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from threadhand.chat.delivery.deliverer import Deliverer, KeepsFailing
from threadhand.chat.delivery.rate_limit import RateLimiter
from threadhand.chat.platform import PlatformError, TryLater
from threadhand.errors import Problem
from threadhand.views.view import View
from threadhand_tools.backoff import delay

log = logging.getLogger(__name__)

MAX_BACKOFF = 15
GIVE_UP_SECONDS = 24 * 3600
"""After failing for this long, a thread is left until its log next changes or the bot next connects."""
REFUSALS_RETRIED = 5
SPARE_EDITS = 1
PROGRESS_EDITS_A_SECOND = 6
"""For all of a platform's threads together, so that hundreds of runs leave the CPU and the API to other work."""


@dataclass
class Lane:
    """A thread's posts, or its edits. A lane makes one call at a time."""

    limiter: RateLimiter
    task: asyncio.Task[None] | None = None
    failures: int = 0
    resumes_at: float = 0
    failing_since: float = 0
    key: str = ""
    """The key of the view that `task` works on."""


@dataclass
class _SetAside:
    """A view that failed by itself. The views behind it go first."""

    since: float
    failures: int = 0
    retry_at: float = 0
    is_retried: bool = True
    """Once this is false, the view is tried again only when something else wakes the queue."""


class SendQueue:
    def __init__(
        self,
        deliverer: Deliverer,
        edits: RateLimiter,
        wake: asyncio.Event,
        sharers: Callable[[], int],
        live_on_platform: Callable[[], int] = lambda: 1,
        on_refused: Callable[[PlatformError], Awaitable[None]] | None = None,
    ) -> None:
        """`sharers` counts the live status messages under this thread's rate of edits, and `live_on_platform` all."""
        self._deliverer, self._wake, self._on_refused = deliverer, wake, on_refused
        self._sharers, self._live_on_platform = sharers, live_on_platform
        self._posting, self._editing = Lane(deliverer.posts), Lane(edits)
        self._set_aside: dict[str, _SetAside] = {}
        self._edited_at: dict[str, float] = {}
        self.has_given_up = False
        """An outage has outlasted the retries."""
        self.awaits_first_edit = False

    async def run(self, views: Callable[[], Sequence[View]]) -> bool:
        """Returns when there is no more to do. False if some view could not be shown."""
        try:
            while not self.has_given_up:
                self._wake.clear()
                seconds = self._step(views())
                if seconds is None:
                    return not self._set_aside
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await self._wake.wait()
            self._wake.clear()
            return False
        finally:
            for lane in (self._posting, self._editing):
                if lane.task:
                    lane.task.cancel()

    def is_shown(self, view: View) -> bool:
        """Whether the thread shows the view as it is, with no call under way that could change that."""
        is_under_way = view.key in (self._posting.key, self._editing.key)
        return not is_under_way and self._deliverer.shows(view)

    def _step(self, views: Sequence[View]) -> float | None:
        """Starts the calls that may start now. Returns the seconds until the next step, or None if none is needed."""
        deliverer, now = self._deliverer, time.monotonic()
        live = [view.key for view in views if view.pace == "live"]
        self.awaits_first_edit = any(key not in self._edited_at for key in live)
        waits = []
        if live or self._posting.task or self._editing.task:
            waits.append(self._refresh_seconds())

        due = [view for view in views if not deliverer.shows(view)]
        self._set_aside = {view.key: self._set_aside[view.key] for view in due if view.key in self._set_aside}
        resting = {key: aside for key, aside in self._set_aside.items() if aside.retry_at > now}
        waits += [aside.retry_at - now for aside in resting.values() if aside.is_retried]
        due = [view for view in due if view.key not in resting]

        missing = next(filter(deliverer.lacks, due), None)
        if missing and not self._posting.task:
            waits.append(self._start(self._posting, missing, lambda: deliverer.post(missing)))
        urgent_first = sorted(filter(deliverer.is_behind, due), key=lambda view: view.pace != "urgent")
        for view in urgent_first:
            if not self._editing.task:
                waits.append(self._edit(view))
        return min(waits, default=None)

    def _refresh_seconds(self) -> float:
        """The shortest time between two progress edits of one message."""
        return max(self._deliverer.platform.limits.status_seconds, self._live_on_platform() / PROGRESS_EDITS_A_SECOND)

    def _seconds_until_edit(self, view: View) -> float:
        limiter, thread = self._editing.limiter, self._deliverer.thread
        if view.pace == "urgent":
            return limiter.wait(thread)
        sharers = max(1, self._sharers())
        interval = max(self._refresh_seconds(), limiter.fair_interval(sharers))
        due_in = self._edited_at.get(view.key, -math.inf) + interval - time.monotonic()
        # Each live status message will need one more edit, to become its receipt. Leave room for those.
        return max(due_in, limiter.wait(thread, spare=sharers + SPARE_EDITS))

    def _edit(self, view: View) -> float:
        """Starts the edit if it is due. Returns the seconds until the next step."""
        deliverer = self._deliverer
        if (seconds := self._seconds_until_edit(view)) > 0:
            # The wait shrinks when other runs end, so it is worked out again now and then.
            return min(seconds, self._refresh_seconds())
        message = deliverer.newest(view)
        if message is None:
            return self._refresh_seconds()

        async def edit() -> None:
            self._editing.limiter.take(deliverer.thread)
            self._edited_at[view.key] = time.monotonic()
            await deliverer.edit(view, message)

        return self._start(self._editing, view, edit)

    def _start(self, lane: Lane, view: View, work: Callable[[], Awaitable[None]]) -> float:
        if (seconds := lane.resumes_at - time.monotonic()) > 0:
            return seconds
        lane.task, lane.key = asyncio.create_task(self._attempt(lane, view, work)), view.key
        return MAX_BACKOFF

    async def _attempt(self, lane: Lane, view: View, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
            lane.failures = 0
        except Exception as error:
            if isinstance(error, Problem) and not isinstance(error, PlatformError):
                self._back_off(lane, error)
            else:
                self._put_aside(view, error)
                is_given_up = lane is self._posting and not self._set_aside[view.key].is_retried
                if is_given_up and self._on_refused and isinstance(error, PlatformError):
                    await self._on_refused(error)
        finally:
            lane.task, lane.key = None, ""
            self._wake.set()

    def _put_aside(self, view: View, error: Exception) -> None:
        """The view would probably fail again, so it must not hold up the views behind it."""
        log.error("A message cannot be shown: %s", error, exc_info=not isinstance(error, Problem))
        now = time.monotonic()
        aside = self._set_aside.setdefault(view.key, _SetAside(now))
        aside.failures += 1
        aside.retry_at = now + delay(aside.failures, first=2, longest=256)
        if isinstance(error, KeepsFailing):
            aside.is_retried = now - aside.since < GIVE_UP_SECONDS
        else:
            aside.is_retried = aside.failures <= REFUSALS_RETRIED

    def _back_off(self, lane: Lane, error: Problem) -> None:
        """The platform or the database is in trouble, so the whole lane waits and its messages keep their order."""
        now = time.monotonic()
        if not lane.failures:
            log.warning("A thread's messages must wait: %s", error)
            lane.failing_since = now
        elif now - lane.failing_since >= GIVE_UP_SECONDS:
            log.error("A thread's messages are left until it is next written in, or the next connection: %s", error)
            self.has_given_up = True
        lane.failures += 1
        asked = error.seconds if isinstance(error, TryLater) else None
        if asked:
            lane.limiter.hold(self._deliverer.thread, asked)
        lane.resumes_at = now + (asked or delay(lane.failures, first=0.5, longest=MAX_BACKOFF))
