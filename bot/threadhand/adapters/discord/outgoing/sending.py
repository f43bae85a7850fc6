"""Posts, uploads and edits."""

import io
from typing import Any

import discord

from threadhand.adapters.discord import api, internals
from threadhand.adapters.discord.directory import NAME, can_root_threads
from threadhand.adapters.discord.outgoing import content
from threadhand.adapters.discord.rest_client import BaseClient
from threadhand.session.log import Thread
from threadhand.views.blocks import Message
from threadhand_tools.tool import File


async def post(client: BaseClient, thread: Thread, message: Message, key: str, title: str) -> str:
    target = await _writable(client, thread, title)
    sent = await target.send(**sendable(message, client, content.mark(key)), nonce=content.nonce(key))
    return str(sent.id)


async def upload(client: BaseClient, thread: Thread, file: File, key: str, title: str) -> str:
    target = await _writable(client, thread, title)
    attachment = discord.File(io.BytesIO(file.data), file.name)
    sent = await target.send(content.mark(key), file=attachment, nonce=content.nonce(key))
    return str(sent.id)


async def edit(client: BaseClient, thread: Thread, message_id: str, message: Message, key: str) -> None:
    channel_id = int(thread.id or thread.channel)
    target = client.get_partial_messageable(channel_id).get_partial_message(int(message_id))
    # An edit keeps the flag that stops link previews, but `allowed_mentions` must be given again.
    changes: dict[str, Any] = {
        "content": content.text_of(message, client) + content.mark(key),
        "view": content.components(message),
        "allowed_mentions": discord.AllowedMentions.none(),
    }
    try:
        await target.edit(**changes)
    except discord.HTTPException as error:
        if error.code != api.ARCHIVED:
            raise
        await internals.request(client, "PATCH", "/channels/{channel_id}", {"archived": False}, channel_id=channel_id)
        await target.edit(**changes)


async def open_thread(client: BaseClient, channel: str, root: Message, key: str) -> Thread:
    home = await client.directory.channel(channel)
    first = sendable(root, client, content.mark(key) if key else "")
    if isinstance(home, discord.ForumChannel):
        post = await home.create_thread(name=_thread_name(""), applied_tags=_required_tags(home), **first)
        return Thread(NAME, channel, str(post.thread.id))
    sent = await client.get_partial_messageable(home.id).send(**first)
    return Thread(NAME, channel, str(sent.id) if can_root_threads(home) else "")


def _required_tags(forum: discord.ForumChannel) -> list[discord.ForumTag]:
    """Where a post must have a tag: the one named like the bot, or else the first that the bot may use."""
    usable = [tag for tag in forum.available_tags if not tag.moderated] if forum.flags.require_tag else []
    own_name = forum.guild.me.name.casefold()
    return sorted(usable, key=lambda tag: tag.name.casefold() != own_name)[:1]


def sendable(message: Message, client: BaseClient, mark: str = "") -> dict[str, Any]:
    return {
        "content": content.text_of(message, client) + mark,
        "view": content.components(message),
        "allowed_mentions": content.pings(message, client),
        "suppress_embeds": True,
    }


def _thread_name(title: str) -> str:
    return content.shortened(title, 100) or "Threadhand"


async def _writable(client: BaseClient, thread: Thread, title: str) -> discord.PartialMessageable:
    """Starts the thread from its root message, unless it exists."""
    if thread.id and await client.directory.existing(thread.id) is None:
        path = "/channels/{channel_id}/messages/{message_id}/threads"
        fields = {"name": _thread_name(title), "auto_archive_duration": 10080}
        try:
            await internals.request(client, "POST", path, fields, channel_id=thread.channel, message_id=thread.id)
        except discord.HTTPException as error:
            if error.code != api.THREAD_EXISTS:
                raise
    return client.get_partial_messageable(int(thread.id or thread.channel))
