"""Who is who and what is where on Discord."""

from collections.abc import Collection
from contextlib import suppress

import discord

from threadhand.adapters.discord.internals import raw_message
from threadhand.adapters.discord.outgoing.content import is_id
from threadhand.chat.platform import Member
from threadhand.session.events import Person
from threadhand.session.log import Thread

NAME = "discord"
Channel = discord.abc.GuildChannel | discord.abc.PrivateChannel | discord.Thread
User = discord.User | discord.Member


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


class DiscordDirectory:
    def __init__(self, client: discord.Client, home_guilds: Collection[str]) -> None:
        self._client = client
        self.set_home_guilds(home_guilds)

    def set_home_guilds(self, home_guilds: Collection[str]) -> None:
        self._home_guilds = [int(guild) for guild in home_guilds if is_id(guild)]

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
        return Member(person, at_home=False, guest=True)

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
            parent = await self._client.fetch_channel(int(thread.channel))
            if isinstance(parent, discord.DMChannel):
                return parent.jump_url if any(user.id == viewer_id for user in parent.recipients) else None
            if not isinstance(parent, discord.abc.GuildChannel):
                return None
            viewer = await parent.guild.fetch_member(viewer_id)
            allowed = parent.permissions_for(viewer)
            # A guest has the permissions of @everyone on paper, but sees only the voice channel of the invitation.
            is_shut_out = viewer.flags.guest and not isinstance(parent, discord.VoiceChannel)
            if is_shut_out or not (allowed.view_channel and allowed.read_message_history):
                return None
            inner = await inner_thread(self._client, thread)
            if not isinstance(inner, discord.Thread):
                return f"{parent.jump_url}/{thread.id}".rstrip("/")
            if inner.is_private() and not allowed.manage_threads:
                await inner.fetch_member(viewer_id)
            return inner.jump_url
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
    try:
        return await guild.fetch_member(user_id)
    except discord.NotFound:
        return None
