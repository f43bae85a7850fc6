"""Runs transactions: whole, whatever happens to the caller, and with failures explained."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, exc
from sqlalchemy.util import await_only, greenlet_spawn

from threadhand.store.database import abandoned, limits, schema
from threadhand.store.database.engines import server_engine, sqlite_engine
from threadhand.store.database.failures import StoreError, explain
from threadhand.store.database.server import ServerPool
from threadhand.store.database.sqlite import SqliteQueue
from threadhand.store.database.unblocker import Unblocker
from threadhand_tools.locks import locked

T = TypeVar("T")
Work = Callable[[Connection], T]
"""One transaction, as plain calls. It runs on the event loop, and twice if a connection is lost."""

_REPEATABLE = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
_SNAPSHOT = {
    "sqlite": ("BEGIN",),
    "postgresql": (_REPEATABLE,),
    "mysql": (_REPEATABLE, "START TRANSACTION WITH CONSISTENT SNAPSHOT"),
}


def in_thread(function: Callable[..., T], *arguments: object) -> T:
    """For a `Work` that has much to compute, so that the event loop goes on meanwhile."""
    return await_only(asyncio.to_thread(function, *arguments))


class Database:
    def __init__(self, url: URL, lock_seconds: float = limits.LOCK_SECONDS) -> None:
        self.is_server = url.get_backend_name() != "sqlite"
        self.file = Path(url.database) if url.database and not self.is_server else None
        self._writer: ServerPool | SqliteQueue
        self._reader: ServerPool | SqliteQueue
        if self.is_server:
            self.place = url.set(drivername=url.get_backend_name(), query={}).render_as_string(hide_password=True)
            self._writer = self._reader = ServerPool(server_engine(url, lock_seconds))
        elif self.file:
            self.place = str(self.file)
            self._writer = SqliteQueue(sqlite_engine(url, lock_seconds))
            self._reader = SqliteQueue(sqlite_engine(url, lock_seconds))
        else:
            self.place = "in memory"
            self._writer = self._reader = SqliteQueue(sqlite_engine(url, lock_seconds))
        self._failures: tuple[type[Exception], ...] = (exc.SQLAlchemyError, OSError)
        self._unblocker: Unblocker | None = None
        if url.get_backend_name() == "postgresql":
            import asyncpg  # type: ignore[import-untyped]

            self._failures += (asyncpg.PostgresError, asyncpg.InterfaceError)
            self._unblocker = Unblocker(url, self._failures)
        self._running: set[asyncio.Future[Any]] = set()
        self._closed = False

    async def open(self) -> None:
        try:
            with self.explained():
                await (self._prepare_file(self.file) if self.file else self._migrate())
        except (StoreError, asyncio.CancelledError):
            await self.close()
            raise

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        if self._running:
            await asyncio.wait(self._running, timeout=limits.TOTAL_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(limits.CONNECT_SECONDS if self.is_server else None):
                if self._unblocker:
                    await self._unblocker.close()
                if self._reader is not self._writer:
                    await self._reader.close()
                await self._writer.close()

    async def read(self, work: Work[T]) -> T:
        self._require_open()
        return await self._wait_for(self._reader.run(work, commit=False), limits.TOTAL_SECONDS)

    async def write(self, work: Work[T]) -> T:
        """Commits unless `work` raises or rolls back. Begin with a change: SQLite takes its lock there."""
        self._require_open()
        return await self._wait_for(self._writer.run(work, commit=True), limits.TOTAL_SECONDS)

    async def snapshot(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        """A long read that sees one moment, and may use another database meanwhile. See `long_write`."""

        async def frozen(connection: Connection) -> T:
            for statement in _SNAPSHOT[connection.dialect.name]:
                await greenlet_spawn(connection.exec_driver_sql, statement)
            await greenlet_spawn(abandoned.allow_pauses, connection)
            return await work(connection)

        self._require_open()
        return await self._wait_for(self._reader.hold(frozen, commit=False), limits.HOLD_SECONDS)

    async def long_write(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        """A write that stays open while `work` awaits. `work` uses the connection through `greenlet_spawn`."""

        async def patient(connection: Connection) -> T:
            await greenlet_spawn(abandoned.allow_pauses, connection)
            return await work(connection)

        self._require_open()
        return await self._wait_for(self._writer.hold(patient, commit=True), limits.HOLD_SECONDS)

    async def scrub(self) -> None:
        """Empties SQLite's write-ahead file, which still holds what was deleted, unless a long read is under way."""

        def work(connection: Connection) -> None:
            # Every write waits behind this, so it must not wait for a reader for as long as for a lock.
            usual = connection.exec_driver_sql("PRAGMA busy_timeout").scalar()
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {limits.CHECKPOINT_SECONDS * 1000:.0f}")
            try:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {usual}")

        if self.file:
            await self.write(work)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            raise explain(error, self.place, is_server=self.is_server) from error

    def _require_open(self) -> None:
        if self._closed:
            raise StoreError("Threadhand is shutting down. Try again once it has started.")

    async def _wait_for(self, transaction: asyncio.Future[T], seconds: float) -> T:
        self._running.add(transaction)
        transaction.add_done_callback(self._forget)
        if self._unblocker:
            self._unblocker.watch(transaction)
        with self.explained():
            async with asyncio.timeout(seconds):
                # Shielded, because cancelling a driver in the middle of a statement breaks its connection.
                return await asyncio.shield(transaction)

    def _forget(self, transaction: asyncio.Future[Any]) -> None:
        self._running.discard(transaction)
        if not transaction.cancelled():
            # Marks a failure as seen. Otherwise asyncio logs a traceback when the caller has stopped waiting.
            transaction.exception()

    async def _prepare_file(self, file: Path) -> None:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Of two processes that switch a new file to WAL at once, SQLite fails one without waiting.
        async with asyncio.timeout(limits.HOLD_SECONDS), locked(file.with_name(f"{file.name}.lock")):
            if not file.exists():
                file.touch(mode=0o600)
            # SQLite gives its side files the same mode. A restored backup may have come with a wider mode.
            if file.stat().st_mode & 0o077:
                file.chmod(0o600)
            await self._migrate()

    async def _migrate(self) -> None:
        if not await self.write(schema.is_current):
            await self.long_write(lambda connection: greenlet_spawn(schema.upgrade, connection))
