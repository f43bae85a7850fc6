"""Runs SQLite transactions on one aiosqlite connection."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from sqlalchemy import Connection, exc
from sqlalchemy.ext.asyncio import AsyncEngine
from sqlalchemy.util import await_only, greenlet_spawn

from threadhand.store.database import limits

T = TypeVar("T")


class SqliteQueue:
    """Transactions take turns in the order of their arrival, because SQLite's own wait for a lock is unfair."""

    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine
        self._turn = asyncio.Lock()
        # The connection stays checked out, since each return to the pool costs a trip to aiosqlite's thread.
        self._connection: Connection | None = None

    def run(self, work: Callable[[Connection], T], *, commit: bool) -> asyncio.Future[T]:
        return asyncio.create_task(self._run_in_turn(work, commit))

    def hold(self, work: Callable[[Connection], Awaitable[T]], *, commit: bool) -> asyncio.Future[T]:
        return self.run(lambda connection: await_only(work(connection)), commit=commit)

    async def close(self) -> None:
        async with self._turn:
            if self._connection is not None:
                await greenlet_spawn(self._connection.close)
            await self._engine.dispose()

    async def _run_in_turn(self, work: Callable[[Connection], T], commit: bool) -> T:
        try:
            async with asyncio.timeout(limits.QUEUE_SECONDS):
                await self._turn.acquire()
        except TimeoutError:
            raise exc.TimeoutError from None
        try:
            return await greenlet_spawn(self._transact, work, commit)
        finally:
            self._turn.release()

    def _transact(self, work: Callable[[Connection], T], commit: bool) -> T:
        if self._connection is None:
            self._connection = self._engine.sync_engine.connect()
        try:
            result = work(self._connection)
            if commit:
                self._connection.commit()
            return result
        finally:
            self._connection.rollback()
