"""aiosqlite, with a third of the trips to its thread."""

import sqlite3
from collections.abc import Callable
from functools import partial
from typing import Any

import aiosqlite


class _Connection(aiosqlite.Connection):
    """SQLAlchemy makes and closes a cursor for each statement. Neither touches the disk, so neither needs the trip."""

    async def _execute(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if fn.__qualname__ in ("Connection.cursor", "Cursor.close"):
            return fn()
        return await super()._execute(fn, *args, **kwargs)  # type: ignore[no-untyped-call]


def connect(file: str | None, lock_seconds: float) -> aiosqlite.Connection:
    opener = partial(sqlite3.connect, file or ":memory:", timeout=lock_seconds, check_same_thread=False)
    connection = _Connection(opener, iter_chunk_size=64)
    # As SQLAlchemy's own would be, so that one left open cannot keep the process alive.
    connection._thread.daemon = True
    return connection
