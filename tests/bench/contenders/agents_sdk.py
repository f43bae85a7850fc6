"""The OpenAI Agents SDK, with its SQLite session and without tracing."""

import asyncio
import os
import sys
from pathlib import Path

from agents import Agent, OpenAIChatCompletionsModel, Runner, SQLiteSession, function_tool, set_tracing_disabled
from openai import AsyncOpenAI


async def read_file(path: str) -> str:
    """Read."""
    return Path(path).read_text()


async def converse(agent, number):
    session = SQLiteSession(str(number), Path(os.environ["BENCH_STORE"], "sessions.db"))
    async for _ in Runner.run_streamed(agent, "Read the files.", session=session, max_turns=10_000).stream_events():
        pass
    session.close()


async def main(sessions):
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel(os.environ["BENCH_MODEL"], AsyncOpenAI())
    agent = Agent("reader", model=model, tools=[function_tool(read_file)])
    await asyncio.gather(*(converse(agent, number) for number in range(sessions)))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
