"""Keeps App Home current for those who have opened it lately. With nobody looking, it does nothing."""

import asyncio
import json
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from threadhand.chat.platform import Platform, PlatformError
from threadhand.conversations.access import has_role_anywhere, how_to_get_access
from threadhand.conversations.actor import Member
from threadhand.errors import Problem
from threadhand.features.inbox.listing import OpenThread, OpenThreads, Waiting, running_section, waiting_section
from threadhand.host import Host
from threadhand.session.events import Person
from threadhand.session.journal import TEAM
from threadhand.session.log import Thread
from threadhand.views.blocks import Message
from threadhand_tools.backoff import Backoff

log = logging.getLogger(__name__)

WATCHED_SECONDS = 86_400
"""A page that was last opened longer ago than this is drawn only when it is opened again."""
PAUSE_SECONDS = 1
"""Between two passes, so that a burst of changes is drawn once."""
REFRESH_SECONDS = 120
"""How soon a page follows what no log shows: a reload, or a change in a group's or a channel's members."""
VIEWERS = "home viewers"
"""The property that lets pages which are on screen stay current through a restart."""


@dataclass
class _Viewer:
    platform: str
    person: Person
    opened_at: float
    is_stale: bool = True
    """The page must be worked out afresh, even if `threads` are the same."""
    threads: tuple[Waiting, Sequence[OpenThread]] = ((), ())
    shown: Sequence[Message] = ()


class HomePages:
    def __init__(self, host: Host, open_threads: OpenThreads) -> None:
        self._host, self._open_threads = host, open_threads
        self._viewers: dict[tuple[str, str], _Viewer] = {}
        self._changed_sessions: set[str] = set()
        self._last_threads: dict[str, Sequence[OpenThread]] = {}
        """For each platform, the open threads as of the last whole pass."""
        self._has_new_viewers = False
        self._wake = asyncio.Event()

    def open(self, platform: Platform, person: Person) -> None:
        self._viewers[platform.name, person.id] = _Viewer(platform.name, person, time.time())
        self._has_new_viewers = True
        self._wake.set()

    def redraw(self, platform: str, person_id: str) -> None:
        if viewer := self._viewers.get((platform, person_id)):
            viewer.is_stale = True
            self._wake.set()

    def session_changed(self, session: str) -> None:
        if self._viewers:
            self._changed_sessions.add(session)
            self._wake.set()

    async def keep_current(self) -> None:
        await asyncio.gather(self._draw_after_changes(), self._follow_roles())

    async def _follow_roles(self) -> None:
        team = self._host.journals.team

        def has_grown() -> bool:
            return team.state.seq != seen

        while True:
            seen = team.state.seq
            with suppress(TimeoutError):
                await asyncio.wait_for(team.until(has_grown), REFRESH_SECONDS)
            for place in self._viewers:
                self.redraw(*place)

    async def _draw_after_changes(self) -> None:
        backoff, is_restored = Backoff(first=PAUSE_SECONDS, longest=60), False
        while True:
            self._wake.clear()
            try:
                if not is_restored:
                    await self._restore_viewers()
                    is_restored = True
                await self._draw_all()
                await self._store_viewers()
            except Problem as problem:
                log.warning("App Home is out of date for now: %s", problem)
                await asyncio.sleep(backoff.next_delay())
                continue
            backoff.reset()
            await asyncio.sleep(PAUSE_SECONDS if self._viewers else 0)
            await self._wake.wait()

    async def _draw_all(self) -> None:
        oldest = time.time() - WATCHED_SECONDS
        self._viewers = {place: viewer for place, viewer in self._viewers.items() if viewer.opened_at > oldest}
        await self._mark_requesters_stale()
        for name in {viewer.platform for viewer in self._viewers.values()}:
            if platform := self._host.platforms.get(name):
                threads = await self._open_threads.on(name)
                # Most changes are rounds of a running request, which change no page.
                have_changed = threads != self._last_threads.get(name)
                for viewer in list(self._viewers.values()):
                    if viewer.platform == name and (have_changed or viewer.is_stale):
                        await self._draw_or_drop(viewer, platform, threads)
                self._last_threads[name] = threads

    async def _draw_or_drop(self, viewer: _Viewer, platform: Platform, threads: Sequence[OpenThread]) -> None:
        try:
            await self._draw(viewer, platform, threads)
        except PlatformError as refusal:
            log.warning("App Home cannot be shown to %s: %s", viewer.person.id, refusal)
            self._viewers.pop((viewer.platform, viewer.person.id), None)

    async def _mark_requesters_stale(self) -> None:
        """A request that has ended may have changed another feature's section, as by making a schedule."""
        while self._changed_sessions:
            state = (await self._host.journals.open(self._changed_sessions.pop())).state
            if state.latest and not state.active:
                for viewer in self._viewers.values():
                    viewer.is_stale |= viewer.person.id in state.latest.requesters

    async def _draw(self, viewer: _Viewer, platform: Platform, threads: Sequence[OpenThread]) -> None:
        member = await platform.member(viewer.person, Thread(platform.name, ""))
        waiting = await self._open_threads.waiting_for(member, platform, threads)
        listed = {each.thread for each, _ in waiting if member.person.id in each.requesters}
        running = [each for each in threads if member.person.id in each.requesters and each.thread not in listed]
        # Asking what somebody can see costs calls to the platform, so it is done only if their threads have changed.
        if not viewer.is_stale and viewer.threads == (waiting, running):
            return
        viewer.is_stale = False
        try:
            sections = await self._sections(member, platform, waiting, running)
            if sections != viewer.shown:
                await platform.publish_home(member.person.id, sections)
        except Problem:
            viewer.is_stale = True
            raise
        viewer.threads, viewer.shown = (waiting, running), sections

    async def _sections(
        self, member: Member, platform: Platform, waiting: Waiting, running: Sequence[OpenThread]
    ) -> list[Message]:
        host = self._host
        settings, team = host.settings, (await host.journals.open(TEAM)).state
        if not await has_role_anywhere(member, Thread(platform.name, ""), settings, team, platform):
            return [how_to_get_access(member, settings, team)]
        sections = [
            await waiting_section(waiting, member, platform, settings),
            await running_section(running, member, platform),
            *await host.home_sections(member, platform),
        ]
        return [section for section in sections if section]

    async def _restore_viewers(self) -> None:
        for platform, id, name, opened_at in json.loads(await self._host.store.properties.get(VIEWERS) or "[]"):
            self._viewers.setdefault((platform, id), _Viewer(platform, Person(id, name), opened_at))

    async def _store_viewers(self) -> None:
        if self._has_new_viewers:
            self._has_new_viewers = False
            rows = [
                (each.platform, each.person.id, each.person.name, each.opened_at) for each in self._viewers.values()
            ]
            properties = self._host.store.properties
            await properties.replace(VIEWERS, await properties.get(VIEWERS), json.dumps(rows))
