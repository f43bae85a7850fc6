"""A helper's log. Only what must last goes on to the parent's: the helper's spend, and its calls."""

from collections.abc import Callable, Sequence

from threadhand.agent.session import Session
from threadhand.session.events import Entry, Event, Finished, HelperCalled, Replied, Spent, ThreadNotice
from threadhand.session.journal import Journal
from threadhand.session.log import LedgerLine
from threadhand.session.request import Call


class HelperLog:
    """Stores nothing itself. After a crash the parent's call is repeated, as any read is, with a new helper."""

    def __init__(self, parent: Session, call: Call, show: Callable[[str], None]) -> None:
        self._parent, self._stored = parent.journal, parent.services.journals.log
        self._call, self._show = call, show
        self.journal = Journal(parent.id, self, [])

    async def append(self, session: str, entries: Sequence[Entry], ledger: Sequence[LedgerLine] = ()) -> bool:
        """`ledger` is dropped, because the parent's journal makes its own lines from the events that it gets."""
        events = [event for entry in entries if (event := self._for_parent(entry.event))]
        if events:
            # If the conversation was deleted meanwhile, there is no call left for the events to belong to.
            await self._parent.record(lambda: events if self._call.id in self._parent.state.calls else [])
        return True

    def _for_parent(self, event: Event) -> Event | None:
        match event:
            case Replied():
                return Spent(event.model, event.usage, self._call.request.asker)
            case Finished():
                made = self.journal.state.calls[event.call]
                self._show(f"Helper: {made.name} {event.summary}")
                return HelperCalled(self._call.id, made.name, made.made.arguments, event)
            case Spent() | ThreadNotice():
                return event
        return None

    async def read(self, session: str, after: int = 0) -> list[Entry]:
        """A helper's journal is its log's only writer, so it has never missed an entry."""
        return []

    async def rest(self, session: str, seq: int, waiting_for: Sequence[str], *, runnable: bool = False) -> bool:
        return True

    async def spent(self, *, session: str = "", asker: str = "", since: float = 0) -> float:
        return await self._stored.spent(session=session, asker=asker, since=since)
