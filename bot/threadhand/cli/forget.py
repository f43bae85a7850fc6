"""`threadhand forget`."""

import asyncio
from contextlib import aclosing

from threadhand.agent.queued_commands import run_queued_command
from threadhand.app import App
from threadhand.chat.delivery.leftovers import leftovers_of
from threadhand.cli.output import agrees, is_interactive, say
from threadhand.cli.records import opened
from threadhand.cli.sessions import OPERATOR, person_named, show_table
from threadhand.conversations.erasing import Eraser, Traces
from threadhand.errors import Problem, UsageProblem
from threadhand.session.journal import Journals
from threadhand.settings.loading import load_settings
from threadhand.settings.schema import Settings
from threadhand.store.store import SessionRow
from threadhand.views.text import count
from threadhand_tools.locks import try_lock

DELETION_SECONDS = 60
"""For a running bot to notice the deletions and carry them out."""


def forget(typed: str, *, confirmed: bool) -> None:
    settings = load_settings()
    traces = asyncio.run(_find(settings, typed))
    if traces.conversations:
        show_table(settings, traces.conversations)
    if found := traces.lines():
        say(f"This erases, of {traces.person}:", *(f"- {line}" for line in found))
    else:
        say(f"There are no conversations, messages, notes or schedules of {traces.person}.")
    say("The audit keeps who did what and when, without the contents of calls in erased conversations.")
    if not confirmed:
        if not is_interactive():
            raise UsageProblem(
                "Nothing was erased. That cannot be undone, and there is no terminal to ask in. Add --yes."
            )
        if not agrees("Erase?"):
            raise Problem("Nothing was erased.")
    if left := asyncio.run(_erase(settings, traces)):
        raise Problem(
            f"All is erased but {count(len(left), 'conversation')}: {', '.join(left)}. "
            "The bot may still be ending work there. Run this again to see."
        )
    say("Erased.")


async def _find(settings: Settings, typed: str) -> Traces:
    async with opened(settings) as store:
        return await Eraser(settings.home, store, Journals(store.log)).traces_of(await person_named(store, typed))


async def _erase(settings: Settings, traces: Traces) -> list[str]:
    """Returns the conversations that are still there."""
    async with opened(settings) as store, aclosing(App(settings, store, {})) as app:
        eraser = Eraser(settings.home, store, app.services.journals)
        await app.services.accounts.forget(traces.person)
        with try_lock(settings.home / "serve.lock") as is_stopped:
            if not is_stopped:
                await eraser.stop_requests(traces, OPERATOR, seconds=DELETION_SECONDS)
            queued = await eraser.forget(traces, OPERATOR)
            # A running bot erases its own threads, because only it can end their commands.
            for row in queued:
                if is_stopped or row.thread.folder:
                    await _carry_out(app, row)
        left = await eraser.still_there(queued, seconds=0 if is_stopped else DELETION_SECONDS)
        await eraser.finish()
        return left


async def _carry_out(app: App, row: SessionRow) -> None:
    session = await app.services.session(row.thread, lambda progress: None)
    commands = session.state.queued_commands
    if seq := max((seq for seq, command in commands.items() if command.name == "delete"), default=0):
        request, deliveries = session.state.active, app.store.deliveries
        leftovers = leftovers_of(request, (await deliveries.load(row.id)).values()) if request else []
        await run_queued_command(session, seq)
        for leftover in leftovers:
            await deliveries.save(row.id, leftover)
        await session.journal.rest(session.state.seq, ())
