"""How a feature plugs in: the hooks that it may fill, and the one place that calls them."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from dataclasses import dataclass

from threadhand.accounts.provider import Provider
from threadhand.agent.progress import Progress
from threadhand.agent.session import Session
from threadhand.agent.steps import Step
from threadhand.chat.platform import IncomingMessage, Platform
from threadhand.conversations.actor import FrontEnd, Member
from threadhand.conversations.commands.command import Command
from threadhand.outside_events import EventSource
from threadhand.session.events import Person, ThreadNotice
from threadhand.settings.schema import Settings
from threadhand.views.blocks import Message
from threadhand_tools.backoff import Backoff
from threadhand_tools.folders import Folders
from threadhand_tools.tool import Tool
from threadhand_tools.workspace.overview import Overview

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 1
MAX_PAUSE_SECONDS = 300
RECOVERED_SECONDS = 60
"""A background task that has run for this long since it last failed counts as working again."""

Observer = Callable[[Session, Step], AbstractContextManager[None]]
"""Entered around each step, in the process that works on it. It must not block."""


async def _nothing(*arguments: object) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Feature:
    """What `feature(host)` returns, in each `features/NAME/feature.py`."""

    tools: Callable[[Session], Sequence[Tool]] = lambda session: ()
    """The feature's tools for one session. One with a built-in tool's name replaces that tool."""
    prompt: Callable[[Session], str] = lambda session: ""
    """A paragraph for the system prompt. A change in it costs the thread its prompt cache."""
    before_prompt: Callable[[Session, Overview], Awaitable[None]] = _nothing
    """Fetches what `prompt` needs, for `Session.set_prompt_part`. Runs whenever work on a request starts or goes on."""
    before_request: Callable[[Session], Awaitable[str | None]] = _nothing
    """Runs before a request's first model call, and again if a crash comes first. Returns a note for the model."""
    observer: Callable[[Settings], Observer | None] = lambda settings: None
    """Called as each process starts. Only the first feature that returns one gets to observe."""
    folders: Callable[[Settings, Folders], Folders] = lambda settings, folders: folders
    """Adds to the folders that a thread's tools reach."""
    git_credentials: Callable[[str], Awaitable[Mapping[str, str] | None]] = _nothing
    """Given a project's URL, the variables with which the bot's own git may reach it."""
    events: Callable[[str], EventSource | None] = lambda kind: None
    """Where the outside events of this kind come from, for a feature that starts runs."""
    providers: Callable[[], Sequence[Provider]] = tuple
    """The services at which people can connect their own accounts, as the settings are now."""

    commands: Sequence[Command] = ()
    hear_app: Callable[[Platform, IncomingMessage], Awaitable[None]] = _nothing
    """Gets each post of another app. If it raises, the post is left unacknowledged."""
    connected: Callable[[Platform], None] = lambda platform: None
    """Told of each connection that may have missed messages."""
    home: Callable[[Member, FrontEnd], Awaitable[Message | None]] = _nothing
    """A section of a person's App Home, with only what they may see."""
    home_opened: Callable[[Platform, Person], None] = lambda platform, person: None
    home_changed: Callable[[str, str], None] = lambda platform, person_id: None
    """Given a platform's name and a person's id, when a section has changed in a way that no log shows."""

    platforms: Callable[[Settings], Sequence[Platform]] = lambda settings: ()
    """Places of its own for threads. Every process has them, and nothing connects to them."""
    page_of: Callable[[str], str] = lambda session: ""
    """The address of a page that shows the whole session. Chat links to it."""
    agent_site: Callable[[Settings], str] = lambda settings: ""
    """The address at which it serves pages that the agent wrote. No sign-in may share that host name."""
    search: Callable[[str, str, Collection[str]], Awaitable[Sequence[str] | None]] = _nothing
    """Given words, a platform and channels, the sessions that match, newest first. The caller checks who sees them."""
    callback_page: Callable[[], str] = str
    """The address of a page that ends a sign-in to an account."""
    milestone: Callable[[ThreadNotice], str] = lambda notice: ""
    """The heading under which reports count a notice of its own, once for each key."""

    listen: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
    """Entered by the gateway before it serves. If that raises, the bot does not start."""
    progress: Callable[[str, Progress], None] = lambda session, progress: None
    """Told in the gateway of what streams in a session. It must not block."""
    background: Callable[[], Awaitable[None]] = _nothing
    """Runs for as long as `serve` does. In a cluster only the gateway runs it, so there is exactly one."""
    changed: Callable[[str], None] = lambda session: None
    """Told in the gateway of each session whose log has grown, whichever process wrote to it. It must not block."""
    aclose: Callable[[], Awaitable[None]] = _nothing


class Features:
    """The features that are on. Each method calls the hook of its name in all of them."""

    def __init__(self, by_name: Mapping[str, Feature]) -> None:
        self._by_name = by_name
        self._works_again_at: dict[str, float] = {}
        self._observe: Observer | None = None

    def __iter__(self) -> Iterator[Feature]:
        return iter(self._by_name.values())

    def tools(self, session: Session) -> list[Tool]:
        return [tool for each in self for tool in each.tools(session)]

    def prompt(self, session: Session) -> list[str]:
        return [each.prompt(session) for each in self]

    async def before_prompt(self, session: Session, overview: Overview) -> None:
        for each in self:
            await each.before_prompt(session, overview)

    async def before_request(self, session: Session) -> list[str]:
        return [note for each in self if (note := await each.before_request(session))]

    def start_observer(self, settings: Settings) -> None:
        self._observe = next(filter(None, (each.observer(settings) for each in self)), None)

    def observe(self, session: Session, step: Step) -> AbstractContextManager[None]:
        return self._observe(session, step) if self._observe else nullcontext()

    def folders(self, settings: Settings, folders: Folders) -> Folders:
        for each in self:
            folders = each.folders(settings, folders)
        return folders

    async def git_credentials(self, source: str) -> Mapping[str, str]:
        found = [await each.git_credentials(source) for each in self]
        return next(filter(None, found), {})

    async def hear_app(self, platform: Platform, post: IncomingMessage) -> None:
        for each in self:
            await each.hear_app(platform, post)

    def connected(self, platform: Platform) -> None:
        for each in self:
            each.connected(platform)

    async def home(self, member: Member, front_end: FrontEnd) -> list[Message]:
        return [section for each in self if (section := await each.home(member, front_end))]

    def home_opened(self, platform: Platform, person: Person) -> None:
        for each in self:
            each.home_opened(platform, person)

    def home_changed(self, platform: str, person_id: str) -> None:
        for each in self:
            each.home_changed(platform, person_id)

    def page_of(self, session: str) -> str:
        return next(filter(None, (each.page_of(session) for each in self)), "")

    def progress(self, session: str, progress: Progress) -> None:
        for each in self:
            each.progress(session, progress)

    def changed(self, session: str) -> None:
        for each in self:
            each.changed(session)

    async def background(self) -> None:
        await asyncio.gather(*(self._keep_running(name, each.background) for name, each in self._by_name.items()))

    async def aclose(self) -> None:
        for each in self:
            await each.aclose()

    def failing(self) -> list[str]:
        """The features whose background task has failed lately."""
        return [name for name, at in self._works_again_at.items() if time.monotonic() < at]

    async def _keep_running(self, name: str, task: Callable[[], Awaitable[None]]) -> None:
        backoff = Backoff(first=FIRST_PAUSE_SECONDS, longest=MAX_PAUSE_SECONDS)
        while True:
            try:
                return await task()
            except Exception:
                if name not in self.failing():
                    backoff.reset()
                pause = backoff.next_delay()
                self._works_again_at[name] = time.monotonic() + pause + RECOVERED_SECONDS
                log.exception("The background task of %s failed. It starts again in %.0f s", name, pause)
            await asyncio.sleep(pause)
