"""Where the browser's own threads take place. Each person has one channel, which counts as a direct conversation.

Pages are drawn from the log, so nothing is ever sent here, and a cluster's worker needs no browser.
"""

from collections.abc import Collection, Mapping
from hashlib import sha256
from typing import Protocol

from threadhand.chat.platform import (
    Attachment,
    ChannelInfo,
    IncomingMessage,
    Limits,
    Listener,
    Member,
    Platform,
    PlatformError,
    Rate,
    Readers,
)
from threadhand.errors import Problem
from threadhand.session.events import Person
from threadhand.session.log import Thread
from threadhand.views.blocks import Message
from threadhand_tools.tool import File

WEB = "web"
OPERATOR = "operator"
"""In place of a platform, for whoever ran `threadhand web`."""
_UNLIMITED = Rate(1_000_000, 1)


class HasPlatforms(Protocol):
    @property
    def platforms(self) -> Mapping[str, Platform]: ...


def channel_of(platform: str, person_id: str) -> str:
    return f"{platform}:{person_id}"


class WebPlatform(Platform):
    name = WEB
    limits = Limits(3_600, _UNLIMITED, _UNLIMITED, field_characters=1_000_000, upload_bytes=2**40)

    def __init__(self, host: HasPlatforms, origin: str) -> None:
        self._host, self.origin = host, origin
        self._directs: dict[str, Thread] = {}
        self.uploads: dict[str, bytes] = {}
        """The files of the messages that are being taken in, by `Attachment.source`."""

    async def in_chat(self, channel: str) -> tuple[Platform, Thread] | None:
        """The owner's direct conversation in chat, by which their roles are judged. None for the operator."""
        name, _, person_id = channel.partition(":")
        if name == OPERATOR:
            return None
        if not (platform := self._host.platforms.get(name)):
            raise PlatformError(f"The bot is not connected to {name.title()}, so it cannot tell who you are.")
        if channel not in self._directs:
            if not (direct := await platform.direct_thread(person_id)):
                raise PlatformError(f"The bot cannot open a direct conversation with you on {name.title()}.")
            self._directs[channel] = direct
        return platform, self._directs[channel]

    async def member(self, person: Person, where: Thread) -> Member:
        if chat := await self.in_chat(where.channel):
            return await chat[0].member(person, chat[1])
        is_operator = where.channel == channel_of(OPERATOR, person.id)
        return Member(person, at_home=is_operator, is_operator=is_operator, has_left=not is_operator)

    async def groups(self, member: Member, where: Thread, among: Collection[str]) -> set[str]:
        chat = await self.in_chat(where.channel)
        return await chat[0].groups(member, chat[1], among) if chat else set()

    async def readers(self, thread: Thread) -> Readers:
        try:
            chat = await self.in_chat(thread.channel)
        except Problem:
            return "unknown"
        return await chat[0].readers(chat[1]) if chat else "members"

    async def link(self, thread: Thread, viewer: Member) -> str | None:
        name, _, person_id = thread.channel.partition(":")
        is_owner = person_id == viewer.person.id and (name == OPERATOR) == viewer.is_operator
        return self.address(thread) if is_owner else None

    def address(self, thread: Thread) -> str:
        return f"{self.origin}/threads/{thread.session}"

    async def channel_info(self, thread: Thread) -> ChannelInfo | None:
        name, colon, _ = thread.channel.partition(":")
        return ChannelInfo("", "direct") if colon and name in (OPERATOR, *self._host.platforms) else None

    def fits(self, message: Message) -> bool:
        return True

    @property
    def is_connected(self) -> bool:
        """Only where there is no chat, since every role here is otherwise looked up there."""
        return len(self._host.platforms) == 1

    async def open_thread(self, channel: str, root: Message, *, key: str = "") -> Thread:
        return Thread(WEB, channel, sha256(key.encode()).hexdigest()[:32])

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        return self.uploads[attachment.source]

    async def run(self, listener: Listener) -> None:
        raise PlatformError("The console has no connection to run.")

    async def post(self, thread: Thread, message: Message, key: str, *, title: str = "") -> str:
        return key

    async def upload(self, thread: Thread, file: File, key: str, *, title: str = "") -> str:
        return key

    async def find(self, thread: Thread, key: str, since: float) -> str | None:
        return None

    async def edit(self, thread: Thread, message_id: str, message: Message, key: str) -> None:
        return

    async def whisper(self, to: IncomingMessage, message: Message, *, confidential: bool = False) -> None:
        return

    async def history(self, thread: Thread, *, after: float = 0, before: str = "", limit: int) -> list[IncomingMessage]:
        return []
