"""What `serve` needs of whoever calls `advance`."""

from collections.abc import Collection
from typing import Protocol


class Runner(Protocol):
    async def start(self, platforms: Collection[str]) -> None:
        """Wakes those platforms' sessions that have work left."""
        ...

    def wake(self, session: str) -> None:
        """Its log has work in it. The runnable marker makes up for a wake that a crash loses."""
        ...

    async def drain(self, seconds: float) -> None:
        """Takes no new work, lets running work go on for that long, and then cuts it short."""
        ...
