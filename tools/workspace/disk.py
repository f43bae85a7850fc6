"""Locking and removing folders."""

import asyncio
import fcntl
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from tools.workspace.programs import Failed, output_of, outside


def process_name() -> str:
    return f"{socket.gethostname()}-{os.getpid()}"


@asynccontextmanager
async def locked(path: Path) -> AsyncIterator[None]:
    """Keeps out other tasks and other processes. A crash releases it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        # Opened anew each time, since the lock of a frozen holder is broken by removing its file.
        with path.open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                await asyncio.sleep(0.02)
                continue
            yield
            return


async def remove(folder: Path) -> None:
    """Unlike shutil.rmtree, rm takes any depth and can be cancelled."""
    if not os.path.lexists(folder):
        return
    try:
        await output_of(outside("rm", "-rf", folder))
    except Failed:
        # Go's module cache, for one, is read-only.
        with suppress(Failed):
            await output_of(outside("chmod", "-R", "u+rwX", folder))
        await output_of(outside("rm", "-rf", folder))
