"""Group commit: writes that arrive while one is under way share the next transaction, and its wait for the disk."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")

MAX_GROUP = 200


class GroupCommit(Generic[T]):
    def __init__(self, write: Callable[[Sequence[T]], Awaitable[bool]]) -> None:
        """`write` stores the whole group and returns True, or stores nothing and returns False."""
        self._write = write
        self._waiting: list[tuple[T, asyncio.Future[bool]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def submit(self, item: T) -> bool:
        outcome: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, outcome))
        if not self._writer or self._writer.done():
            self._writer = asyncio.create_task(self._keep_writing())
        return await outcome

    async def settled(self) -> None:
        """Returns once every submitted item has been written or refused."""
        if self._writer:
            await asyncio.wait([self._writer])

    async def _keep_writing(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting[:MAX_GROUP], self._waiting[MAX_GROUP:]
            await self._settle(group)

    async def _settle(self, group: Sequence[tuple[T, asyncio.Future[bool]]]) -> None:
        try:
            stored = await self._write([item for item, _ in group])
        except Exception as error:
            for _, outcome in group:
                if not outcome.done():
                    outcome.set_exception(error)
            return
        if not stored and len(group) > 1:
            # One item was refused, which undid the others. Write each alone to find out which.
            for member in group:
                await self._settle([member])
            return
        for _, outcome in group:
            if not outcome.done():
                outcome.set_result(stored)
