"""How one feature offers events from an outside service, and another starts runs for them."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Asking:
    """A person at the service asks the bot for something."""

    words: str
    """Text from outside."""
    name: str
    ids: tuple[str, ...]
    """Each id that they are known to have in chat, or else one that is made up for them."""
    connected: Mapping[str, str]
    """By platform, the id of whoever has proved that the account is theirs."""


@dataclass(frozen=True)
class OutsideEvent:
    key: str
    """The same each time that the event is listed."""
    at: float
    """By the service's clock."""
    place: str
    """Where an answer belongs, in the source's own terms."""
    name: str
    """What people call that place. It holds no text from outside."""
    text: str
    author: str = ""
    """The name of the account that caused it, which is text from outside."""
    asking: Asking | None = None


@dataclass(frozen=True)
class Listener:
    """Who starts runs for events. The source leaves the events that it wants to it, and starts no work of its own."""

    name: str
    wants: Callable[[str], Awaitable[bool]]
    """Is given an event's text."""


class EventSource(Protocol):
    """Both methods raise `Problem`. `source` is a project's URL."""

    @property
    def poll_seconds(self) -> float: ...

    async def since(self, kind: str, source: str, after: float, listener: Listener) -> list[OutsideEvent]:
        """The events that the listener wants, oldest first."""
        ...

    async def answer(self, source: str, place: str, text: str, key: str) -> None:
        """Posts the text once, however often this is called with the same key."""
        ...
