"""Figures about all sessions together, for `/metrics`."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, func, select, true

from threadhand.session.events import TAGS, Asked, Ended
from threadhand.store.database.database import Database
from threadhand.store.tables import entries, ledger, sessions, waits


@dataclass(frozen=True)
class Backlog:
    runnable: int
    """Sessions in which the agent is at work, or has work to do."""
    waiting: int
    """Sessions that wait for a person."""
    waiting_since: float | None
    undelivered: int
    """Sessions whose thread does not yet show all that is in their log."""


@dataclass(frozen=True)
class LedgerCount:
    kind: str
    model: str
    outcome: str
    lines: int
    input_tokens: int
    output_tokens: int
    cost: float


async def backlog(database: Database, platforms: Collection[str]) -> Backlog:
    # A session waits from its last card, or from its pause at a budget.
    began_waiting = (
        select(entries.c.at)
        .where(entries.c.session == sessions.c.id, entries.c.tag.in_([TAGS[Asked], TAGS[Ended]]))
        .order_by(entries.c.seq.desc())
        .limit(1)
        .scalar_subquery()
    )
    waited = select(waits.c.session).distinct().subquery()
    waiting = (
        select(func.count(), func.min(began_waiting))
        .join_from(waited, sessions, sessions.c.id == waited.c.session)
        # An expression, or SQLite would read every session of the platforms instead of the few that wait.
        .where(sessions.c.platform.concat("").in_(platforms), ~sessions.c.runnable)
    )

    def work(connection: Connection) -> Backlog:
        def count(marker: ColumnElement[bool]) -> int:
            query = select(func.count()).where(sessions.c.platform.in_(platforms), marker == true())
            return connection.scalar(query) or 0

        waiting_count, waiting_since = connection.execute(waiting).one()
        return Backlog(count(sessions.c.runnable), waiting_count, waiting_since, count(sessions.c.unpublished))

    return await database.read(work)


async def ledger_counts(database: Database, since: float, until: float | None = None) -> list[LedgerCount]:
    groups = ledger.c["kind", "model", "outcome"]
    sums = [func.sum(column).label(column.name) for column in ledger.c["input_tokens", "output_tokens", "cost"]]
    query = select(*groups, func.count().label("lines"), *sums).where(ledger.c.at >= since).group_by(*groups)
    if until is not None:
        query = query.where(ledger.c.at < until)
    rows = await database.read(lambda connection: connection.execute(query).all())
    return [
        LedgerCount(
            row.kind, row.model, row.outcome, row.lines, int(row.input_tokens), int(row.output_tokens), row.cost or 0
        )
        for row in rows
    ]
