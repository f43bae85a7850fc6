"""Commands on what a thread has said and changed."""

import asyncio

from bot.agent.events import Announced, Cleared, Event, Ordered
from bot.chat.display import Button, Message, Option, Picker, line
from bot.chat.office import Refusal, Visit
from bot.chat.views.text import brief
from tools.tool import File


def require_rest(visit: Visit) -> None:
    if visit.state.active:
        raise Refusal("A request is under way. Stop it or let it finish, then try again.")
    if visit.state.orders:
        raise Refusal("An earlier command is still being carried out. Try again in a moment.")


async def _order_at_rest(visit: Visit, *events: Event) -> None:
    def at_rest() -> tuple[Event, ...]:
        require_rest(visit)
        return events

    await visit.record(at_rest)


async def diff(visit: Visit, argument: str = "") -> None:
    await visit.record(lambda: [Ordered("diff", visit.person)])


async def compact(visit: Visit, argument: str) -> None:
    await visit.record(lambda: [Ordered("compact", visit.person)])


async def undo(visit: Visit, argument: str = "", *, request: int = 0) -> None:
    def events() -> list[Event]:
        require_rest(visit)
        if not (last := visit.state.undoable):
            raise Refusal("There are no changes that can be undone.")
        if request not in (0, last.seq):
            raise Refusal("That is undone already, or later changes come first.")
        return [Ordered("undo", visit.person, str(last.seq))]

    await visit.record(events)


async def rewind(visit: Visit, argument: str) -> Message:
    require_rest(visit)
    requests = [request for request in visit.state.requests if not request.forgotten][-25:]
    if not requests:
        raise Refusal("There is no message to go back to.")
    options = (Option(brief(each.messages[each.seq].text, 70), str(each.seq)) for each in reversed(requests))
    about = line("Go back to before which message? It and all after it leave the model's view, and files are restored.")
    return Message((about,), pickers=(Picker("Pick a message", visit.scene.action("rewind"), tuple(options)),))


async def rewind_to(visit: Visit, seq: int) -> None:
    await _order_at_rest(visit, Ordered("rewind", visit.person, str(seq)))


async def new(visit: Visit, argument: str) -> None:
    await _order_at_rest(
        visit, Cleared(), Announced("A fresh start: no earlier context and no grants. The files stay.")
    )


async def _require_owner(visit: Visit) -> None:
    row = await visit.office.store.sessions.get(visit.thread.session)
    starter = visit.state.requests[0].asker if visit.state.requests else row.starter if row else visit.person
    if not visit.roles.admin and starter.id != visit.person.id:
        raise Refusal(f"Only {brief(starter.name, 40)}, who started this conversation, or an admin may delete it.")


async def delete(visit: Visit, argument: str) -> Message:
    await _require_owner(visit)
    require_rest(visit)
    question = "Erase this conversation and its workspace, with any unpublished work? The audit ledger stays."
    return Message((line(question),), (Button("Delete", visit.scene.action("delete", visit.state.seq), "danger"),))


async def erase(visit: Visit, *, asked_at: int) -> None:
    await _require_owner(visit)
    if visit.state.latest and visit.state.latest.seq > asked_at:
        raise Refusal("The conversation has gone on since that was asked. Use delete again.")
    await _order_at_rest(visit, Ordered("delete", visit.person))


async def export(visit: Visit, argument: str) -> None:
    from bot.reports.export import export_session

    form = argument.lower() or "html"
    session, store = visit.thread.session, visit.office.store
    row = await store.sessions.get(session)
    assert row
    entries, secrets = await store.log.read(session), visit.services.toolbox.secrets
    data = await asyncio.to_thread(export_session, row, entries, form, secrets, visit.blobs.folder)
    media_type = "text/html" if form == "html" else "application/json"
    blob = await visit.blobs.put(session, File(f"thread-{session}.{form}", media_type, data))
    await visit.record(lambda: [Announced(files=(blob,))])
