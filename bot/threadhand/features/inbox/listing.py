"""Finds the threads that are at work or waiting, and lists one person's share of them."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from threadhand.chat.platform import platform_of
from threadhand.conversations.access import roles_of
from threadhand.conversations.actor import FrontEnd, Member, Roles
from threadhand.host import Host
from threadhand.policy.holdings import Holdings, holdings_of
from threadhand.policy.projects import settings_for
from threadhand.policy.waits import Wait, waits_of
from threadhand.session.journal import TEAM
from threadhand.session.log import Thread
from threadhand.settings.schema import Settings
from threadhand.store.sessions import Unfinished
from threadhand.store.store import StoreError
from threadhand.views.blocks import Bold, Line, Link, Message, Span, line, say
from threadhand.views.text import brief

log = logging.getLogger(__name__)

MAX_LISTED = 25
MARKS = {"approval": "🔐", "answer": "❓", "account": "👤", "budget": "⏸️", "team budget": "⏸️"}


@dataclass(frozen=True)
class OpenThread:
    """The little of a session that a list needs. It stays equal from one round to the next."""

    thread: Thread
    title: str
    holdings: Holdings
    requesters: frozenset[str]
    """Empty if the request is over."""
    waits: tuple[Wait, ...]
    waiting_since: float


Waiting = Sequence[tuple[OpenThread, Wait]]


class OpenThreads:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._known: dict[str, dict[tuple[str, int], OpenThread]] = {}
        """For each platform, the last listing by session and `seq`, so that only a changed log is read again."""

    async def on(self, platform: str) -> list[OpenThread]:
        """Oldest wait first."""
        before, now = self._known.get(platform, {}), {}
        for unfinished in await self._host.store.sessions.unfinished(platform):
            if unfinished.row.thread.is_opened:
                key = (unfinished.row.id, unfinished.row.seq)
                try:
                    now[key] = before.get(key) or await self._read(unfinished)
                except StoreError as error:
                    log.warning("The session %s is left out of the inbox: %s", unfinished.row.id, error)
        self._known[platform] = now
        return list(now.values())

    async def waiting_for(self, member: Member, front_end: FrontEnd, threads: Sequence[OpenThread]) -> Waiting:
        """Uses the same roles as a click would. Whether the member can see a thread is checked when it is listed."""
        team = await self._host.journals.open(TEAM)
        terms: dict[tuple[str, Holdings], tuple[Roles, Settings]] = {}
        found = []
        for each in (each for each in threads if each.waits):
            place = (each.thread.channel, each.holdings)
            if place not in terms:
                settings = settings_for(self._host.settings, each.thread, each.holdings)
                roles = await roles_of(member, each.thread, settings, team.state, front_end, each.holdings)
                terms[place] = roles, settings
            roles, settings = terms[place]
            if roles.user or roles.approver:
                found += [
                    (each, wait)
                    for wait in each.waits
                    if wait.is_for(member.person.id, settings, approver=roles.approver, admin=roles.admin)
                ]
        return found

    async def _read(self, unfinished: Unfinished) -> OpenThread:
        row = unfinished.row
        state = (await self._host.journals.open(row.id)).state
        waits = waits_of(state)
        requesters = frozenset(state.latest.requesters if state.latest and (state.active or waits) else ())
        since = unfinished.wait_at if waits else 0
        return OpenThread(row.thread, row.title, holdings_of(state), requesters, waits, since)


async def waiting_section(waiting: Waiting, member: Member, front_end: FrontEnd, settings: Settings) -> Message:
    zone = ZoneInfo(settings.timezone)
    if (platform := platform_of(front_end)) and (own_zone := await platform.time_zone(member.person)):
        # A platform may know a zone that this machine does not.
        with suppress(ZoneInfoNotFoundError):
            zone = ZoneInfo(own_zone)
    titles = _VisibleTitles(member, front_end)
    lines: list[Line] = []
    for each, wait in waiting:
        if not (name := await titles.of(each)):
            continue
        if len(lines) == MAX_LISTED:
            lines.append(line("Newer ones follow once these are decided."))
            break
        since = datetime.fromtimestamp(each.waiting_since, zone)
        origin = f"{brief(wait.asker.name, 30)}, since {since.day} {since:%b %H:%M %Z}"
        lines.append(line(f"{MARKS[wait.kind]} ", *name, f"\n{_wanted(wait)} · {origin}"))
    return Message((line(Bold("Waiting for you")), *lines)) if lines else say("Nothing waits for you.")


async def running_section(threads: Sequence[OpenThread], member: Member, front_end: FrontEnd) -> Message | None:
    """The member's own requests that are at work, or that wait for somebody else."""
    titles, lines = _VisibleTitles(member, front_end), []
    for each in threads[-MAX_LISTED:]:
        if name := await titles.of(each):
            lines.append(line("⏸️ ", *name, " waits for somebody else") if each.waits else line("⏳ ", *name))
    return Message((line(Bold("Your running threads")), *lines)) if lines else None


class _VisibleTitles:
    """For one listing. Each check costs calls to the platform, so a hidden channel's threads are not checked again."""

    def __init__(self, viewer: Member, front_end: FrontEnd) -> None:
        self._viewer, self._front_end = viewer, front_end
        self._is_hidden: dict[str, bool] = {}

    async def of(self, each: OpenThread) -> list[Span]:
        """The thread's title as a link, and its channel. Empty if the viewer cannot see the thread."""
        thread, front_end = each.thread, self._front_end
        if self._is_hidden.get(thread.channel):
            return []
        link = await front_end.link(thread, self._viewer)
        if link is None:
            # A private thread can be hidden in a channel that is not.
            if thread.channel not in self._is_hidden:
                top_level = Thread(thread.platform, thread.channel)
                self._is_hidden[thread.channel] = await front_end.link(top_level, self._viewer) is None
            return []
        title, channel = brief(each.title, 50) or "(untitled)", await front_end.channel_name(thread.channel)
        return [Link(link, title) if link else f"{thread.session}  {title}", channel and f" in #{brief(channel, 30)}"]


def _wanted(wait: Wait) -> str:
    if not wait.subjects:
        return f"The {wait.kind} is used up"
    more = f" and {len(wait.subjects) - 1} more" if len(wait.subjects) > 1 else ""
    return brief(wait.subjects[0], 60) + more
