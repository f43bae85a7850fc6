"""What the handler of a command or a button works with."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from threadhand.agent.blobs import Blobs
from threadhand.agent.session import Services
from threadhand.conversations.actor import Actor, Member, Roles
from threadhand.errors import Refusal
from threadhand.policy.permissions import thread_settings
from threadhand.session.events import Asked, Decided, Event, Person, Said
from threadhand.session.journal import Journal, TeamJournal
from threadhand.session.log import Thread
from threadhand.session.state import State
from threadhand.settings.schema import Settings
from threadhand.store.store import Store
from threadhand.views.status.live import LiveProgress
from threadhand.views.text import Fits
from threadhand.views.view import ViewContext


class MessageUndecided(Refusal):
    """A card cannot be decided while the model reads a message that may withdraw it."""


@dataclass
class ActionContext:
    """One message, click or command of one actor, in one thread."""

    services: Services
    store: Store
    reload: Callable[[], Awaitable[list[str]]]
    actor: Actor
    thread: Thread
    team: TeamJournal
    mentioned: Sequence[str] = ()
    """Ids of the users, groups and roles that a typed command names."""
    pending_message: Said | None = None
    """The message that holds a typed command. It is stored with the command's effect, so the command acts once."""
    _journal: Journal | None = field(default=None, init=False)

    @property
    def member(self) -> Member:
        return self.actor.member

    @property
    def person(self) -> Person:
        return self.actor.person

    @property
    def roles(self) -> Roles:
        return self.actor.roles

    @property
    def blobs(self) -> Blobs:
        return self.services.blobs

    @property
    def secrets(self) -> tuple[str, ...]:
        return self.services.shared_tools.secrets

    @property
    def settings(self) -> Settings:
        if self._journal:
            return thread_settings(self.services.settings, self.thread, self.state)
        return self.services.settings.for_channel(self.thread.channel)

    @property
    def fits(self) -> Fits:
        return self.actor.front_end.fits

    @property
    def journal(self) -> Journal:
        assert self._journal, "enter() comes first"
        return self._journal

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def view_context(self) -> ViewContext:
        return ViewContext(self.thread.session, self.state, self.settings, LiveProgress(), self.fits, self.blobs)

    async def enter(self) -> None:
        """Opens the thread's session, and makes the session if it is new."""
        if not self._journal:
            self._journal = await self.services.journals.open(self.thread.session)
            if not self.state.seq:
                await self.store.sessions.create(self.thread.session, self.thread, self.person)

    async def record(self, decide: Callable[[], Sequence[Event]]) -> bool:
        """`decide` may run again on a newer state, and may raise a `Refusal`."""
        pending = [self.pending_message] if self.pending_message else []

        def events() -> list[Event]:
            decided = decide()
            if any(map(self._must_wait_for_messages, decided)):
                self.require_no_undecided_message()
            return [*pending, *decided]

        stored = await self.journal.record(events)
        self.pending_message = None
        return stored

    def _must_wait_for_messages(self, event: Event) -> bool:
        """A form belongs to a running call, and the model reads no message until that call has ended."""
        if isinstance(event, Decided):
            return self.state.cards[event.card].asked.kind != "form"
        return isinstance(event, Asked)

    @property
    def has_undecided_message(self) -> bool:
        return bool(self.state.active and self.state.active.undecided and self.state.active.open_cards)

    def require_no_undecided_message(self) -> None:
        if self.has_undecided_message:
            raise MessageUndecided("I am still reading the newest message, which may change this. Try again soon.")

    async def store_pending_message(self) -> None:
        """For a command that records nothing else in this thread."""
        if self.pending_message:
            await self.record(list)
