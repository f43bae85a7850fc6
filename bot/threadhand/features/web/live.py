"""Wakes the open pages of a session when its log grows or its model writes."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cachetools import LRUCache

from threadhand.agent.progress import Progress
from threadhand.views.status.live import LiveProgress

MAX_SESSIONS = 256
MAX_STREAMED = 100_000
MAX_PAGES = 20
"""That are kept up to date for one person. A hidden tab is not among them."""


@dataclass
class Streaming(LiveProgress):
    whole: str = ""
    """The reply so far. Chat shows only its end."""

    def take(self, progress: Progress) -> None:
        super().take(progress)
        if progress.kind == "restart":
            self.whole = ""
        elif progress.kind == "text" and len(self.whole) < MAX_STREAMED:
            self.whole += progress.text


@dataclass(eq=False)
class Follower:
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    must_check: bool = True
    """The log or a sign-in has changed, so the viewer's rights are looked up before anything more is sent."""
    is_replaced: bool = False


class Followers:
    def __init__(self) -> None:
        self.is_open = False
        self._by_session: dict[str, set[Follower]] = {}
        self._by_person: dict[str, list[Follower]] = {}
        self._streaming: LRUCache[str, Streaming] = LRUCache(MAX_SESSIONS)

    def streaming(self, session: str) -> Streaming:
        return self._streaming.get(session) or Streaming()

    def report(self, session: str, progress: Progress) -> None:
        if self.is_open:
            self._streaming.setdefault(session, Streaming()).take(progress)
            for follower in self._by_session.get(session, ()):
                follower.wake.set()

    def changed(self, session: str) -> None:
        for follower in self._by_session.get(session, ()):
            follower.must_check = True
            follower.wake.set()

    def wake_all(self) -> None:
        for session in self._by_session:
            self.changed(session)

    @contextmanager
    def following(self, session: str, person: str) -> Iterator[Follower]:
        """Past `MAX_PAGES`, the person's oldest gives way, since it may be one whose connection died unnoticed."""
        follower, all_here = Follower(), self._by_session.setdefault(session, set())
        theirs = self._by_person.setdefault(person, [])
        all_here.add(follower)
        theirs.append(follower)
        for oldest in theirs[:-MAX_PAGES]:
            oldest.is_replaced = True
            oldest.wake.set()
        try:
            yield follower
        finally:
            all_here.remove(follower)
            theirs.remove(follower)
            if not all_here:
                del self._by_session[session]
            if not theirs:
                del self._by_person[person]
