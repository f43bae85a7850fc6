"""Which cards share a message. Approve all covers one group, so a group holds only cards that are shown in full."""

from collections.abc import Iterable, Iterator, Sequence
from weakref import WeakKeyDictionary

from threadhand.session.request import Card, Request
from threadhand.views.blocks import Block, Bold, Button, Code, Line, Message, line
from threadhand.views.cards.card import MAX_INLINE, MAX_PINGS, SHOWN_WARNINGS, body_of, facts_of, pings, reason_of
from threadhand.views.text import Fits, visible

MAX_IN_GROUP = 10
STEERING_HINT = line("Any new instruction closes this card.")
"""Groups are measured with this, so another length could split the cards that are posted already."""
# A group must not change with the settings or with who is notified, so it is measured with the most that those add.
_MAX_HEADING = line(Bold("_" * 50), *pings(["U" + "0" * 19] * MAX_PINGS))
_MAX_BUTTONS = (Button("_" * 30, "_" * 80),) * 4
_sizes: WeakKeyDictionary[Card, list[int]] = WeakKeyDictionary()
"""How the cards that were raised together are split, by the first of them. Measuring a message is slow."""


def card_groups(cards: Iterable[Card], fits: Fits) -> list[list[Card]]:
    """`cards` are in the log's order. A card that has a message to itself is a group of one."""
    groups = []
    for together in _raised_together(cards):
        if len(together) > 1 and together[0] not in _sizes:
            _sizes[together[0]] = _split(together, fits)
        start = 0
        for size in _sizes.get(together[0], [1]):
            groups.append(together[start : start + size])
            start += size
    return groups


def cards_of(request: Request) -> list[Card]:
    calls = (call for round in request.rounds for call in round.calls)
    return sorted((card for call in calls for card in call.cards), key=lambda card: card.seq)


def group_of(card: Card, fits: Fits) -> list[Card]:
    return next(group for group in card_groups(cards_of(card.call.request), fits) if card in group)


def in_full(cards: Sequence[Card]) -> list[Block]:
    """The agent's reason once, then each call with all that it will run."""
    blocks: list[Block] = [*reason_of(cards[0])]
    previous: list[Line] = []
    for card in cards:
        body, language = body_of(card)
        facts = facts_of(card)
        # Commands in one folder need that folder named only once.
        is_repeat = facts == previous and len(facts) == 1 and card.asked.preview.command
        blocks += [*([] if is_repeat else facts), Code(visible(body), language)]
        previous = facts
    return blocks


def _raised_together(cards: Iterable[Card]) -> Iterator[list[Card]]:
    together: list[Card] = []
    for card in cards:
        if together and not card.asked.joins_previous:
            yield together
            together = []
        together.append(card)
    if together:
        yield together


def _split(cards: Sequence[Card], fits: Fits) -> list[int]:
    groups = [[cards[0]]]
    for card in cards[1:]:
        joined = [*groups[-1], card]
        if len(joined) <= MAX_IN_GROUP and all(map(_may_share, joined)) and fits(_at_its_largest(joined)):
            groups[-1] = joined
        else:
            groups.append([card])
    return [len(group) for group in groups]


def _at_its_largest(cards: Sequence[Card]) -> Message:
    return Message((_MAX_HEADING, *in_full(cards), STEERING_HINT), _MAX_BUTTONS)


def _may_share(card: Card) -> bool:
    asked = card.asked
    is_whole = len(asked.warnings) <= SHOWN_WARNINGS and len(body_of(card)[0]) <= MAX_INLINE
    is_usual = asked.kind == "approval" and not asked.owner
    return is_usual and {"approve", "reject"} <= set(asked.choices) and is_whole
