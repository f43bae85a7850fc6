"""The one store, on SQLite, PostgreSQL or MySQL."""

import logging
import stat
from pathlib import Path
from typing import Any

from threadhand.declarations import feature_modules
from threadhand.store.accounts import OWNERS, StoredAccounts
from threadhand.store.belongings import Belongings
from threadhand.store.database.database import Database
from threadhand.store.database.engines import locate
from threadhand.store.database.failures import StoreError
from threadhand.store.database.limits import LOCK_SECONDS
from threadhand.store.deliveries import Deliveries, Delivery
from threadhand.store.ledger import Ledger
from threadhand.store.log import StoredLog
from threadhand.store.properties import Properties
from threadhand.store.scrubbing import Scrubber
from threadhand.store.sessions import SessionRow, Sessions
from threadhand.store.sources import Sources

__all__ = ["Delivery", "SessionRow", "Store", "StoreError", "open_store"]

log = logging.getLogger(__name__)


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.log = StoredLog(database, _parts("index"), Scrubber(database, _parts("rewrite_index")))
        self.sessions = Sessions(database, _parts("AWAITED_SESSIONS"))
        self.sources = Sources(database)
        self.belongings = Belongings(database, dict(_parts("BELONGINGS")) | OWNERS)
        self.accounts = StoredAccounts(database)
        self.deliveries = Deliveries(database)
        self.ledger = Ledger(database)
        self.properties = Properties(database)

    async def close(self) -> None:
        """Waits for the transactions under way."""
        await self.log.settled()
        await self.database.close()


def _parts(name: str) -> list[Any]:
    """What has this name in each feature's `store.py`. `declarations.py` lists the names."""
    return [getattr(module, name) for module in feature_modules("store") if hasattr(module, name)]


def make_private(home: Path) -> None:
    """A home made with `mkdir` would let other users read its workspaces. A shared folder, like /tmp, stays."""
    if home.is_dir() and (mode := home.stat().st_mode) & 0o077 and not mode & stat.S_ISVTX:
        try:
            home.chmod(stat.S_IMODE(mode) & ~0o077)
        except OSError as error:
            log.warning("Other users can open %s (%s). Have its owner run: chmod 700 %s", home, error.strerror, home)


async def open_store(home: Path, url: str | None, *, lock_seconds: float = LOCK_SECONDS) -> Store:
    """With no URL, SQLite in the home. Creates or upgrades the tables."""
    make_private(home)
    database = Database(locate(home, url), lock_seconds)
    await database.open()
    return Store(database)
