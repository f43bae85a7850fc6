"""What each trigger has received lately: enough to take each event once, group repeats and count runs."""

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Column, Connection, Double, Index, Select, Table, func, select

from threadhand.store.database.columns import NAME
from threadhand.store.database.database import Database
from threadhand.store.database.rows import insert_new
from threadhand.store.tables import metadata

trigger_events = Table(
    "trigger_events",
    metadata,
    Column("digest", NAME, primary_key=True),
    Column("name", NAME, nullable=False),
    Column("at", Double, nullable=False),
    Column("fingerprint", NAME, nullable=False),
    Column("outcome", NAME, nullable=False),
    Column("run", NAME, nullable=False),
    Index("trigger_events_recent", "name", "outcome", "at"),
)
"""The recent posts and webhook calls of each trigger, without their text."""


KEPT_SECONDS = 7 * 86_400

Outcome = Literal["started", "repeat", "capped", "refused", "declined"]
"""`refused`: the trigger cannot run at all. `declined`: it cannot run for the person who asked."""
_COLUMNS = trigger_events.c


@dataclass(frozen=True)
class TriggerEvent:
    digest: str
    """Identifies the post or the webhook's call."""
    name: str
    at: float
    fingerprint: str
    """Equal for events that say the same."""
    outcome: Outcome
    run: str = ""
    """The session that it started, or that it repeats."""


class TriggerEvents:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, event: TriggerEvent) -> None:
        """Also forgets the trigger's old events of the same outcome."""
        is_old = (_COLUMNS.name == event.name, _COLUMNS.outcome == event.outcome, _COLUMNS.at < event.at - KEPT_SECONDS)

        def work(connection: Connection) -> None:
            insert_new(connection, trigger_events, vars(event))
            connection.execute(trigger_events.delete().where(*is_old))

        await self._database.write(work)

    async def get(self, digest: str) -> TriggerEvent | None:
        return await self._first(select(trigger_events).where(_COLUMNS.digest == digest))

    async def newest_run(self, name: str, fingerprint: str) -> TriggerEvent | None:
        query = select(trigger_events).where(_COLUMNS.name == name, _COLUMNS.outcome == "started")
        return await self._first(query.where(_COLUMNS.fingerprint == fingerprint).order_by(_COLUMNS.at.desc()))

    async def count(self, name: str, outcome: Outcome, *, since: float, run: str = "") -> int:
        query = select(func.count()).where(_COLUMNS.name == name, _COLUMNS.outcome == outcome, _COLUMNS.at >= since)
        if run:
            query = query.where(_COLUMNS.run == run)
        return await self._database.read(lambda connection: connection.scalar(query)) or 0

    async def _first(self, query: Select[*tuple[Any, ...]]) -> TriggerEvent | None:
        row = await self._database.read(lambda connection: connection.execute(query.limit(1)).first())
        return TriggerEvent(*row) if row else None
