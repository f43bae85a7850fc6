"""The messages other than cards and statuses: answers, pauses and announcements."""

import re
from functools import partial
from hashlib import sha256

from threadhand.policy.permissions import only_admins_extend
from threadhand.session.events import Replied, ThreadNotice
from threadhand.session.request import Pause, Request
from threadhand.views.blocks import Block, Button, Code, Markdown, Message, line, say
from threadhand.views.cards.audience import audience_of_budget
from threadhand.views.cards.card import pings
from threadhand.views.splitting import split_markdown
from threadhand.views.status.live import LiveProgress
from threadhand.views.status.message import Shorten, call_line
from threadhand.views.text import brief, count, cut, dollars, fitted, visible
from threadhand.views.view import Part, View, ViewContext
from threadhand_tools.tool import File

MAX_MESSAGES = 5
"""A text that needs more messages than this is uploaded as a file."""
MAX_MESSAGES_WITHOUT_FILE = 10
"""How much of such a text is posted if the upload fails."""
MAX_MESSAGE = 13_000
"""No platform's message holds more characters."""
MAX_SPLIT = 60_000
OPENING_CHARACTERS = 1_200
WHERE_THE_REST_IS = "The export command gives all of it."


def ending_views(context: ViewContext, request: Request) -> list[View]:
    views = []
    for pause in request.pauses:
        if pause.ended.reason == "answered":
            if request.chose_silence:
                continue
            parts = partial(_answer, context, request.rounds[pause.rounds - 1].reply)
            stop_notice = partial(_stop_notice, context, pause)
            views.append(View(f"a{pause.seq}", pause.seq, "answer", parts, is_prose=True, stop_notice=stop_notice))
        elif pause.ended.reason != "stopped":
            version = "open" if can_resume(context, request, pause) else "closed"
            views.append(View(f"p{pause.seq}", pause.seq, version, partial(_pause, context, request, pause)))
    return views


def announcement_views(context: ViewContext) -> list[View]:
    return [announcement_view(context, seq) for seq in context.state.announcements]


def announcement_key(seq: int) -> str:
    return f"n{seq}"


def announcement_view(context: ViewContext, seq: int) -> View:
    key, notice = announcement_key(seq), context.state.announcements[seq]
    if not notice.key:
        return View(key, seq, "notice", partial(_announcement, context, notice), is_prose=True)
    version = sha256(_text_of(notice).encode(errors="replace")).hexdigest()[:16]
    return View(key, seq, version, partial(_replaceable_announcement, context, notice), is_prose=True)


def can_resume(context: ViewContext, request: Request, pause: Pause) -> bool:
    return request is context.state.latest and not request.forgotten and not pause.lifted_by


def _answer(context: ViewContext, reply: Replied, refusal: str) -> list[Part]:
    warning = "\n\n(The answer was cut off at the model's output limit.)" if reply.cut_off else ""
    return _prose(context, reply.text + warning, refusal)


def _stop_notice(context: ViewContext, pause: Pause) -> Message | None:
    if context.state.last_stop < pause.seq:
        return None
    return say(f"⏹️ Stopped, so the rest of the answer is not posted. {WHERE_THE_REST_IS}")


def _split(context: ViewContext, text: str, most: int) -> tuple[list[Message], bool]:
    """The text's first messages, `most` at most, and whether they hold all of the text."""
    start = text[: (most + 1) * MAX_MESSAGE]
    pieces = split_markdown(start, lambda piece: context.fits(Message((Markdown(piece),))), first=most + 1)
    is_whole = len(pieces) <= most and len(start) == len(text)
    return [Message((Markdown(piece),)) for piece in pieces[:most]], is_whole


def _prose(context: ViewContext, text: str, refusal: str) -> list[Part]:
    if len(text) <= MAX_SPLIT:
        messages, is_whole = _split(context, text, MAX_MESSAGES)
        if is_whole:
            return list(messages)
    if refusal:
        return _prose_without_file(context, text, refusal)

    async def whole() -> File:
        return File("answer.md", "text/markdown", text.encode(errors="replace"))

    opening = split_markdown(text.strip()[: OPENING_CHARACTERS * 2], lambda piece: len(piece) <= OPENING_CHARACTERS)[0]
    return [
        fitted(Message((line("This is long, so all of it is in answer.md."), Markdown(opening))), context.fits),
        whole,
    ]


def _prose_without_file(context: ViewContext, text: str, refusal: str) -> list[Part]:
    messages, is_whole = _split(context, text, MAX_MESSAGES_WITHOUT_FILE)
    parts: list[Part] = [say(f"⚠️ Could not upload answer.md, so the text follows. {brief(refusal, 400)}"), *messages]
    if not is_whole:
        parts.append(say(f"✂️ That is only the start of {count(len(text), 'character')}. {WHERE_THE_REST_IS}"))
    return parts


def recent_progress(request: Request, pause: Pause, shorten: Shorten = str) -> list[Block]:
    rounds = request.rounds[max(0, pause.rounds - 3) : pause.rounds]
    said = next((round.reply.text for round in reversed(rounds) if round.reply.text.strip()), "")
    blocks: list[Block] = [line("Last said: ", brief(said, 250))] if said else []
    for call in [call for round in rounds for call in round.calls][-3:]:
        blocks.append(call_line(call, LiveProgress(), shorten))
        blocks += [Code(cut(visible(call.result.text[:200]), 200))] if call.result else []
    return blocks


def _pause(context: ViewContext, request: Request, pause: Pause, refusal: str) -> list[Part]:
    ended = pause.ended
    is_open = can_resume(context, request, pause)
    is_for_approvers = ended.reason == "budget" and is_open and not only_admins_extend(ended)
    wanted = audience_of_budget(context, request, pause.seq) if is_for_approvers else []
    blocks: list[Block] = [line("⚠️ " if ended.reason == "failed" else "⏸️ ", brief(ended.detail, 900), *pings(wanted))]
    if pause.lifted_by:
        blocks.append(line(f"▶️ Picked up again by {brief(pause.lifted_by.name, 40)}"))
    if ended.reason in ("rounds", "time", "loop"):
        blocks += recent_progress(request, pause, context.without_server_paths)
    label = {"failed": "Retry", "budget": f"Add {dollars(ended.extension)}"}.get(ended.reason, "Continue")
    buttons = (Button(label, context.action("resume", pause.seq), "primary"),) if is_open else ()
    return [fitted(Message(tuple(blocks), buttons), context.fits)]


def _text_of(notice: ThreadNotice) -> str:
    if not notice.verbatim:
        return notice.text
    longest_run = max(map(len, re.findall("`+", notice.verbatim)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{notice.text}\n{fence}\n{notice.verbatim}\n{fence}"


def _files_of(context: ViewContext, notice: ThreadNotice, refusal: str) -> list[Part]:
    if refusal and notice.files:
        names = brief(", ".join(blob.name for blob in notice.files), 200)
        return [say(f"⚠️ Could not upload {names}. {brief(refusal, 400)}")]
    return [partial(context.blobs.get, blob) for blob in notice.files]


def _announcement(context: ViewContext, notice: ThreadNotice, refusal: str) -> list[Part]:
    text = _text_of(notice)
    words = _prose(context, text, "") if text.strip() else []
    if refusal:
        # A text that needs no file was posted before any upload was tried.
        was_posted = all(isinstance(part, Message) for part in words)
        words = [] if was_posted else _prose(context, text, refusal)
    files = _files_of(context, notice, refusal)
    if not notice.pings:
        return [*words, *files]
    mentions, last = line(*pings(notice.pings)), (words[-1] if words else None)
    if isinstance(last, Message) and context.fits(joined := Message((*last.blocks, mentions))):
        return [*words[:-1], joined, *files]
    return [*words, *files, Message((mentions,))]


def _replaceable_announcement(context: ViewContext, notice: ThreadNotice, refusal: str) -> list[Part]:
    """Only a view's last part can be edited, so the text comes after the files and is cut to one message."""
    ellipsis = line("…")
    mentions = [line(*pings(notice.pings))] if notice.pings else []
    pieces = split_markdown(
        _text_of(notice)[: 2 * MAX_MESSAGE],
        lambda piece: context.fits(Message((Markdown(piece), ellipsis, *mentions))),
        first=2,
    )
    blocks: list[Block] = [Markdown(piece) for piece in pieces[:1]]
    if len(pieces) != 1:
        blocks.append(ellipsis)
    return [*_files_of(context, notice, refusal), Message((*blocks, *mentions))]
