"""Reads the ledger. The log writes it, except for the acts that leave no event."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, fields
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, Select, bindparam, case, func, or_, select, union

from threadhand.session.events import Person
from threadhand.session.log import LedgerLine
from threadhand.store.database.database import Database
from threadhand.store.database.rows import insert_new
from threadhand.store.tables import channel_names, ledger, sessions

PAGE_LINES = 500
PAGE_BYTES = 4_000_000

_LINE_FIELDS = [field.name for field in fields(LedgerLine)]
_LINES = (
    select(ledger.c.id, ledger.c.session, sessions.c.platform, sessions.c.channel)
    .add_columns(*(ledger.c[name] for name in _LINE_FIELDS))
    .join_from(ledger, sessions, sessions.c.id == ledger.c.session)
    .order_by(ledger.c.at, ledger.c.id)
)


@dataclass(frozen=True)
class PlacedLine:
    session: str
    platform: str
    channel: str
    line: LedgerLine


class SpendTotal(NamedTuple):
    """What one person spent in one session on one day, on one model and project."""

    day: date
    asker: str
    asker_name: str
    """The newest name that the day's lines have."""
    platform: str
    channel: str
    replies: int
    input_tokens: int
    output_tokens: int
    known_cost: float
    unpriced: int
    estimated: int
    model: str
    project: str | None
    """None in lines from before projects were recorded."""


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, session: str, line: LedgerLine) -> None:
        row = {"session": session, **vars(line)}
        await self._database.write(lambda connection: connection.execute(ledger.insert(), row))

    async def people(self) -> set[Person]:
        """Everybody who has asked or decided, under each name that they have had."""
        pairs = (ledger.c["asker", "asker_name"], ledger.c["decider", "decider_name"])
        query = union(*(select(*pair) for pair in pairs), select(*sessions.c["starter", "starter_name"]))
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        return {Person(id, name) for id, name in rows if id}

    async def channel_names(self) -> dict[tuple[str, str], str]:
        """By platform and channel, as last seen. A name outlasts its channel."""
        rows = await self._database.read(lambda connection: connection.execute(select(channel_names)).all())
        return {(row.platform, row.channel): row.name for row in rows}

    async def name_channel(self, platform: str, channel: str, name: str) -> None:
        def work(connection: Connection) -> None:
            if not insert_new(connection, channel_names, {"platform": platform, "channel": channel, "name": name}):
                place = (channel_names.c.platform == platform, channel_names.c.channel == channel)
                connection.execute(channel_names.update().where(*place).values(name=name))

        await self._database.write(work)

    async def lines(
        self,
        *,
        since: float = 0,
        until: float | None = None,
        person: str = "",
        tool: str = "",
        kinds: Collection[str] = (),
        newest_first: bool = False,
        skip: int = 0,
    ) -> AsyncIterator[PlacedLine]:
        """From `since` to just before `until`. `person` is the asker's or decider's id or name.

        No connection is held between pages, so a slow reader holds up nobody.
        """
        wanted = _filters(None, person)
        if tool:
            wanted.append(ledger.c.tool == tool)
        if kinds:
            wanted.append(ledger.c.kind.in_(kinds))
        # Each page replaces the bound on its own side, so that the index is entered there.
        early, late = [ledger.c.at >= since], _filters(until, "")
        while rows := await self._database.read(partial(_page, [*wanted, *early, *late], newest_first, skip)):
            for row in rows:
                yield PlacedLine(row.session, row.platform, row.channel, _line(row))
            last, skip = rows[-1], 0
            if newest_first:
                late = [ledger.c.at <= last.at, or_(ledger.c.at < last.at, ledger.c.id < last.id)]
            else:
                early = [ledger.c.at >= last.at, or_(ledger.c.at > last.at, ledger.c.id > last.id)]

    async def spend_totals(
        self, *, since: float = 0, until: float | None = None, person: str = "", zone: tzinfo = UTC
    ) -> AsyncIterator[SpendTotal]:
        """Oldest day first. The database adds up one day at a time, because it does not know when `zone`'s days end."""
        wanted = [ledger.c.kind == "spend", *_filters(until, person)]
        first_at = select(ledger.c.at).where(*wanted, ledger.c.at >= bindparam("start")).order_by(ledger.c.at).limit(1)
        totals = _totals(wanted)

        def next_day(start: float, connection: Connection) -> list[SpendTotal]:
            at = connection.scalar(first_at, {"start": start})
            if at is None:
                return []
            # Rounded down, because `fromtimestamp` could round the last instant of a day up into the next.
            day = datetime.fromtimestamp(at // 1, zone).date()
            rows = connection.execute(totals, {"start": at, "end": _end_of(day, zone)}).all()
            return [_spend_total(day, row) for row in rows]

        while found := await self._database.read(partial(next_day, since)):
            for total in found:
                yield total
            since = _end_of(found[0].day, zone)


def _filters(until: float | None, person: str) -> list[ColumnElement[bool]]:
    filters: list[ColumnElement[bool]] = []
    if until is not None:
        filters.append(ledger.c.at < until)
    if person:
        columns = [ledger.c.asker_name, ledger.c.decider_name]
        # Ids are always printable, and their text columns would refuse a NUL or a lone surrogate.
        if person.isprintable():
            columns += [ledger.c.asker, ledger.c.decider]
        filters.append(or_(*(column == person for column in columns)))
    return filters


def _line(row: Row[*tuple[Any, ...]]) -> LedgerLine:
    """A null takes the field's default."""
    values = {name: getattr(row, name) for name in _LINE_FIELDS}
    return LedgerLine(**{name: value for name, value in values.items() if value is not None})


def _page(
    conditions: list[ColumnElement[bool]], newest_first: bool, skip: int, connection: Connection
) -> list[Row[*tuple[Any, ...]]]:
    """Looks at sizes first, since one line's arguments can be megabytes."""
    size = func.length(ledger.c.arguments) + func.length(ledger.c.final_arguments)
    order = [column.desc() if newest_first else column.asc() for column in (ledger.c.at, ledger.c.id)]
    query = select(ledger.c.id, size).where(*conditions).order_by(*order).offset(skip).limit(PAGE_LINES)
    ids, taken = [], 0
    for id, length in connection.execute(query).all():
        ids.append(id)
        taken += length
        if taken >= PAGE_BYTES:
            break
    rows = list(connection.execute(_LINES.where(ledger.c.id.in_(ids))))
    return rows[::-1] if newest_first else rows


def _end_of(day: date, zone: tzinfo) -> float:
    return datetime.combine(day + timedelta(days=1), time.min, zone).timestamp()


def _totals(conditions: list[ColumnElement[bool]]) -> Select[*tuple[Any, ...]]:
    """Adds up by session before it joins, so that a session is looked up once and not for each line."""
    by_session = (
        select(
            ledger.c.session,
            func.max(ledger.c.id).label("newest"),
            func.count().label("replies"),
            func.sum(ledger.c.input_tokens).label("input_tokens"),
            func.sum(ledger.c.output_tokens).label("output_tokens"),
            func.sum(ledger.c.cost).label("known_cost"),
            func.count(ledger.c.cost).label("priced"),
            func.count(case((ledger.c.estimated, 1))).label("estimated"),
        )
        .where(*conditions, ledger.c.at >= bindparam("start"), ledger.c.at < bindparam("end"))
        .group_by(ledger.c.session, ledger.c.asker, ledger.c.model, ledger.c.project)
        .subquery()
    )
    newest = ledger.alias()
    return (
        select(
            by_session, *newest.c["asker", "asker_name", "model", "project"], sessions.c.platform, sessions.c.channel
        )
        .join_from(by_session, newest, newest.c.id == by_session.c.newest)
        .join(sessions, sessions.c.id == by_session.c.session)
        .order_by(by_session.c.newest)
    )


def _spend_total(day: date, row: Row[*tuple[Any, ...]]) -> SpendTotal:
    _, _, replies, input_tokens, output_tokens, known_cost, priced, estimated, *place = row
    asker, name, model, project, platform, channel = place
    return SpendTotal(
        day=day,
        asker=asker,
        asker_name=name,
        platform=platform,
        channel=channel,
        replies=replies,
        # A server gives the sum of whole numbers as a Decimal.
        input_tokens=int(input_tokens),
        output_tokens=int(output_tokens),
        known_cost=known_cost or 0,
        unpriced=replies - priced,
        estimated=estimated,
        model=model,
        project=project,
    )
