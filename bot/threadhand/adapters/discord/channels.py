"""Finds a channel by its name or link, and says who can read it."""

import re
from dataclasses import replace

import discord

from threadhand.adapters.discord.directory import NAME, Channel, inner_thread, is_public, thread_of
from threadhand.adapters.discord.outgoing.content import is_id
from threadhand.chat.platform import ChannelInfo, Location
from threadhand.session.log import Thread

SITE = "https://discord.com/channels"
HIDDEN_NAME = "___hidden___"
"""What Discord calls a channel that the bot cannot view. Its overwrites are false too."""

_ID = re.compile(r"(?:<#|#)?([0-9]{17,20})>?")
_LINK = re.compile(r"https://(?:\w+\.)?discord(?:app)?\.com/channels/(?:[0-9]+|@me)/([0-9]{1,20})(?:/([0-9]{1,20}))?")


async def candidates(client: discord.Client, where: str, near: Thread) -> list[Location]:
    """All that `where` can stand for: on Discord, several channels may have one name."""
    if link := _LINK.search(where):
        return await _by_id(client, link[1], link[2] or "")
    if id := _ID.fullmatch(where):
        return await _by_id(client, id[1], "")
    name = where.removeprefix("#").casefold()
    here = await reachable(client, near.channel) if near.platform == NAME else None
    for guilds in ([here.guild] if isinstance(here, discord.abc.GuildChannel) else [], client.guilds):
        channels = [channel for guild in guilds for channel in guild.channels]
        named = [each for each in channels if each.name.casefold() == name and _holds_messages(each)]
        if named:
            return [Location(thread_of(each)) for each in named]
    return []


async def info(client: discord.Client, thread: Thread) -> ChannelInfo | None:
    channel = await reachable(client, thread.channel)
    if isinstance(channel, discord.DMChannel):
        return ChannelInfo("", "direct")
    if not isinstance(channel, discord.abc.GuildChannel):
        return None
    try:
        inner = await inner_thread(client, thread)
    except (discord.NotFound, discord.Forbidden):
        return None
    if isinstance(inner, discord.Thread) and inner.is_private():
        return replace(_described(channel), kind="private", private_thread=True)
    return _described(channel)


def readable(client: discord.Client) -> dict[str, ChannelInfo]:
    every = client.get_all_channels()
    return {str(each.id): _described(each) for each in every if _holds_messages(each) and _is_viewable(each)}


def message_link(client: discord.Client, thread: Thread, message_id: str) -> str:
    """The cache holds every channel of the bot's servers, so one that it lacks is a direct conversation."""
    home = client.get_channel(int(thread.channel))
    guild = home.guild.id if isinstance(home, discord.abc.GuildChannel) else "@me"
    return f"{SITE}/{guild}/{holder_of(home, thread, message_id)}/{message_id}"


def holder_of(home: object, thread: Thread, message_id: str) -> int:
    """The channel or thread that a message lies in. A thread's root is in its channel, except in a forum."""
    is_root = message_id == thread.id and not isinstance(home, discord.ForumChannel)
    return int(thread.channel if is_root or not thread.id else thread.id)


async def reachable(client: discord.Client, channel_id: str) -> Channel | None:
    if not is_id(channel_id):
        return None
    cached = client.get_channel(int(channel_id))
    if isinstance(cached, discord.abc.GuildChannel) and _is_viewable(cached):
        return cached
    try:
        return await client.fetch_channel(int(channel_id))
    except (discord.NotFound, discord.Forbidden):
        return None


async def _by_id(client: discord.Client, channel_id: str, message_id: str) -> list[Location]:
    if (channel := await reachable(client, channel_id)) is None or not _holds_messages(channel):
        return []
    thread = thread_of(channel)
    if thread.id or not message_id:
        return [Location(thread, message_id)]
    # A message's id is also its thread's. Another conversation's id must not be read under this channel's permissions.
    rooted, inner = Thread(NAME, thread.channel, message_id), await reachable(client, message_id)
    return [] if inner and thread_of(inner) != rooted else [Location(rooted, message_id)]


def _holds_messages(channel: Channel) -> bool:
    return isinstance(channel, discord.abc.Messageable | discord.ForumChannel)


def _is_viewable(channel: discord.abc.GuildChannel) -> bool:
    return channel.name != HIDDEN_NAME and channel.permissions_for(channel.guild.me).view_channel


def _described(channel: discord.abc.GuildChannel) -> ChannelInfo:
    return ChannelInfo(channel.name, "public" if is_public(channel) else "private", str(channel.guild.id))
