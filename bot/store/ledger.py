"""Reads the ledger, which the log writes."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, fields
from functools import partial
from itertools import accumulate
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, or_, select

from bot.agent.log import LedgerLine
from bot.store.columns import AnyText
from bot.store.database import Database
from bot.store.tables import ledger, sessions

PAGE_LINES = 500
PAGE_BYTES = 4_000_000

_LINES = (
    select(ledger.c.id, ledger.c.session, sessions.c.platform, sessions.c.channel)
    .add_columns(*(ledger.c[field.name] for field in fields(LedgerLine)))
    .join_from(ledger, sessions, sessions.c.id == ledger.c.session)
    .order_by(ledger.c.at, ledger.c.id)
)


@dataclass(frozen=True)
class PlacedLine:
    session: str
    platform: str
    channel: str
    line: LedgerLine


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def lines(
        self,
        *,
        since: float = 0,
        until: float | None = None,
        person: str = "",
        tool: str = "",
        kinds: Collection[str] = (),
    ) -> AsyncIterator[PlacedLine]:
        """Oldest first, from `since` to just before `until`. `person` is the asker's or decider's id or name.

        No connection is held between pages, so a slow reader holds up nobody.
        """
        wanted: list[ColumnElement[bool]] = []
        if until is not None:
            wanted.append(ledger.c.at < until)
        if person:
            people = ledger.c["asker", "asker_name", "decider", "decider_name"]
            # An id is printable, and a text column would refuse some of what is not.
            usable = (column for column in people if person.isprintable() or isinstance(column.type, AnyText))
            wanted.append(or_(*(column == person for column in usable)))
        if tool:
            wanted.append(ledger.c.tool == tool)
        if kinds:
            wanted.append(ledger.c.kind.in_(kinds))
        onward = [ledger.c.at >= since]
        while rows := await self._database.read(partial(_page, [*wanted, *onward])):
            for _, session, platform, channel, *line in rows:
                yield PlacedLine(session, platform, channel, LedgerLine(*line))
            last = rows[-1]
            onward = [ledger.c.at >= last.at, or_(ledger.c.at > last.at, ledger.c.id > last.id)]


def _page(conditions: list[ColumnElement[bool]], connection: Connection) -> list[Row[*tuple[Any, ...]]]:
    """Looks at sizes first, since one line's arguments can be megabytes."""
    size = func.length(ledger.c.arguments) + func.length(ledger.c.final_arguments)
    query = select(ledger.c.id, size).where(*conditions).order_by(ledger.c.at, ledger.c.id).limit(PAGE_LINES)
    found = connection.execute(query).all()
    before = accumulate((size for _, size in found), initial=0)
    ids = [id for (id, _), taken in zip(found, before, strict=False) if taken < PAGE_BYTES]
    return list(connection.execute(_LINES.where(ledger.c.id.in_(ids))))
