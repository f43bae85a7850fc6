"""How a feature plugs in. `app.py` lists the features, and nothing else imports them."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from threadhand.agent.hooks import SessionHooks
from threadhand.conversations.actor import FrontEnd, Member
from threadhand.conversations.commands.table import Command
from threadhand.views.blocks import Message


@dataclass(frozen=True, kw_only=True)
class Feature(SessionHooks):
    """A module in `features` makes one in its `feature(conversations)`, through which it reaches the store."""

    commands: Sequence[Command] = ()
    background: Callable[[], Awaitable[None]] | None = None
    """Runs for as long as `serve` does. In a cluster only the gateway runs it, so there is exactly one."""
    changed: Callable[[str], None] | None = None
    """Told in the gateway of each session whose log has grown, whichever process wrote to it. It must not block."""
    home: Callable[[Member, FrontEnd], Awaitable[Message | None]] | None = None
    """A section of a person's App Home, with only what they may see."""
    aclose: Callable[[], Awaitable[None]] | None = None
