"""What a feature adds to a running session. `threadhand.conversations.feature` has the rest of a feature."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from threadhand_tools.tool import Tool
from threadhand_tools.workspace.overview import Overview

if TYPE_CHECKING:
    from threadhand.agent.session import Session


@dataclass(frozen=True, kw_only=True)
class SessionHooks:
    tools: Callable[["Session"], Sequence[Tool]] | None = None
    """The feature's tools for one session. One with a built-in tool's name replaces that tool."""
    prompt: Callable[["Session"], str] | None = None
    """A paragraph for the system prompt. A change in it costs the thread its prompt cache."""
    before_prompt: Callable[["Session", Overview], Awaitable[None]] | None = None
    """Fetches what `prompt` needs, for `Session.set_prompt_part`. Runs whenever work on a request starts or goes on."""
    before_request: Callable[["Session"], Awaitable[str]] | None = None
    """Runs before a request's first model call, and again if a crash comes first. Returns a note for the model."""
    git_credentials: Callable[[str], Awaitable[Mapping[str, str]]] | None = None
    """Given a project's URL, the variables with which the bot's own git may reach it."""
