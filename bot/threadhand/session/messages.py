"""The conversation as a model sees it, in no provider's format.

Messages compare by identity. Each keeps its encoded bytes, so a back end encodes it only once.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from threadhand_tools.tool import Json


@dataclass(frozen=True)
class Blob:
    """A file kept beside the log."""

    path: str
    """Relative to the home's `blobs` folder."""
    name: str
    media_type: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    """A provider's id may be empty or repeated. `History` gives each call in a prompt a unique one."""
    name: str
    arguments: str
    """The text that the model wrote, which need not be JSON."""
    held_secret: bool = False
    """A secret in the arguments has been masked, so the call must not run."""


@dataclass(frozen=True)
class Native:
    """A provider's reasoning fields and signatures, which go back only to the model that made them."""

    maker: str
    data: Json


@dataclass(frozen=True, eq=False)
class _Encodable:
    encoded: dict[object, bytes] = field(default_factory=dict, init=False, repr=False)
    """The message's bytes in a request body, by the encoder that made them."""


@dataclass(frozen=True, eq=False)
class UserMessage(_Encodable):
    text: str
    images: tuple[Blob, ...] = ()


@dataclass(frozen=True, eq=False)
class AssistantMessage(_Encodable):
    text: str
    calls: tuple[ToolCall, ...] = ()
    native: Native | None = None
    stale: bool = False
    """The earlier messages have changed, so reasoning that was signed over them must be left out."""


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    text: str
    failed: bool = False
    images: tuple[Blob, ...] = ()


@dataclass(frozen=True, eq=False)
class ToolResults(_Encodable):
    """One result for each call of the assistant message before it, in call order."""

    results: tuple[ToolResult, ...]


ModelMessage = UserMessage | AssistantMessage | ToolResults


@dataclass(frozen=True)
class ToolSchema:
    name: str
    description: str
    parameters: Json

    @cached_property
    def characters(self) -> int:
        return len(json.dumps((self.name, self.description, self.parameters)))


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """Includes the cached ones. 0: not reported."""
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None
    """US dollars. None: unknown."""
    estimated: bool = False
    """The service reported nothing, so the counts come from the length of the text."""


NO_USAGE = Usage()


def total_usage(parts: Sequence[Usage]) -> Usage:
    """One unknown cost makes the total unknown."""
    costs = [part.cost for part in parts if part.cost is not None]
    return Usage(
        sum(part.input_tokens for part in parts),
        sum(part.output_tokens for part in parts),
        sum(part.cached_tokens for part in parts),
        sum(part.cache_write_tokens for part in parts),
        sum(costs) if len(costs) == len(parts) else None,
        any(part.estimated for part in parts),
    )
