"""The buttons that act on a whole message of cards, whether it holds one card or several."""

from dataclasses import replace

from threadhand.conversations.cards.decisions import FormValues, known_card, open_card, reason_form, words_of
from threadhand.conversations.commands.history import require_rest
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.session.events import Decided, Event, ModelNote, Replied, Resumed
from threadhand.session.messages import Usage
from threadhand.session.request import Card
from threadhand.views.blocks import Response
from threadhand.views.cards.groups import group_of
from threadhand.views.cards.messages import calls_to_ask_again, card_details
from threadhand.views.text import brief

GO_ON = "Go on from those results."


def _waiting(context: ActionContext, first: int, last: int) -> list[Card]:
    """The open cards of the message that runs from `first` to `last`. No other span of cards was shown together."""
    group = group_of(known_card(context, first), context.fits)
    if len(group) == 1 or (group[0].seq, group[-1].seq) != (first, last):
        raise Refusal("These calls were not shown together, so nothing was done. Decide each on its own card.")
    # With none left, `open_card` says why the first has closed.
    return [card for card in group if card.is_open] or [open_card(context, first)]


async def approve_all(context: ActionContext, first: int, last: int, typed: FormValues) -> Response:
    """Each card is checked as if it were approved alone, and one refusal leaves them all open."""
    await context.record(
        lambda: [
            Decided(open_card(context, card.seq, "approve").seq, context.person, "approve")
            for card in _waiting(context, first, last)
        ]
    )
    return None


async def reject_all(context: ActionContext, first: int, last: int, typed: FormValues) -> Response:
    _waiting(context, first, last)
    if typed is None:
        return reason_form(context, "Reject all", context.view_context.action("reject-all", first, last))
    reason = words_of(context, typed)
    await context.record(
        lambda: [Decided(card.seq, context.person, "reject", reason) for card in _waiting(context, first, last)]
    )
    return None


async def split(context: ActionContext, first: int, last: int, typed: FormValues) -> Response:
    """Raises each card again by itself. A call's newer card closes its older one."""
    await context.record(lambda: [replace(card.asked, joins_previous=False) for card in _waiting(context, first, last)])
    return None


async def details(context: ActionContext, seq: int, typed: FormValues) -> Response:
    return card_details(context.view_context, group_of(known_card(context, seq), context.fits))


async def ask_again(context: ActionContext, seq: int, typed: FormValues) -> Response:
    """Takes up the answered request again, with the calls that were dropped. They are planned and judged afresh."""

    def events() -> list[Event]:
        require_rest(context)
        cards = calls_to_ask_again(context.view_context, group_of(known_card(context, seq), context.fits))
        if not cards:
            raise Refusal("The thread has moved on since that card. Ask for it in a new message.")
        # The newer message may have withdrawn the request. One approver must not both revive it and approve it.
        if not context.settings.self_approval and context.person.id not in cards[0].call.request.requesters:
            asker = brief(cards[0].call.request.asker.name, 40)
            raise Refusal(f"It takes two people here (self_approval is off), so {asker} must press Ask again.")
        resumed: list[Event] = [
            Resumed(context.person),
            ModelNote(f"{context.person.name} wants what was not run after all, so it is called again."),
        ]
        reply, calls = cards[0].call.reply, tuple(replace(card.call.made, id="") for card in cards)
        saw = context.state.seq + len(resumed)
        # These calls have no signed reasoning, which Claude and Gemini demand within the turn that is under way.
        # The last note follows their results, and so begins a new turn.
        return [*resumed, Replied(saw, reply.model, reply.text, calls, usage=Usage(cost=0)), ModelNote(GO_ON)]

    await context.record(events)
    return None
