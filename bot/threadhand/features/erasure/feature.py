"""The `forget` command, and the task that erases idle conversations and finishes erasures that were cut short."""

import asyncio
import logging
import re
import time
from functools import partial

from threadhand.conversations.commands.command import Command
from threadhand.conversations.context import ActionContext
from threadhand.conversations.erasing import BOT, Eraser
from threadhand.errors import Problem, Refusal
from threadhand.feature import Feature
from threadhand.features.erasure import ErasureSettings
from threadhand.host import Host, top_level
from threadhand.views.blocks import Button, Message, line, say
from threadhand.views.text import brief

log = logging.getLogger(__name__)

LOOK_SECONDS = 10
SWEEP_SECONDS = 600
VACUUM_SECONDS = 86_400
MAX_QUEUED = 20
"""Idle conversations in one look, so that a first sweep leaves the runner free for requests."""
DELETION_SECONDS = 20
CONFIRMED = "confirmed:"
_ID = re.compile(r"[A-Z0-9]{2,30}")


def feature(host: Host) -> Feature:
    forget = Command(
        "forget",
        "Erase a person's conversations, messages, notes and schedules",
        partial(_forget, host),
        "@NAME",
        r"[@<].*|(confirmed:)?(?-i:[A-Z0-9]+)|",
        role="admin",
        in_thread=False,
        confidential=True,
        slow=True,
    )
    return Feature(commands=[forget], background=partial(_keep_erasing, host))


def _eraser(host: Host) -> Eraser:
    return Eraser(host.settings.home, host.store, host.journals)


async def _forget(host: Host, context: ActionContext, argument: str) -> Message:
    is_confirmed = argument.startswith(CONFIRMED)
    typed = argument.removeprefix(CONFIRMED).strip("<@!>").partition("|")[0]
    ids = set(context.mentioned) or ({typed} if _ID.fullmatch(typed) and argument.count("@") < 2 else set())
    if len(ids) != 1:
        raise Refusal("Mention one person, or give their id, as in: forget @name")
    eraser, person = _eraser(host), ids.pop()
    traces, who = await eraser.traces_of(person), brief(argument.removeprefix(CONFIRMED), 80)
    if not (found := [line(f"• {each}") for each in traces.lines()]):
        return say(f"I hold no conversations, messages, notes or schedules of {who}.")
    if not is_confirmed:
        # A button names a session, and a slash command in a channel has none.
        place = top_level(context.thread.platform, context.thread.channel, "forget")
        await host.store.sessions.create(place.session, place, context.person)
        question = line(f"Erase all this of {who}? It cannot be undone. The audit keeps who did what and when.")
        return Message(
            (question, *found), (Button("Erase", f"in:{place.session}:forget {CONFIRMED}{person}", "danger"),)
        )
    await host.accounts.forget(person)
    await eraser.stop_requests(traces, context.person, seconds=DELETION_SECONDS)
    queued = await eraser.forget(traces, context.person)
    host.redraw_home(context.thread.platform, person)
    is_done = not await eraser.still_there(queued, seconds=DELETION_SECONDS)
    return Message(
        (line("Erased:" if is_done else "Erased, but for conversations that are still being ended:"), *found)
    )


async def _keep_erasing(host: Host) -> None:
    eraser, next_sweep, next_vacuum = _eraser(host), 0.0, time.monotonic() + SWEEP_SECONDS
    while True:
        try:
            await eraser.finish()
            if time.monotonic() >= next_sweep and await _queue_idle(host, eraser) < MAX_QUEUED:
                next_sweep = time.monotonic() + SWEEP_SECONDS
                # A long read, such as a backup's, can keep the write-ahead file from being emptied at an erasure.
                is_quiet = time.monotonic() >= next_vacuum and not await host.store.sessions.runnable(host.platforms)
                await host.store.log.scrub(is_quiet=is_quiet)
                if is_quiet:
                    next_vacuum = time.monotonic() + VACUUM_SECONDS
        except Problem as problem:
            log.warning("Erasing must wait: %s", problem)
        await asyncio.sleep(LOOK_SECONDS)


async def _queue_idle(host: Host, eraser: Eraser) -> int:
    if not (days := host.settings.of(ErasureSettings).retention_days):
        return 0
    rows = await host.store.sessions.idle(since=time.time() - days * 86_400, limit=MAX_QUEUED)
    return sum([await eraser.queue_deletion(row, BOT, "retention_days", only_if_idle=True) for row in rows])
