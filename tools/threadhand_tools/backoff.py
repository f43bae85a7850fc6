"""How long to wait before trying again. Every retry loop takes its waits from here."""

import math
import random
import time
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
    steady: float = math.inf
    """For a loop that reconnects: a try that lasted this many seconds has worked, so the delays start over."""
    failures: int = field(default=0, init=False)
    _try_began: float = field(default=math.inf, init=False)

    def next_delay(self, *, at_least: float | None = None) -> float:
        """`at_least` is the wait that the other side has asked for."""
        now = time.monotonic()
        self.failures = 1 if now - self._try_began > self.steady else self.failures + 1
        seconds = max(delay(self.failures, first=self.first, longest=self.longest, jitter=self.jitter), at_least or 0)
        self._try_began = now + seconds
        return seconds

    def reset(self) -> None:
        self.failures = 0
