"""LangChain's stock agent on LangGraph, with the SQLite checkpointer."""

import asyncio
import os
import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver


async def read_file(path: str) -> str:
    """Read."""
    return Path(path).read_text()


async def main(sessions):
    model = ChatOpenAI(model=os.environ["BENCH_MODEL"], streaming=True, use_responses_api=False)
    async with AsyncSqliteSaver.from_conn_string(f"{os.environ['BENCH_STORE']}/checkpoints.db") as saver:
        agent = create_agent(model, [read_file], checkpointer=saver)
        configs = [{"configurable": {"thread_id": str(n)}, "recursion_limit": 10_000} for n in range(sessions)]
        await asyncio.gather(*(agent.ainvoke({"messages": "Read the files."}, config) for config in configs))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
