"""Finds the messages that were deleted or edited while the bot was away, by comparing a thread with its log."""

import math
import time
from collections.abc import Awaitable, Callable

from threadhand.chat.incoming.router import MISSED_MESSAGES
from threadhand.chat.platform import Listener, Page, Platform
from threadhand.session.events import Said
from threadhand.session.log import Thread
from threadhand.session.redaction import DELETED
from threadhand.store.store import Store

MAX_AGE_SECONDS = 30 * 86_400
"""A Slack plan that hides old messages would make them look deleted."""


async def review(
    store: Store,
    platform: Platform,
    listener: Listener,
    thread: Thread,
    since: float,
    pace: Callable[[], Awaitable[None]] | None = None,
) -> bool:
    """False if more was written since then than one read holds. `pace` is awaited before a second read."""
    thread = await store.sessions.at(thread)
    events = (entry.event for entry in await store.log.read(thread.session))
    stored = {event.key: event.text for event in events if isinstance(event, Said) and event.text and not event.via}
    stored = {id: text for id, text in stored.items() if text != DELETED}
    times = {id: sent for id in stored if (sent := platform.time_of(id)) > time.time() - MAX_AGE_SECONDS}
    if not times:
        return True
    page = await platform.read(thread, limit=MISSED_MESSAGES)
    seen = {message.id: message for message in page.messages}
    missing = {id: sent for id, sent in times.items() if id not in seen and sent >= _covered_from(page)}
    if missing and thread.id:
        # The log also holds what was said in the channel before the thread began.
        if pace:
            await pace()
        span = {"since": min(missing.values()), "until": max(missing.values()) + 1}
        around = await platform.read(Thread(thread.platform, thread.channel), **span, limit=MISSED_MESSAGES)
        seen |= {message.id: message for message in around.messages}
        missing = {id: sent for id, sent in missing.items() if id not in seen and sent >= _covered_from(around)}
    for id in missing:
        await listener.deleted(thread, id)
    for id, message in seen.items():
        if message.edited > since and id in stored and not message.author.is_app and stored[id] != message.text.strip():
            await listener.edited(message)
    return page.older < since or not page.older


def _covered_from(page: Page) -> float:
    """The time from which the page has every message."""
    if not (page.older or page.withheld):
        return 0
    return page.messages[0].sent if page.messages else math.inf
