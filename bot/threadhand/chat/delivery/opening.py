"""Opens the thread of an unattended run, exactly once, when the run first has something to post."""

import asyncio
import time
from dataclasses import replace

from threadhand.chat.delivery.rate_limit import RateLimiter
from threadhand.chat.delivery.state import Deleted, Dropped, Sending, from_row, to_row
from threadhand.chat.platform import Platform, PlatformError, TryLater
from threadhand.session.events import Said
from threadhand.session.journal import Journal, Journals
from threadhand.session.log import Thread
from threadhand.session.state import State
from threadhand.store.deliveries import Delivery
from threadhand.store.store import Store
from threadhand.views.status.heading import heading_key, heading_message


def has_something_to_post(state: State) -> bool:
    return bool(state.requests) and (bool(state.announcements) or not state.requests[0].is_hidden)


async def open_thread(platform: Platform, posts: RateLimiter, store: Store, journal: Journal, channel: str) -> Thread:
    """Each step can be repeated, and the last one marks the thread as opened."""
    session, request = journal.session, journal.state.requests[0]
    key, mark, top_level = heading_key(request), _mark(journal), Thread(platform.name, channel)
    earlier = (await _tried(store, session)).get(key)
    since = earlier.since if earlier else time.time()
    thread = await platform.find_thread(channel, mark, since) if earlier else None
    if not thread:
        while seconds := posts.wait(top_level):
            await asyncio.sleep(seconds)
        posts.take(top_level)
        await store.deliveries.save(session, to_row(key, Sending(None, since)))
        try:
            thread = await platform.open_thread(channel, heading_message(request), key=mark)
        except TryLater as error:
            posts.hold(top_level, error.seconds or 0)
            raise
        except PlatformError:
            await store.deliveries.save(session, to_row(key, Deleted(since)))
            raise
    return await _note_as_opened(platform, store, journal, thread, since)


async def finish_opening(platform: Platform, store: Store, journals: Journals, thread: Thread) -> None:
    """People can write under a run's root before the bot has noted the thread as that run's, as after a crash."""
    for session in await store.sessions.unopened(platform.name, thread.channel):
        if not (tried := await _tried(store, session)):
            continue
        journal = await journals.open(session)
        if journal.state.requests and (root := tried.get(heading_key(journal.state.requests[0]))):
            found = await platform.find_thread(thread.channel, _mark(journal), root.since)
            if found and found.id == thread.id:
                await _note_as_opened(platform, store, journal, found, root.since)
                return


async def _tried(store: Store, session: str) -> dict[str, Delivery]:
    """The posts that may have arrived. One that was refused has not, and a search for it could read weeks of talk."""
    rows = await store.deliveries.load(session)
    return {key: row for key, row in rows.items() if not isinstance(from_row(row), Deleted)}


def _mark(journal: Journal) -> str:
    """What the root is found by."""
    return f"{journal.session}-{heading_key(journal.state.requests[0])}"


async def _note_as_opened(platform: Platform, store: Store, journal: Journal, thread: Thread, since: float) -> Thread:
    session, request, mark = journal.session, journal.state.requests[0], _mark(journal)
    # The root shows the heading, so the thread needs no message for it.
    await store.deliveries.save(session, to_row(heading_key(request), Dropped(since)))

    # The root's time is where catching up starts. A channel's top level has its own session to catch up in.
    sent = since if thread.id else 0
    root = Said(request.asker, "", "command", mark, sent, in_thread=False, link=platform.address(thread))
    await journal.record(lambda: [] if mark in journal.state.message_keys else [root])
    thread = replace(thread, own_session=session)
    await store.sessions.set_opened(thread)
    return thread
