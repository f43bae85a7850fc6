"""Whom a card or a pause notifies. A request notifies the approvers once, and after that whoever took it up."""

from threadhand.policy.holdings import holdings_of
from threadhand.policy.permissions import barred_from, has_named_approvers
from threadhand.session.request import Card, Request
from threadhand.views.cards.groups import cards_of
from threadhand.views.view import ViewContext


def audience_of(context: ViewContext, card: Card) -> list[str]:
    request = card.call.request
    if card.asked.owner:
        return [card.asked.owner.id] if card.opens_batch or card.asked.kind == "connect" else []
    if card.asked.kind != "approval" or _requesters_may_approve(context, request):
        return list(request.requesters) if card.opens_batch else []
    barred = barred_from(context.settings, context.state, request, card.call)
    approvers = [id for id in context.approvers if id not in barred]
    earlier = _approval_cards(request, before=card.seq)
    if not any(each.decision or f"c{each.seq}" in context.posted for each in earlier):
        return approvers
    if not card.opens_batch:
        return []
    takers = _takers(request, earlier)
    if taker := next((id for id in takers if id not in barred), None):
        return [taker]
    # Whoever took the request up has since edited or steered it, so somebody else is needed.
    return approvers if takers else []


def audience_of_budget(context: ViewContext, request: Request, pause: int) -> list[str]:
    if not has_named_approvers(context.settings, holdings_of(context.state)):
        return []
    barred = barred_from(context.settings, context.state, request)
    extenders = [each.lifted_by.id for each in request.pauses if each.lifted_by and each.ended.reason == "budget"]
    takers = [*reversed(extenders), *_takers(request, _approval_cards(request, before=pause))]
    return [id for id in takers if id not in barred][:1] or list(context.approvers)


def _requesters_may_approve(context: ViewContext, request: Request) -> bool:
    is_listed = not {"*", *request.requesters}.isdisjoint(context.approvers)
    are_named = has_named_approvers(context.settings, holdings_of(context.state))
    return context.settings.self_approval and (is_listed or not are_named)


def _approval_cards(request: Request, *, before: int) -> list[Card]:
    cards = (card for card in cards_of(request) if card.seq < before)
    return [card for card in cards if card.asked.kind == "approval" and not card.asked.owner]


def _takers(request: Request, cards: list[Card]) -> list[str]:
    """Who decided these cards, newest first. Any user may reject or reply, so those come after proven approvers."""
    decisions = [card.decision for card in reversed(cards) if card.decision]
    approvers = [each.by.id for each in decisions if each.verdict in ("approve", "edit")]
    return [*approvers, *(each.by.id for each in decisions if each.by.id not in request.requesters)]
