"""Hints between a cluster's processes, over PostgreSQL's LISTEN and NOTIFY. Any of them may be lost."""

import asyncio
import json
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal

from sqlalchemy.ext.asyncio import AsyncEngine

from threadhand.agent.progress import Progress
from threadhand.store.database.engines import locate, server_engine
from threadhand.store.database.limits import LOCK_SECONDS, SILENT_SECONDS
from threadhand_tools.backoff import Backoff

log = logging.getLogger(__name__)

Side = Literal["gateway", "workers"]

BATCH_SECONDS = 0.05
QUIET_SECONDS = 5
"""After so long with nothing to send, an empty batch is sent to check the connection."""
PAYLOAD_BYTES = 7_900
"""NOTIFY takes less than 8,000."""
PIECE_CHARACTERS = 600
"""JSON spends up to 12 bytes on a character."""
STREAMED_CHARACTERS = 3 * PIECE_CHARACTERS
_NOTIFY = "SELECT pg_notify($1, payload) FROM unnest($2::text[]) AS payload"


class PgNotify:
    def __init__(self, home: Path, url: str, side: Side, receive: Callable[[str, Progress | None], None]) -> None:
        self._url, self._receive = locate(home, url), receive
        self._ours = f"threadhand_{side}"
        self._theirs = "threadhand_workers" if side == "gateway" else "threadhand_gateway"
        self._changed: set[str] = set()
        self._progress: dict[str, dict[tuple[str, str], str]] = {}
        self._due = asyncio.Event()
        self.listening = False

    def changed(self, session: str) -> None:
        if self.listening:
            self._changed.add(session)
            self._due.set()

    def report(self, session: str, progress: Progress) -> None:
        """Merges the progress with what is still unsent, so that a session's share of a batch is bounded."""
        if not self.listening:
            return
        unsent, key = self._progress.setdefault(session, {}), (progress.kind, progress.call)
        match progress.kind:
            case "restart":
                unsent.clear()
                unsent[key] = progress.text[:PIECE_CHARACTERS]
            case "output":
                unsent[key] = progress.text[-PIECE_CHARACTERS:]
            case "text" | "thinking":
                unsent[key] = (unsent.get(key, "") + progress.text)[-STREAMED_CHARACTERS:]
        self._due.set()

    async def run(self) -> None:
        """Runs until cancelled, and connects again after each failure."""
        engine = server_engine(self._url, LOCK_SECONDS)
        backoff = Backoff(first=1, longest=4)
        try:
            while True:
                try:
                    await self._use_connection(engine)
                except Exception as error:
                    if self.listening:
                        log.warning("Live status waits for the database (%s).", type(error).__name__)
                        backoff.reset()
                self.listening = False
                await asyncio.sleep(backoff.next_delay())
        finally:
            self.listening = False
            await engine.dispose()

    async def _use_connection(self, engine: AsyncEngine) -> None:
        async with asyncio.timeout(SILENT_SECONDS):
            pooled = await engine.connect()
        connection: Any = (await pooled.get_raw_connection()).driver_connection
        try:
            await self._exchange(connection)
        finally:
            connection.terminate()
            await pooled.invalidate()
            await pooled.close()

    async def _exchange(self, connection: Any) -> None:
        async with asyncio.timeout(SILENT_SECONDS):
            await connection.add_listener(self._ours, self._hear)
        connection.add_termination_listener(lambda connection: self._due.set())
        self.listening = True
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(QUIET_SECONDS):
                    await self._due.wait()
            self._due.clear()
            await connection.execute(_NOTIFY, self._theirs, list(_payloads(self._take())), timeout=LOCK_SECONDS)
            await asyncio.sleep(BATCH_SECONDS)

    def _take(self) -> Iterator[list[str]]:
        changed, progress = self._changed, self._progress
        self._changed, self._progress = set(), {}
        yield from ([session] for session in changed)
        for session, unsent in progress.items():
            for (kind, call), text in unsent.items():
                for start in range(0, len(text) or 1, PIECE_CHARACTERS):
                    yield [session, kind, text[start : start + PIECE_CHARACTERS], call]

    def _hear(self, connection: object, pid: int, channel: str, payload: str) -> None:
        for session, *progress in json.loads(payload)[1:]:
            self._receive(session, Progress(*progress) if progress else None)


def _payloads(hints: Iterable[list[str]]) -> Iterator[str]:
    # Numbered, because PostgreSQL delivers a transaction's equal payloads once.
    numbers, body = count(), ""
    for hint in map(json.dumps, hints):
        if len(body) + len(hint) > PAYLOAD_BYTES:
            yield f"[{next(numbers)}{body}]"
            body = ""
        body += f",{hint}"
    if body:
        yield f"[{next(numbers)}{body}]"
