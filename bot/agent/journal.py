"""A session's log with its fold, shared by everything in this process that reads or writes it."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

from bot.agent.events import Entry, Event
from bot.agent.ledger import ledger_line
from bot.agent.log import Log
from bot.agent.state import State

TEAM = "team"
"""The log of what holds for everybody: who was let in, and channels' grants."""
KEPT_FOLDS = 128

Watcher = Callable[["Journal", Entry], None]


class Journal:
    def __init__(self, session: str, log: Log, watchers: Sequence[Watcher]) -> None:
        self.session = session
        self.state = State()
        self._log = log
        self._watchers = watchers
        self._lock = asyncio.Lock()
        self._changed = asyncio.Event()

    async def record(self, decide: Callable[[], Sequence[Event]]) -> bool:
        """Appends what `decide` makes of the state. If another writer wins, it decides again on the new state."""
        async with self._lock:
            while events := decide():
                now = time.time()
                entries = [Entry(seq, now, event) for seq, event in enumerate(events, self.state.seq + 1)]
                ledger = [line for entry in entries if (line := ledger_line(self.state, entry))]
                if await self._log.append(self.session, entries, ledger):
                    for entry in entries:
                        self._apply(entry)
                        for watcher in self._watchers:
                            watcher(self, entry)
                    return True
                if not await self._catch_up():
                    break
            return False

    async def append(self, *events: Event) -> None:
        await self.record(lambda: events)

    async def refresh(self) -> None:
        async with self._lock:
            await self._catch_up()

    async def rest(self, seq: int, waiting_for: Sequence[str]) -> bool:
        """Notes that nothing is left to do, unless the log has moved past `seq`."""
        if self.state.seq == seq and await self._log.rest(self.session, seq, waiting_for):
            return True
        await self.refresh()
        return False

    async def until(self, holds: Callable[[], object]) -> None:
        while not holds():
            await self._changed.wait()

    async def run_until(self, work: asyncio.Task[Any], halts: Callable[[], object], *, seconds: float) -> None:
        """Returns once the work has ended, which it is made to when the log says so or the time is up."""
        halt = asyncio.create_task(self.until(halts))
        try:
            await asyncio.wait([work, halt], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
            halt.cancel()
            await asyncio.wait([work])

    async def _catch_up(self) -> bool:
        entries = await self._log.read(self.session, self.state.seq)
        for entry in entries:
            self._apply(entry)
        return bool(entries)

    def _apply(self, entry: Entry) -> None:
        self.state.apply(entry)
        self._changed.set()
        self._changed.clear()


class Journals:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.watchers: list[Watcher] = []
        """Told of each entry that this process appends."""
        self._in_use: WeakValueDictionary[str, Journal] = WeakValueDictionary()
        self._recent: dict[str, Journal] = {}

    async def open(self, session: str) -> Journal:
        journal = self._in_use.get(session)
        if journal is None:
            journal = self._in_use[session] = Journal(session, self.log, self.watchers)
        self._recent.pop(session, None)
        self._recent[session] = journal
        if len(self._recent) > KEPT_FOLDS:
            del self._recent[next(iter(self._recent))]
        await journal.refresh()
        return journal
