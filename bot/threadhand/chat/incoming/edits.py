"""What an edit of a message means: a request, steering, a correction for later, or nothing."""

import time
from dataclasses import replace
from typing import Literal

from threadhand.chat.incoming.addressing import is_addressed
from threadhand.chat.platform import IncomingMessage
from threadhand.session.state import State

MAX_AGE_SECONDS = 86_400
"""An older message that the bot never took may have had its mention all along, so its edit starts nothing."""
EDITED = "(I have edited my earlier message. It now reads:)"


def edit_key(edit: IncomingMessage) -> str:
    return f"{edit.id} edit {edit.edited}"


def meaning_of(edit: IncomingMessage, state: State) -> Literal["new", "request", "correction", "nothing"]:
    if edit.author.is_app or edit_key(edit) in state.message_keys or edit.sent <= state.erased_at:
        return "nothing"
    calls_the_bot = edit.mentions_bot and is_addressed(state, edit)
    match state.message_kinds.get(edit.id):
        case None:
            return "new" if calls_the_bot and time.time() - edit.sent < MAX_AGE_SECONDS else "nothing"
        case "command":
            return "nothing"
        case "context" | "quoted":
            return "request" if calls_the_bot else "correction"
        case "answer":
            return "request" if state.active else "correction"
    if not (request := state.active):
        return "correction"
    under_way = request.questions.union(said.message_id for said in request.messages.values())
    return "request" if edit.id in under_way else "correction"


def as_further_message(edit: IncomingMessage) -> IncomingMessage:
    """The earlier text stays, since the model may have acted on it. With no time, catching up is not moved on."""
    return replace(
        edit, id=edit_key(edit), text=f"{EDITED}\n{edit.text}", sent=0, edited=0, attachments=(), top_level=False
    )
