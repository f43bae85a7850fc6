"""A cursor that goes to aiosqlite's thread once for a statement, and once more if there are rows.

SQLAlchemy's own also goes there to open and to close, and each trip costs more than a small write.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, cast

import aiosqlite
from sqlalchemy.dialects.sqlite.aiosqlite import SQLiteExecutionContext_aiosqlite
from sqlalchemy.engine.interfaces import DBAPICursor
from sqlalchemy.util import await_only


class Cursor:
    """What SQLAlchemy uses of a PEP 249 cursor. Each statement runs to its end, so nothing is left to close."""

    def __init__(self, driver: aiosqlite.Connection) -> None:
        self._driver = driver
        self._rows: Iterator[Any] = iter(())

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> None:
        self._finish(await_only(self._driver.execute(statement, parameters)))

    def executemany(self, statement: str, parameters: Sequence[Sequence[Any]]) -> None:
        self._finish(await_only(self._driver.executemany(statement, parameters)))

    def _finish(self, cursor: aiosqlite.Cursor) -> None:
        self._rows = iter(await_only(cursor.fetchall()) if cursor.description else ())
        self.description, self.rowcount, self.lastrowid = cursor.description, cursor.rowcount, cursor.lastrowid

    def fetchone(self) -> Any:
        return next(self._rows, None)

    def fetchmany(self, size: int = 1) -> list[Any]:
        return list(islice(self._rows, size))

    def fetchall(self) -> list[Any]:
        return list(self._rows)

    def close(self) -> None:
        self._rows = iter(())


class ExecutionContext(SQLiteExecutionContext_aiosqlite):
    """A result that is read in portions keeps SQLAlchemy's cursor."""

    def create_default_cursor(self) -> DBAPICursor:
        driver = cast(aiosqlite.Connection, self.root_connection.connection.driver_connection)
        return cast(DBAPICursor, Cursor(driver))
