"""Triggers on what another app posts in a channel."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import product
from typing import Self
from urllib.parse import quote, unquote

from threadhand.chat.platform import IncomingMessage, Platform, PlatformError
from threadhand.errors import Problem
from threadhand.features.triggers import TriggerSettings, TriggersSettings
from threadhand.features.triggers.matching import matches
from threadhand.features.triggers.runs import Firing, TriggerRuns
from threadhand.features.triggers.store import KEPT_SECONDS
from threadhand.host import Host
from threadhand.session.log import Thread
from threadhand.views.text import count
from threadhand_tools.backoff import Backoff

log = logging.getLogger(__name__)

OLDEST_SECONDS = 86_400
"""An older post starts no run. Its trigger's owner is told of it instead."""
PAGE = 200
MAX_PAGES = 5
"""As far as the bot reads for missed mentions, which tells the admins of a channel that had more."""
SETTINGS_CHECK_SECONDS = 10
OVERLAP_SECONDS = 300
"""The platform's clock may be behind this machine's."""


@dataclass(frozen=True)
class _Watch:
    """How far a channel has been read. Stored as `FIRST LAST NAME=SINCE...`, with the names percent-encoded."""

    first: float
    last: float
    """The times of the first and the last catching up."""
    since: dict[str, float]
    """When each of its triggers was added. Empty in an older row, whose triggers all count from `first`."""

    @classmethod
    def parse(cls, stored: str) -> Self:
        first, last, *triggers = stored.split()
        pairs = (each.split("=") for each in triggers)
        return cls(float(first), float(last), {unquote(name): float(at) for name, at in pairs})

    def __str__(self) -> str:
        return " ".join([f"{self.first} {self.last}", *(f"{quote(name)}={at}" for name, at in self.since.items())])

    def moved_to(self, now: float, triggers: Iterable[str]) -> "_Watch":
        added = now if self.since else self.first
        return _Watch(self.first, now, {name: self.since.get(name, added) for name in triggers})


class AppPosts:
    def __init__(self, host: Host, runs: TriggerRuns) -> None:
        self._host, self._runs = host, runs
        self._behind: dict[str, Platform] = {}
        """The platforms on which a post may have been missed."""
        self._is_behind = asyncio.Event()

    async def hear(self, platform: Platform, post: IncomingMessage) -> None:
        try:
            if firing := await _firing(platform, post, self._triggers_in(post.thread.channel)):
                await self._runs.take(firing)
        except Problem:
            # Not every platform sends an event again.
            self.suspect_gap(platform)
            raise

    def suspect_gap(self, platform: Platform) -> None:
        self._behind[platform.name] = platform
        self._is_behind.set()

    async def keep_catching_up(self) -> None:
        backoff, watched = Backoff(first=1, longest=30), self._watched()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(SETTINGS_CHECK_SECONDS):
                    await self._is_behind.wait()
            earlier, watched = watched, self._watched()
            if watched - earlier:
                # A trigger that a reload has added needs a time to catch up from before the bot is next away.
                for platform in self._host.platforms.values():
                    self.suspect_gap(platform)
            self._is_behind.clear()
            platforms, self._behind = self._behind.values(), {}
            for platform, channel in product(platforms, {channel for _, channel in watched}):
                try:
                    await self._catch_up_on(platform, Thread(platform.name, channel))
                except PlatformError as problem:
                    log.warning("Cannot catch up on a trigger's channel: %s", problem)
                except Problem:
                    self.suspect_gap(platform)
            if self._behind:
                await asyncio.sleep(backoff.next_delay())
            else:
                backoff.reset()

    def _watched(self) -> set[tuple[str, str]]:
        """The name and the channel of each trigger on an app's posts."""
        triggers = self._host.settings.of(TriggersSettings).triggers
        return {(name, trigger.channel) for name, trigger in triggers.items() if trigger.app}

    def _triggers_in(self, channel: str) -> dict[str, TriggerSettings]:
        triggers = self._host.settings.of(TriggersSettings).triggers
        return {name: trigger for name, trigger in triggers.items() if trigger.app and trigger.channel == channel}

    async def _catch_up_on(self, platform: Platform, channel: Thread) -> None:
        """Offers the posts since the last connection again. A trigger gets none from before it was added."""
        if not await platform.channel_info(channel):
            return
        properties, now = self._host.store.properties, time.time()
        triggers = self._triggers_in(channel.channel)
        stored = await properties.get(property_of(channel.channel))
        before = _Watch.parse(stored) if stored else _Watch(now, now, {})
        watch = before.moved_to(now, triggers)
        # Of a post from before a restore, or one that is forgotten, nobody knows whether it had its run.
        after = max(before.first, before.last - OVERLAP_SECONDS, now - KEPT_SECONDS, await properties.restored_at())
        too_old: defaultdict[str, list[float]] = defaultdict(list)
        for post in await _posts_after(platform, channel, after) if stored else ():
            older = {name: trigger for name, trigger in triggers.items() if watch.since[name] <= post.sent}
            if not (firing := await _firing(platform, post, older)):
                continue
            if post.sent > now - OLDEST_SECONDS:
                await self._runs.take(firing)
            elif not await self._runs.has_taken(firing):
                too_old[firing.name].append(post.sent)
        for name, times in too_old.items():
            what = f"{count(len(times), 'post')} that it found over a day late"
            await self._runs.tell_of_gap(name, triggers[name], platform.name, (times[0], times[-1]), what)
        await properties.replace(property_of(channel.channel), stored, str(watch))


async def _posts_after(platform: Platform, channel: Thread, after: float) -> list[IncomingMessage]:
    """Oldest first."""
    posts: list[IncomingMessage] = []
    for _ in range(MAX_PAGES):
        page = await platform.history(channel, after=after, before=posts[0].id if posts else "", limit=PAGE)
        posts = page + posts
        if len(page) < PAGE:
            break
    return posts


async def _firing(platform: Platform, post: IncomingMessage, triggers: Mapping[str, TriggerSettings]) -> Firing | None:
    """The first trigger that fits takes the post. An app's reply in a thread starts nothing."""
    if not post.top_level or not post.app:
        return None
    for name, trigger in triggers.items():
        if trigger.app not in post.app.ids:
            continue
        if post.withheld:
            log.warning("The trigger %s cannot read a post. %s", name, post.withheld)
        elif await matches(trigger, post.text):
            thread = post.thread if post.thread.id else None
            return Firing(name, trigger, platform.name, post.id, post.text, thread, post.sent)
    return None


def property_of(channel: str) -> str:
    """The name under which the channel's `_Watch` is stored."""
    return f"triggers-{sha256(channel.encode()).hexdigest()[:16]}"
