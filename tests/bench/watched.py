"""`threadhand serve` with a heartbeat on its event loop. Each late beat is written to the file named."""

import asyncio
import sys
import time
from dataclasses import replace

from threadhand.adapters.slack.platform import SlackPlatform
from threadhand.chat.platform import Rate
from threadhand.serving.gateway import serve
from threadhand.settings.loading import load_settings

BEAT_SECONDS = 0.002


async def beat(record):
    while True:
        began = time.monotonic()
        await asyncio.sleep(BEAT_SECONDS)
        if (late := time.monotonic() - began - BEAT_SECONDS) > BEAT_SECONDS:
            print(began, late, file=record, flush=True)


async def main(record):
    heart = asyncio.create_task(beat(record))
    await serve(load_settings())
    heart.cancel()


if __name__ == "__main__":
    # A step's time should be the bot's own, and not a wait for Slack's next slot.
    SlackPlatform.limits = replace(SlackPlatform.limits, posts=Rate(1_000, 1), edits=Rate(1_000, 1))
    with open(sys.argv[1], "w") as file:
        asyncio.run(main(file))
