"""Many sessions in one Threadhand, with no chat platform, since the peers have none."""

import asyncio
import os
import sys

from threadhand.agent.loop import advance
from threadhand.app import open_app
from threadhand.serving.process import tune_interpreter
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
        # As `serve` does before it takes requests.
        await app.catalog.warm()
        tune_interpreter()
        await asyncio.gather(*(converse(app, number) for number in range(sessions)))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
