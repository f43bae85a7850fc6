"""A view is one thing that a thread shows: a status, a card, an answer."""

from collections.abc import Awaitable, Callable, Container, Sequence
from dataclasses import dataclass
from typing import Literal

from threadhand.agent.blobs import Blobs
from threadhand.session.state import State
from threadhand.settings.schema import Settings
from threadhand.views.blocks import Link, Message, Span
from threadhand.views.status.live import LiveProgress
from threadhand.views.text import Fits
from threadhand_tools.tool import File

Upload = Callable[[], Awaitable[File]]
Part = Message | Upload


@dataclass(frozen=True)
class ViewContext:
    """All that a session's views are made from."""

    session: str
    state: State
    settings: Settings
    live: LiveProgress
    fits: Fits
    blobs: Blobs
    posted: Container[str] = ()
    """The keys of the views whose posting has begun."""
    approvers: Sequence[str] = ()
    page: str = ""
    """The address of a page that shows the whole session, if there is one."""

    def action(self, verb: str, *arguments: object) -> str:
        """What a button sends back when it is clicked."""
        return ":".join(map(str, (verb, self.session, *arguments)))

    def page_link(self, text: str, path: str = "") -> list[Span]:
        """To end a line with. Empty if there is no page."""
        return [" · ", Link(self.page + path, text)] if self.page else []

    def without_server_paths(self, text: str) -> str:
        """Shortens the paths under the bot's home, which mean nothing to a reader of the thread."""
        home = self.settings.home
        own = home / "workspaces" / self.session
        short = {f"{own}/work/": "", f"{own}/work": ".", f"{own}/scratch": "$SCRATCH", f"{own}/home": "~"}
        for path, name in (short | {f"{home}/": "…/"}).items():
            text = text.replace(path, name)
        # A tool may have cut its summary in the middle of the home's own path.
        cut_paths = (f"{str(home)[:length]}…" for length in range(len(str(home)), 1, -1))
        return next((f"{text.removesuffix(path)}…" for path in cut_paths if text.endswith(path)), text)


@dataclass(frozen=True)
class View:
    key: str
    seq: int
    """The view's place in the thread."""
    version: str
    """Changes whenever the view's last part must be edited. The other parts never change."""
    parts: Callable[[str], Sequence[Part]]
    """Makes the messages and uploads. Its argument is the reason why an upload failed, or empty if none did."""
    pace: Literal["urgent", "paced", "live"] = "urgent"
    """`urgent` edits go first, and others wait their turn. A `live` view changes by the second, so has no version."""
    expendable: bool = False
    """The view only closes a message that was posted earlier, and is not worth a post of its own."""
    is_prose: bool = False
    """The parts come from a fixed text, so they can be made off the event loop. Splitting can take a second."""
    stop_notice: Callable[[], Message | None] = lambda: None
    """Asked before each message but the first. A message that it gives is posted in place of all the rest."""
