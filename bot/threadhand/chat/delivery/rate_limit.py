"""Keeps one kind of call inside a platform's rate."""

import math
import time
from collections import deque

from cachetools import TLRUCache, TTLCache

from threadhand.chat.platform import Rate
from threadhand.session.log import Thread

MARGIN = 1.05
"""The platform counts a call when it arrives, which is a little after it was sent."""
PROGRESS_SHARE = 0.8
"""The part of the rate that progress edits may use."""


class RateLimiter:
    def __init__(self, rate: Rate) -> None:
        self._rate = rate
        self._window = rate.seconds * MARGIN
        self._sent: TTLCache[str, deque[float]] = TTLCache(math.inf, ttl=self._window)
        """The times of each scope's latest calls."""
        self._held_until: TLRUCache[str, float] = TLRUCache(math.inf, ttu=lambda _scope, until, _now: until)

    def scope(self, thread: Thread) -> str:
        """Threads with the same scope share one rate."""
        if self._rate.per_thread:
            return f"{thread.channel}:{thread.id}"
        return thread.channel if self._rate.per_channel else ""

    def wait(self, thread: Thread, *, spare: int = 0) -> float:
        """Seconds until a call may go that leaves `spare` calls of the window to others."""
        scope, now = self.scope(thread), time.monotonic()
        sent = self._sent.get(scope, ())
        allowed = max(1, self._rate.count - spare)
        free_at = sent[-allowed] + self._window if len(sent) >= allowed else 0
        return max(0, free_at - now, self._held_until.get(scope, 0) - now)

    def take(self, thread: Thread) -> None:
        """Counts a call that is about to be made."""
        scope = self.scope(thread)
        sent = self._sent.get(scope) or deque(maxlen=self._rate.count)
        sent.append(time.monotonic())
        self._sent[scope] = sent

    def hold(self, thread: Thread, seconds: float) -> None:
        """Stops the scope's calls for as long as the platform has asked."""
        self._held_until[self.scope(thread)] = time.monotonic() + seconds

    def fair_interval(self, sharers: int) -> float:
        """How often each of so many status messages can be edited, with room left for cards and receipts."""
        return sharers * self._window / (self._rate.count * PROGRESS_SHARE)
