"""Connecting to a chat platform through outages."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from threadhand.chat.platform import TryLater
from threadhand_tools.backoff import Backoff

logger = logging.getLogger(__name__)

T = TypeVar("T")


async def reconnecting(connect: Callable[[], Awaitable[T]], backoff: Backoff) -> T:
    """Calls `connect` again after each `TryLater`, for as long as the bot runs."""
    while True:
        try:
            return await connect()
        except TryLater as outage:
            seconds = backoff.next_delay(at_least=outage.seconds)
            logger.warning("%s Connecting again in %.1f s.", outage, seconds)
        await asyncio.sleep(seconds)
