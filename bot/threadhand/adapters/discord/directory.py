"""Who is who and what is where on Discord."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

import discord
from cachetools import TTLCache

from threadhand.adapters.discord.internals import raw_message
from threadhand.adapters.discord.outgoing.content import is_id
from threadhand.chat.lookups import looked_up
from threadhand.chat.platform import Member, Readers, TryLater
from threadhand.session.events import Person
from threadhand.session.log import Thread

NAME = "discord"
Channel = discord.abc.GuildChannel | discord.abc.PrivateChannel | discord.Thread
User = discord.User | discord.Member

MAX_REMEMBERED = 5_000
READERS_FRESH_SECONDS = 60


def thread_of(channel: Channel) -> Thread:
    if isinstance(channel, discord.Thread):
        return Thread(NAME, str(channel.parent_id), str(channel.id))
    return Thread(NAME, str(channel.id))


def can_root_threads(channel: Channel) -> bool:
    if not isinstance(channel, discord.TextChannel):
        return False
    # Until its server has arrived over the gateway, the bot's permissions are not known.
    if channel.guild.unavailable or channel.guild.me is None:
        return True
    allowed = channel.permissions_for(channel.guild.me)
    return allowed.create_public_threads and allowed.send_messages_in_threads


def needed_to_read(channel: discord.abc.GuildChannel) -> discord.Permissions:
    """The chat of a voice or stage channel is shown only to those who may connect to it."""
    has_voice = isinstance(channel, discord.VoiceChannel | discord.StageChannel)
    return discord.Permissions(view_channel=True, read_message_history=True, connect=has_voice)


def can_read(channel: discord.abc.GuildChannel, reader: discord.Member | discord.Role) -> bool:
    return channel.permissions_for(reader) >= needed_to_read(channel)


def is_public(channel: discord.abc.GuildChannel) -> bool:
    """@everyone may read it, and no overwrite shuts anybody out."""
    others = (overwrite for target, overwrite in channel.overwrites.items() if target.id != channel.guild.me.id)
    shuts_out = any(overwrite.pair()[1] & needed_to_read(channel) for overwrite in others)
    return can_read(channel, channel.guild.default_role) and not shuts_out


class DiscordDirectory:
    def __init__(self, client: discord.Client, home_guilds: Collection[str]) -> None:
        self._client = client
        self.set_home_guilds(home_guilds)

    def set_home_guilds(self, home_guilds: Collection[str]) -> None:
        self._home_guilds = [int(guild) for guild in home_guilds if is_id(guild)]
        self._direct_readers: TTLCache[str, Readers] = TTLCache(MAX_REMEMBERED, READERS_FRESH_SECONDS)

    async def channel(self, channel_id: int | str) -> Channel:
        """Fetches what the gateway's cache lacks: archived threads and direct conversations."""
        return self._client.get_channel(int(channel_id)) or await self._client.fetch_channel(int(channel_id))

    async def existing(self, channel_id: int | str) -> Channel | None:
        try:
            return await self.channel(channel_id)
        except discord.NotFound:
            return None

    async def member(self, user: User, guild: discord.Guild | None) -> Member:
        """Direct messages and history do not say which server's member the author is, so that is looked up."""
        if user.bot:
            return Member(Person(str(user.id), user.display_name), at_home=False, is_app=True)
        if not isinstance(user, discord.Member):
            homes = (self._client.get_guild(home) for home in self._home_guilds)
            candidates = [guild] if guild else [home for home in homes if home]
            for candidate in candidates:
                if found := await _membership(candidate, user.id):
                    user = found
                    break
        guest = isinstance(user, discord.Member) and user.flags.guest
        at_home = isinstance(user, discord.Member) and user.guild.id in self._home_guilds and not guest
        return Member(Person(str(user.id), user.display_name), at_home=at_home, guest=guest)

    async def current_member(self, person: Person, where: Thread) -> Member:
        """Looks the person up in the thread's server or, for a direct conversation, in each of the bot's servers."""
        guild = getattr(await self.existing(where.channel), "guild", None)
        home_first = sorted(self._client.guilds, key=lambda each: each.id not in self._home_guilds)
        candidates = [guild] if guild else home_first
        for candidate in candidates:
            if found := await _membership(candidate, int(person.id)):
                return await self.member(found, candidate)
        if any(candidate.unavailable for candidate in candidates):
            raise TryLater("A Discord server is out of reach, so its members cannot be looked up.")
        return Member(person, at_home=False, guest=True, has_left=True)

    async def readers(self, thread: Thread) -> Readers:
        """Discord lists no members without a privileged intent, so a channel is judged by who could be in it."""
        if known := self._direct_readers.get(thread.channel):
            return known
        channel = await self.channel(thread.channel)
        if isinstance(channel, discord.DMChannel) and channel.recipient:
            member = await self.current_member(Person(str(channel.recipient.id), ""), Thread(NAME, thread.channel))
            is_outsider = member.has_left or (self._home_guilds and not (member.at_home or member.guest))
            self._direct_readers[thread.channel] = known = (
                "outsiders" if is_outsider else "guests" if member.guest else "members"
            )
            return known
        if not isinstance(channel, discord.abc.GuildChannel):
            return "unknown"
        guild = channel.guild
        is_open_to_all = "DISCOVERABLE" in guild.features and can_read(channel, guild.default_role)
        if is_open_to_all or (self._home_guilds and guild.id not in self._home_guilds):
            return "outsiders"
        # A guest invitation leads to one voice channel, and to nothing else.
        return "guests" if isinstance(channel, discord.VoiceChannel) else "members"

    async def roles(self, user_id: str, among: Collection[str]) -> set[str]:
        wanted = [int(role) for role in among if is_id(role)]
        held: set[str] = set()
        for guild in self._client.guilds:
            if any(map(guild.get_role, wanted)) and (member := await _membership(guild, int(user_id))):
                held.update(str(role.id) for role in member.roles if not (role.is_default() and member.flags.guest))
        return held.intersection(among)

    def role(self, id: str) -> discord.Role | None:
        return next((role for guild in self._client.guilds if (role := guild.get_role(int(id)))), None)

    async def name(self, id: str) -> str:
        if role := self.role(id):
            return "everybody" if role.is_default() else role.name
        return (await self._client.fetch_user(int(id))).display_name

    async def link(self, thread: Thread, viewer_id: int) -> str | None:
        try:
            parent = await looked_up((NAME, thread.channel), partial(self._fresh_channel, thread.channel))
            if isinstance(parent, discord.DMChannel):
                return parent.jump_url if any(user.id == viewer_id for user in parent.recipients) else None
            if not isinstance(parent, discord.abc.GuildChannel):
                return None
            if not (viewer := await _membership(parent.guild, viewer_id)):
                return None
            allowed = parent.permissions_for(viewer)
            # A guest has the permissions of @everyone on paper, but sees only the voice channel of the invitation.
            is_shut_out = viewer.flags.guest and not isinstance(parent, discord.VoiceChannel)
            if is_shut_out or not can_read(parent, viewer):
                return None
            inner = await inner_thread(self._client, thread)
            if not isinstance(inner, discord.Thread):
                return f"{parent.jump_url}/{thread.id}".rstrip("/")
            if inner.is_private() and not allowed.manage_threads:
                await inner.fetch_member(viewer_id)
            return inner.jump_url
        except (discord.NotFound, discord.Forbidden):
            return None

    async def _fresh_channel(self, channel_id: str) -> Channel | None:
        try:
            return await self._client.fetch_channel(int(channel_id))
        except (discord.NotFound, discord.Forbidden):
            return None


async def inner_thread(client: discord.Client, thread: Thread) -> Channel | None:
    """None for a top level, and for a message that has no thread yet.

    Raises `discord.NotFound` if there is no such message either: a thread that was deleted may have been private.
    """
    if not thread.id:
        return None
    with suppress(discord.NotFound):
        inner = client.get_channel(int(thread.id)) or await client.fetch_channel(int(thread.id))
        # A thread of another channel must not be judged by this channel's permissions.
        if thread_of(inner) == thread:
            return inner
    await raw_message(client, thread.channel, thread.id)
    return None


async def _membership(guild: discord.Guild, user_id: int) -> discord.Member | None:
    async def fetch() -> discord.Member | None:
        try:
            return await guild.fetch_member(user_id)
        except discord.NotFound:
            return None

    return await looked_up((NAME, guild.id, user_id), fetch)
