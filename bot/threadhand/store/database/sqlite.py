"""Runs SQLite transactions in a thread, so that a whole transaction costs one trip from the event loop."""

import asyncio
import sqlite3
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from sqlalchemy import Connection, Engine, exc

from threadhand.store.database import limits

T = TypeVar("T")

_PRAGMAS = (
    "page_size = 8192",  # With the default, two results of 2 KB do not share a page.
    "journal_mode = WAL",
    "synchronous = FULL",  # After a power cut too, a call that started is known to have started.
    "secure_delete = ON",
    "journal_size_limit = 8388608",
)


def connect(file: str | None, lock_seconds: float) -> sqlite3.Connection:
    # `SqliteThread.hold` lends the connection to the event loop's thread.
    connection = sqlite3.connect(file or ":memory:", timeout=lock_seconds, check_same_thread=False)
    try:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


class SqliteThread:
    """One connection in one thread. Callers queue for it, because SQLite's own wait for a lock polls and is unfair."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._connection: Connection | None = None

    def run(self, work: Callable[[Connection], T], *, commit: bool) -> asyncio.Future[T]:
        deadline = time.monotonic() + limits.QUEUE_SECONDS
        return asyncio.get_running_loop().run_in_executor(self._thread, self._transact, work, commit, deadline)

    def hold(self, work: Callable[[Connection], Awaitable[T]], *, commit: bool) -> asyncio.Future[T]:
        """Runs `work` on the event loop, while the thread waits and keeps the transaction open."""
        loop = asyncio.get_running_loop()

        async def on_loop(connection: Connection) -> T:
            return await work(connection)

        def in_thread(connection: Connection) -> T:
            return asyncio.run_coroutine_threadsafe(on_loop(connection), loop).result()

        return self.run(in_thread, commit=commit)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._disconnect)
        self._thread.shutdown(wait=False)

    def _transact(self, work: Callable[[Connection], T], commit: bool, deadline: float) -> T:
        if time.monotonic() > deadline:
            raise exc.TimeoutError
        if self._connection is None:
            self._connection = self._engine.connect()
        try:
            result = work(self._connection)
            if commit:
                self._connection.commit()
            return result
        finally:
            self._connection.rollback()

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._engine.dispose()
