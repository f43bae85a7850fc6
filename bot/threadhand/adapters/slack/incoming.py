"""A Slack message, from an event or from the history, as an `IncomingMessage`."""

import asyncio
import re

from threadhand.adapters.slack import clips, links
from threadhand.adapters.slack.api import Json
from threadhand.adapters.slack.directory import NAME, SlackDirectory
from threadhand.adapters.slack.markup import INVISIBLE
from threadhand.adapters.slack.people import Identity
from threadhand.adapters.slack.plaintext import MENTION, REFERENCE, files_of, markup_of, plain
from threadhand.chat.platform import Attachment, IncomingMessage, Member, PostingApp
from threadhand.session.events import Person
from threadhand.session.log import Thread

MAX_NAMED = 20
"""How many mentions in one message get a name. Each may cost a call, and Slack allows 100 a minute."""
SYSTEM_USER = "USLACK"
"""The sender of Slack's own notifications, which carry no subtype and no `bot_id`."""

_SPOKEN = (None, "file_share", "thread_broadcast", "me_message", "bot_message")
_OPENS_WITH_MENTION = re.compile(r"\s*<(@|!(subteam|here|channel|everyone))")


def is_own(message: Json, bot: Identity) -> bool:
    return message.get("user") == bot.user_id or message.get("bot_id") == bot.bot_id


def is_spoken(message: Json) -> bool:
    """Whether a person or an app wrote it, and not Slack itself."""
    has_author = message.get("user") or message.get("bot_id")
    return bool(has_author) and message.get("user") != SYSTEM_USER and message.get("subtype") in _SPOKEN


def is_from_others(message: Json, bot: Identity) -> bool:
    return is_spoken(message) and not is_own(message, bot)


def is_edit(message: Json, previous: Json) -> bool:
    """Slack also reports a message as changed when it gets a link's preview or a reply."""
    return "edited" in message and any(message.get(name) != previous.get(name) for name in ("edited", "text"))


def is_direct(channel: str) -> bool:
    # `app_mention` and the history give no `channel_type`.
    return channel.startswith("D")


def thread_of(channel: str, message: Json) -> Thread:
    if is_direct(channel) and _is_top_level(message):
        return Thread(NAME, channel)
    return Thread(NAME, channel, message.get("thread_ts") or message["ts"])


async def to_message(channel: str, message: Json, directory: SlackDirectory) -> IncomingMessage:
    bot = await directory.identity()
    author = await _author(message, directory)
    # Only what the author typed can address the bot, not a message that they forward.
    typed = message.get("text") or ""
    mentioned = dict.fromkeys(MENTION.findall(typed))
    opening = re.compile(rf"\A\s*<@{bot.user_id}(\|[^<>]*)?>[,:]?\s*")
    markup = opening.sub("", markup_of(message, by_app=author.is_app))
    if is_own(message, bot):
        markup = markup.replace(INVISIBLE, "")
    thread, files = thread_of(channel, message), files_of(message)
    spoken = [
        await clips.words_of(directory.api, file, float(message["ts"])) for file in files if "transcription" in file
    ]
    return IncomingMessage(
        thread=thread,
        id=message["ts"],
        sent=float(message["ts"]),
        author=author,
        text="\n".join(filter(None, [await readable(markup, directory), *spoken])),
        top_level=_is_top_level(message),
        direct=is_direct(channel),
        mentions_bot=bot.user_id in mentioned,
        opens_with_other_mention=bool(_OPENS_WITH_MENTION.match(typed)) and not opening.match(typed),
        mentioned=tuple(id for id in mentioned if id != bot.user_id),
        attachments=tuple(map(_attachment, files)),
        app=_app(message, author) if author.is_app else None,
        link=links.to_message(bot.url, thread, message["ts"]),
        replies=message.get("reply_count", 0),
        edited=float(message.get("edited", {}).get("ts", 0)),
    )


async def readable(markup: str, directory: SlackDirectory) -> str:
    ids = list(dict.fromkeys(REFERENCE.findall(markup)))[:MAX_NAMED]
    names = await asyncio.gather(*map(directory.name, ids))
    return plain(markup, dict(zip(ids, names, strict=True))).strip()


def _is_top_level(message: Json) -> bool:
    return message.get("thread_ts") in (None, message["ts"])


async def _author(message: Json, directory: SlackDirectory) -> Member:
    if not message.get("bot_id"):
        return await directory.member(message["user"])
    # An app that posts with a person's token has that person's id in `user`. It must not get their rights.
    name = message.get("username") or (message.get("bot_profile") or {}).get("name") or "an app"
    return Member(Person(message["bot_id"], name), at_home=False, is_app=True)


def _app(message: Json, author: Member) -> PostingApp:
    """An app can choose any `username` for a post, so the name in its profile comes first."""
    profile = message.get("bot_profile") or {}
    ids = (message.get("app_id") or profile.get("app_id"), author.person.id)
    return PostingApp(tuple(filter(None, ids)), profile.get("name") or author.person.name)


def _attachment(file: Json) -> Attachment:
    """A file from another organisation comes as a stub, with an id in place of an address."""
    return Attachment(
        name=file.get("name") or file.get("title") or file["id"],
        size=file.get("size") or 0,
        media_type=file.get("mimetype") or "application/octet-stream",
        source=file.get("url_private_download") or file.get("url_private") or file["id"],
    )
