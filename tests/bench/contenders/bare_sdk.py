"""The least that an agent on the `openai` SDK can be. It stores nothing."""

import asyncio
import json
import os
import sys
from pathlib import Path

from openai import AsyncOpenAI

PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [{"type": "function", "function": {"name": "read_file", "description": "Read.", "parameters": PARAMETERS}}]


async def converse(client):
    messages = [{"role": "user", "content": "Read the files."}]
    while True:
        text, calls = "", {}
        model = os.environ["BENCH_MODEL"]
        async for chunk in await client.chat.completions.create(
            model=model, messages=messages, tools=TOOLS, stream=True
        ):
            for choice in chunk.choices:
                text += choice.delta.content or ""
                for part in choice.delta.tool_calls or ():
                    function = {"name": part.function.name, "arguments": ""}
                    call = calls.setdefault(part.index, {"id": part.id, "type": "function", "function": function})
                    call["function"]["arguments"] += part.function.arguments
        if not calls:
            return
        messages.append({"role": "assistant", "content": text, "tool_calls": list(calls.values())})
        for call in calls.values():
            content = Path(json.loads(call["function"]["arguments"])["path"]).read_text()
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})


async def main(sessions):
    async with AsyncOpenAI() as client:
        await asyncio.gather(*(converse(client) for _ in range(sessions)))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
