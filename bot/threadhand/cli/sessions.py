"""`threadhand sessions`."""

import asyncio
import errno
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, aclosing, contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from textwrap import indent

from threadhand.cli.output import agrees, complain, is_interactive, say, table
from threadhand.cli.records import opened
from threadhand.errors import Problem, UsageProblem
from threadhand.locks import sole_use
from threadhand.reports.export import cleaned, export_session, timeline
from threadhand.session.events import CommandQueued, Event, Person, Stopped
from threadhand.session.ledger import administration_line
from threadhand.session.log import TERMINAL
from threadhand.settings.loading import load_settings
from threadhand.settings.schema import Settings
from threadhand.settings.secrets import configured_secrets
from threadhand.store.sessions import TEAM_PLATFORM, SessionRow
from threadhand.store.store import Store, StoreError
from threadhand.views.text import brief
from threadhand_tools.mcp.config import read_config
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.cleanup import erase as erase_workspace

OPERATOR = Person(TERMINAL, "The operator")
WORKSPACE_GOES = "Its workspace and unpublished work go too."
FULL_DISK_BYTES = 1_000_000


def _secrets(settings: Settings) -> tuple[str, ...]:
    secrets = configured_secrets(settings)
    with suppress(ToolError):
        secrets += tuple(read_config(settings.home, settings.environ).secrets)
    return secrets


def _when(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}"


async def _find(store: Store, id: str) -> SessionRow:
    row = await store.sessions.get(id.strip()) if id.isprintable() else None
    if not row or row.erased or row.thread.platform == TEAM_PLATFORM:
        raise UsageProblem(f"There is no session {id}. `threadhand sessions list` gives their ids.")
    return row


async def person_named(store: Store, typed: str) -> str:
    """The id of the one person that an id or a name stands for."""
    typed = typed.strip().removeprefix("@")
    people = await store.ledger.people()
    if any(each.id == typed for each in people) or (typed.isprintable() and await store.sources.sessions_with(typed)):
        return typed
    ids = sorted({each.id for each in people if each.name.casefold() == typed.casefold()})
    if len(ids) > 1:
        raise UsageProblem(f"Several people have the name {typed}. Give one of their ids: {', '.join(ids)}.")
    if not ids:
        raise UsageProblem(f"Nobody is known as {typed}. Somebody who never asked for anything is known only by id.")
    return ids[0]


async def list_sessions(limit: int, person: str) -> None:
    settings = load_settings()
    async with opened(settings) as store:
        rows = await (_with_words_of(store, await person_named(store, person)) if person else _newest(store, limit + 1))
    if not rows:
        say(f"No session holds anything that {person} wrote." if person else "There are no sessions yet.")
        return
    show_table(settings, rows[:limit])
    if len(rows) > limit:
        say("There are older ones. --limit shows more.")


async def _with_words_of(store: Store, person: str) -> list[SessionRow]:
    rows = [await store.sessions.get(id) for id in await store.sources.sessions_with(person)]
    return sorted(filter(None, rows), key=lambda row: row.updated, reverse=True)


async def _newest(store: Store, least: int) -> list[SessionRow]:
    # Erased sessions have no title and are left out, so ask for more until enough are left.
    wanted = least
    while True:
        found = await store.sessions.recent(limit=wanted)
        rows = [row for row in found if row.title]
        if len(rows) >= least or len(found) < wanted:
            return rows
        wanted *= 2


def show_table(settings: Settings, rows: list[SessionRow]) -> None:
    listed = [
        (row.id, _when(row.updated), row.thread.platform, brief(row.starter.name, 24), _marks(row), row.title)
        for row in cleaned(rows, _secrets(settings))
    ]
    table([("Session", "Last active", "Where", "Started by", "", "Title"), *listed])


def _marks(row: SessionRow) -> str:
    return ", ".join(mark for mark, holds in (("pinned", row.pinned), ("waiting", row.waiting)) if holds)


async def show(id: str) -> None:
    settings = load_settings()
    async with opened(settings) as store:
        row = await _find(store, id)
        row, entries = cleaned((row, await store.log.read(row.id)), _secrets(settings))
    say(brief(row.title or "Untitled session", 200), f"Session {row.id}, in {row.thread.platform} {row.thread.channel}")
    for entry, moment in timeline(entries):
        heading = " · ".join(filter(None, (moment.heading, moment.aside)))
        parts = [moment.text, *(f"File: {file.name}" for file in moment.files)]
        for block in moment.blocks:
            if block.label != "System prompt":
                parts.append(f"{block.label}:\n{indent(block.text, '  ')}" if block.label else block.text)
        # The body is indented, so that no text in it looks like an event's heading.
        body = (indent(part.replace("\r\n", "\n").rstrip(), "    ") for part in parts if part)
        say("", f"#{entry.seq} {_when(entry.at)} {brief(heading, 200)}", *body)


async def export(id: str, form: str | None, output: Path | None) -> None:
    if not form:
        form = "json" if output and output.suffix.lower() == ".json" else "html"
    form = form.strip().lower()
    if form not in ("html", "json"):
        raise UsageProblem("--format takes html or json.")
    settings = load_settings()
    async with opened(settings) as store:
        row = await _find(store, id)
        entries = await store.log.read(row.id)
        try:
            await store.ledger.add(row.id, administration_line("export", OPERATOR, form, time.time()))
        except StoreError as error:
            # An export is how an operator saves a thread before deleting it from a full disk.
            complain(f"This export is not in the audit. {error}")
    data = export_session(row, entries, form, _secrets(settings), settings.home / "blobs")
    if output == Path("-") or not (output or sys.stdout.isatty()):
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
        return
    output = output or Path(f"thread-{row.id}.{form}")
    try:
        with open(os.path.expanduser(output), "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(data)
    except FileExistsError:
        raise UsageProblem(f"{output} already exists. Choose another name with --output, or move it away.") from None
    say(f"Wrote {output}.")


def delete(id: str, *, confirmed: bool) -> None:
    settings = load_settings()
    frees_space = _fills_the_disk(settings, id.strip())
    if frees_space:
        # The database may need room even to open, so the files go before it is touched.
        id = id.strip()
        if not confirmed:
            _confirm(f"The disk is full. Session {id}", WORKSPACE_GOES)
        with _closed_to_terminals(settings, id):
            asyncio.run(erase_workspace(settings.home / "workspaces" / id))
        say(f"The disk was full, so the workspace of {id} was removed first.")

    async def find() -> SessionRow:
        async with opened(settings) as store:
            return await _find(store, id)

    row = asyncio.run(find())
    if not (confirmed or frees_space):
        title = brief(cleaned(row.title, _secrets(settings)))
        is_terminal = row.thread.platform == TERMINAL
        _confirm(f"Session {row.id}: {title}", "Your folder stays." if is_terminal else WORKSPACE_GOES)
    with _closed_to_terminals(settings, row.id):
        asyncio.run(_erase(settings, row, even_at_work=frees_space))
    say(f"Erased the session {row.id}. The audit keeps who did what and when.")


def _fills_the_disk(settings: Settings, id: str) -> bool:
    """Whether the home's disk is full, and that session has a workspace on it."""
    workspaces = settings.home / "workspaces"
    has_workspace = workspaces.is_dir() and id in os.listdir(workspaces)
    return has_workspace and shutil.disk_usage(workspaces).free < FULL_DISK_BYTES


def _confirm(*about: str) -> None:
    if not is_interactive():
        raise UsageProblem("Deleting cannot be undone, and there is no terminal to ask in. Add --yes.")
    say(*about)
    if not agrees("Erase this conversation?"):
        raise Problem("Nothing was erased.")


@contextmanager
def _closed_to_terminals(settings: Settings, id: str) -> Iterator[None]:
    taken = f"The session {id} is open in a terminal. Close it there, then try again."
    with ExitStack() as stack:
        try:
            stack.enter_context(sole_use(settings.home / "locks" / f"session-{id}", taken))
        except OSError as error:
            # If there is no room to make the lock's file, then it does not exist, and no terminal holds it.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        yield


async def _erase(settings: Settings, row: SessionRow, *, even_at_work: bool) -> None:
    from threadhand.agent.loop import end_if_stopped
    from threadhand.agent.queued_commands import run_queued_command
    from threadhand.app import App
    from threadhand.conversations.erasing import Eraser

    async with opened(settings) as store, aclosing(App(settings, store, {})) as app:
        session = await app.services.session(row.thread, lambda progress: None)
        state = session.state
        if even_at_work:
            # Nobody could store a Stop while the disk was full.
            await session.journal.record(lambda: [Stopped(OPERATOR)] if state.active else [])
            await end_if_stopped(session)

        def queue_deletion() -> list[Event]:
            if state.latest and state.latest.seq > row.seq:
                raise Problem("The conversation has gone on meanwhile, so it was not erased. Try again.")
            # A terminal's session is at work only while its lock is held.
            if row.thread.platform != TERMINAL and (state.active or (state.queued_commands and not even_at_work)):
                raise Problem(
                    f"The session {row.id} is at work. Stop it in its thread or let it finish, then try again."
                )
            return [CommandQueued("delete", OPERATOR)]

        await session.journal.record(queue_deletion)
        await run_queued_command(session, state.seq)
        await session.journal.rest(state.seq, ())
        # Other threads may quote this one.
        await Eraser(settings.home, store, app.services.journals).finish()
        if failure := state.announcements[max(state.announcements)].verbatim:
            raise Problem(f"The session could not be erased: {failure}")
