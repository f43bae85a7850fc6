"""What a thread holds, as its log says. That decides what the thread may do."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from threadhand.session.events import NOBODY, Decided, Person, Readers, ReadersSet
from threadhand.session.request import Call, Card, Request
from threadhand.session.state import State
from threadhand_tools.folders import FIRST_COPY

_REACH: dict[Readers, int] = {"unknown": 0, "members": 0, "guests": 1, "outsiders": 2}


@dataclass(frozen=True)
class HeldProject:
    choice: str
    """`NAME [REF]`, or empty for the channel's own project."""
    source: str | None = None
    """Where its files came from. None if the log does not say, as before the copy is made."""


@dataclass(frozen=True)
class Holdings:
    earlier: tuple[HeldProject, ...]
    """Every project whose files the thread has had. Nothing takes one away, since files can be copied."""
    choice: str
    readers: ReadersSet
    outside_text: int
    """Where in the log outside text last entered the newest request, or the request of a running process. Else 0."""
    has_foreign_code: bool
    """A stranger's code was checked out, such as a fork's pull request."""
    shared_with: frozenset[Readers]
    """The readers to whom people have agreed to show results from their own accounts."""

    @property
    def projects(self) -> tuple[HeldProject, ...]:
        return (*self.earlier, HeldProject(self.choice))

    @property
    def has_outsiders(self) -> bool:
        return self.readers.readers in ("guests", "outsiders")

    @property
    def has_unagreed_readers(self) -> bool:
        """Guests or outsiders have joined since somebody let a result from their own account into the thread."""
        now = _REACH[self.readers.readers]
        return any(_REACH[then] < now for then in self.shared_with)

    def on(self, choice: str) -> "Holdings":
        """After a change of project."""
        return replace(self, choice=choice)


def holdings_of(state: State) -> Holdings:
    opened = (HeldProject(each.choice, each.source) for each in state.opened.values())
    earlier = dict.fromkeys([*map(HeldProject, state.left_projects), *opened])
    # A process that outside text started could otherwise wait for the hosts that the next request has.
    acting = [*current_work(state), *(process.call.request for process in state.processes.running.values())]
    outside_text = max((request.outside_text_at for request in acting), default=0)
    has_foreign_code = bool(state.choice("foreign_code"))
    shared_with = frozenset(state.shared_with)
    return Holdings(tuple(earlier), state.choice("project"), state.readers, outside_text, has_foreign_code, shared_with)


def current_work(state: State) -> list[Request]:
    """The latest request, after those that it only carries on because the end of a process began it."""
    begun = next((at for at in reversed(range(len(state.requests))) if state.requests[at].via != "process"), 0)
    return state.requests[begun:]


def authors_of(state: State) -> list[Person]:
    """Who asked for, steered or edited the changes that are not published yet, or the request under way."""
    people = (person for request in unpublished_requests(state) for person in authors_of_request(request))
    return list({person.id: person for person in people}.values())


def unpublished_requests(state: State) -> list[Request]:
    """Those whose changes are not published yet, and the one under way. Oldest first."""
    unpublished = {each.folder for each in state.opened.values()} or {FIRST_COPY}
    found: list[Request] = []
    for request in reversed(state.requests):
        if not unpublished:
            break
        # A publish that was the request's last act holds all that the request had changed in that copy.
        acts = [call for call in _calls(request) if call.started]
        while acts and _has_pushed(acts[-1]):
            unpublished.discard(_folder_at(state, acts.pop().reply.saw))
        if request is state.active or not unpublished.isdisjoint(_changed_folders(state, request)):
            found.append(request)
        unpublished -= {_folder_at(state, call.reply.saw) for call in acts if _has_pushed(call)}
    return found[::-1]


def authors_of_request(request: Request) -> Iterator[Person]:
    """A question beside a card makes nobody an author, or a reviewer could not ask why and then approve."""
    yield from request.requesters.values()
    for said in request.messages.values():
        yield from said.coauthors
    yield from writers_on_cards(request)


def writers_on_cards(request: Request) -> Iterator[Person]:
    """Whoever's own words the model gets from a card has steered, as with a message."""
    for call in _calls(request):
        yield from writers_on(call)


def writers_on(call: Call) -> Iterator[Person]:
    # An error may quote the arguments of a call that never started.
    if call.started or (call.result and call.result.outcome in ("invalid", "denied", "failed")):
        yield from call.editors
    yield from (card.decision.by for card in call.cards if card.decision and _steers(card, card.decision))


def inherited_writers(state: State) -> list[Person]:
    """If the end of a process began the latest request: whose words directed the work that it carries on."""
    *earlier, latest = current_work(state)
    coauthors = latest.messages[latest.seq].coauthors if earlier else ()
    return [*coauthors, *(person for request in earlier for person in request.writers)]


def _steers(card: Card, decision: Decided) -> bool:
    """A button, a yes or no, and one of the model's own choices are nobody's own words."""
    if decision.verdict == "reject":
        # The model reads a reason once the whole round is decided, so its writer may still approve the other calls.
        is_read = all(call.reply is not card.call.reply for call in card.call.request.open_calls)
        return bool(decision.text) and decision.by != NOBODY and is_read
    if card.asked.kind == "form":
        return any(not isinstance(value, bool) for value in (decision.arguments or {}).values())
    return decision.verdict == "reply" and decision.text not in (card.asked.preview.choices or ())


def _calls(request: Request) -> Iterator[Call]:
    return (call for round in request.rounds for call in round.calls)


def _has_pushed(call: Call) -> bool:
    return bool(call.result and call.result.pushed)


def _folder_at(state: State, seq: int) -> str:
    """The copy that was current. The first one may be opened only after the call that needs it was made."""
    folders = [each.folder for at, each in state.opened.items() if at <= seq]
    return folders[-1] if folders else FIRST_COPY


def _changed_folders(state: State, request: Request) -> set[str]:
    if (request.undone and not request.undone_in_part) or not request.pauses:
        return set()
    end = request.pauses[-1].seq
    if request.irreversible:
        return {_folder_at(state, at) for at in (end, *(at for at in state.opened if at < end))}
    return {path.split("/")[1] if path.startswith("../") else _folder_at(state, end) for path in request.files}
