"""A message that arrives while a card waits. The model may answer it and leave the card open, or else it steers."""

import json
import time
from contextlib import suppress
from dataclasses import replace

from threadhand.agent.calls.authorize import result_of
from threadhand.agent.compaction import cut_overheard
from threadhand.agent.metering import call_model
from threadhand.agent.model import Completion, ContextOverflow, Prompt, UnusableReply
from threadhand.agent.progress import Progress
from threadhand.agent.rounds import reply_events
from threadhand.agent.session import Session
from threadhand.session.events import Event, Finished, KeptWaiting, Spent, ThreadNotice
from threadhand.session.messages import ToolSchema
from threadhand.session.request import Request
from threadhand.session.state import for_model

KEEP_WAITING = ToolSchema(
    "keep_waiting",
    "Answer the new message, and leave the waiting card as it is. Only if the message changes nothing. Call it alone.",
    {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]},
)
NOT_RUN = (
    "Not run: a new message arrived while this waited for approval. If it only asks or remarks, call keep_waiting. "
    "Any other reply withdraws this call, so call again if it still applies."
)


async def decide_on_messages(session: Session, request: Request) -> None:
    """Nothing is stored before the model has replied, so a card that stays is never seen to close."""
    state, journal = session.state, session.journal
    assert state.context
    await cut_overheard(session)
    others = [tool for tool in state.context.tools if tool.name != KEEP_WAITING.name]
    context = replace(state.context, model=session.model.name, tools=(*others, KEEP_WAITING))
    saw, began, waiting = state.seq, time.monotonic(), request.open_calls

    def withdrawn() -> list[Finished]:
        return [result_of(session, call, "cancelled", NOT_RUN) for call in waiting]

    def is_current() -> bool:
        has_moved_on = request.open_calls != waiting or request.stopped_by or state.last_redaction > saw
        return bool(request.undecided) and not has_moved_on

    results = [call.result or result_of(session, call, "cancelled", NOT_RUN) for call in request.rounds[-1].calls]
    prompt = Prompt(context.system, context.tools, state.history.messages_with(list(map(for_model, results))))
    try:
        reply = await call_model(session, session.model, prompt, session.report, request.asker)
    except (ContextOverflow, UnusableReply):
        # An ordinary round knows how to recover from these.
        await journal.record(lambda: withdrawn() if is_current() else [])
        return
    spent = Spent(reply.model, reply.usage, request.asker)

    def events() -> list[Event]:
        if not is_current():
            return [spent]
        if answer := _answer_in(reply):
            return [spent, KeptWaiting(saw, answer), ThreadNotice(answer)]
        if reply.is_empty:
            return [spent, *withdrawn()]
        return [*withdrawn(), context, *reply_events(request, reply, saw, began)]

    await journal.record(events)
    session.report(Progress("restart"))


def _answer_in(reply: Completion) -> str:
    """Empty unless the reply is one whole call of keep_waiting."""
    if reply.cut_off or [call.name for call in reply.calls] != [KEEP_WAITING.name]:
        return ""
    with suppress(ValueError, RecursionError):
        match json.loads(reply.calls[0].arguments):
            case {"answer": str(answer)}:
                return answer.encode(errors="replace").decode().strip()
    return ""
