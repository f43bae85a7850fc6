"""Keeps the log's record of who reads a thread up to date, and says why a guest's thread is empty."""

from dataclasses import replace

from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.policy.channels import operators_table
from threadhand.policy.holdings import holdings_of
from threadhand.policy.projects import is_project_withheld, mcp_readers, reason_closed, why_withheld
from threadhand.session.events import Event, ModelNote, ReadersSet, ThreadNotice
from threadhand.session.log import Thread
from threadhand.views.text import escaped


async def note_readers(context: ActionContext) -> None:
    """Call it before anything that may bring a project's files or a server's answers into the thread."""
    thread, front_end, state = context.thread, context.actor.front_end, context.state
    place = thread if thread.is_opened else Thread(thread.platform, thread.channel)
    readers = await front_end.readers(place)
    # The platform's answer may be a minute old, but whoever acts here is a reader.
    if context.member.guest and readers in ("members", "unknown"):
        readers = "guests"
    if readers == "unknown" and (state.active or holdings_of(state).has_outsiders):
        return  # An outage neither breaks off a run nor opens anything.
    is_direct = await front_end.is_direct(place)
    found = ReadersSet(readers, state.readers.person or (context.person.id if is_direct else ""))
    if found != state.readers:
        await context.journal.record(lambda: [] if found == state.readers else [found, *_why_empty(context, found)])


async def require_open_to_readers(context: ActionContext) -> None:
    """For what shows more than the thread's messages do, in a thread that guests have joined since it got its files."""
    await note_readers(context)
    holdings = holdings_of(context.state)
    if holdings.has_outsiders and (reason := reason_closed(context.settings, context.thread, holdings)):
        raise Refusal(reason)


def _why_empty(context: ActionContext, found: ReadersSet) -> list[Event]:
    before = holdings_of(context.state)
    after, settings, thread = replace(before, readers=found), context.services.settings, context.thread
    if before.has_outsiders or not after.has_outsiders:
        return []
    lacks_project = is_project_withheld(settings, thread, after) and not after.earlier
    lacks_servers = bool(context.services.shared_tools.mcp.withheld(mcp_readers(thread, after)))
    # Where the operator has set the channel up, each thread need not repeat what was left out.
    if not lacks_project and (operators_table(settings, thread.channel) or not (lacks_servers or settings.projects)):
        return []
    text = why_withheld(thread, after) + (" Until then, the workspace is empty." if lacks_project else "")
    # A notice would open the thread of a run that may have nothing to say.
    return [ModelNote(text), *([ThreadNotice(escaped(text))] if context.actor.is_present else [])]
