"""Chromium's DevTools protocol over a pipe: JSON messages, each ended by a NUL byte."""

import asyncio
import json
from collections.abc import Callable
from itertools import count
from typing import Any

from threadhand_tools.tool import Json, ToolError

MAX_MESSAGE_BYTES = 32_000_000


class BrowserGone(ToolError):
    """Chromium ended, or sent something that is not its protocol."""


class DevTools:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._ids = count(1)
        self._answers: dict[int, asyncio.Future[Json]] = {}
        self.session = ""
        """The tab that messages go to. Empty: the browser."""

    def send(self, method: str, **parameters: Any) -> int:
        """Does not wait for the answer."""
        message_id = next(self._ids)
        message = {"id": message_id, "method": method, "params": parameters}
        if self.session:
            message["sessionId"] = self.session
        self._writer.write(json.dumps(message).encode() + b"\0")
        return message_id

    async def drain(self) -> None:
        await self._writer.drain()

    async def call(self, method: str, **parameters: Any) -> Json:
        """Needs `listen` to be running."""
        answer = self._answers[self.send(method, **parameters)] = asyncio.get_running_loop().create_future()
        message = await answer
        if "error" in message:
            raise ToolError(f"Chromium refused {method}: {message['error'].get('message')}. Try again.")
        result: Json = message["result"]
        return result

    async def listen(self, on_event: Callable[[str, Json], None]) -> None:
        """Ends only by raising `BrowserGone`, or by being cancelled."""
        while True:
            try:
                message = json.loads((await self._reader.readuntil(b"\0"))[:-1])
            except (OSError, EOFError, ValueError, asyncio.LimitOverrunError):
                raise BrowserGone("Chromium ended before the picture was taken.") from None
            if "method" in message:
                on_event(message["method"], message.get("params", {}))
            elif (answer := self._answers.pop(message["id"], None)) and not answer.done():
                answer.set_result(message)
            # A page that logs without pause keeps the buffer full, and reading would never wait.
            await asyncio.sleep(0)
