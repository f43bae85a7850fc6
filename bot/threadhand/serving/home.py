"""Holds the processes of one database to one home, and one home to one gateway.

Every few seconds the gateway writes a new random mark, first into a file in its home and then into the database. A
process shares that home if it finds the database's mark in its own file. Unlike a fixed id, this also tells a copy of
the home from the home itself. A mark that has stopped changing means that no gateway runs, so the home may have moved.
"""

import asyncio
import logging
import os
import secrets
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

from threadhand.errors import Problem
from threadhand.locks import sole_use
from threadhand.store.store import Store, StoreError

log = logging.getLogger(__name__)

MARK_FILE = "home.mark"
MARK_PROPERTY = "home"
MARK_SECONDS = 3
STILL_SECONDS = 10
"""A mark that has not changed for this long belongs to no running gateway."""
CHECK_SECONDS = 1
STANDBY_SECONDS = 0.5


@asynccontextmanager
async def sole_gateway(home: Path, stopping: asyncio.Event, *, standby: bool = False) -> AsyncIterator[None]:
    """With `standby`, waits for the running gateway to end. Check `stopping` afterwards: it ends the wait too."""
    taken = (
        f"threadhand serve is already running on {home}. "
        "Stop it, set another THREADHAND_HOME, or add --standby to take over when it ends."
    )
    with ExitStack() as stack:
        has_waited = False
        while not stopping.is_set():
            try:
                stack.enter_context(sole_use(home / "serve.lock", taken))
            except Problem:
                if not standby:
                    raise
                if not has_waited:
                    log.info("Standing by, because another gateway is running on %s.", home)
                has_waited = True
                await asyncio.sleep(STANDBY_SECONDS)
            else:
                if has_waited:
                    log.info("Taking over, because the other gateway has ended.")
                break
        yield


@asynccontextmanager
async def gateway_home(home: Path, store: Store, stopping: asyncio.Event) -> AsyncIterator[None]:
    """Refuses to run beside a gateway that has another home. Enter it inside `sole_gateway`."""
    if not store.database.is_server:
        # SQLite's file is in the home, so no other home can use it.
        yield
        return
    mark = _HomeMark(home, store)
    current, is_ours = await mark.watch()
    if current and not is_ours:
        log.warning("The home has moved from %s. Workspaces that were not moved with it start afresh.", _place(current))
    await mark.renew(current)

    async def renew() -> None:
        await mark.renew(await store.properties.get(MARK_PROPERTY), only_our_own=True)

    async with _repeating(renew, MARK_SECONDS, stopping):
        yield


@asynccontextmanager
async def worker_home(home: Path, store: Store, stopping: asyncio.Event) -> AsyncIterator[None]:
    """Refuses to run on any home but the gateway's. Before the first gateway has started, any home passes."""
    mark = _HomeMark(home, store)
    current, is_ours = await mark.watch()
    if current and not is_ours:
        raise Problem(f"{mark.refusal(current)} If the home has moved, start threadhand serve on it first.")

    async def check() -> None:
        current, is_ours = await mark.read()
        if current and not is_ours:
            raise mark.refusal(current)

    async with _repeating(check, CHECK_SECONDS, stopping):
        yield


class _HomeMark:
    def __init__(self, home: Path, store: Store) -> None:
        self._home, self._properties = home, store.properties
        self._written: list[str] = []

    def refusal(self, current: str) -> Problem:
        return Problem(
            f"This database belongs to the home {_place(current)}, and {self._home} here is a different folder. "
            "Every process that uses one database needs the same home, not a copy of it: "
            "mount that folder and set THREADHAND_HOME, or give this process its own database_url."
        )

    async def read(self) -> tuple[str | None, bool]:
        """The database's mark, and whether this home has it."""
        current = await self._properties.get(MARK_PROPERTY)
        while current and _token(current) not in await asyncio.to_thread(self._read_file):
            # The gateway may have renewed the mark between the two reads.
            before, current = current, await self._properties.get(MARK_PROPERTY)
            if current == before:
                return current, False
        return current, True

    async def watch(self) -> tuple[str | None, bool]:
        """As `read`, but a mark of another home is watched for a while. Raises if a gateway is renewing it."""
        first, is_ours = await self.read()
        deadline = time.monotonic() + STILL_SECONDS
        current = first
        while current and not is_ours and time.monotonic() < deadline:
            await asyncio.sleep(MARK_SECONDS / 10)
            current, is_ours = await self.read()
            if current and current != first and not is_ours:
                raise self.refusal(current)
        return current, is_ours

    async def renew(self, current: str | None, *, only_our_own: bool = False) -> None:
        if only_our_own and current and _token(current) not in self._written:
            raise self.refusal(current)
        token = secrets.token_hex(16)
        # The file keeps the current token too, since the database has that one until the write below.
        self._written = [_token(current) if current else token, token]
        await asyncio.to_thread(self._write_file)
        if not await self._properties.replace(MARK_PROPERTY, current, f"{token} {socket.gethostname()}:{self._home}"):
            winner, is_ours = await self.read()
            if winner and not is_ours:
                raise self.refusal(winner)

    def _read_file(self) -> list[str]:
        try:
            return (self._home / MARK_FILE).read_text(errors="replace").split()
        except FileNotFoundError:
            return []

    def _write_file(self) -> None:
        """Overwrites the file in place, which needs no free space and never shows a reader an empty file."""
        with open(os.open(self._home / MARK_FILE, os.O_WRONLY | os.O_CREAT, 0o644), "w") as file:
            file.write("\n".join(self._written) + "\n")


def _token(mark: str) -> str:
    return mark.partition(" ")[0]


def _place(mark: str) -> str:
    return mark.partition(" ")[2]


@asynccontextmanager
async def _repeating(
    step: Callable[[], Awaitable[None]], seconds: float, stopping: asyncio.Event
) -> AsyncIterator[None]:
    """A Problem from `step` stops the process, and is raised once it has stopped. An outage only delays `step`."""

    async def repeat() -> None:
        try:
            while True:
                await asyncio.sleep(seconds)
                with suppress(StoreError, OSError):
                    await step()
        except Problem:
            stopping.set()
            raise

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
    if not task.cancelled():
        task.result()
