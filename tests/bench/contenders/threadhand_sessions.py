"""Many sessions in one Threadhand, with no chat platform, since the peers have none."""

import asyncio
import gc
import os
import sys

from threadhand.agent.loop import advance
from threadhand.app import open_app
from threadhand.cli.main import GC_THRESHOLD
from threadhand.session.events import Person, Said
from threadhand.session.log import TERMINAL, Thread
from threadhand.settings.loading import load_settings

READER = Person("reader", "reader")


async def converse(app, number):
    thread = Thread(TERMINAL, os.getcwd(), f"session{number}")
    await app.store.sessions.create(thread.session, thread, READER)
    session = await app.services.session(thread, lambda progress: None)
    await session.journal.append(Said(READER, "Read the files."))
    await advance(session)


async def main(sessions):
    async with open_app(load_settings()) as app:
        await asyncio.gather(*(converse(app, number) for number in range(sessions)))


if __name__ == "__main__":
    gc.set_threshold(GC_THRESHOLD)  # As the `threadhand` command does.
    asyncio.run(main(int(sys.argv[1])))
