"""Discord behind the `Platform` contract."""

import logging
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress

import discord

from threadhand.adapters.discord import api, channels
from threadhand.adapters.discord.client import CLOCK_SKEW_SECONDS, Client
from threadhand.adapters.discord.directory import NAME, can_root_threads
from threadhand.adapters.discord.incoming import activity, files, messages
from threadhand.adapters.discord.incoming.history import History
from threadhand.adapters.discord.outgoing import content, sending
from threadhand.adapters.discord.outgoing.parts import parts
from threadhand.adapters.discord.rest_client import BaseClient, RestClient
from threadhand.adapters.discord.session import stay_connected
from threadhand.adapters.reconnect import reconnecting
from threadhand.chat.platform import (
    Attachment,
    ChannelInfo,
    CommandSpec,
    IncomingMessage,
    Limits,
    Listener,
    Location,
    Member,
    Page,
    Places,
    Platform,
    PlatformError,
    Rate,
    Readers,
    TryLater,
)
from threadhand.errors import Problem
from threadhand.session.events import Person
from threadhand.session.log import Thread
from threadhand.settings.schema import Settings
from threadhand.views.blocks import Message, say
from threadhand_tools.backoff import Backoff
from threadhand_tools.tool import File

logger = logging.getLogger(__name__)

MAX_BACKOFF_SECONDS = 120
TRANSFER_SECONDS = files.TRANSFER_SECONDS
READY_SECONDS = 5
CLOSED_TO_DIRECT = say(
    "That answer is private, and I cannot write to you. "
    "Allow direct messages from this server's members, or use the /threadhand command."
)


class DiscordPlatform(Platform):
    name = NAME
    limits = Limits(
        status_seconds=1.5,
        posts=Rate(5, 5, per_thread=True),
        edits=Rate(5, 5, per_thread=True),
        field_characters=4000,
        upload_bytes=10 * 1024 * 1024,
    )

    def __init__(self, settings: Settings, commands: Sequence[CommandSpec]) -> None:
        self._settings = settings
        self._commands = commands
        self._only_action = ""
        self._client: Client | RestClient | None = None

    @property
    def is_connected(self) -> bool:
        return isinstance(self._client, Client) and self._client.online

    def reconfigure(self, settings: Settings) -> None:
        """A change of `guilds` takes effect at once."""
        self._settings = settings
        if self._client:
            self._client.directory.set_home_guilds(settings.guilds)

    def attach(self, listener: Listener, *, reads_all: bool = True) -> Client:
        """Makes the client that all later calls use. The caller logs it in."""
        self._client = Client(
            listener, self._commands, self._settings, reads_all=reads_all, only_action=self._only_action
        )
        return self._client

    async def run(self, listener: Listener) -> None:
        token = api.clean_token(self._settings.environ.get("DISCORD_TOKEN", ""))
        api.point_at(self._settings.environ)
        reads_all = True

        async def connect() -> None:
            nonlocal reads_all
            while True:
                async with self.attach(listener, reads_all=reads_all) as client:
                    async with api.calling():
                        await client.login(token)
                    assert client.application
                    # Asking for an intent that is switched off would be refused.
                    if api.reads_messages(client.application) != reads_all:
                        reads_all = not reads_all
                        continue
                    if not reads_all:
                        logger.warning(messages.WITHHELD)
                    await stay_connected(client, self._settings.environ)

        await reconnecting(connect, Backoff(first=1, longest=MAX_BACKOFF_SECONDS, steady=MAX_BACKOFF_SECONDS))

    async def run_for_action(self, listener: Listener, action: str) -> None:
        """Discord sends every event to each session, so a running bot loses none."""
        self._only_action = action
        await self.run(listener)

    @asynccontextmanager
    async def without_events(self) -> AsyncIterator[None]:
        api.point_at(self._settings.environ)
        self._client = RestClient(self._settings)
        async with self._client:
            yield

    @asynccontextmanager
    async def _calling(self, seconds: float = 20) -> AsyncIterator[BaseClient]:
        client = self._client
        if isinstance(client, RestClient) and not client.is_closed():
            await client.prepare()
        if client is None or client.application is None or client.is_closed():
            raise TryLater("Discord is not connected.")
        if isinstance(client, Client) and not client.guilds_arrived.is_set():
            # Until the servers have arrived, a role would be taken for a user, and its members for strangers.
            async with api.calling(READY_SECONDS):
                await client.guilds_arrived.wait()
        try:
            async with api.calling(seconds):
                yield client
        except AssertionError as error:
            # aiohttp fails an assertion if its session is closed while it tries a request again.
            if client.is_closed():
                raise TryLater("Discord is not connected.") from error
            raise

    def fits(self, message: Message) -> bool:
        return content.fits(message)

    async def post(self, thread: Thread, message: Message, key: str, *, title: str = "") -> str:
        async with self._calling() as client:
            return await sending.post(client, thread, message, key, title)

    async def upload(self, thread: Thread, file: File, key: str, *, title: str = "") -> str:
        async with self._calling(TRANSFER_SECONDS) as client:
            return await sending.upload(client, thread, file, key, title)

    async def find(self, thread: Thread, key: str, since: float) -> str | None:
        async with self._calling(TRANSFER_SECONDS) as client:
            return await History(client).find(thread, content.mark(key), since - CLOCK_SKEW_SECONDS)

    async def edit(self, thread: Thread, message_id: str, message: Message, key: str) -> None:
        async with self._calling() as client:
            await sending.edit(client, thread, message_id, message, key)

    async def whisper(self, to: IncomingMessage, message: Message, *, confidential: bool = False) -> None:
        """Only interactions have ephemeral answers, so this is a silent reply or a direct message."""
        async with self._calling() as client:
            if confidential and not to.direct:
                try:
                    private = await client.create_dm(discord.Object(int(to.author.person.id)))
                    for part in parts(message):
                        await private.send(**sending.sendable(part, client))
                    return
                except discord.Forbidden:
                    message = CLOSED_TO_DIRECT
            home = await client.directory.channel(to.thread.channel)
            channel = client.get_partial_messageable(channels.holder_of(home, to.thread, to.id))
            original = discord.MessageReference(message_id=int(to.id), channel_id=channel.id, fail_if_not_exists=False)
            for part in parts(message):
                await channel.send(**sending.sendable(part, client), reference=original, silent=True)

    async def open_thread(self, channel: str, root: Message, *, key: str = "") -> Thread:
        async with self._calling() as client:
            return await sending.open_thread(client, channel, root, key)

    async def find_thread(self, channel: str, key: str, since: float) -> Thread | None:
        async with self._calling(TRANSFER_SECONDS) as client:
            home = await client.directory.channel(channel)
            is_forum = isinstance(home, discord.ForumChannel)
            id = await History(client).find_root(home, content.mark(key), since - CLOCK_SKEW_SECONDS)
        return Thread(NAME, channel, id if is_forum or can_root_threads(home) else "") if id else None

    async def direct_thread(self, person_id: str) -> Thread | None:
        async with self._calling() as client:
            if not content.is_id(person_id) or client.directory.role(person_id):
                return None
            return Thread(NAME, str((await client.create_dm(discord.Object(int(person_id)))).id))

    async def history(self, thread: Thread, *, after: float = 0, before: str = "", limit: int) -> list[IncomingMessage]:
        async with self._calling(TRANSFER_SECONDS) as client:
            return await History(client).newest(thread, after, before, limit)

    async def read(self, thread: Thread, *, since: float = 0, until: float = 0, limit: int) -> Page:
        async with self._calling(TRANSFER_SECONDS) as client:
            return await History(client).page(thread, since, until, limit)

    async def active_channels(self, since: float) -> Places:
        async with self._calling() as client:
            return activity.active_channels(client, since)

    async def active_threads(self, channel: str, since: float) -> Places:
        async with self._calling(TRANSFER_SECONDS) as client:
            return await activity.active_threads(await client.directory.channel(channel), since)

    def time_of(self, message_id: str) -> float:
        return discord.utils.snowflake_time(int(message_id)).timestamp() if content.is_id(message_id) else 0

    async def locate(self, where: str, viewer: Member, near: Thread) -> Location | None:
        async with self._calling() as client:
            found = await channels.candidates(client, where.strip(), near)
        visible = [each for each in found if await self.can_see(each.thread, viewer)]
        if len(visible) > 1:
            ids = ", ".join(each.thread.channel for each in visible)
            raise PlatformError(f"Several channels have that name. Give the id of one: {ids}.")
        return visible[0] if visible else None

    async def channel_info(self, thread: Thread) -> ChannelInfo | None:
        async with self._calling() as client:
            return await channels.info(client, thread)

    async def channels(self) -> dict[str, ChannelInfo]:
        async with self._calling() as client:
            return channels.readable(client)

    async def readers(self, thread: Thread) -> Readers:
        try:
            async with self._calling() as client:
                return await client.directory.readers(thread)
        except Problem as problem:
            logger.warning("Cannot tell who reads a Discord channel. %s", problem)
            return "unknown"

    async def channel_name(self, channel: str) -> str:
        with suppress(Problem):
            async with self._calling() as client:
                known = client.get_channel(int(channel)) if content.is_id(channel) else None
                if isinstance(known, discord.abc.GuildChannel) and known.name != channels.HIDDEN_NAME:
                    return known.name
        return ""

    async def react(self, message: IncomingMessage) -> None:
        with suppress(Problem):
            async with self._calling() as client:
                home = client.get_channel(int(message.thread.channel))
                # Discord bans an address for too many refused calls, so the permission is checked first.
                if not isinstance(home, discord.abc.GuildChannel) or home.permissions_for(home.guild.me).add_reactions:
                    holder = client.get_partial_messageable(channels.holder_of(home, message.thread, message.id))
                    await holder.get_partial_message(int(message.id)).add_reaction("👀")

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        return await files.download(attachment, max_bytes, api.proxy_for(self._settings.environ, attachment.source))

    async def member(self, person: Person, where: Thread) -> Member:
        async with self._calling() as client:
            return await client.directory.current_member(person, where)

    async def groups(self, member: Member, where: Thread, among: Collection[str]) -> set[str]:
        async with self._calling() as client:
            return await client.directory.roles(member.person.id, among)

    async def everybody(self, where: Thread) -> str:
        """The role @everyone has its server's id."""
        info = await self.channel_info(Thread(NAME, where.channel))
        return info.server if info else ""

    def is_own_id(self, id: str) -> bool:
        return content.is_id(id)

    async def name_of(self, id: str) -> str:
        if content.is_id(id):
            with suppress(Problem):
                async with self._calling() as client:
                    return await client.directory.name(id)
        return id

    async def link(self, thread: Thread, viewer: Member) -> str | None:
        async with self._calling() as client:
            return await client.directory.link(thread, int(viewer.person.id))

    def address(self, thread: Thread) -> str:
        """A direct conversation has none, since its channel is not in the gateway's cache."""
        channel = self._client.get_channel(int(thread.channel)) if self._client else None
        if not isinstance(channel, discord.abc.GuildChannel):
            return ""
        return f"{channels.SITE}/{channel.guild.id}/{thread.id or thread.channel}"

    def message_link(self, thread: Thread, message_id: str) -> str:
        if not message_id:
            return self.address(thread)
        return channels.message_link(self._client, thread, message_id) if self._client else ""
