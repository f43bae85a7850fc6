"""Quiet answers and reactions to messages. Each is sent in its own task, so no acknowledgement waits for it."""

import asyncio
import logging
from collections.abc import Awaitable, Coroutine

from threadhand.chat.platform import IncomingMessage, Platform, PlatformError, TryLater
from threadhand.errors import Problem
from threadhand.views.blocks import Message, say

log = logging.getLogger(__name__)

TRIES = 3


class PrivateReplies:
    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._tasks: set[asyncio.Task[None]] = set()

    def send(self, to: IncomingMessage, message: Message, *, confidential: bool = False) -> None:
        self._start(self._send(to, message, confidential))

    def react(self, to: IncomingMessage) -> None:
        self._start(self._platform.react(to))

    def send_when_ready(
        self, to: IncomingMessage, work: Awaitable[Message | None], *, confidential: bool = False
    ) -> None:
        async def finish() -> None:
            try:
                message = await work
            except Problem as problem:
                message = say(str(problem))
            if message:
                await self._send(to, message, confidential=confidential)

        self._start(finish())

    def _start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _send(self, to: IncomingMessage, message: Message, confidential: bool) -> None:
        for _ in range(TRIES):
            try:
                await self._platform.whisper(to, message, confidential=confidential)
            except TryLater as delay:
                await asyncio.sleep(delay.seconds or 3)
                continue
            except PlatformError as problem:
                log.warning("Could not answer %s: %s", to.author.person.id, problem)
            break
