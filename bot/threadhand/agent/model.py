"""What the agent needs of a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from threadhand.agent.progress import Report
from threadhand.errors import Problem
from threadhand.session.messages import NO_USAGE, ModelMessage, Native, ToolCall, ToolSchema, Usage


class Meter(Protocol):
    """Takes the cost of tries that end without a reply."""

    def add(self, model: str, usage: Usage) -> None: ...

    async def check(self) -> None:
        """Call before each further try. Raises a `Problem` if the budget is used up."""
        ...


@dataclass(frozen=True)
class Prompt:
    system: str
    tools: tuple[ToolSchema, ...]
    messages: Sequence[ModelMessage]
    meter: Meter | None = None


@dataclass(frozen=True)
class Completion:
    model: str
    """The model that really answered, which may be the fallback."""
    text: str
    calls: tuple[ToolCall, ...] = ()
    native: Native | None = None
    usage: Usage = NO_USAGE
    cut_off: bool = False
    """The output limit ended the reply, so the last call may be incomplete."""
    refused_images: tuple[str, ...] = ()
    """The names of the new images that the service refused, so that the model did not see them."""

    @property
    def is_empty(self) -> bool:
        return not (self.text.strip() or self.calls or self.cut_off)


class ModelError(Problem):
    """The model gave no reply, after any retries."""


class UnusableReply(ModelError):
    """The model replied with neither an answer nor a call that can be read. It may do better once it is told."""

    def __init__(self, message: str, note: str) -> None:
        super().__init__(message)
        self.note = note
        """What to tell the model."""


class ContextOverflow(ModelError):
    def __init__(self, message: str, window: int | None = None, *, said: str = "") -> None:
        super().__init__(message)
        self.said = said
        """The service's own words."""
        self.window = window
        """The model's real window in tokens, where the error gave it."""


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def context_window(self) -> int | None: ...

    async def complete(self, prompt: Prompt, report: Report) -> Completion:
        """Streams one reply. Cancelling the call closes the stream."""
        ...


class Models(Protocol):
    def get(self, name: str) -> Model: ...

    def searcher(self, name: str, *, is_chosen: bool) -> Model | None:
        """The model with its service's web search. None if the service is not known to have one, unless the operator
        has chosen the model for searching and its API has one."""
        ...

    def names(self) -> Sequence[str]:
        """Those that a thread may switch to."""
        ...
