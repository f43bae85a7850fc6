"""How long to wait before trying again. Every retry loop takes its waits from here."""

import random
from dataclasses import dataclass, field


def delay(failures: int, *, first: float, longest: float, jitter: float = 0) -> float:
    """Doubles with each failure in a row. `jitter` is the share that chance may cut, so that clients spread out."""
    doubled: float = first * 2 ** min(failures - 1, 32)
    return min(doubled, longest) * (1 - jitter * random.random())


@dataclass
class Backoff:
    """Counts one loop's failures."""

    first: float
    longest: float
    jitter: float = 0
    failures: int = field(default=0, init=False)

    def next_delay(self) -> float:
        self.failures += 1
        return delay(self.failures, first=self.first, longest=self.longest, jitter=self.jitter)

    def reset(self) -> None:
        self.failures = 0
