"""What a command is."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from threadhand.conversations.context import ActionContext
from threadhand.views.blocks import Message, Response

WORD = r"\S*"
MANY_LINES = "(?s:.*)"
"""A command with this in its syntax gets its argument as it was typed, with the line breaks."""


@dataclass(frozen=True)
class CommandSpec:
    """A row of the command table, as a platform registers it."""

    name: str
    summary: str
    argument: str = ""
    """The hint for the command's one optional text argument, if it takes one."""


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    handler: Callable[[ActionContext, str], Awaitable[Message | None]]
    argument: str = ""
    syntax: str = ""
    """A pattern for all that may follow the name."""
    values: Callable[[ActionContext], Sequence[str]] = lambda context: ()
    """Offered while typing."""
    role: Literal["user", "admin"] = "user"
    more_roles: str = ""
    """What the handler demands beyond `role`, in words."""
    in_thread: bool = True
    confidential: bool = False
    """Nobody but the person may see the answer, even where the platform has no private replies."""
    slow: bool = False
    """The command may take longer than a platform waits, so its message is acknowledged first."""
    bare: bool = False
    """A mention with just this command needs no prefix, since nobody would mean that as a task."""
    checks_access: bool = False
    """It also runs for somebody who is not a user, and its handler decides what they may have."""
    press: Callable[[ActionContext, str, Mapping[str, str] | None], Awaitable[Response]] | None = None
    """Handles the buttons and forms whose verb is the command's name. It is given their argument."""
    catch: Callable[[str], str] = lambda text: ""
    """The part of any message that makes it this command, with that part as its argument. The model never sees it."""

    @property
    def spec(self) -> CommandSpec:
        return CommandSpec(self.name, self.summary, self.argument)
