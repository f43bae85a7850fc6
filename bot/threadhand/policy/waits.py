"""What a session waits for, and whom it waits for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from threadhand.policy.holdings import holdings_of
from threadhand.policy.permissions import (
    admins_of,
    approvers_to_notify,
    authors_by_id,
    has_named_approvers,
    only_admins_extend,
)
from threadhand.session.events import Person
from threadhand.session.request import Card
from threadhand.session.state import State
from threadhand.settings.schema import Settings


@dataclass(frozen=True)
class Wait:
    """All of a request's open cards of one kind, or its pause at a budget. No setting changes it."""

    kind: Literal["approval", "answer", "account", "budget", "team budget"]
    subjects: tuple[str, ...]
    """For each card, its call or its question."""
    asker: Person
    requesters: frozenset[str]
    authors: frozenset[str]
    """Who is no second person for any of the cards."""

    def barred(self, settings: Settings) -> frozenset[str]:
        """Whom the second-person rule keeps from deciding. `settings` are the thread's."""
        return frozenset() if settings.self_approval else self.authors

    def is_for(self, person_id: str, settings: Settings, *, approver: bool, admin: bool) -> bool:
        if self.kind == "account":
            return person_id == self.asker.id
        if self.kind == "answer":
            return person_id in self.requesters
        return (admin if self.kind == "team budget" else approver) and person_id not in self.barred(settings)


def waits_of(state: State) -> tuple[Wait, ...]:
    request = state.latest
    if not request or request.forgotten or not request.waits_for_person:
        return ()
    asker, requesters = request.asker, frozenset(request.requesters)
    authors = frozenset(authors_by_id(state, request))
    if request.ended and request.is_over_budget:
        return (Wait("team budget" if only_admins_extend(request.ended) else "budget", (), asker, requesters, authors),)
    waits = []
    if cards := [card for card in request.open_cards if card.asked.owner]:
        waits.append(Wait("account", tuple(dict.fromkeys(map(_subject, cards))), asker, requesters, frozenset()))
    others = [card for card in request.open_cards if not card.asked.owner]
    if cards := [card for card in others if card.asked.kind == "approval"]:
        calls = tuple(map(_subject, cards))
        editors = frozenset.intersection(*(frozenset(each.id for each in card.call.editors) for card in cards))
        waits.append(Wait("approval", calls, asker, requesters, authors | editors))
    if cards := [card for card in others if card.asked.kind != "approval"]:
        waits.append(
            Wait("answer", tuple(card.asked.preview.body[:200] for card in cards), asker, requesters, frozenset())
        )
    return tuple(waits)


def _subject(card: Card) -> str:
    return f"{'Connect' if card.asked.kind == 'connect' else card.call.name} {card.asked.preview.summary}"[:200]


def wait_began(state: State) -> int:
    """The `seq` of the newest card or ending. It names the wait, and stays the same while some cards are decided."""
    pauses = state.latest.pauses if state.latest else []
    return max(next(reversed(state.cards), 0), pauses[-1].seq if pauses else 0)


def ids_to_remind(wait: Wait, settings: Settings, channel: str, state: State, admitted: Mapping[str, str]) -> list[str]:
    """Everybody who could end the wait. Where every user may, and so may those who asked, only those."""
    if wait.kind == "team budget":
        ids = admins_of(settings, admitted)
    elif wait.kind == "account":
        ids = [wait.asker.id]
    elif wait.kind == "answer" or (settings.self_approval and not has_named_approvers(settings, holdings_of(state))):
        ids = sorted(wait.requesters)
    else:
        ids = approvers_to_notify(settings, channel, state, admitted)
    return [id for id in ids if id != "*" and id not in wait.barred(settings)]
