"""One round: bring the context up to date, make room, and record the model's reply."""

import logging
import time
from collections.abc import Callable
from functools import partial

from threadhand.agent.compaction import compact, cut_overheard, is_nearly_full, tokens_to_keep
from threadhand.agent.limits import REPEAT_WARNING, WARN_AT_REPEATS
from threadhand.agent.metering import call_model
from threadhand.agent.model import Completion, ContextOverflow, ModelError, Prompt, UnusableReply
from threadhand.agent.progress import Progress
from threadhand.agent.session import Session
from threadhand.session.events import ContextSet, Event, ModelNote, Replied, Spent, ThreadNotice
from threadhand.session.request import Request
from threadhand_tools.text.secrets import mask

log = logging.getLogger(__name__)

TOO_LONG = (
    "The request does not fit the model's context window, even with everything else summarised. "
    "Send a shorter one, offer fewer tools, or choose a model with a larger window."
)
MAX_TRIES = 3
"""For one round, while the model's replies are unusable."""
EMPTY = "The model's reply was empty. Try again, or choose another model."
STEPS_LEFT = (
    "That answer has not been posted, since your checklist has open steps. Do them, or tick those that are done, "
    "or say why they are left. Then give your whole answer again."
)
EMPTY_NOTE = "Your last reply was empty. Go on with a tool call, or write your answer."


async def next_round(session: Session, request: Request, context: ContextSet) -> None:
    state, journal = session.state, session.journal
    rounds = len(request.rounds)

    def is_current() -> bool:
        return state.active is request and len(request.rounds) == rounds

    if context == state.context:
        context = state.context  # Its schemas have been measured already.
    else:
        await journal.record(partial(_if_current, is_current, context))
    if request.repeats == WARN_AT_REPEATS and state.last_note < request.rounds[-1].seq:
        await journal.append(ModelNote(REPEAT_WARNING))
    await cut_overheard(session)
    if not session.summary_failed and is_nearly_full(session, context):
        try:
            await compact(session, keep=int((session.window or 0) * session.settings.compact_keep))
        except ModelError as error:
            session.summary_failed = True
            log.warning("Going on without a summary: %s", error)
        await cut_overheard(session)

    session.report(Progress("restart"))
    for tries in range(1, MAX_TRIES + 1):
        try:
            await _ask(session, request, context, is_current)
        except ContextOverflow as overflow:
            await _recover(session, overflow)
        except UnusableReply as unusable:
            # The note goes in the log, so that later requests extend this one, and Retry does not send the same again.
            note = ModelNote(mask(unusable.note, session.secrets))
            is_noted = await journal.record(partial(_if_current, is_current, note))
            if is_noted and tries == MAX_TRIES:
                raise
            if is_noted:
                session.report(Progress("restart", f"The model's reply was unusable. Try {tries + 1} of {MAX_TRIES}"))
                await cut_overheard(session)
                continue
        return


def _if_current(is_current: Callable[[], bool], event: Event) -> list[Event]:
    return [event] if is_current() else []


async def _ask(session: Session, request: Request, context: ContextSet, is_current: Callable[[], bool]) -> None:
    state, journal = session.state, session.journal
    saw, began = state.seq, time.monotonic()
    prompt = Prompt(context.system, context.tools, [turn.message for turn in state.history.turns])
    reply = await call_model(session, session.model, prompt, session.report, request.asker)
    spent = Spent(reply.model, reply.usage, request.asker)
    if reply.is_empty:
        await journal.append(spent, *_image_notices(reply))
        raise UnusableReply(EMPTY, EMPTY_NOTE)
    # A reply is dropped, though paid for, if the request has moved on or a message that it read was deleted meanwhile.
    await journal.record(
        lambda: reply_events(request, reply, saw, began) if is_current() and state.last_redaction <= saw else [spent]
    )
    session.report(Progress("restart"))


def reply_events(request: Request, reply: Completion, saw: int, began: float) -> list[Event]:
    seconds = round(time.monotonic() - began, 3)
    replied = Replied(saw, reply.model, reply.text, reply.calls, reply.native, reply.usage, reply.cut_off, seconds)
    events: list[Event] = [*_image_notices(reply), replied]
    if not reply.calls and reply.text.strip() and request.open_steps and not request.answer_returned_at:
        events.append(ModelNote("\n".join([STEPS_LEFT, *request.open_steps]), returns_answer=True))
    return events


def _image_notices(reply: Completion) -> list[ThreadNotice]:
    if not reply.refused_images:
        return []
    text = "The model's service refused these images, so the model has not seen them:"
    return [ThreadNotice(text, verbatim="\n".join(reply.refused_images))]


async def _recover(session: Session, overflow: ContextOverflow) -> None:
    for tokens in (tokens_to_keep(session, overflow.window), 0):
        if await compact(session, keep=tokens, window=overflow.window):
            return
    raise ModelError(f"{TOO_LONG} The service said: {overflow.said}." if overflow.said else TOO_LONG) from overflow
