"""Keeps a worker that has lost a session from writing to it.

Temporal decides which worker has a session, but a frozen worker hears of a change late. The new worker appends a claim,
so the old worker's next append fails. Before trying again the old worker reads that claim, and is then refused here.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from threadhand.errors import Problem
from threadhand.session.events import Claimed, Entry, Erased, Started
from threadhand.session.log import LedgerLine, Log

SUSPECT_SECONDS = 2


class Superseded(Problem):
    def __init__(self) -> None:
        super().__init__("Another worker has taken this thread over.")


class FencedLog:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._held: dict[str, Callable[[], object]] = {}
        self._claimed_at: dict[str, int] = {}

    @contextmanager
    def holding(self, session: str, on_loss: Callable[[], object]) -> Iterator[None]:
        """Enter this straight after the worker's claim is stored."""
        self._held[session] = on_loss
        try:
            yield
        finally:
            self._held.pop(session, None)
            self._claimed_at.pop(session, None)

    def holds(self, session: str) -> bool:
        return session in self._held

    async def read(self, session: str, after: int = 0) -> list[Entry]:
        entries = await self._log.read(session, after)
        # A claim after this worker's own is another worker's. An erasure counts too, since it deletes the claims.
        later = (entry.event for entry in entries if entry.seq > self._claimed_at.get(session, 0))
        if self.holds(session) and any(isinstance(event, Claimed | Erased) for event in later):
            on_loss = self._held.pop(session)
            on_loss()
        return entries

    async def append(self, session: str, entries: Sequence[Entry], ledger: Sequence[LedgerLine] = ()) -> bool:
        if not isinstance(entries[0].event, Claimed):
            self._require(session)
        began = time.monotonic()
        stored = await self._log.append(session, entries, ledger)
        if stored and isinstance(entries[0].event, Claimed):
            self._claimed_at[session] = entries[0].seq
        if stored and isinstance(entries[0].event, Started) and time.monotonic() - began > SUSPECT_SECONDS:
            # If the append was slow, another worker may have taken over. Check ownership again before the call runs.
            await self.read(session, entries[-1].seq)
            self._require(session)
        return stored

    async def rest(self, session: str, seq: int, waiting_for: Sequence[str], *, runnable: bool = False) -> bool:
        self._require(session)
        return await self._log.rest(session, seq, waiting_for, runnable=runnable)

    async def spent(self, *, session: str = "", asker: str = "", since: float = 0) -> float:
        return await self._log.spent(session=session, asker=asker, since=since)

    def _require(self, session: str) -> None:
        if not self.holds(session):
            raise Superseded
