"""Locks that keep out other tasks and other processes. The system frees one when its holder dies."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

RETRY_SECONDS = 0.02


@contextmanager
def try_lock(path: Path, *, block: bool = False) -> Iterator[bool]:
    """Gives whether the lock was taken. `path` is a folder, or a file that is made if it is missing."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
    # NFS locks only a file that is open for writing.
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX if block else fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_taken = True
        except BlockingIOError:
            is_taken = False
        yield is_taken
    finally:
        os.close(descriptor)


@asynccontextmanager
async def locked(path: Path) -> AsyncIterator[None]:
    """Waits for the lock without holding up the event loop."""
    while True:
        # Each try opens the path again, because a frozen holder's lock is broken by removing the file.
        with try_lock(path) as is_taken:
            if is_taken:
                yield
                return
        await asyncio.sleep(RETRY_SECONDS)


@asynccontextmanager
async def locked_within(path: Path, seconds: float, too_late: Exception) -> AsyncIterator[None]:
    """For a lock whose holder may be frozen. Only the wait is limited."""
    async with AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(seconds):
                await stack.enter_async_context(locked(path))
        except TimeoutError:
            raise too_late from None
        yield
