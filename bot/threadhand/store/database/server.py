"""Runs transactions on PostgreSQL or MySQL, and gives up on a connection that has gone silent."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from sqlalchemy import Connection
from sqlalchemy.ext.asyncio import AsyncEngine
from sqlalchemy.util import await_only, greenlet_spawn

from threadhand.store.database import limits

T = TypeVar("T")


class ServerPool:
    """SQLAlchemy runs each transaction in a greenlet that yields to the event loop at every statement."""

    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine

    def run(self, work: Callable[[Connection], T], *, commit: bool) -> asyncio.Future[T]:
        return asyncio.create_task(greenlet_spawn(self._transact, work, commit, limits.SILENT_SECONDS, tries=2))

    def hold(self, work: Callable[[Connection], Awaitable[T]], *, commit: bool) -> asyncio.Future[T]:
        def in_greenlet(connection: Connection) -> T:
            return await_only(work(connection))

        return asyncio.create_task(greenlet_spawn(self._transact, in_greenlet, commit, limits.HOLD_SECONDS, tries=1))

    async def close(self) -> None:
        await self._engine.dispose()

    def _transact(self, work: Callable[[Connection], T], commit: bool, seconds: float, *, tries: int) -> T:
        """A connection that was lost before the commit has stored nothing, so `work` is repeated on a new one."""
        with self._engine.sync_engine.connect() as connection:
            is_committing = False
            try:
                with _closed_after(seconds, connection):
                    result = work(connection)
                    if commit:
                        is_committing = True
                        connection.commit()
                    else:
                        connection.rollback()
                    return result
            except Exception:
                if is_committing or tries == 1 or not connection.invalidated:
                    raise
        return self._transact(work, commit, seconds, tries=tries - 1)


@contextmanager
def _closed_after(seconds: float, connection: Connection) -> Iterator[None]:
    """Closes the socket rather than cancelling: a driver that is cancelled first waits for the server to confirm."""
    driver: Any = connection.connection.driver_connection
    close_socket = driver.terminate if connection.dialect.name == "postgresql" else driver.close
    timed_out = False

    def give_up() -> None:
        nonlocal timed_out
        timed_out = True
        close_socket()

    timer = asyncio.get_running_loop().call_later(seconds, give_up)
    try:
        try:
            yield
        except Exception:
            if not (timed_out or connection.invalidated):
                # Here, so that the rollback is under the time limit too.
                connection.rollback()
            raise
    except (Exception, asyncio.CancelledError) as error:
        if not timed_out:
            raise
        connection.invalidate()
        raise TimeoutError(f"it did not answer within {seconds:g} s") from error
    finally:
        timer.cancel()
