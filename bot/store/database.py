"""Runs transactions: whole, whatever happens to the caller, and with failures explained."""

import asyncio
import fcntl
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, exc
from sqlalchemy.ext.asyncio import AsyncEngine
from sqlalchemy.util import await_only, greenlet_spawn

from bot.store import schema
from bot.store.engines import LOCK_SECONDS, server_engine, sqlite_engine
from bot.store.failures import StoreError, explain

T = TypeVar("T")
Work = Callable[[Connection], T]
"""Written as plain calls. SQLAlchemy runs it in a greenlet that yields to the event loop at each statement."""

_REPEATABLE = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
_SNAPSHOT = {
    "sqlite": ("BEGIN",),
    "postgresql": (_REPEATABLE, "SET LOCAL idle_in_transaction_session_timeout = 0"),
    "mysql": (_REPEATABLE, "START TRANSACTION WITH CONSISTENT SNAPSHOT"),
}


class Database:
    def __init__(self, url: URL, lock_seconds: float = LOCK_SECONDS) -> None:
        self.is_server = url.get_backend_name() != "sqlite"
        self.file = Path(url.database) if url.database and not self.is_server else None
        self.place = url.set(drivername=url.get_backend_name(), query={}).render_as_string(hide_password=True)
        if not self.is_server:
            self.place = str(self.file or "in memory")
        self._writer = (server_engine if self.is_server else sqlite_engine)(url, lock_seconds)
        self._reader = sqlite_engine(url, lock_seconds) if self.file else self._writer
        self._failures: tuple[type[Exception], ...] = (exc.SQLAlchemyError, OSError)
        if url.get_backend_name() == "postgresql":
            import asyncpg  # type: ignore[import-untyped]

            self._failures += (asyncpg.PostgresError, asyncpg.InterfaceError)
        self._running: set[asyncio.Task[Any]] = set()
        self._closed = False

    async def open(self) -> None:
        try:
            with self.explained():
                await (self._prepare_file(self.file) if self.file else self._migrate())
        except (StoreError, asyncio.CancelledError):
            await self.close()
            raise

    async def close(self) -> None:
        self._closed = True
        if self._running:
            await asyncio.wait(self._running)
        await self._reader.dispose()
        await self._writer.dispose()

    async def read(self, work: Work[T]) -> T:
        return await self._run(self._reader, work, commit=False)

    async def write(self, work: Work[T]) -> T:
        """Commits unless `work` raises or rolls back. Begin with a change: SQLite takes its lock there."""
        return await self._run(self._writer, work, commit=True)

    async def snapshot(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        """A read that sees one moment, however long it takes, and may use another database meanwhile."""

        def frozen(connection: Connection) -> T:
            for statement in _SNAPSHOT[connection.dialect.name]:
                connection.exec_driver_sql(statement)
            return await_only(work(connection))

        return await self.read(frozen)

    async def scrub(self) -> None:
        """Empties SQLite's write-ahead file, which still holds what was just deleted."""
        if self.file:
            await self.write(lambda connection: connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all())

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            raise explain(error, self.place, is_server=self.is_server) from error

    async def _run(self, engine: AsyncEngine, work: Work[T], *, commit: bool) -> T:
        if self._closed:
            raise StoreError("Threadhand is shutting down. Try again once it has started.")

        def transact() -> T:
            with self.explained(), engine.sync_engine.connect() as connection:
                result = work(connection)
                if commit:
                    connection.commit()
                return result

        # A task of its own, because cancelling a driver mid-statement breaks its connection.
        task = asyncio.create_task(greenlet_spawn(transact))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return await asyncio.shield(task)

    async def _prepare_file(self, file: Path) -> None:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Of two processes that switch a new file to WAL at once, SQLite fails one without waiting.
        with file.with_name(f"{file.name}.lock").open("a") as lock:
            await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
            if not file.exists():
                file.touch(mode=0o600)
            # SQLite gives its side files the same mode. A restored backup may have come with a wider one.
            if file.stat().st_mode & 0o077:
                file.chmod(0o600)
            await self._migrate()

    async def _migrate(self) -> None:
        if not await self.write(schema.is_current):
            await self.write(schema.upgrade)
