"""Which sessions hold text from a source, and which of them have yet to erase it. See `session/redaction.py`."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Connection, Update, select, true

from threadhand.session.events import Event
from threadhand.session.redaction import source_of, sources_of
from threadhand.store.database.database import Database
from threadhand.store.database.rows import insert_missing
from threadhand.store.tables import sources


class Sources:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def sessions_with(self, id: str) -> list[str]:
        query = select(sources.c.session).where(sources.c.source == source_of(id))
        return await self._database.read(lambda connection: list(connection.scalars(query)))

    async def mark_due(self, id: str, *, apart_from: Collection[str] = ()) -> None:
        def work(connection: Connection) -> None:
            connection.execute(marking_due(id))
            for session in apart_from:
                connection.execute(marking_due(id).where(sources.c.session == session).values(due=False))

        await self._database.write(work)

    async def due(self) -> dict[str, list[str]]:
        """By session."""
        query = select(sources.c.session, sources.c.source).where(sources.c.due == true())
        found = defaultdict(list)
        for session, source in await self._database.read(lambda connection: connection.execute(query).all()):
            found[session].append(source)
        return found


def marking_due(id: str) -> Update:
    return sources.update().where(sources.c.source == source_of(id)).values(due=True)


def add_sources(connection: Connection, session: str, event: Event) -> None:
    if found := sources_of(event):
        insert_missing(connection, sources, [{"session": session, "source": each, "due": False} for each in found])


def remove_sources(connection: Connection, session: str, erased: Collection[str]) -> None:
    connection.execute(sources.delete().where(sources.c.session == session, sources.c.source.in_(erased)))
