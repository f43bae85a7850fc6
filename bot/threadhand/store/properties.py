"""Single values about the whole deployment."""

import time

from sqlalchemy import Connection, select

from threadhand.store.database.database import Database
from threadhand.store.database.rows import insert_new
from threadhand.store.tables import properties

PROBE_CHARACTERS = 100_000
"""As long as the longest message, by default."""
_RESTORED_AT = "restored-at"


class Properties:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, name: str) -> str | None:
        query = select(properties.c.value).where(properties.c.name == name)
        value: str | None = await self._database.read(lambda connection: connection.scalar(query))
        return value

    async def replace(self, name: str, old: str | None, new: str) -> bool:
        """False, and nothing changes, if the value is no longer `old`."""

        def work(connection: Connection) -> bool:
            if old is None:
                return insert_new(connection, properties, {"name": name, "value": new})
            update = properties.update().where(properties.c.name == name, properties.c.value == old)
            return connection.execute(update.values(value=new)).rowcount == 1

        return await self._database.write(work)

    async def note_restore(self) -> None:
        await self.replace(_RESTORED_AT, await self.get(_RESTORED_AT), str(time.time()))

    async def restored_at(self) -> float:
        """When the database last came from a backup, or 0. What was done until then may be missing from it."""
        return float(await self.get(_RESTORED_AT) or 0)

    async def try_writing(self, name: str) -> None:
        """Commits as much as a long message needs, and keeps nothing. Raises StoreError if that fails."""

        def work(connection: Connection) -> None:
            connection.execute(properties.insert(), {"name": name, "value": "x" * PROBE_CHARACTERS})
            connection.execute(properties.delete().where(properties.c.name == name))

        await self._database.write(work)
