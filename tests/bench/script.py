"""A model with no latency, which has every contender read the same files.

The tests' stand-in checks each whole request, and would take more of the machine than what is being measured.
"""

import json
import random
import re
import time
from dataclasses import dataclass

from aiohttp import web

from tests.bench.machine import cpu_seconds, resident_mib

MODEL = "gpt-4.1"
"""A listed name, so that each reply is priced as it would be in use."""
FILE_BYTES = 2_048
WORDS = ("tide", "harbour", "anchor", "ledger", "signal", "copper", "window", "thread", "marble", "lantern", "of")
RESULT = re.compile(rb'"role": ?"tool"')


def write_files(folder, count):
    folder.mkdir(parents=True)
    chance = random.Random(0)
    for number in range(count):
        lines = (" ".join(chance.choices(WORDS, k=10)) for _ in range(60))
        (folder / f"{number}.txt").write_text("\n".join([f"mark-{number}-kram", *lines])[: FILE_BYTES - 1] + "\n")


def reading(rounds):
    return [[("read_file", {"path": f"{number}.txt"})] for number in range(rounds)]


@dataclass(frozen=True)
class Moment:
    at: float
    cpu: float
    mib: float


class ScriptedModel:
    """Makes the calls of `rounds`, then answers. It reads the clocks of the process `pid` as requests arrive."""

    def __init__(self, rounds):
        self._rounds = rounds
        self._after_results = {sum(map(len, rounds[:index])): index for index in range(len(rounds) + 1)}
        self.pid = None
        self.first = self.last = None
        self.requests = 0
        self.final_bodies = []

    async def __aenter__(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_post("/v1/chat/completions", self._complete)
        self._runner = web.AppRunner(app, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *error):
        await self._runner.cleanup()

    def _now(self):
        return Moment(time.monotonic(), cpu_seconds(self.pid), resident_mib(self.pid))

    async def _complete(self, request):
        self.first = self.first or self._now()
        self.requests += 1
        body = await request.read()
        index = self._after_results[len(RESULT.findall(body))]
        if index == len(self._rounds):
            self.last = self._now()
            self.final_bodies.append(body)
            deltas, reason = [{"content": "All done."}], "stop"
        else:
            deltas, reason = [{"content": "Next."}, *_call_deltas(index, self._rounds[index])], "tool_calls"
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 20, "total_tokens": len(body) // 4 + 20}
        chunks = [
            *({"choices": [{"index": 0, "delta": delta}]} for delta in ({"role": "assistant"}, *deltas)),
            {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
            {"choices": [], "usage": usage},
        ]
        head = {"id": f"reply-{self.requests}", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
        events = "".join(f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks)
        return web.Response(text=f"{events}data: [DONE]\n\n", content_type="text/event-stream")


def _call_deltas(round, calls):
    for index, (name, arguments) in enumerate(calls):
        opening = {"id": f"call_{round}_{index}", "type": "function", "function": {"name": name, "arguments": ""}}
        for part in (opening, {"function": {"arguments": json.dumps(arguments)}}):
            yield {"tool_calls": [{"index": index, **part}]}
