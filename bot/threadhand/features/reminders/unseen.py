"""Says at once when a card waits where nobody who may approve it can see it."""

import asyncio
import logging

from threadhand.conversations.cards.approvers import Approvers
from threadhand.errors import Problem
from threadhand.host import Host
from threadhand.policy.holdings import holdings_of
from threadhand.policy.permissions import thread_settings
from threadhand.policy.waits import waits_of
from threadhand.session.events import ThreadNotice
from threadhand.session.journal import TEAM

log = logging.getLogger(__name__)

GATHER_SECONDS = 1
"""A busy session is read once in this time, and not at each of its entries."""
IN_DIRECT = "⚠️ No approver can see this conversation. Reject the card, and ask in a channel where an approver is."
IN_CHANNEL = (
    "⚠️ Nobody who can see this thread may approve that. Invite somebody who may, or ask in a new thread elsewhere. "
    "A click on Approve says who may."
)


class UnseenCards:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._changed: set[str] = set()
        self._wake = asyncio.Event()

    def session_changed(self, session: str) -> None:
        if session != TEAM:
            self._changed.add(session)
            self._wake.set()

    async def run(self) -> None:
        while await self._wake.wait():
            await asyncio.sleep(GATHER_SECONDS)
            self._wake.clear()
            changed, self._changed = self._changed, set()
            for session in changed:
                try:
                    await self._check(session)
                except Problem as problem:
                    log.warning("A card's approvers could not be checked: %s", problem)

    async def _check(self, session: str) -> None:
        host = self._host
        journal = await host.journals.open(session)
        state = journal.state
        request, wait = state.active, next((each for each in waits_of(state) if each.kind == "approval"), None)
        if not request or not wait or (key := f"unseen-{request.seq}") in state.notice_keys:
            return
        row = await host.store.sessions.get(session)
        if not row or not (platform := host.platforms.get(row.thread.platform)):
            return
        approvers = Approvers(platform, row.thread, host.settings, (await host.journals.open(TEAM)).state)
        holdings, barred = holdings_of(state), wait.barred(thread_settings(host.settings, row.thread, state))
        if await approvers.are_absent(holdings, barred):
            notice = ThreadNotice(IN_DIRECT if holdings.readers.person else IN_CHANNEL, key=key)
            await journal.record(lambda: [notice] if request.open_cards and key not in state.notice_keys else [])
