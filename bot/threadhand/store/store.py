"""The one store, on SQLite, PostgreSQL or MySQL."""

from pathlib import Path

from threadhand.declarations import feature_modules
from threadhand.store.database.database import Database
from threadhand.store.database.engines import locate
from threadhand.store.database.failures import StoreError
from threadhand.store.database.limits import LOCK_SECONDS
from threadhand.store.deliveries import Deliveries, Delivery
from threadhand.store.ledger import Ledger
from threadhand.store.log import StoredLog
from threadhand.store.properties import Properties
from threadhand.store.sessions import SessionRow, Sessions

__all__ = ["Delivery", "SessionRow", "Store", "StoreError", "open_store"]


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.log = StoredLog(database, [each.index for each in feature_modules("store") if hasattr(each, "index")])
        self.sessions = Sessions(database)
        self.deliveries = Deliveries(database)
        self.ledger = Ledger(database)
        self.properties = Properties(database)

    async def close(self) -> None:
        """Waits for the transactions under way."""
        await self.log.settled()
        await self.database.close()


async def open_store(home: Path, url: str | None, *, lock_seconds: float = LOCK_SECONDS) -> Store:
    """With no URL, SQLite in the home. Creates or upgrades the tables."""
    database = Database(locate(home, url), lock_seconds)
    await database.open()
    return Store(database)
