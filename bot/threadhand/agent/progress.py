"""The lossy channel for what is happening right now. Nothing may depend on its arrival."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Progress:
    kind: Literal["text", "thinking", "restart", "output"]
    """`text` and `thinking` add to the reply that is streaming. `restart` drops what has streamed and
    says why, as before a retry. `output` replaces the newest output of a running call."""
    text: str = ""
    call: str = ""


Report = Callable[[Progress], None]
