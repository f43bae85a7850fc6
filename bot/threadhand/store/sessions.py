"""Finds sessions without reading their logs."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, Row, bindparam, exists, func, select, true, union

from threadhand.session.events import TAGS, Asked, Ended, Person
from threadhand.session.log import UNOPENED, Thread
from threadhand.store.database.database import Database
from threadhand.store.database.rows import insert_new
from threadhand.store.tables import entries, opened_threads, participants, sessions, waits

TEAM_PLATFORM = "team"
"""The platform of the one session that holds team-wide events instead of a conversation."""

_WAITS = exists().where(waits.c.session == sessions.c.id)
_ROWS = select(sessions, _WAITS.label("waiting"))
_GET = _ROWS.where(sessions.c.id == bindparam("session"))
_OPENED_AT = select(opened_threads.c.session).where(opened_threads.c.place == bindparam("place"))
_IS_OPENED = sessions.c.thread != UNOPENED
_MARK_PUBLISHED = (
    sessions.update()
    .where(sessions.c.id == bindparam("session"), sessions.c.seq == bindparam("expected"))
    .values(unpublished=False)
)


@dataclass(frozen=True)
class SessionRow:
    id: str
    thread: Thread
    starter: Person
    title: str
    pinned: bool
    seq: int
    updated: float
    cursor: float
    """When the session's newest message was sent. An erasure does not reset this."""
    erased: bool
    """True from an erasure until the next request."""
    waiting: bool
    """Whether the session waits for anybody. In a row from `of_person`: whether it waits for that person."""


class Unfinished(NamedTuple):
    row: SessionRow
    wait_seq: int
    wait_at: float
    """The place and time of the newest card or ending, where a wait began if there is one. 0 if there is neither."""


class Sessions:
    def __init__(self, database: Database, awaited: Sequence[Column[str]]) -> None:
        """Each column of `awaited` names sessions that a feature will come back to."""
        self._database, self._awaited = database, awaited

    async def create(self, id: str, thread: Thread, starter: Person) -> None:
        """Does nothing if the session exists."""
        row = {
            "id": id,
            "platform": thread.platform,
            "channel": thread.channel,
            "thread": thread.id,
            "starter": starter.id,
            "starter_name": starter.name,
            "updated": time.time(),
        }
        await self._database.write(lambda connection: insert_new(connection, sessions, row))

    async def get(self, id: str) -> SessionRow | None:
        row = await self._database.read(lambda connection: connection.execute(_GET, {"session": id}).first())
        return _session(row) if row else None

    async def at(self, thread: Thread) -> Thread:
        """A platform's thread, with the session of the unattended run that opened it, if one did."""
        if not thread.id:
            return thread
        session = await self._database.read(lambda connection: connection.scalar(_OPENED_AT, {"place": thread.place}))
        return replace(thread, own_session=session) if session else thread

    async def set_opened(self, thread: Thread) -> None:
        """Notes where the session `thread.own_session` takes place from now on."""

        def work(connection: Connection) -> None:
            connection.execute(sessions.update().where(sessions.c.id == thread.session).values(thread=thread.id))
            if thread.id:
                insert_new(connection, opened_threads, {"place": thread.place, "session": thread.session})

        await self._database.write(work)

    async def unopened(self, platform: str, channel: str) -> list[str]:
        """The unattended runs that may be opening a thread in the channel."""
        query = select(sessions.c.id).where(sessions.c.platform == platform, sessions.c.unpublished == true())
        query = query.where(sessions.c.channel == channel, ~_IS_OPENED)
        return await self._database.read(lambda connection: list(connection.scalars(query)))

    async def runnable(self, platforms: Collection[str]) -> list[str]:
        return await self._marked(sessions.c.runnable, platforms)

    async def at_work(self) -> list[str]:
        """The runnable sessions of every platform."""
        return await self.runnable(await self._database.read(_platforms))

    async def undelivered(self, platforms: Collection[str]) -> list[str]:
        return await self._marked(sessions.c.unpublished, platforms)

    async def mark_delivered(self, id: str, seq: int) -> bool:
        """False, and the marker stays, if the log is no longer at `seq`."""
        place = {"session": id, "expected": seq}
        return await self._database.write(lambda connection: connection.execute(_MARK_PUBLISHED, place).rowcount == 1)

    async def recent(
        self, platforms: Collection[str] | None = None, *, since: float = 0, limit: int
    ) -> list[SessionRow]:
        """Newest first, erased ones included."""

        def work(connection: Connection) -> list[SessionRow]:
            # One platform at a time, so that each query reads the index in order and stops at the limit.
            query = _ROWS.where(sessions.c.updated >= since).order_by(sessions.c.updated.desc()).limit(limit)
            return [
                _session(row)
                for platform in set(_platforms(connection) if platforms is None else platforms) - {TEAM_PLATFORM}
                for row in connection.execute(query.where(sessions.c.platform == platform, _IS_OPENED))
            ]

        return sorted(await self._database.read(work), key=lambda row: row.updated, reverse=True)[:limit]

    async def idle(self, *, since: float, limit: int) -> list[SessionRow]:
        """The sessions in which nothing has happened since then, and to which no feature will come back."""
        query = _ROWS.where(sessions.c.updated < since, ~sessions.c.erased, sessions.c.platform != TEAM_PLATFORM)
        query = query.where(*(~exists().where(column == sessions.c.id) for column in self._awaited)).limit(limit)
        return await self._database.read(lambda connection: [_session(row) for row in connection.execute(query)])

    async def of_person(self, platform: str, person_id: str, limit: int) -> list[SessionRow]:
        """The sessions in which the person asked for something or is waited for: pinned first, then newest."""
        theirs = union(
            *(select(table.c.session).where(table.c.person == person_id) for table in (participants, waits))
        ).subquery()
        query = (
            select(sessions, _WAITS.where(waits.c.person == person_id).label("waiting"))
            .join_from(theirs, sessions, sessions.c.id == theirs.c.session)
            .where(_on_platform(platform), ~sessions.c.erased, _IS_OPENED)
            .order_by(sessions.c.pinned.desc(), sessions.c.updated.desc())
            .limit(limit)
        )
        return await self._database.read(lambda connection: [_session(row) for row in connection.execute(query)])

    async def unfinished_of(self, person_id: str) -> list[str]:
        """On any platform, the sessions in which the person has asked, and that wait or are at work."""
        query = select(sessions.c.id).join_from(participants, sessions, sessions.c.id == participants.c.session)
        query = query.where(participants.c.person == person_id, _WAITS | (sessions.c.runnable == true()))
        return await self._database.read(lambda connection: list(connection.scalars(query)))

    async def waiting(self, platform: str, limit: int) -> list[SessionRow]:
        """The sessions that wait for somebody, newest first."""
        waited = select(waits.c.session).distinct().subquery()
        query = (
            _ROWS.join_from(waited, sessions, sessions.c.id == waited.c.session)
            .where(_on_platform(platform), ~sessions.c.erased)
            .order_by(sessions.c.updated.desc())
            .limit(limit)
        )
        return await self._database.read(lambda connection: [_session(row) for row in connection.execute(query)])

    async def unfinished(self, platform: str) -> list[Unfinished]:
        """The sessions that wait for somebody or are at work, oldest wait first. One at work may have an open card."""
        at_work = select(sessions.c.id.label("session")).where(
            sessions.c.platform == platform, sessions.c.runnable == true()
        )
        found = union(select(waits.c.session), at_work).subquery()

        def newest(column: ColumnElement[Any]) -> ColumnElement[Any]:
            matching = (entries.c.session == sessions.c.id, entries.c.tag.in_([TAGS[Asked], TAGS[Ended]]))
            return select(column).where(*matching).order_by(entries.c.seq.desc()).limit(1).scalar_subquery()

        query = (
            _ROWS.add_columns(newest(entries.c.seq).label("wait_seq"), newest(entries.c.at).label("wait_at"))
            .join_from(found, sessions, sessions.c.id == found.c.session)
            .where(_on_platform(platform), ~sessions.c.erased)
        )
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        listed = [Unfinished(_session(row), row.wait_seq or 0, row.wait_at or 0) for row in rows]
        return sorted(listed, key=lambda each: each.wait_at)

    async def _marked(self, marker: Column[bool], platforms: Collection[str]) -> list[str]:
        query = select(sessions.c.updated, sessions.c.id).where(sessions.c.platform.in_(platforms), marker == true())
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        # Sorted here, because ORDER BY would draw the query away from the marker's index.
        return [row.id for row in sorted(rows)]


def _on_platform(platform: str) -> ColumnElement[bool]:
    """Compares an expression, not the column. Otherwise SQLite would read every session of the platform."""
    return sessions.c.platform.concat("") == platform


def _platforms(connection: Connection) -> list[str]:
    """Looks up each next platform in the index. DISTINCT would read the whole index."""
    found = [""]
    while following := connection.scalar(select(func.min(sessions.c.platform)).where(sessions.c.platform > found[-1])):
        found.append(following)
    return found[1:]


def _session(row: Row[*tuple[Any, ...]]) -> SessionRow:
    thread = Thread(row.platform, row.channel, row.thread)
    return SessionRow(
        id=row.id,
        thread=thread if thread.place == row.id else replace(thread, own_session=row.id),
        starter=Person(row.starter, row.starter_name),
        title=row.title or "",
        pinned=row.pinned,
        seq=row.seq,
        updated=row.updated,
        cursor=row.last_sent,
        erased=row.erased,
        waiting=row.waiting,
    )
