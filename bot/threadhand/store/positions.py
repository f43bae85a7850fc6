"""How far logs have come, for processes that follow what others write."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, Select, select, true, union

from threadhand.store.database.database import Database
from threadhand.store.tables import sessions


class Position(NamedTuple):
    seq: int
    runnable: bool


async def positions_of(database: Database, ids: Collection[str]) -> dict[str, Position]:
    query = _where(sessions.c.id.in_(ids))
    rows = await database.read(lambda connection: connection.execute(query).all())
    return {id: Position(seq, runnable) for id, seq, runnable in rows}


async def unsettled(database: Database, platforms: Collection[str]) -> dict[str, Position]:
    """The sessions with work to do or to show."""
    markers = (sessions.c.runnable, sessions.c.unpublished)
    query = union(*(_where(sessions.c.platform.in_(platforms), marker == true()) for marker in markers))
    rows = await database.read(lambda connection: connection.execute(query).all())
    return {id: Position(seq, runnable) for id, seq, runnable in rows}


def _where(*conditions: ColumnElement[bool]) -> Select[str, int, bool]:
    return select(sessions.c.id, sessions.c.seq, sessions.c.runnable).where(*conditions)
