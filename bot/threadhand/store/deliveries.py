"""Which chat message shows which view."""

from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, select

from threadhand.store.database.database import Database
from threadhand.store.database.rows import insert_new
from threadhand.store.tables import deliveries

_LOAD = select(*deliveries.c["key", "message_id", "digest", "since"]).where(
    deliveries.c.session == bindparam("session")
)
_UPDATE = deliveries.update().where(deliveries.c.session == bindparam("of"), deliveries.c["key"] == bindparam("view"))


@dataclass(frozen=True)
class Delivery:
    key: str
    message_id: str
    """Empty: a post was about to be made, and may have been."""
    digest: str
    since: float


class Deliveries:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def load(self, session: str) -> dict[str, Delivery]:
        rows = await self._database.read(lambda connection: connection.execute(_LOAD, {"session": session}).all())
        return {row.key: Delivery(*row) for row in rows}

    async def save(self, session: str, delivery: Delivery) -> None:
        def work(connection: Connection) -> None:
            if not insert_new(connection, deliveries, {"session": session, **vars(delivery)}):
                connection.execute(_UPDATE, {"of": session, "view": delivery.key, **vars(delivery)})

        await self._database.write(work)
