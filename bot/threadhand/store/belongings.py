"""What features keep for a person, whether those features are on or off."""

from collections.abc import Mapping

from sqlalchemy import Column, Connection, func, select

from threadhand.store.database.database import Database
from threadhand.store.ledger_contents import erase_contents
from threadhand.store.tables import ledger, sessions


class Belongings:
    def __init__(self, database: Database, owners: Mapping[str, Column[str]]) -> None:
        """`owners` has, by the noun for one row, the column that says whose it is."""
        self._database, self._owners = database, owners

    async def count(self, person: str) -> dict[str, int]:
        queries = {noun: select(func.count()).where(owner == person) for noun, owner in self._owners.items()}
        return await self._database.read(
            lambda connection: {noun: connection.scalar(query) or 0 for noun, query in queries.items()}
        )

    async def erase(self, person: str) -> None:
        def work(connection: Connection) -> None:
            for owner in self._owners.values():
                connection.execute(owner.table.delete().where(owner == person))
            # Before schema 0006, deleting a conversation left its calls' arguments.
            is_erased = select(sessions.c.erased).where(sessions.c.id == ledger.c.session).scalar_subquery()
            erase_contents(connection, ledger.c.asker == person, is_erased)

        await self._database.write(work)
