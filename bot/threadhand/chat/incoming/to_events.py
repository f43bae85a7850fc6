"""Turns a platform's messages into what is stored: masked, bounded, and with their files fetched."""

import asyncio
import logging
from dataclasses import replace
from typing import Literal

from threadhand.agent.environment.environment import folders_of
from threadhand.chat.platform import Attachment, IncomingMessage, Platform
from threadhand.conversations.access import actor_in
from threadhand.conversations.context import ActionContext
from threadhand.conversations.messages import MessageExtras
from threadhand.errors import Problem
from threadhand.session.events import Event, ModelNote, Person, Said, ThreadNotice
from threadhand.session.history import as_text
from threadhand.session.messages import Blob
from threadhand.views.text import brief, cut, escaped
from threadhand_tools.files.attachments import receive
from threadhand_tools.images import fitted, image_type
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import File, ToolError

log = logging.getLogger(__name__)

CHANNEL_MESSAGES = 10
THREAD_MESSAGES = 100
MAX_CONTEXT = 8_000
HISTORY_SECONDS = 10
CHANNEL_NOTE = "Before the request come the channel's last messages. A request among them has a thread of its own."


async def attachments_of(
    context: ActionContext, platform: Platform, incoming: IncomingMessage, most: int
) -> MessageExtras:
    """Fetches up to `most` of the message's files into the thread's scratch folder, and names the others."""
    fetched = await asyncio.gather(*(_fetch(context, platform, each) for each in incoming.attachments[:most]))
    lines = [line for line, _, _ in fetched]
    troubles = [trouble for _, _, trouble in fetched if trouble]
    if rest := incoming.attachments[most:]:
        names = brief(", ".join(each.name for each in rest), 300)
        lines.append(f"[Attached, but not fetched: {names}]")
        troubles.append(f"Not fetched, since a message may have {most} attachments (max_attachments): {names}")
    extras = MessageExtras(lines=lines, images=tuple(image for _, image, _ in fetched if image))
    if troubles:
        extras.notices.append(ThreadNotice("\n\n".join(f"⚠️ {escaped(trouble)}" for trouble in troubles)))
    return extras


async def overheard(
    context: ActionContext, platform: Platform, incoming: IncomingMessage, kind: Literal["context", "quoted"]
) -> Said:
    """A message that is not addressed to the bot. An outsider's files are not fetched."""
    text = cut(mask(incoming.text, context.secrets), MAX_CONTEXT)
    if not text and incoming.withheld:
        text = "(The platform hid this message.)"
    most = 0 if kind == "quoted" else context.settings.max_attachments
    files = await attachments_of(context, platform, incoming, most)
    text = "\n".join([text, *files.lines]).strip()
    author = incoming.author
    return Said(author.person, text, kind, incoming.id, incoming.sent, files.images, in_thread=not author.is_app)


async def _fetch(context: ActionContext, platform: Platform, attachment: Attachment) -> tuple[str, Blob | None, str]:
    """A line for the model, the image if the file is one, and what went wrong."""
    megabytes, name = context.settings.max_attachment_mb, brief(attachment.name, 100)
    try:
        if attachment.size > megabytes * 1e6:
            raise Problem(f"It is larger than {megabytes:g} MB (max_attachment_mb). Send a smaller file.")
        data = await platform.download(attachment, int(megabytes * 1e6))
        path = await receive(folders_of(context.settings.home, context.thread), attachment.name, data)
    except (Problem, ToolError) as problem:
        return f"[Attached, but not fetched: {name}. {problem}]", None, f"Could not fetch {name}. {problem}"
    if not (media_type := image_type(data)):
        return f"[Attached: {path}]", None, ""
    if not (shown := await asyncio.to_thread(fitted, data)):
        return f"[Attached: {path}, an image too large to show. Shrink it to look at it.]", None, ""
    return (
        f"[Attached: {path}]",
        await context.blobs.put(context.thread.session, File(path.name, media_type, shown)),
        "",
    )


async def background(context: ActionContext, platform: Platform, before: str, *, new_thread: bool) -> list[Event]:
    """What was said before the bot was called: the thread so far, or for a new one the channel's last messages."""
    source = replace(context.thread, id="") if new_thread else context.thread
    try:
        async with asyncio.timeout(HISTORY_SECONDS):
            limit = CHANNEL_MESSAGES if new_thread else THREAD_MESSAGES + 1
            earlier = await platform.history(source, after=context.state.erased_at, before=before, limit=limit)
    except (Problem, TimeoutError) as problem:
        log.warning("Earlier messages could not be read: %s", problem)
        return [ModelNote("The earlier messages here could not be read. If you need them, ask for them.")]

    is_cut = len(earlier) > THREAD_MESSAGES
    earlier = [incoming for incoming in earlier[-THREAD_MESSAGES:] if incoming.id not in context.state.message_keys]
    events: list[Event] = []
    files_left = context.settings.max_attachments
    trusted = {context.person.id: True}
    for incoming in reversed(earlier):
        author = incoming.author
        if author.person.id not in trusted:
            actor = await actor_in(context.services, context.thread, author, platform, via="chat")
            trusted[author.person.id] = actor.roles.user
        files_left -= len(incoming.attachments)
        if files_left < 0 and incoming.attachments:
            names = brief(", ".join(each.name for each in incoming.attachments), 300)
            incoming = replace(incoming, text=f"{incoming.text}\n[Attached, but not fetched: {names}]", attachments=())
        said = await overheard(context, platform, incoming, "context" if trusted[author.person.id] else "quoted")
        events.insert(0, replace(said, in_thread=said.in_thread and not new_thread))
    if new_thread and events:
        events.insert(0, ModelNote(CHANNEL_NOTE))
    if is_cut:
        events.insert(0, ModelNote(f"Only the last {THREAD_MESSAGES} messages here are shown. There are earlier ones."))
    if hint := next((incoming.withheld for incoming in earlier if incoming.withheld), ""):
        events.append(ThreadNotice(escaped(hint)))
    return events


async def direct_conversation(context: ActionContext) -> list[Event]:
    """In a direct conversation, a thread's root is often the bot's own answer, which `history` leaves out."""
    top_level = await context.services.journals.open(replace(context.thread, id="").session)
    texts = [cut(as_text(turn.message), 2_000) for turn in top_level.state.history.turns[-CHANNEL_MESSAGES:]]
    quoted = "\n".join(f"> {line}" for text in texts for line in text.splitlines())
    note = f"This thread branches off a conversation that ended like this:\n{quoted}"
    return [ModelNote(note, quotes=(top_level.session,))] if texts else []


async def time_zone_of(platform: Platform, person: Person) -> str:
    """Empty if the platform does not say."""
    try:
        return await platform.time_zone(person)
    except Problem:
        return ""
