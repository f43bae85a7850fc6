"""All that a thread shows, as a function of its log."""

from threadhand.session.request import Request
from threadhand.views.cards.groups import cards_of
from threadhand.views.cards.messages import card_views
from threadhand.views.notices import ending_views
from threadhand.views.status.heading import heading_key, heading_views
from threadhand.views.status.message import status_views
from threadhand.views.view import View, ViewContext


def request_views(context: ViewContext, request: Request) -> list[View]:
    """A request's cards, status, pauses and answer. Sorted by `seq`, a card stays ahead of a status with its `seq`."""
    # A silent run that changed the files of an ongoing conversation still leaves its receipt, with Undo.
    changed_others_files = request.files and request is not context.state.requests[0]
    if request.is_hidden and not changed_others_files and heading_key(request) not in context.posted:
        return []
    opening = [*heading_views(request), *card_views(context, cards_of(request))]
    return [*opening, *status_views(context, request), *ending_views(context, request)]
