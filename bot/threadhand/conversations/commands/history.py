"""Commands on what a thread has said and changed."""

import asyncio
import time

from threadhand.conversations.cards.readers import require_open_to_readers
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.policy.permissions import MODES, is_looser
from threadhand.session.events import Cleared, CommandQueued, Event, ThreadNotice
from threadhand.session.ledger import administration_line
from threadhand.views.blocks import Button, Message, Option, Picker, line
from threadhand.views.text import brief
from threadhand_tools.tool import File


def require_rest(context: ActionContext) -> None:
    if context.state.active:
        raise Refusal("A request is under way. Stop it or let it finish, then try again.")
    if context.state.queued_commands:
        raise Refusal("An earlier command is still being carried out. Try again in a moment.")


async def _record_when_idle(context: ActionContext, *events: Event) -> None:
    def when_idle() -> tuple[Event, ...]:
        require_rest(context)
        return events

    await context.record(when_idle)


async def diff(context: ActionContext, argument: str = "") -> None:
    await require_open_to_readers(context)
    await context.record(lambda: [CommandQueued("diff", context.person)])


async def compact(context: ActionContext, argument: str) -> None:
    await context.record(lambda: [CommandQueued("compact", context.person)])


async def undo(context: ActionContext, argument: str = "", *, request: int = 0) -> None:
    def events() -> list[Event]:
        require_rest(context)
        if not (last := context.state.undoable):
            raise Refusal("There are no changes that can be undone.")
        if request not in (0, last.seq):
            raise Refusal("That is undone already, or later changes come first.")
        return [CommandQueued("undo", context.person, str(last.seq))]

    await context.record(events)


async def redo(context: ActionContext, argument: str = "") -> None:
    def events() -> list[Event]:
        require_rest(context)
        if not context.state.undos:
            raise Refusal("There is no undo to reverse.")
        return [CommandQueued("redo", context.person)]

    await context.record(events)


async def rewind(context: ActionContext, argument: str) -> Message:
    require_rest(context)
    requests = [request for request in context.state.requests if not request.forgotten][-25:]
    if not requests:
        raise Refusal("There is no message to go back to.")
    options = (Option(brief(each.messages[each.seq].text, 70), str(each.seq)) for each in reversed(requests))
    about = line("Go back to before which message? It and all after it leave the model's view, and files are restored.")
    return Message((about,), pickers=(Picker("Pick a message", context.view_context.action("rewind"), tuple(options)),))


async def rewind_to(context: ActionContext, seq: int) -> None:
    await _record_when_idle(context, CommandQueued("rewind", context.person, str(seq)))


async def new(context: ActionContext, argument: str) -> None:
    def events() -> list[Event]:
        require_rest(context)
        fresh: list[Event] = [Cleared()]
        # `Cleared` goes back to the default mode, which anybody could otherwise use to loosen a thread.
        chosen = context.state.choices.get("mode")
        if chosen and is_looser(context.settings.approval_mode, MODES[chosen.value]):
            fresh.append(chosen)
        return [*fresh, ThreadNotice("A fresh start: no earlier context and no grants. The files stay.")]

    await context.record(events)


async def _require_owner(context: ActionContext) -> None:
    row = await context.store.sessions.get(context.thread.session)
    starter = context.state.requests[0].asker if context.state.requests else row.starter if row else context.person
    if not context.roles.admin and starter.id != context.person.id:
        raise Refusal(f"Only {brief(starter.name, 40)}, who started this conversation, or an admin may delete it.")


async def delete(context: ActionContext, argument: str) -> Message:
    await _require_owner(context)
    require_rest(context)
    question = "Erase this conversation and its workspace, with any unpublished work? The audit ledger stays."
    return Message(
        (line(question),), (Button("Delete", context.view_context.action("delete", context.state.seq), "danger"),)
    )


async def erase(context: ActionContext, *, asked_at: int) -> None:
    await _require_owner(context)
    if context.state.latest and context.state.latest.seq > asked_at:
        raise Refusal("The conversation has gone on since that was asked. Use delete again.")
    await _record_when_idle(context, CommandQueued("delete", context.person))


async def export(context: ActionContext, argument: str) -> None:
    from threadhand.reports.export import export_session

    await require_open_to_readers(context)
    form = argument.lower() or "html"
    session, store = context.thread.session, context.store
    row = await store.sessions.get(session)
    assert row
    entries, secrets = await store.log.read(session), context.secrets
    data = await asyncio.to_thread(export_session, row, entries, form, secrets, context.blobs.folder)
    await store.ledger.add(session, administration_line("export", context.person, form, time.time()))
    media_type = "text/html" if form == "html" else "application/json"
    blob = await context.blobs.put(session, File(f"thread-{session}.{form}", media_type, data))
    await context.record(lambda: [ThreadNotice(files=(blob,))])
