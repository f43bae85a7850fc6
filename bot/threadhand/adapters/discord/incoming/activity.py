"""Where something was written lately. Discord gives each channel and thread the id of its last message."""

import time
from collections.abc import Iterable

import discord

from threadhand.adapters.discord.directory import can_read, thread_of
from threadhand.adapters.discord.incoming.history import NO_HISTORY
from threadhand.chat.platform import Places, PlatformError

Active = discord.TextChannel | discord.ForumChannel | discord.VoiceChannel | discord.StageChannel | discord.Thread

SOONEST_ARCHIVING_SECONDS = 3_600
MAX_ARCHIVED = 200


def active_channels(client: discord.Client, since: float) -> Places:
    """Never whole, because Discord does not let a bot list its direct conversations."""
    # The gateway lists no archived thread, so after a long absence a channel that looks quiet may not have been.
    may_hide_threads = time.time() - since > SOONEST_ARCHIVING_SECONDS
    found = [
        (last, thread_of(channel))
        for channel in client.get_all_channels()
        if isinstance(channel, Active) and channel.permissions_for(channel.guild.me).view_channel
        if (last := _last_written([channel, *getattr(channel, "threads", ())])) >= since
        or (may_hide_threads and can_read(channel, channel.guild.me))
    ]
    return Places(tuple(thread for _, thread in sorted(found, key=lambda each: -each[0])), is_whole=False)


async def active_threads(channel: object, since: float) -> Places:
    if not isinstance(channel, discord.TextChannel | discord.ForumChannel):
        return Places()
    if not can_read(channel, channel.guild.me):
        raise PlatformError(NO_HISTORY)
    threads = [thread for thread in await channel.guild.active_threads() if thread.parent_id == channel.id]
    archived: list[discord.Thread] = []
    async for thread in channel.archived_threads(limit=MAX_ARCHIVED):
        if thread.archive_timestamp.timestamp() < since:
            break
        archived.append(thread)
    if isinstance(channel, discord.TextChannel):
        # A mention makes the bot a member of a private thread.
        threads += [thread async for thread in channel.archived_threads(private=True, joined=True, limit=MAX_ARCHIVED)]
    newest_first = sorted(threads + archived, key=lambda thread: -_last_written([thread]))
    active = (thread_of(thread) for thread in newest_first if _last_written([thread]) >= since)
    return Places(tuple(active), is_whole=len(archived) < MAX_ARCHIVED)


def _last_written(places: Iterable[Active]) -> float:
    return discord.utils.snowflake_time(max(place.last_message_id or 0 for place in places)).timestamp()
