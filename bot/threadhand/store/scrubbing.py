"""Takes deleted text out of SQLite's files.

`secure_delete` overwrites a deleted row. It misses the words in a text index, the write-ahead file, and the rare copy
that a row leaves in a page's unused space when it moves to another page. Only `VACUUM` removes that.
"""

import asyncio
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from sqlalchemy import Connection, select

from threadhand.store.database.database import Database
from threadhand.store.database.rows import insert_new
from threadhand.store.tables import properties

MAX_QUICK_VACUUM_BYTES = 20_000_000
"""Every write waits during a `VACUUM`, so a larger file has one only at a quiet moment."""
_INDEXES_DUE, _VACUUM_DUE = "index-rewrite-due", "vacuum-due"


def mark_for_scrubbing(connection: Connection) -> None:
    """In the transaction that deletes, so that a scrub which a crash prevents is made up for."""
    for name in (_INDEXES_DUE, _VACUUM_DUE) if connection.dialect.name == "sqlite" else ():
        insert_new(connection, properties, {"name": name, "value": ""})


class Scrubber:
    def __init__(self, database: Database, rewrite_indexes: Sequence[Callable[[Connection], None]]) -> None:
        self._database, self._rewrite_indexes = database, rewrite_indexes
        self._turn = asyncio.Lock()

    async def scrub(self, *, is_quiet: bool = False) -> None:
        """Erasures that come together share the work."""
        if not (file := self._database.file):
            return
        async with self._turn:
            await self._database.write(self._rewrite)
            await self._database.scrub()
            if _may_vacuum(file, is_quiet) and await self._database.write(_vacuum):
                await self._database.scrub()

    def _rewrite(self, connection: Connection) -> None:
        if connection.execute(properties.delete().where(properties.c.name == _INDEXES_DUE)).rowcount:
            for rewrite in self._rewrite_indexes:
                rewrite(connection)


def _may_vacuum(file: Path, is_quiet: bool) -> bool:
    size = file.stat().st_size
    # `VACUUM` writes the database twice over: to a temporary file, and to the write-ahead file.
    return (is_quiet or size <= MAX_QUICK_VACUUM_BYTES) and shutil.disk_usage(file).free > 3 * size


def _vacuum(connection: Connection) -> bool:
    due = set(connection.scalars(select(properties.c.name).where(properties.c.name.in_((_INDEXES_DUE, _VACUUM_DUE)))))
    # With the indexes due as well, another erasure has just come, and its own scrub follows.
    if due != {_VACUUM_DUE}:
        return False
    connection.exec_driver_sql("VACUUM")
    connection.execute(properties.delete().where(properties.c.name == _VACUUM_DUE))
    return True
