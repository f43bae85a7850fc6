"""Quiet answers and reactions to messages. Each is sent in its own task, so no acknowledgement waits for it."""

import asyncio
import logging
from collections.abc import Awaitable, Coroutine
from typing import TypeVar

from threadhand.chat.platform import IncomingMessage, Platform, PlatformError, TryLater
from threadhand.conversations.access import NoAccess
from threadhand.errors import Problem
from threadhand.views.blocks import Message, say
from threadhand.views.text import cut

log = logging.getLogger(__name__)

TRIES = 3
MAX_EXPLANATION = 900

T = TypeVar("T")


async def explained(work: Awaitable[T]) -> T | Message:
    """The answer, or else the message that says why there is none."""
    try:
        return await work
    except NoAccess as refusal:
        return refusal.message
    except Problem as problem:
        return say(cut(str(problem), MAX_EXPLANATION))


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
            if message := await explained(work):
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
