"""Locking and removing folders."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from threadhand_tools.locks import locked
from threadhand_tools.workspace.git.programs import Failed, output_of, outside

LEASE_SECONDS = 30.0


def process_name() -> str:
    return f"{socket.gethostname()}-{os.getpid()}"


@asynccontextmanager
async def leased(path: Path) -> AsyncIterator[Callable[[], bool]]:
    """A lock for long work, which a waiter breaks once its holder has frozen. Gives a test of "still held"."""
    breaking = asyncio.create_task(_break_when_abandoned(path))
    try:
        async with locked(path):
            breaking.cancel()
            with path.open("a") as file:
                renewing = asyncio.create_task(_renew(file.fileno()))
                try:
                    yield lambda: os.fstat(file.fileno()).st_nlink > 0
                finally:
                    renewing.cancel()
    finally:
        breaking.cancel()


async def _renew(descriptor: int) -> None:
    while True:
        os.utime(descriptor)
        await asyncio.sleep(LEASE_SECONDS / 10)


async def _break_when_abandoned(path: Path) -> None:
    while True:
        renewed = last_change(path)
        await asyncio.sleep(LEASE_SECONDS)
        if last_change(path) == renewed:
            path.unlink(missing_ok=True)


def last_change(path: Path) -> int:
    """In nanoseconds. 0 if the path is missing."""
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return 0


async def remove(folder: Path) -> None:
    """Unlike shutil.rmtree, rm takes any depth and can be cancelled."""
    if not os.path.lexists(folder):
        return
    try:
        await output_of(outside("rm", "-rf", folder))
    except Failed:
        # Some folders are read-only, such as Go's module cache.
        with suppress(Failed):
            await output_of(outside("chmod", "-R", "u+rwX", folder))
        await output_of(outside("rm", "-rf", folder))
