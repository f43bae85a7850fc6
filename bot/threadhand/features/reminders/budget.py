"""Tells the admins when the team has spent most of `team_budget`, and again when it has spent all of it."""

import asyncio
import logging
import time
from collections.abc import Sequence

from threadhand.agent.limits import DAY
from threadhand.chat.admins import notify_once, tell_directly
from threadhand.errors import Problem
from threadhand.host import Host
from threadhand.policy.permissions import admins_of
from threadhand.session.events import ThreadNotice
from threadhand.session.journal import TEAM
from threadhand.views.text import dollars

log = logging.getLogger(__name__)

WARN_AT = 0.8
PAUSE_SECONDS = 1
RETRY_SECONDS = 30
LAST_WARNING = "team budget warning"
"""The property that holds the newest warning's key."""


class BudgetWarnings:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._last_changed = ""
        self._wake = asyncio.Event()

    def session_changed(self, session: str) -> None:
        if self._host.settings.team_budget:
            self._last_changed = session
            self._wake.set()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            try:
                await self._warn_if_due()
            except Problem as problem:
                log.warning("The team's budget could not be checked: %s", problem)
                self._wake.set()
                await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(PAUSE_SECONDS)

    async def _warn_if_due(self) -> None:
        store, budget = self._host.store, self._host.settings.team_budget
        day = int(time.time() // DAY)
        spent = await store.log.spent(since=day * DAY)
        if not budget or spent < WARN_AT * budget:
            return
        key = f"team-budget-{day}-{budget}-{'all' if spent >= budget else 'most'}"
        last = await store.properties.get(LAST_WARNING)
        if key == last:
            return
        outlook = "Requests now pause" if spent >= budget else "When that is used up, requests pause"
        text = (
            f"⚠️ The team has spent {dollars(spent)} of today's {dollars(budget)}. {outlook} until midnight UTC. "
            "To allow more, raise `team_budget` and send `!reload`."
        )
        admins = admins_of(self._host.settings, (await self._host.journals.open(TEAM)).state.admitted)
        if await self._tell_directly(admins, text, key) or await self._tell_in_last_thread(admins, text, key):
            await store.properties.replace(LAST_WARNING, last, key)
            log.warning("The team has spent %s of today's team_budget of %s.", dollars(spent), dollars(budget))

    async def _tell_directly(self, admins: Sequence[str], text: str, key: str) -> bool:
        """Admins may not see the thread that spent the money. False if none of them could be written to."""
        host, notice = self._host, ThreadNotice(text, key=key)
        told = [
            await tell_directly(host.store, host.journals, each, admins, notice) for each in host.platforms.values()
        ]
        return any(told)

    async def _tell_in_last_thread(self, admins: Sequence[str], text: str, key: str) -> bool:
        """A group can be reached only in a thread. In a direct message it would see nothing, so the warning waits."""
        row = await self._host.store.sessions.get(self._last_changed)
        platform = self._host.platforms.get(row.thread.platform) if row else None
        if not row or not platform or await platform.is_direct(row.thread):
            return False
        pings = tuple(filter(platform.is_own_id, admins))
        await notify_once(self._host.journals, row.thread, ThreadNotice(text, key=key, pings=pings))
        return True
