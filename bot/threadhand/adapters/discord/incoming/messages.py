"""Discord's messages as `IncomingMessage`."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

import discord

from threadhand.adapters.discord.channels import HIDDEN_NAME, SITE
from threadhand.adapters.discord.directory import NAME, Channel, can_root_threads, thread_of
from threadhand.adapters.discord.outgoing.content import MARK_DIGITS
from threadhand.chat.platform import Attachment, IncomingMessage, Member, PostingApp
from threadhand.session.log import Thread

WITHHELD = (
    "Discord hides messages that do not mention me: mention me, or switch on Message Content Intent "
    "on the Bot page of the Developer Portal and restart me."
)
MENTION = re.compile(r"<@[!&]?(\d+)>")
MARKUP = re.compile(r"<(?:(@[!&]?|#)(\d+)|a?(:\w+:)\d+|t:(\d{1,11})(?::\w)?|(/[\w -]+):\d+|(https?://[^\s<>]+))>")
SPOKEN = (
    discord.MessageType.default,
    discord.MessageType.reply,
    # Another app's answers to its commands.
    discord.MessageType.chat_input_command,
    discord.MessageType.context_menu_command,
)


def is_from_others(message: discord.Message, bot_id: int) -> bool:
    return message.type in SPOKEN and message.author.id != bot_id


def answered_in(channel: Channel, message_id: int) -> Thread:
    return Thread(NAME, str(channel.id), str(message_id)) if can_root_threads(channel) else thread_of(channel)


def to_message(
    message: discord.Message, channel: Channel, author: Member, bot_id: int, *, reads_all: bool
) -> IncomingMessage:
    guild = getattr(channel, "guild", None)
    # Typing the bot's name often picks its role, which has the same name.
    own = {str(bot_id)} | ({str(guild.self_role.id)} if guild and guild.self_role else set())
    named = MENTION.findall(message.content)
    replied = message.reference.resolved if message.reference and message.type is discord.MessageType.reply else None
    replied = replied if isinstance(replied, discord.Message) else None
    to_bot = replied is not None and replied.author.id == bot_id
    to_other = replied is not None and replied.author.id not in (bot_id, message.author.id)
    pinged = {str(target.id) for target in (*message.mentions, *message.role_mentions)}

    typed = message.content.rstrip(MARK_DIGITS).strip()
    opening = MENTION.match(typed)
    opens_with_other = (opening[1] not in own) if opening else to_other
    if opening and not opens_with_other:
        typed = re.sub(r"\A[,:](?=\s)", "", typed[opening.end() :]).lstrip()
    # Discord pings the bot for any reply to it. A reply such as "@sam is this yours?" is not meant for the bot.
    is_aside = to_bot and opens_with_other and own.isdisjoint(named)
    parts = [typed, *_extras(message)]
    files = _files(message)
    hidden = not (reads_all or guild is None or message.content or any(parts) or files or message.stickers)
    starts_post = isinstance(channel, discord.Thread) and channel.id == message.id
    if not hidden and not typed.startswith("!"):
        if isinstance(channel, discord.Thread) and starts_post:
            parts.append(f"Title of the post: {channel.name}")
        # Quote the bot's own message only if the reply starts a new thread, whose log does not have that message.
        if replied and (not to_bot or can_root_threads(channel)):
            quoted = [replied.content.rstrip(MARK_DIGITS), *_extras(replied)]
            quoted += [f"[File: {file.filename}]" for file in _files(replied)]
            # People reply to each other all day, so a quoted file is fetched only for the bot's sake.
            if guild is None or not own.isdisjoint(pinged):
                files += _files(replied)
            parts.append(_quoted(f"In reply to {replied.author.display_name}", quoted))

    return IncomingMessage(
        thread=answered_in(channel, message.id),
        id=str(message.id),
        sent=message.created_at.timestamp(),
        author=author,
        text=_plain("\n".join(filter(None, parts)), [*message.mentions, *(replied.mentions if replied else ())], guild),
        top_level=starts_post or not isinstance(channel, discord.Thread),
        direct=guild is None,
        mentions_bot=(to_bot or not own.isdisjoint(pinged)) and not is_aside,
        opens_with_other_mention=opens_with_other,
        mentioned=tuple(dict.fromkeys(target for target in named if target not in own)),
        attachments=tuple(
            Attachment(file.filename, file.size, (file.content_type or "").partition(";")[0], file.url)
            for file in files
        ),
        withheld=WITHHELD if hidden else "",
        app=_app(message) if author.is_app else None,
        link=f"{SITE}/{guild.id if guild else '@me'}/{channel.id}/{message.id}",
        edited=message.edited_at.timestamp() if message.edited_at else 0,
    )


def _app(message: discord.Message) -> PostingApp:
    ids = dict.fromkeys(str(id) for id in (message.author.id, message.webhook_id, message.application_id) if id)
    return PostingApp(tuple(ids), message.author.name)


def _files(message: discord.Message) -> list[discord.Attachment]:
    return [*message.attachments, *(file for forward in message.message_snapshots for file in forward.attachments)]


def _extras(message: discord.Message | discord.MessageSnapshot) -> Iterator[str]:
    for embed in message.embeds:
        # The other kinds are previews of links, whose text the author did not write.
        if embed.type == "rich":
            fields = (f"{field.name}: {field.value}" for field in embed.fields)
            yield from filter(None, (embed.author.name, embed.title, embed.url, embed.description, *fields))
            yield embed.footer.text or ""
            yield f"[Image: {embed.image.url}]" if embed.image.url else ""
    for sticker in message.stickers:
        yield f"[Sticker: {sticker.name}]"
    for component in message.components:
        yield from _displayed(component)
    if isinstance(message, discord.Message):
        if message.poll:
            yield "\n".join([f"Poll: {message.poll.question}", *(f"- {each.text}" for each in message.poll.answers)])
        for forward in message.message_snapshots:
            source = f" from {message.reference.jump_url}" if message.reference else ""
            yield _quoted(f"Forwarded{source}", [forward.content.rstrip(MARK_DIGITS), *_extras(forward)])


def _displayed(component: discord.Component) -> Iterator[str]:
    if isinstance(component, discord.TextDisplay):
        yield component.content
    elif isinstance(component, discord.Button) and component.url:
        yield f"{component.label or 'Link'} ({component.url})"
    elif isinstance(component, discord.MediaGalleryComponent):
        yield from (f"[Image: {item.description or item.media.url}]" for item in component.items)
    elif isinstance(component, discord.FileComponent):
        yield f"[File: {component.name or component.media.url}]"
    elif isinstance(component, discord.Container | discord.SectionComponent | discord.ActionRow):
        for child in component.children:
            yield from _displayed(child)
        if isinstance(component, discord.SectionComponent):
            yield from _displayed(component.accessory)


def _quoted(heading: str, parts: list[str]) -> str:
    rows = [f"> {row}" for part in parts for row in part.splitlines()]
    return "\n".join([f"{heading}:", *rows]) if rows else ""


def _plain(text: str, people: list[discord.User | discord.Member], guild: discord.Guild | None) -> str:
    names = {person.id: person.display_name for person in people}

    def readable(found: re.Match[str]) -> str:
        sigil, target, emoji, seconds, command, url = found.groups()
        if seconds:
            return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%d %H:%M UTC")
        if not sigil:
            return str(emoji or command or url)
        if sigil == "#":
            return _channel_mention(int(target), guild)
        role = guild and guild.get_role(int(target))
        return f"@{role.name if role else names.get(int(target), target)}"

    return MARKUP.sub(readable, text)


def _channel_mention(channel_id: int, guild: discord.Guild | None) -> str:
    """Where the name alone would not find it again, the link follows."""
    channel = guild and guild.get_channel_or_thread(channel_id)
    if not guild or not channel or channel.name == HIDDEN_NAME:
        return f"#{channel_id}"
    is_unique = [each.id for each in guild.channels if each.name.casefold() == channel.name.casefold()] == [channel_id]
    return f"#{channel.name}" if is_unique else f"#{channel.name} ({SITE}/{guild.id}/{channel_id})"
