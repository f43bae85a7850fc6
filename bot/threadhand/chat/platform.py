"""The interface between a chat platform and everything else. An adapter only translates."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal, Protocol, cast

from threadhand.conversations.actor import FrontEnd
from threadhand.conversations.actor import Member as Member
from threadhand.conversations.commands.command import CommandSpec as CommandSpec
from threadhand.errors import Problem
from threadhand.session.events import Person
from threadhand.session.events import Readers as Readers
from threadhand.session.log import Thread
from threadhand.settings.schema import Settings
from threadhand.views.blocks import Message, Response
from threadhand_tools.tool import File


@dataclass(frozen=True)
class Rate:
    count: int
    seconds: float
    per_thread: bool = False
    per_channel: bool = False
    """With neither, the whole bot shares it."""


@dataclass(frozen=True)
class Limits:
    status_seconds: float
    posts: Rate
    edits: Rate
    field_characters: int
    upload_bytes: int


@dataclass(frozen=True)
class Attachment:
    name: str
    size: int
    media_type: str
    source: str
    """Whatever the adapter needs to download it."""


@dataclass(frozen=True)
class PostingApp:
    ids: tuple[str, ...]
    """Slack: the app's id and its bot's. Discord: the bot's or webhook's id, and the application's."""
    name: str
    """Another app or webhook can take the same name, so only the ids prove who posted."""


@dataclass(frozen=True)
class IncomingMessage:
    """A message by anybody but the bot, except in a `Page`. System messages are not heard."""

    thread: Thread
    """Where an answer goes. A top-level message in a channel roots a thread, whose id is its own."""
    id: str
    sent: float
    author: Member
    text: str
    """Plain text with people by name, other apps' blocks and embeds, and forwarded messages.
    A mention of the bot at its start is removed. A channel reads `#name`, which `locate` takes."""
    top_level: bool = False
    direct: bool = False
    mentions_bot: bool = False
    """Also true for a reply to the bot."""
    opens_with_other_mention: bool = False
    mentioned: tuple[str, ...] = ()
    """Ids of the other users, groups and roles in it."""
    attachments: tuple[Attachment, ...] = ()
    withheld: str = ""
    """Set when the platform hid the content: one sentence on how to let the bot read it."""
    app: PostingApp | None = None
    link: str = ""
    replies: int = 0
    """How many replies the thread under a top-level message has."""
    edited: float = 0
    """When it was last edited. With the id, this tells one edit from another."""


@dataclass(frozen=True)
class Page:
    messages: tuple[IncomingMessage, ...] = ()
    """Oldest first."""
    older: float = 0
    """If the span has older messages too, the `until` that reads them."""
    withheld: str = ""
    """Set when the platform hid a part of the span: one sentence that says why."""


@dataclass(frozen=True)
class Places:
    threads: tuple[Thread, ...] = ()
    """The likeliest first."""
    is_whole: bool = True
    """False if the platform cannot list them all."""


@dataclass(frozen=True)
class Location:
    thread: Thread
    message_id: str = ""
    """The message that a link points at."""


@dataclass(frozen=True)
class ChannelInfo:
    name: str
    """Without `#`. Empty for a direct conversation."""
    kind: Literal["public", "private", "direct"]
    """Public: every full member of the workspace or server can read it. Direct: one person and the bot."""
    server: str = ""
    """What is public on one Discord server is not public on another."""
    has_outsiders: bool = False
    """Shared with another organisation."""
    private_thread: bool = False
    """The thread has fewer readers than its channel."""


class PlatformError(Problem):
    """The platform refused, and would refuse again."""


class Gone(PlatformError):
    """The message to edit was deleted, or the thread to post in."""


class OtherConnection(PlatformError):
    """Another process is connected, and the platform would share its events out between the two."""


class TryLater(Problem):
    """A rate limit, an outage or a timeout. A post may have been stored all the same."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds


class Listener(Protocol):
    """What an adapter reports to. The adapter acknowledges an event only after the call returns, unless a deadline
    comes first. If a call raises, its event is left unacknowledged so that it comes again."""

    async def connected(self) -> None:
        """After each connection that may have missed messages."""
        ...

    async def hear(self, message: IncomingMessage) -> None: ...

    async def edited(self, message: IncomingMessage) -> None:
        """Its author changed a message. A link's preview is no edit. The same edit may be reported twice."""
        return

    async def deleted(self, thread: Thread, message_id: str) -> None:
        """Anybody's message was deleted, the bot's own too. `thread` is the one that it had in `hear`."""
        return

    async def thread_deleted(self, thread: Thread) -> None:
        """A whole thread is gone, and the platform does not report its messages one by one."""
        return

    def missed_message(self, thread: Thread | None) -> None:
        """A message never reached `hear`, so its thread must be read again. `thread` is None if it is unknown."""
        return

    async def press(self, member: Member, where: Thread, action: str, picked: Sequence[str] = ()) -> Response: ...

    async def submit(self, member: Member, where: Thread, action: str, values: Mapping[str, str]) -> Response:
        """`where` is that of the click which opened the form."""
        ...

    async def slash(self, member: Member, where: Thread, text: str, *, direct: bool, task: bool) -> Response:
        """`text` is what follows `/threadhand`. With `task` it is never read as a command."""
        ...

    async def suggest(self, member: Member, where: Thread, command: str, typed: str) -> list[str]: ...

    async def hand_over(self, member: Member, message: IncomingMessage) -> Response:
        """`member` chose the bot from a message's menu. The message may be anybody's, the bot's own too."""
        return None

    async def home_opened(self, member: Member) -> None:
        """`member` opened the bot's home page, or clicked in it. Such a click's `where` has no channel."""
        return


class Platform(FrontEnd, Protocol):
    """Calls raise `PlatformError` or `TryLater`, and never sit out a long rate limit themselves.
    A method with a body here is optional."""

    name: str
    limits: Limits

    @property
    def is_connected(self) -> bool: ...

    async def run(self, listener: Listener) -> None:
        """Stays connected until cancelled, through outages. Raises `PlatformError` for a wrong token."""
        ...

    async def run_for_action(self, listener: Listener, action: str) -> None:
        """Like `run`, but it reports only `connected` and the clicks and forms that have this action. Every other
        event is left unanswered, and no command is registered. Raises `OtherConnection`."""
        raise PlatformError(f"Clicks cannot be tested on {self.name}.")

    def reconfigure(self, settings: Settings) -> None:
        """Takes up the settings after `reload`."""
        return

    def without_events(self) -> AbstractAsyncContextManager[None]:
        """In place of `run`: inside it every call works, and no event is taken from a running bot."""
        return nullcontext()

    async def post(self, thread: Thread, message: Message, key: str, *, title: str = "") -> str:
        """Returns the message's id. `title` names the thread, if it has yet to be created."""
        ...

    async def upload(self, thread: Thread, file: File, key: str, *, title: str = "") -> str:
        """Returns once the file can be seen in the thread."""
        ...

    async def find(self, thread: Thread, key: str, since: float) -> str | None:
        """The id of a post or upload that may have been stored under `key`, if it was."""
        ...

    async def edit(self, thread: Thread, message_id: str, message: Message, key: str) -> None: ...

    async def whisper(self, to: IncomingMessage, message: Message, *, confidential: bool = False) -> None:
        """Answers a message's author as quietly as the platform can. Nobody else sees a confidential one."""
        ...

    async def open_thread(self, channel: str, root: Message, *, key: str = "") -> Thread:
        """Posts a thread's root. Where threads cannot exist, the channel's top level is returned."""
        ...

    async def find_thread(self, channel: str, key: str, since: float) -> Thread | None:
        """The thread that `open_thread` may have opened under `key`, if it did."""
        return None

    async def direct_thread(self, person_id: str) -> Thread | None:
        """The bot's direct conversation with a person. None for a group's id, or where the bot cannot open one."""
        return None

    async def history(self, thread: Thread, *, after: float = 0, before: str = "", limit: int) -> list[IncomingMessage]:
        """The newest `limit` messages sent after a time and before a message, oldest first. A thread's
        root is part of it. With no thread id, the channel's top level."""
        ...

    async def active_channels(self, since: float) -> Places:
        """The channels and direct conversations that may have had a message since then, in a thread or not.
        If it is not whole, direct conversations are missing."""
        return Places()

    async def active_threads(self, channel: str, since: float) -> Places:
        """The channel's threads that have had a reply since then. If it is not whole, the oldest are missing."""
        return Places()

    def time_of(self, message_id: str) -> float:
        """When a message was sent. 0 for what is no message's id."""
        return 0

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes: ...

    async def locate(self, where: str, viewer: Member, near: Thread) -> Location | None:
        """What a channel's id, name or mention, or a link, stands for. None if the viewer cannot see it.
        A name is looked for on the server of `near` first."""
        return None

    async def read(self, thread: Thread, *, since: float = 0, until: float = 0, limit: int) -> Page:
        """The newest `limit` messages from `since` and before `until`, the bot's own included. A thread's root
        is part of it. With no thread id, the channel's top level. The caller checks who may see them."""
        raise PlatformError(f"I cannot read other conversations on {self.name}.")

    async def channel_info(self, thread: Thread) -> ChannelInfo | None:
        """None if the bot cannot see it. A private thread is private, whatever its channel is."""
        return None

    async def channels(self) -> dict[str, ChannelInfo]:
        """By id, every channel that the bot can read, without direct conversations. It may be a minute old."""
        return {}

    async def can_see(self, thread: Thread, viewer: Member) -> bool:
        return await self.link(thread, viewer) is not None

    async def readers(self, thread: Thread) -> Readers:
        """Never raises: where the platform cannot say just now, the answer is "unknown", which must count as the
        worst case. It may be a minute old. The default suits a platform that has no guests."""
        try:
            info = await self.channel_info(thread)
        except Problem:
            return "unknown"
        return "outsiders" if info and info.has_outsiders else "members"

    async def is_direct(self, thread: Thread) -> bool:
        try:
            info = await self.channel_info(thread)
        except Problem:
            return False
        return info is not None and info.kind == "direct"

    async def guests_can_see(self, channel: str, public_channel: str) -> bool:
        """Whether every guest in `channel` can read `public_channel` too, as full members can."""
        return True

    def message_link(self, thread: Thread, message_id: str) -> str:
        """Like `address`, for one message."""
        return self.address(thread)

    async def time_zone(self, person: Person) -> str:
        """An IANA name such as Europe/Lisbon. Empty if the platform does not say."""
        return ""

    async def react(self, message: IncomingMessage) -> None:
        """Marks the message as seen. Where that is not permitted or fails, nothing happens."""
        return

    async def publish_home(self, person_id: str, sections: Sequence[Message]) -> None:
        """Replaces the bot's home page for one person. Sections that do not fit are left off, with a note."""
        return


def platform_of(front_end: FrontEnd | None) -> Platform | None:
    """None for a front end that is not a chat platform, such as the terminal."""
    return cast(Platform, front_end) if hasattr(front_end, "post") else None
