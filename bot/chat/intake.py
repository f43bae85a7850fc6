"""Turns what was heard into what is stored: masked, bounded, and with its files fetched."""

import asyncio
import logging
from dataclasses import replace
from typing import Literal

from bot.agent.events import Announced, Event, Noted, Said
from bot.agent.history import as_text
from bot.agent.messages import Blob
from bot.agent.state import State
from bot.agent.workbench import folders_of
from bot.chat.office import Visit
from bot.chat.platform import Attachment, Heard, Platform
from bot.chat.views.text import brief, cut, escaped
from bot.errors import Problem
from tools.files.attachments import image_type, receive
from tools.secrets import mask
from tools.tool import File, ToolError

log = logging.getLogger(__name__)

CHANNEL_MESSAGES = 10
THREAD_MESSAGES = 100
LONGEST_CONTEXT = 8_000
HISTORY_SECONDS = 10
LARGEST_IMAGE = 3_750_000
"""Anthropic takes 5 MB of base64, and the other services more."""


async def take_in(visit: Visit, heard: Heard, kind: Literal["request", "context", "quoted", "answer"]) -> list[Event]:
    """The message comes first."""
    text = mask(heard.text, visit.services.toolbox.secrets)
    if kind in ("context", "quoted"):
        text = cut(text, LONGEST_CONTEXT) or ("(The platform hid this message.)" if heard.withheld else "")
    most = 0 if kind == "quoted" else visit.settings.max_attachments
    fetched = await asyncio.gather(*(_fetch(visit, each) for each in heard.attachments[:most]))
    notes = [note for note, _, _ in fetched]
    troubles = [trouble for _, _, trouble in fetched if trouble]
    if rest := heard.attachments[most:]:
        names = brief(", ".join(each.name for each in rest), 300)
        notes.append(f"[Attached, but not fetched: {names}]")
        troubles.append(f"Not fetched, since a message may have {most} attachments (max_attachments): {names}")
    images = tuple(image for _, image, _ in fetched if image)
    said = Said(heard.author.person, "\n".join([text, *notes]).strip(), kind, heard.id, heard.sent, images)
    said = replace(said, in_thread=not heard.author.is_app)
    if troubles and kind in ("request", "answer"):
        return [said, Announced("\n\n".join(f"⚠️ {escaped(trouble)}" for trouble in troubles))]
    return [said]


async def _fetch(visit: Visit, attachment: Attachment) -> tuple[str, Blob | None, str]:
    """A line for the model, the image if it is one, and what went wrong."""
    assert visit.platform
    megabytes, name = visit.settings.max_attachment_mb, brief(attachment.name, 100)
    try:
        if attachment.size > megabytes * 1e6:
            raise Problem(f"It is larger than {megabytes:g} MB (max_attachment_mb). Send a smaller file.")
        data = await visit.platform.download(attachment, int(megabytes * 1e6))
        path = await receive(folders_of(visit.settings.home, visit.thread), attachment.name, data)
    except (Problem, ToolError) as problem:
        return f"[Attached, but not fetched: {name}. {problem}]", None, f"Could not fetch {name}. {problem}"
    if not (media_type := image_type(data)):
        return f"[Attached: {path}]", None, ""
    if len(data) > LARGEST_IMAGE:
        return f"[Attached: {path}, an image too large to show. Shrink it to look at it.]", None, ""
    return f"[Attached: {path}]", await visit.blobs.put(visit.thread.session, File(path.name, media_type, data)), ""


async def background(visit: Visit, platform: Platform, before: str, *, new_thread: bool) -> list[Event]:
    """What was said before the bot was called: the thread so far, or for a new one the channel's last messages."""
    source = replace(visit.thread, id="") if new_thread else visit.thread
    try:
        async with asyncio.timeout(HISTORY_SECONDS):
            limit = CHANNEL_MESSAGES if new_thread else THREAD_MESSAGES
            earlier = await platform.history(source, after=visit.state.erased_at, before=before, limit=limit)
    except (Problem, TimeoutError) as problem:
        log.warning("Earlier messages could not be read: %s", problem)
        return [Noted("The earlier messages here could not be read. If you need them, ask for them.")]

    earlier = [heard for heard in earlier if heard.id not in visit.state.heard]
    events: list[Event] = []
    files_left = visit.settings.max_attachments
    trusted = {visit.person.id: True}
    for heard in reversed(earlier):
        author = heard.author
        if author.person.id not in trusted:
            trusted[author.person.id] = (await visit.office.visit(platform, author, visit.thread)).roles.user
        files_left -= len(heard.attachments)
        if files_left < 0 and heard.attachments:
            names = brief(", ".join(each.name for each in heard.attachments), 300)
            heard = replace(heard, text=f"{heard.text}\n[Attached, but not fetched: {names}]", attachments=())
        (said,) = await take_in(visit, heard, "context" if trusted[author.person.id] else "quoted")
        assert isinstance(said, Said)
        events.insert(0, replace(said, in_thread=said.in_thread and not new_thread))
    if hint := next((heard.withheld for heard in earlier if heard.withheld), ""):
        events.append(Announced(escaped(hint)))
    return events


async def direct_conversation(visit: Visit) -> list[Event]:
    """A thread in a direct conversation often hangs from an answer of the bot's, which `history` leaves out."""
    top_level = await visit.services.journals.open(replace(visit.thread, id="").session)
    texts = [cut(as_text(turn.message), 2_000) for turn in top_level.state.history.turns[-CHANNEL_MESSAGES:]]
    quoted = "\n".join(f"> {line}" for text in texts for line in text.splitlines())
    return [Noted(f"This thread branches off a conversation that ended like this:\n{quoted}")] if texts else []


def unheard(state: State, events: list[Event]) -> list[Event]:
    """Two first requests at once fetch the same background."""
    return [event for event in events if not (isinstance(event, Said) and event.key in state.heard)]
