"""The sessions' logs, and the indexes that are written with them."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from sqlalchemy import Boolean, Connection, Double, bindparam, case, func, literal, or_, select

from threadhand.session.events import Asked, Entry, Erased, Event, Redacted, Said, SettingChanged, wakes
from threadhand.session.log import LedgerLine
from threadhand.store import codec, tables
from threadhand.store.database.columns import AnyText, to_bytes
from threadhand.store.database.database import Database
from threadhand.store.database.failures import StoreError
from threadhand.store.database.group_commit import GroupCommit
from threadhand.store.database.rows import insert_new
from threadhand.store.entries import READ_ENTRIES, decode_rows, opening_words
from threadhand.store.erasing import erase_session, redact_session
from threadhand.store.scrubbing import Scrubber
from threadhand.store.sources import add_sources
from threadhand.store.tables import message_keys, participants, sessions, waits

# Encoding or decoding more than this on the event loop would hold up other conversations.
# Only a card's diff makes a single event so large.
_ROWS_IN_PLACE = 200
_BYTES_IN_PLACE = 500_000

# Statements are built once, because building one costs more than running it.
_UPDATE_AT = sessions.update().where(sessions.c.id == bindparam("session"), sessions.c.seq == bindparam("expected"))
_CLAIM = _UPDATE_AT.values(
    seq=bindparam("last"),
    updated=func.coalesce(bindparam("at", type_=Double), sessions.c.updated),
    unpublished=True,
    runnable=or_(sessions.c.runnable, bindparam("wakes", type_=Boolean)),
)
_ADD_ENTRIES = tables.entries.insert()
_ADD_LINES = tables.ledger.insert().inline()
_END_WAITS = waits.delete().where(waits.c.session == bindparam("session"))
_NOTE_SENT = (
    sessions.update()
    .where(sessions.c.id == bindparam("session"))
    .values(
        last_sent=case((sessions.c.last_sent < bindparam("sent"), bindparam("sent")), else_=sessions.c.last_sent),
        title=func.coalesce(sessions.c.title, bindparam("opening", type_=AnyText)),
    )
)
_UPDATE = sessions.update().where(sessions.c.id == bindparam("session"))

Indexer = Callable[[Connection, str, Event], None]
"""Keeps a feature's table in step with a session's log, in the transaction that stores the event."""


@dataclass(frozen=True)
class _Append:
    session: str
    entries: Sequence[Entry]
    claim: dict[str, Any]
    rows: list[dict[str, Any]]
    lines: list[dict[str, Any]]


class StoredLog:
    def __init__(self, database: Database, indexers: Sequence[Indexer], scrubber: Scrubber) -> None:
        self.scrub = scrubber.scrub
        self._database, self._indexers = database, indexers
        self._appends = GroupCommit(self._write)

    async def read(self, session: str, after: int = 0) -> list[Entry]:
        place = {"session": session, "after": after}
        rows = await self._database.read(lambda connection: connection.execute(READ_ENTRIES, place).all())
        is_small = len(rows) <= _ROWS_IN_PLACE and sum(len(row.body) for row in rows) <= _BYTES_IN_PLACE
        return decode_rows(rows) if is_small else await asyncio.to_thread(decode_rows, rows)

    async def append(self, session: str, entries: Sequence[Entry], ledger: Sequence[LedgerLine] = ()) -> bool:
        """If the caller is cancelled, an append that has reached the database still runs to its end."""
        first = entries[0].seq if entries else 0
        if not entries or [entry.seq for entry in entries] != list(range(first, first + len(entries))):
            raise ValueError("an append takes one or more entries, numbered in a row")
        events = [entry.event for entry in entries]
        claim = {
            "session": session,
            "expected": first - 1,
            "last": entries[-1].seq,
            # Taking a message out does not make an idle conversation a recent one.
            "at": None if isinstance(events[-1], Redacted) else entries[-1].at,
            "wakes": any(wakes(event) for event in events),
        }
        preview_bytes = sum(len(event.preview.body) for event in events if isinstance(event, Asked))
        if preview_bytes <= _BYTES_IN_PLACE:
            rows = _encode(session, entries)
        else:
            rows = await asyncio.to_thread(_encode, session, entries)
        lines = [{"session": session, **vars(line)} for line in ledger]
        append = _Append(session, entries, claim, rows, lines)
        if self._database.is_server:
            # A server takes writes side by side, and groups their commits itself.
            stored = await self._write([append])
        else:
            stored = await self._appends.submit(append)
        if stored and any(isinstance(event, Erased | Redacted) for event in events):
            # The entries are stored, so the caller must not take them for failed. The next scrub makes up for this one.
            with suppress(StoreError, OSError):
                await self.scrub()
        return stored

    async def rest(self, session: str, seq: int, waiting_for: Sequence[str], *, runnable: bool = False) -> bool:
        def work(connection: Connection) -> bool:
            if not connection.execute(_UPDATE_AT, {"session": session, "expected": seq, "runnable": runnable}).rowcount:
                _require(connection, session)
                return False
            connection.execute(_END_WAITS, {"session": session})
            if waiting_for:
                connection.execute(waits.insert(), [{"session": session, "person": who} for who in set(waiting_for)])
            return True

        return await self._database.write(work)

    async def spent(self, *, session: str = "", asker: str = "", since: float = 0) -> float:
        ledger = tables.ledger.c
        query = select(func.sum(ledger.cost))
        if session:
            query = query.where(ledger.session == session)
        if asker:
            query = query.where(ledger.asker == asker)
        if since:
            query = query.where(ledger.at >= since)
        return await self._database.read(lambda connection: connection.scalar(query)) or 0.0

    async def settled(self) -> None:
        await self._appends.settled()

    async def _write(self, appends: Sequence[_Append]) -> bool:
        return await self._database.write(lambda connection: _store(connection, appends, self._indexers))


def _store(connection: Connection, appends: Sequence[_Append], indexers: Sequence[Indexer]) -> bool:
    """Stores all the appends, or none."""
    # The claim locks the session's row. A second writer waits here, and then finds that `seq` has moved.
    claimed = connection.execute(_CLAIM, [append.claim for append in appends]).rowcount
    if claimed != len(appends):
        if len(appends) == 1:
            _require(connection, appends[0].session)
        connection.rollback()
        return False
    connection.execute(_ADD_ENTRIES, [row for append in appends for row in append.rows])
    if lines := [line for append in appends for line in append.lines]:
        connection.execute(_ADD_LINES, lines)
    for append in appends:
        for entry in append.entries:
            if not _index(connection, append.session, entry.seq, entry.event):
                connection.rollback()
                return False
            for index in indexers:
                index(connection, append.session, entry.event)
    return True


def _encode(session: str, entries: Sequence[Entry]) -> list[dict[str, Any]]:
    rows = []
    for entry in entries:
        tag, body = codec.encode(entry.event)
        rows.append({"session": session, "seq": entry.seq, "at": entry.at, "tag": tag, "body": body})
    return rows


def _require(connection: Connection, session: str) -> None:
    """Raises for a missing session. Returning False instead would make the caller read and try again for ever."""
    if not connection.scalar(select(literal(1)).where(sessions.c.id == session)):
        raise StoreError(f"The database has no session {session}. Start a new conversation.")


def _index(connection: Connection, session: str, seq: int, event: Event) -> bool:
    """Updates the tables that are derived from the log. False for a message that the session already has."""
    this = {"session": session}
    add_sources(connection, session, event)
    match event:
        case Said():
            digest = sha256(to_bytes(event.key)).hexdigest()[:32]
            if event.key and not insert_new(connection, message_keys, this | {"digest": digest}):
                return False
            sent: dict[str, Any] = {"sent": event.sent, "opening": None}
            if event.kind == "request":
                insert_new(connection, participants, this | {"person": event.author.id})
                sent |= {"opening": opening_words(event.text) or None, "erased": False}
            connection.execute(_NOTE_SENT, this | sent)
        case SettingChanged(key="title"):
            connection.execute(_UPDATE, this | {"title": event.value or None})
        case SettingChanged(key="pinned"):
            connection.execute(_UPDATE, {**this, "pinned": event.value == "true"})
        case Erased():
            erase_session(connection, session, seq)
        case Redacted():
            redact_session(connection, session, event)
    return True
