"""Ends the abandoned PostgreSQL transactions that the server's own time limit misses.

That limit covers idle transactions. A connection that goes silent halfway through sending a statement counts as
active, and would keep its locks for as long as its socket stays open.
"""

import asyncio
import logging
from typing import Any

from sqlalchemy import URL

from threadhand.store.database import limits
from threadhand.store.database.abandoned import APPLICATION_NAME
from threadhand.store.database.engines import server_engine

log = logging.getLogger(__name__)

LOOK_EVERY_SECONDS = 1

_END_BLOCKERS = """
    SELECT pid, pg_terminate_backend(pid) AS ended FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND application_name = $1
        AND wait_event IN ('ClientRead', 'ClientWrite') AND state_change < now() - make_interval(secs => $2)
        AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event_type = 'Lock')
"""


class Unblocker:
    """Ends silent connections that hold a lock, for as long as one of this process's transactions is slow.

    It has a connection of its own, since blocked transactions may have used up the pool.
    """

    def __init__(self, url: URL, failures: tuple[type[Exception], ...]) -> None:
        self._engine = server_engine(url, limits.LOCK_SECONDS)
        self._failures = failures
        self._slow: set[asyncio.Future[Any]] = set()
        self._task: asyncio.Task[None] | None = None

    def watch(self, transaction: asyncio.Future[Any]) -> None:
        timer = asyncio.get_running_loop().call_later(LOOK_EVERY_SECONDS, self._on_slow, transaction)
        transaction.add_done_callback(lambda _: timer.cancel())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        await self._engine.dispose()

    def _on_slow(self, transaction: asyncio.Future[Any]) -> None:
        self._slow.add(transaction)
        transaction.add_done_callback(self._slow.discard)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        has_warned = False
        while self._slow:
            try:
                await self._use_connection()
            except self._failures as error:
                if not has_warned:
                    cause = str(error).partition("\n")[0] or "no answer"
                    log.warning("The database is slow, and could not be checked for abandoned locks: %s", cause)
                    has_warned = True
                await asyncio.sleep(LOOK_EVERY_SECONDS)

    async def _use_connection(self) -> None:
        pooled = await self._engine.connect()
        connection: Any = (await pooled.get_raw_connection()).driver_connection
        try:
            await self._end_blockers(connection)
        finally:
            connection.terminate()
            await pooled.invalidate()
            await pooled.close()

    async def _end_blockers(self, connection: Any) -> None:
        # A user whose default role is another one could not see or end its own connections in that role.
        await connection.execute("SET ROLE NONE", timeout=limits.CONNECT_SECONDS)
        while self._slow:
            seconds = limits.ABANDONED_SECONDS
            for row in await connection.fetch(_END_BLOCKERS, APPLICATION_NAME, seconds, timeout=limits.CONNECT_SECONDS):
                if row["ended"]:
                    log.warning("Ended the database connection %s, which had gone silent holding a lock.", row["pid"])
            await asyncio.sleep(LOOK_EVERY_SECONDS)
