"""Posts, uploads and edits."""

import io
from typing import Any

import discord

from threadhand.adapters.discord import api, outgoing
from threadhand.adapters.discord.directory import NAME, can_root_threads
from threadhand.adapters.discord.rest_client import BaseClient
from threadhand.session.log import Thread
from threadhand.views.blocks import Message
from threadhand_tools.tool import File


async def post(client: BaseClient, thread: Thread, message: Message, key: str, title: str) -> str:
    target = await _writable(client, thread, title)
    sent = await target.send(**sendable(message, client, outgoing.mark(key)), nonce=outgoing.nonce(key))
    return str(sent.id)


async def upload(client: BaseClient, thread: Thread, file: File, key: str, title: str) -> str:
    target = await _writable(client, thread, title)
    attachment = discord.File(io.BytesIO(file.data), file.name)
    sent = await target.send(outgoing.mark(key), file=attachment, nonce=outgoing.nonce(key))
    return str(sent.id)


async def edit(client: BaseClient, thread: Thread, message_id: str, message: Message, key: str) -> None:
    channel_id = int(thread.id or thread.channel)
    target = client.get_partial_messageable(channel_id).get_partial_message(int(message_id))
    # An edit keeps the flag that stops link previews, but `allowed_mentions` must be given again.
    changes: dict[str, Any] = {
        "content": outgoing.content(message, client) + outgoing.mark(key),
        "view": outgoing.components(message),
        "allowed_mentions": discord.AllowedMentions.none(),
    }
    try:
        await target.edit(**changes)
    except discord.HTTPException as error:
        if error.code != api.ARCHIVED:
            raise
        await client.http.edit_channel(channel_id, archived=False)
        await target.edit(**changes)


async def open_thread(client: BaseClient, channel: str, root: Message, key: str) -> Thread:
    home = await client.directory.channel(channel)
    content = sendable(root, client, outgoing.mark(key) if key else "")
    if isinstance(home, discord.ForumChannel):
        post = await home.create_thread(name=_thread_name(""), **content)
        return Thread(NAME, channel, str(post.thread.id))
    sent = await client.get_partial_messageable(home.id).send(**content)
    return Thread(NAME, channel, str(sent.id) if can_root_threads(home) else "")


def sendable(message: Message, client: BaseClient, mark: str = "") -> dict[str, Any]:
    return {
        "content": outgoing.content(message, client) + mark,
        "view": outgoing.components(message),
        "allowed_mentions": outgoing.pings(message, client),
        "suppress_embeds": True,
    }


def _thread_name(title: str) -> str:
    return outgoing.shortened(title, 100) or "Threadhand"


async def _writable(client: BaseClient, thread: Thread, title: str) -> discord.PartialMessageable:
    """Starts the thread from its root message, unless it exists."""
    if thread.id and await client.directory.existing(thread.id) is None:
        try:
            await client.http.start_thread_with_message(
                thread.channel, thread.id, name=_thread_name(title), auto_archive_duration=10080
            )
        except discord.HTTPException as error:
            if error.code != api.THREAD_EXISTS:
                raise
    return client.get_partial_messageable(int(thread.id or thread.channel))
