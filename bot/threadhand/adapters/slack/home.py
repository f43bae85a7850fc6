"""The App Home tab, and the dialog that answers a click in it."""

import json
from collections.abc import Sequence

from threadhand.adapters.slack import outgoing
from threadhand.adapters.slack.api import Json
from threadhand.views.blocks import Message, say

MAX_BLOCKS = 100
MAX_BYTES = 240_000
"""Slack takes a view of up to 250 kB."""
LEFT_OFF = say("There is more than Slack can show here.")


def page(sections: Sequence[Message]) -> Json:
    return {"type": "home", "blocks": _blocks(sections)}


def notice(message: Message) -> Json:
    """Home has no channel in which to answer privately."""
    title, close = ({"type": "plain_text", "text": text} for text in ("Threadhand", "Close"))
    return {"type": "modal", "title": title, "close": close, "blocks": _blocks([message])}


def _blocks(sections: Sequence[Message]) -> list[Json]:
    blocks: list[Json] = []
    size = 0
    for index, section in enumerate(sections):
        more = outgoing.in_view(section, f"section {index}")
        size += len(json.dumps(more))
        if len(blocks) + len(more) >= MAX_BLOCKS or size > MAX_BYTES:
            return blocks + outgoing.in_view(LEFT_OFF, "left off")
        blocks += more
    return blocks
