"""What a test can make the model do."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    id: str | None = None


def call(name, raw=None, /, *, call_id=None, **arguments):
    """`call("grep", pattern="x")`, or `call("grep", '{"pat')` for arguments exactly as given."""
    return Call(name, json.dumps(arguments, ensure_ascii=False) if raw is None else raw, call_id)


class Hold:
    """Pauses a reply after its text, before its calls and its end."""

    def __init__(self):
        self.reached = asyncio.Event()
        self.released = asyncio.Event()

    def release(self):
        self.released.set()


@dataclass(frozen=True)
class Found:
    url: str
    title: str
    excerpt: str = ""
    """A page that has one is cited."""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    thinking: str | None = None
    hold: Hold | None = None
    cut_off: bool = False
    """Ends at the output limit."""
    breaks: Literal["stall", "end", "drop", "overload"] | None = None
    """After the text: silence, a clean end with no finish, a dropped socket, or an error event."""
    input_tokens: int | None = None
    """Includes the cached ones. Unset: counted from the request."""
    output_tokens: int | None = None
    cached_tokens: int = 0
    cost: float | None = None
    """What OpenRouter says that it charged."""
    found: Sequence[Found] | str | None = None
    """What the service's own web search gives before the text, or the code with which it fails. None: no search."""


@dataclass(frozen=True)
class Raw:
    """A stream given event by event: a dict is sent as JSON data, bytes as they are."""

    events: Sequence[dict | bytes]
    content_type: str = "text/event-stream"


@dataclass
class Fault(Exception):
    """An HTTP error, in the shape of the API that was asked."""

    status: int
    message: str
    code: str | None = None
    param: str | None = None
    headers: dict | None = None
    extra: dict | None = None


RATE_LIMITED = Fault(429, "Rate limit reached. Try again shortly.", "rate_limit_exceeded", None, {"Retry-After": "0"})
SERVER_ERROR = Fault(500, "The server had an error while processing your request.", "server_error")
OVERLOADED = Fault(529, "Overloaded", "overloaded_error")
NO_CREDIT = Fault(429, "You exceeded your current quota, please check your plan and billing.", "insufficient_quota")
