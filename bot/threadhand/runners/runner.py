"""What `serve` needs of whoever calls `advance`."""

from collections.abc import Collection
from typing import Protocol


class Runner(Protocol):
    async def start(self, platforms: Collection[str]) -> None:
        """Wakes those platforms' sessions that have work left."""
        ...

    def wake(self, session: str) -> None:
        """Says that the session has work. If a crash loses the wake, `start` finds the runnable marker."""
        ...

    async def drain(self, seconds: float) -> None:
        """Takes no new work, lets running work go on for that long, and then cuts it short."""
        ...
