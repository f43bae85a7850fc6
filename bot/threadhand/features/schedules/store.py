"""Schedules, found by when each next needs a look."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Double,
    Index,
    Integer,
    Row,
    Select,
    Table,
    bindparam,
    func,
    select,
)

from threadhand.session.events import Person
from threadhand.session.request import Request
from threadhand.session.state import State
from threadhand.store.database.columns import NAME, AnyText
from threadhand.store.database.database import Database
from threadhand.store.database.rows import insert_new
from threadhand.store.tables import ERASED_WITH_SESSION, metadata

schedules = Table(
    "schedules",
    metadata,
    Column("id", NAME, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("owner", NAME, nullable=False),
    Column("channel", NAME, nullable=False),
    # Empty unless the schedule continues a thread.
    Column("session", NAME, nullable=False),
    Column("wake", Double),
    Column("schedule", AnyText, nullable=False),
    Index("schedules_wake", "wake"),
    Index("schedules_owner", "owner"),
    Index("schedules_channel", "channel"),
    Index("schedules_session", "session"),
    info=ERASED_WITH_SESSION,
)
BELONGINGS = ("schedule", schedules.c.owner)
AWAITED_SESSIONS = schedules.c.session

_ROWS = select(*schedules.c["schedule", "wake", "version"])
_AWAKE = _ROWS.where(schedules.c.wake <= bindparam("now")).order_by(schedules.c.wake).limit(bindparam("most"))


@dataclass(frozen=True)
class ScheduledRun:
    """A run that has been started, and whose outcome is not known yet."""

    session: str
    began: float
    skipped: int = 0
    """How many due times it has overlapped."""
    seq: int = 0
    """Where its request or reminder stands in the session's log. 0: it is the first request."""

    def request_in(self, state: State) -> Request | None:
        """None for a reminder, and once the session is erased."""
        return next((request for request in state.requests if self.seq in (0, request.seq)), None)


@dataclass(frozen=True)
class Schedule:
    """Stored as JSON: add fields with defaults, and never rename one."""

    id: str
    owner: Person
    platform: str
    channel: str
    """Where it posts."""
    origin: str
    """The session that set it."""
    prompt: str
    timezone: str
    due: float
    """The next time. 0 once a one-off has started."""
    cron: str = ""
    """Empty for a one-off."""
    continues: bool = False
    """It runs in the thread that set it, and is erased with that thread."""
    remind: bool = False
    budget: float = 0
    project: str = ""
    accounts: tuple[str, ...] = ()
    """The services at which its runs may use the owner's own account."""
    is_paused: bool = False
    asked_at: float = 0
    """When somebody asked for an extra run, until that has started."""
    set_back_from: float = 0
    """The clock's reading before it was set back, if that made `due` earlier."""
    run: ScheduledRun | None = None
    failures: int = 0
    """In a row."""
    last_outcome: str = ""
    wake: float | None = None
    """When the schedule next needs a look: to start a run, or to see how one has ended. None: never."""
    version: int = 0

    @property
    def next_start(self) -> float:
        """0 if there is none."""
        return self.asked_at or (0 if self.is_paused else self.due)


class Schedules:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, schedule: Schedule) -> bool:
        """False if its id is taken."""
        return await self._database.write(lambda connection: insert_new(connection, schedules, row_of(schedule)))

    async def add_within(self, most: int, schedule: Schedule) -> bool:
        """False if its id is taken, or its owner has `most` schedules."""
        owned = select(func.count()).where(schedules.c.owner == schedule.owner.id)

        def work(connection: Connection) -> bool:
            return (connection.scalar(owned) or 0) < most and insert_new(connection, schedules, row_of(schedule))

        return await self._database.write(work)

    async def get(self, id: str) -> Schedule | None:
        return next(iter(await self._read(_ROWS.where(schedules.c.id == id))), None)

    async def awake(self, now: float, most: int, *, apart_from: Collection[str]) -> list[Schedule]:
        """Schedules that are due or have a run to follow up, oldest first."""
        found = await self._read(_AWAKE, now=now, most=most + len(apart_from))
        return [schedule for schedule in found if schedule.id not in apart_from][:most]

    async def asleep(self, now: float) -> list[Schedule]:
        return await self._read(_ROWS.where(schedules.c.wake > now))

    async def of_owner(self, owner: str) -> list[Schedule]:
        return await self._read(_ROWS.where(schedules.c.owner == owner))

    async def in_channel(self, channel: str) -> list[Schedule]:
        return await self._read(_ROWS.where(schedules.c.channel == channel))

    async def soonest(self, most: int) -> list[Schedule]:
        """Everybody's, with the paused ones last."""
        return await self._read(_ROWS.order_by(schedules.c.wake.is_(None), schedules.c.wake).limit(most))

    async def save_if_unchanged(self, schedule: Schedule) -> bool:
        """False if the stored schedule is gone, or is no longer the version that this one was read from."""
        values = row_of(schedule) | {"version": schedule.version + 1}
        update = schedules.update().where(*_is_same(schedule)).values(values)
        return await self._database.write(lambda connection: connection.execute(update).rowcount == 1)

    async def delete(self, id: str) -> bool:
        delete = schedules.delete().where(schedules.c.id == id)
        return await self._database.write(lambda connection: connection.execute(delete).rowcount == 1)

    async def _read(self, query: Select[*tuple[Any, ...]], **values: float) -> list[Schedule]:
        rows = await self._database.read(lambda connection: connection.execute(query, values).all())
        return [_decode(row) for row in rows]


def _is_same(schedule: Schedule) -> tuple[ColumnElement[bool], ...]:
    return schedules.c.id == schedule.id, schedules.c.version == schedule.version


def row_of(schedule: Schedule) -> dict[str, object]:
    fields = asdict(schedule)
    columns = {"id": schedule.id, "wake": fields.pop("wake"), "version": fields.pop("version")}
    session = schedule.origin if schedule.continues else ""
    found_by = {"owner": schedule.owner.id, "channel": schedule.channel, "session": session}
    return columns | found_by | {"schedule": json.dumps(fields)}


def _decode(row: Row[*tuple[Any, ...]]) -> Schedule:
    fields = json.loads(row.schedule)
    fields |= {"owner": Person(**fields["owner"]), "run": fields["run"] and ScheduledRun(**fields["run"])}
    fields["accounts"] = tuple(fields.get("accounts", ()))
    return Schedule(**fields, wake=row.wake, version=row.version)
