"""Many sessions in one nanobot, through its Python interface."""

import asyncio
import sys

from nanobot import Nanobot


async def converse(bot, number):
    run = await bot.run_streamed("Read the files.", session_key=f"sdk:{number}", chat_id=str(number))
    await run.wait()


async def main(sessions, config):
    async with Nanobot.from_config(config) as bot:
        await asyncio.gather(*(converse(bot, number) for number in range(sessions)))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), sys.argv[2]))
