"""The cards and status of a request that was erased while no bot could close them. The next start blanks them."""

from collections.abc import Iterable
from dataclasses import replace

from threadhand.session.request import Request
from threadhand.store.deliveries import Delivery
from threadhand.views.blocks import say
from threadhand.views.view import View

PREFIX = "erased-"
ERASED = "This conversation was erased."


def leftovers_of(request: Request, delivered: Iterable[Delivery]) -> list[Delivery]:
    """The rows to store again after the erasure. They hold a message's id, and nothing of its text."""
    rounds = len(request.rounds)
    keys = {f"s{request.seq}", f"s{request.seq}.{rounds - 1}", f"s{request.seq}.{rounds}"}
    keys |= {f"c{card.seq}" for round in request.rounds[-1:] for call in round.calls for card in call.cards}
    return [replace(row, key=PREFIX + row.key) for row in delivered if row.key in keys]


def leftover_views(keys: Iterable[str]) -> list[View]:
    own = (key for key in keys if key.startswith(PREFIX))
    return [View(key, 0, "erased", lambda refusal: [say(ERASED)], expendable=True) for key in own]
