"""Reading what was said in a channel, a thread or a forum."""

import math
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace

import discord

from threadhand.adapters.discord import internals
from threadhand.adapters.discord.directory import NAME, Channel, can_read, thread_of
from threadhand.adapters.discord.incoming.messages import SPOKEN, is_from_others, to_message
from threadhand.adapters.discord.rest_client import BaseClient
from threadhand.chat.platform import Gone, IncomingMessage, Member, Page, PlatformError
from threadhand.session.log import Thread

Messages = AsyncIterator[tuple[discord.Message, Channel]]

MAX_SKIPPED = 500
"""Reading a history stops after this many unwanted messages, such as joins."""
PAGE_SIZE = 100
FORUM_PAGE = 25
"""Each post of a forum costs a call."""
MAX_ARCHIVED_POSTS = 500
CONTENT_HIDDEN = "Discord hides what most messages say, because the bot's Message Content Intent is switched off."
OLD_POSTS_LEFT_OUT = f"Only the {MAX_ARCHIVED_POSTS} posts that were archived last were looked at."
NO_HISTORY = (
    "I may not read that channel's history. Give the bot's role Read Message History there, "
    "and in a voice channel Connect too."
)


class History:
    def __init__(self, client: BaseClient) -> None:
        self._client = client
        self._authors: dict[int, Member] = {}

    async def newest(self, thread: Thread, after: float, before: str, limit: int) -> list[IncomingMessage]:
        found: list[IncomingMessage] = []
        skipped = 0
        async for message, channel in self._newest_first(thread, int(before) if before else None):
            if len(found) >= limit or skipped >= MAX_SKIPPED or message.created_at.timestamp() <= after:
                break
            if is_from_others(message, self._client.bot_id):
                found.append(await self._translated(message, channel))
            else:
                skipped += 1
        return found[::-1]

    async def page(self, thread: Thread, since: float, until: float, limit: int) -> Page:
        home = await self._client.directory.existing(thread.channel)
        if home is None:
            raise Gone("The Discord channel was deleted.")
        # Without this permission Discord gives an empty history, and no error.
        if isinstance(home, discord.abc.GuildChannel) and not can_read(home, home.guild.me):
            raise PlatformError(NO_HISTORY)
        before = _first_id_at(until) if until else None
        if isinstance(home, discord.ForumChannel) and not thread.id:
            posts, withheld = await self._posts(home, since, before)
            page = replace(await self._page_of(self._openers(posts), since, min(limit, FORUM_PAGE)), withheld=withheld)
        else:
            page = await self._page_of(self._newest_first(thread, before), since, limit)
        return replace(page, withheld=CONTENT_HIDDEN) if any(each.withheld for each in page.messages) else page

    async def find(self, thread: Thread, mark: str, since: float) -> str | None:
        """The id of the bot's message that ends in the mark."""
        return await self._marked(self._inside(thread, None), mark, since)

    async def find_root(self, home: Channel, mark: str, since: float) -> str | None:
        if not isinstance(home, discord.ForumChannel):
            return await self.find(Thread(NAME, str(home.id)), mark, since)
        posts, _ = await self._posts(home, since, None)
        own = [post for post in posts if post.owner_id == self._client.bot_id]
        return await self._marked(self._openers(own), mark, since)

    async def _marked(self, messages: Messages, mark: str, since: float) -> str | None:
        async for message, _ in messages:
            if message.author.id == self._client.bot_id and message.content.endswith(mark):
                return str(message.id)
            if message.created_at.timestamp() < since:
                break
        return None

    async def _newest_first(self, thread: Thread, before: int | None) -> Messages:
        """A thread's root comes last. It lies in the parent channel, except in a forum."""
        async for found in self._inside(thread, before):
            yield found
        if thread.id and (before is None or before > int(thread.id)):
            parent = await self._client.directory.channel(thread.channel)
            if isinstance(parent, discord.abc.Messageable) and (root := await self._one(parent, int(thread.id))):
                yield root, parent

    async def _inside(self, thread: Thread, before: int | None) -> Messages:
        """Newest first, without a root that lies in the parent channel."""
        channel = await self._client.directory.existing(thread.id or thread.channel)
        while isinstance(channel, discord.abc.Messageable) and thread_of(channel) == thread:
            payloads = await internals.raw_messages(self._client, channel.id, PAGE_SIZE, before)
            for payload in payloads:
                if message := internals.message_of(self._client, channel, payload):
                    yield message, channel
            if len(payloads) < PAGE_SIZE:
                return
            before = int(payloads[-1]["id"])

    async def _page_of(self, messages: Messages, since: float, limit: int) -> Page:
        found: list[IncomingMessage] = []
        skipped, last_read = 0, 0.0
        async for message, channel in messages:
            if (sent := message.created_at.timestamp()) < since:
                break
            is_wanted = message.type in SPOKEN or _opens_thread(message)
            # The next page starts at a time, so messages of the same millisecond stay on one page.
            if (skipped >= MAX_SKIPPED or (is_wanted and len(found) >= limit)) and sent != last_read:
                return Page(tuple(found[::-1]), older=last_read)
            if is_wanted:
                found.append(_with_its_thread(await self._translated(message, channel), message))
            else:
                skipped += 1
            last_read = sent
        return Page(tuple(found[::-1]))

    async def _posts(
        self, forum: discord.ForumChannel, since: float, before: int | None
    ) -> tuple[list[discord.Thread], str]:
        """Newest first, and a note if some may be missing."""
        active = [post for post in await forum.guild.active_threads() if post.parent_id == forum.id]
        archived: list[discord.Thread] = []
        async for post in forum.archived_threads(limit=MAX_ARCHIVED_POSTS):
            if post.archive_timestamp.timestamp() < since:
                break
            archived.append(post)
        posts = (post for post in active + archived if before is None or post.id < before)
        withheld = OLD_POSTS_LEFT_OUT if len(archived) == MAX_ARCHIVED_POSTS else ""
        return sorted(posts, key=lambda post: -post.id), withheld

    async def _openers(self, posts: list[discord.Thread]) -> Messages:
        for post in posts:
            if opener := await self._one(post, post.id):
                yield opener, post

    async def _one(self, channel: Channel, message_id: int) -> discord.Message | None:
        with suppress(discord.NotFound):
            return internals.message_of(
                self._client, channel, await internals.raw_message(self._client, channel.id, message_id)
            )
        return None

    async def _translated(self, message: discord.Message, channel: Channel) -> IncomingMessage:
        client = self._client
        author = self._authors.get(message.author.id) or await client.directory.member(message.author, message.guild)
        # Apps are not remembered, because one webhook posts under many names.
        if not author.is_app:
            self._authors[message.author.id] = author
        return to_message(message, channel, author, client.bot_id, reads_all=client.reads_all)


def _first_id_at(seconds: float) -> int:
    milliseconds = math.ceil(round(seconds * 1000, 1))
    return max(1, (milliseconds - discord.utils.DISCORD_EPOCH) << 22)


def _opens_thread(message: discord.Message) -> bool:
    """A thread that was not started from a message shows in its channel only as this notice."""
    return message.type is discord.MessageType.thread_created and message.thread is not None


def _with_its_thread(translated: IncomingMessage, message: discord.Message) -> IncomingMessage:
    is_post = isinstance(message.channel, discord.Thread) and message.channel.id == message.id
    thread = message.channel if is_post else message.thread
    if not isinstance(thread, discord.Thread):
        return translated
    text = f"Started the thread: {thread.name}" if _opens_thread(message) else translated.text
    place = Thread(NAME, str(thread.parent_id), str(thread.id))
    return replace(translated, thread=place, text=text, replies=thread.message_count)
