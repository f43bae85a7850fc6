"""Erases a deleted message, a conversation, or all that one person has left with the bot."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from threadhand.agent.environment.environment import folders_of
from threadhand.errors import Problem
from threadhand.session.events import CommandQueued, Entry, Event, Person, Redacted, Said, SettingChanged, Stopped
from threadhand.session.journal import TEAM, Journals
from threadhand.session.ledger import administration_line
from threadhand.session.redaction import DELETED, attachments_of, blobs_of, redacted, source_of
from threadhand.session.state import State
from threadhand.store.store import SessionRow, Store
from threadhand.views.text import count
from threadhand_tools.folders import Folders
from threadhand_tools.locks import locked, try_lock
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.cleanup import LOCK, unpack

log = logging.getLogger(__name__)

BOT = Person("", "Threadhand")
AT_ONCE = 10
WORKSPACE_SECONDS = 10


@dataclass
class Traces:
    """What one person has left with the bot."""

    person: str
    conversations: list[SessionRow] = field(default_factory=list)
    """Those in which they made the first request."""
    other_threads: list[SessionRow] = field(default_factory=list)
    """Those that hold or quote something that they wrote."""
    messages: set[str] = field(default_factory=set)
    """The keys of their messages in the other threads."""
    belongings: dict[str, int] = field(default_factory=dict)
    """How many they have of each thing that a feature keeps."""

    def lines(self) -> list[str]:
        """Empty if there is nothing."""
        lines = []
        if self.conversations:
            lines.append(f"{count(len(self.conversations), 'conversation')}, with workspaces and unpublished work")
        if self.other_threads:
            messages = count(len(self.messages), "message")
            lines.append(f"{messages}, and what quotes them, in {count(len(self.other_threads), 'other thread')}")
        return lines + [count(number, noun) for noun, number in self.belongings.items() if number]


class Eraser:
    """What is to be erased is first marked in the database, so an erasure that is cut short is finished later."""

    def __init__(self, home: Path, store: Store, journals: Journals) -> None:
        self._home, self._store, self._journals = home, store, journals

    async def erase_message(self, id: str) -> None:
        """From every session, since a new thread is also given the last messages of its channel."""
        if sessions := await self._store.sources.sessions_with(id):
            await self._store.sources.mark_due(id)
            await self.finish(first=sessions)

    async def finish(self, *, first: Sequence[str] = ()) -> int:
        """Erases all that is marked. Returns the number of sessions that failed, which stay marked."""
        failed: set[str] = set()
        # Erasing from one session marks those that quote it.
        while due := {id: each for id, each in (await self._store.sources.due()).items() if id not in failed}:
            batch = sorted(due, key=lambda id: id not in first)[:AT_ONCE]
            outcomes = await asyncio.gather(*(self._redact(id, due[id]) for id in batch), return_exceptions=True)
            for id, error in zip(batch, outcomes, strict=True):
                if error:
                    is_known = isinstance(error, Problem | ToolError | OSError)
                    log.error("Erasing from %s must wait: %r", id, error, exc_info=None if is_known else error)
                    failed.add(id)
        return len(failed)

    async def queue_deletion(self, row: SessionRow, by: Person, why: str, *, only_if_idle: bool) -> bool:
        """The session's runner erases it, since only that can end its processes. Nothing is posted in the thread."""
        journal = await self._journals.open(row.id)
        state = journal.state

        def events() -> list[Event]:
            if only_if_idle and state.seq != row.seq:
                return []
            return [*_stop(state, by), CommandQueued("delete", by, why)]

        if not row.thread.folder:
            return await journal.record(events)
        with try_lock(self._home / "locks" / f"session-{row.id}") as is_closed:
            return is_closed and await journal.record(events)

    async def traces_of(self, person: str) -> Traces:
        traces = Traces(person, belongings=await self._store.belongings.count(person))
        for session in await self._store.sources.sessions_with(person):
            row, entries = await self._store.sessions.get(session), await self._store.log.read(session)
            assert row
            said = {entry.seq: entry.event for entry in entries if isinstance(entry.event, Said)}
            if next((each.author.id for each in said.values() if each.kind == "request"), "") == person:
                traces.conversations.append(row)
            elif changed := await asyncio.to_thread(redacted, entries, [source_of(person)]):
                traces.other_threads.append(row)
                traces.messages.update(said[seq].key or f"{session} {seq}" for seq in changed if seq in said)
                titles = (seq for seq, event in changed.items() if isinstance(event, SettingChanged))
                traces.messages.update(f"{session} {seq}" for seq in titles)
        return traces

    async def stop_requests(self, traces: Traces, by: Person, *, seconds: float) -> None:
        """Waits until their threads show it, since an erased conversation's status and cards can be edited no more."""
        deadline, stopped = time.monotonic() + seconds, []
        for row in traces.conversations:
            journal = await self._journals.open(row.id)
            if journal.state.active and not row.thread.folder:
                await journal.record(partial(_stop, journal.state, by))
                stopped.append(row)
        for row in stopped:
            while time.monotonic() < deadline and not await self._shows_its_end(row):
                await asyncio.sleep(0.1)

    async def _shows_its_end(self, row: SessionRow) -> bool:
        if (await self._journals.open(row.id)).state.has_unhandled_stop:
            return False
        return row.id not in await self._store.sessions.undelivered([row.thread.platform])

    async def forget(self, traces: Traces, by: Person) -> list[SessionRow]:
        """Returns the conversations whose deletion is queued. Raises `Problem` if something else is left."""
        store, person = self._store, traces.person
        await store.ledger.add(TEAM, administration_line("forget", by, person, time.time()))
        await store.belongings.erase(person)
        queued = [
            row for row in traces.conversations if await self.queue_deletion(row, by, "forget", only_if_idle=False)
        ]
        await store.sources.mark_due(person, apart_from=[row.id for row in queued])
        failed = await self.finish()
        await store.log.scrub()
        if failed:
            raise Problem(f"Erasing failed in {count(failed, 'thread')}, and the bot keeps trying. Its log says why.")
        if len(queued) < len(traces.conversations):
            raise Problem("One of their conversations is open in a terminal. Close it there, then try again.")
        return queued

    async def still_there(self, queued: Sequence[SessionRow], *, seconds: float) -> list[str]:
        """Waits for the deletions, which another process may carry out. Returns the sessions that are not erased."""
        deadline, left = time.monotonic() + seconds, []
        for id in (row.id for row in queued):
            while (row := await self._store.sessions.get(id)) and not row.erased:
                if time.monotonic() >= deadline:
                    left.append(id)
                    break
                await asyncio.sleep(0.1)
        return left

    async def _redact(self, session: str, sources: list[str]) -> None:
        row, entries = await self._store.sessions.get(session), await self._store.log.read(session)
        assert row
        changed = await asyncio.to_thread(redacted, entries, sources)
        # The files go first, because afterwards nothing in the log would name them.
        said = [entry.event for entry in entries if entry.seq in changed and isinstance(entry.event, Said)]
        await _remove_attachments(
            folders_of(self._home, row.thread), [n for each in said for n in attachments_of(each)]
        )
        for path in _blobs_dropped(entries, changed):
            (self._home / "blobs" / path).unlink(missing_ok=True)
        journal = await self._journals.open(session)
        state = journal.state

        def events() -> list[Event]:
            redaction = Redacted(tuple(sources), min(changed, default=state.seq))
            if not (request := state.active) or request.stopped_by:
                return [redaction]
            texts = (changed.get(seq, said) for seq, said in request.messages.items())
            has_no_task = all(isinstance(each, Said) and each.text == DELETED for each in texts)
            return [redaction, Stopped(BOT)] if has_no_task else [redaction]

        await journal.record(events)


def _stop(state: State, by: Person) -> list[Event]:
    return [Stopped(by)] if state.active and not state.active.stopped_by else []


def _blobs_dropped(entries: Sequence[Entry], changed: dict[int, Event]) -> set[str]:
    """Equal files share a blob, which stays while another event has it."""
    before = {blob.path for entry in entries for blob in blobs_of(entry.event)}
    return before - {blob.path for entry in entries for blob in blobs_of(changed.get(entry.seq, entry.event))}


async def _remove_attachments(folders: Folders, names: Sequence[str]) -> None:
    if not names or not folders.private.parent.exists():
        return
    async with asyncio.timeout(WORKSPACE_SECONDS) as limit, locked(folders.private / LOCK):
        limit.reschedule(None)
        await unpack(folders)
        for name in names:
            # A command may have put a folder in the file's place.
            with suppress(FileNotFoundError, IsADirectoryError):
                (folders.scratch / name).unlink()
