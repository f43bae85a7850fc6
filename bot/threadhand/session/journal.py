"""A log together with the state folded from it, shared by everything in this process that reads or writes it."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, Final, Generic, Literal, TypeVar, overload
from weakref import WeakValueDictionary

from cachetools import LRUCache

from threadhand.errors import Problem
from threadhand.session.events import Entry, Event, Redacted
from threadhand.session.ledger import ledger_line, team_ledger_line
from threadhand.session.log import LedgerLine, Log
from threadhand.session.redaction import take_texts
from threadhand.session.state import State
from threadhand.session.team import TeamState

log = logging.getLogger(__name__)

TEAM: Final = "team"
"""The log of what holds for everybody: roles given from chat, and grants beyond one thread."""
DAMAGED = "The log of session {session} is damaged at entry {seq}. Go on in a new thread, or restore a backup."
KEPT_FOLDS = 128

StateT = TypeVar("StateT", State, TeamState)
Watcher = Callable[["Journal", Entry], None]


class BaseJournal(Generic[StateT]):
    def __init__(self, session: str, log: Log, state: StateT) -> None:
        self.session = session
        self.state: StateT = state
        self._log = log
        self._lock = asyncio.Lock()
        self._changed = asyncio.Event()
        self._damage = ""

    async def record(self, decide: Callable[[], Sequence[Event]]) -> bool:
        """Appends what `decide` makes of the state. If another writer wins, `decide` runs again on the new state."""
        async with self._lock:
            self._refuse_if_damaged()
            while events := decide():
                now = time.time()
                entries = [Entry(seq, now, event) for seq, event in enumerate(events, self.state.seq + 1)]
                if await self._log.append(self.session, entries, self._ledger_lines(entries)):
                    await self._take(entries)
                    for entry in entries:
                        self._tell_watchers(entry)
                    return True
                if not await self._catch_up():
                    break
            return False

    async def append(self, *events: Event) -> None:
        await self.record(lambda: events)

    async def refresh(self) -> None:
        async with self._lock:
            self._refuse_if_damaged()
            await self._catch_up()

    async def rest(self, seq: int, waiting_for: Sequence[str], *, runnable: bool = False) -> bool:
        """Notes that nothing is left to do for now. False if the log has moved past `seq` meanwhile."""
        if self.state.seq == seq and await self._log.rest(self.session, seq, waiting_for, runnable=runnable):
            return True
        await self.refresh()
        return False

    async def until(self, holds: Callable[[], object]) -> None:
        while not holds():
            await self._changed.wait()

    async def run_until(self, work: asyncio.Task[Any], halts: Callable[[], object], *, seconds: float) -> None:
        """Waits for `work` to end, and cancels it as soon as `halts()` is true or the time is up."""
        halt = asyncio.create_task(self.until(halts))
        try:
            await asyncio.wait([work, halt], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
            halt.cancel()
            await asyncio.wait([work])

    def _ledger_lines(self, entries: Sequence[Entry]) -> list[LedgerLine]:
        raise NotImplementedError

    def _tell_watchers(self, entry: Entry) -> None:
        """Only a session's journal has watchers."""

    async def _catch_up(self) -> bool:
        entries = await self._log.read(self.session, self.state.seq)
        await self._take(entries)
        return bool(entries)

    async def _take(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            try:
                self.state.apply(entry)
            except Exception as error:
                log.error("The log of %s is damaged at entry %d: %r", self.session, entry.seq, error)
                self._damage = DAMAGED.format(session=self.session, seq=entry.seq)
                raise Problem(self._damage) from error
            self._changed.set()
            self._changed.clear()

    def _refuse_if_damaged(self) -> None:
        """The state is past the entry that it could not take, so a later reader would otherwise miss the fault."""
        if self._damage:
            raise Problem(self._damage)


class TeamJournal(BaseJournal[TeamState]):
    def _ledger_lines(self, entries: Sequence[Entry]) -> list[LedgerLine]:
        return [line for entry in entries if (line := team_ledger_line(self.state, entry))]


class Journal(BaseJournal[State]):
    """One session's journal."""

    def __init__(self, session: str, log: Log, watchers: Sequence[Watcher]) -> None:
        super().__init__(session, log, State())
        self._watchers = watchers

    def _ledger_lines(self, entries: Sequence[Entry]) -> list[LedgerLine]:
        return [line for entry in entries if (line := ledger_line(self.state, entry))]

    async def _take(self, entries: Sequence[Entry]) -> None:
        """A redaction rewrites entries that are folded already, in every process that holds this session."""
        if not self.state.seq or not any(isinstance(entry.event, Redacted) for entry in entries):
            await super()._take(entries)
            return
        # Read first, so that no task sees the redaction beside the text that it erased.
        stored = [entry for entry in await self._log.read(self.session) if entry.seq <= entries[-1].seq]
        fresh = await asyncio.to_thread(_folded, stored)
        await super()._take(entries)
        # If the whole session has been erased since, the log no longer reaches back here.
        if fresh.seq == self.state.seq:
            take_texts(self.state, fresh)

    def _tell_watchers(self, entry: Entry) -> None:
        for watcher in self._watchers:
            watcher(self, entry)


def _folded(entries: Sequence[Entry]) -> State:
    state = State()
    for entry in entries:
        state.apply(entry)
    return state


class Journals:
    """Gives everybody the same journal for a session, and keeps the recent ones so that they are not folded again."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.watchers: list[Watcher] = []
        """Told of each entry that this process appends to a session."""
        self._team: TeamJournal | None = None
        self._in_use: WeakValueDictionary[str, Journal] = WeakValueDictionary()
        self._recent: LRUCache[str, Journal] = LRUCache(KEPT_FOLDS)

    @overload
    async def open(self, session: Literal["team"]) -> TeamJournal: ...  # type: ignore[overload-overlap]

    @overload
    async def open(self, session: str) -> Journal: ...

    async def open(self, session: str) -> Journal | TeamJournal:
        """The journal, brought up to date."""
        journal = self.team if session == TEAM else self._session_journal(session)
        await journal.refresh()
        return journal

    @property
    def team(self) -> TeamJournal:
        """The team's journal as it was last read. `open(TEAM)` brings it up to date."""
        if self._team is None:
            self._team = TeamJournal(TEAM, self.log, TeamState())
        return self._team

    def _session_journal(self, session: str) -> Journal:
        journal = self._in_use.get(session)
        if journal is None:
            journal = self._in_use[session] = Journal(session, self.log, self.watchers)
        self._recent[session] = journal
        return journal
