"""The ids of tool calls. A model gets its own back unchanged, and another model's in a form that it takes."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from hashlib import sha256

from threadhand.session.messages import AssistantMessage, ModelMessage, ToolCall, ToolResults

PLAIN_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
"""What every service but Mistral takes."""
NINE_CHARACTERS = re.compile(r"[A-Za-z0-9]{9}")


def with_legal_ids(message: ModelMessage, quirks: Collection[str], *, is_own: bool) -> ModelMessage:
    """`is_own`: the model that is asked made these calls."""
    if "nine-character ids" in quirks:
        legal, length = NINE_CHARACTERS, 9
    elif is_own and "plain ids" not in quirks:
        return message
    else:
        legal, length = PLAIN_ID, 24

    def sent(id: str) -> str:
        return id if legal.fullmatch(id) else sha256(id.encode(errors="replace")).hexdigest()[:length]

    if isinstance(message, AssistantMessage):
        return replace(message, calls=tuple(replace(call, id=sent(call.id)) for call in message.calls))
    if isinstance(message, ToolResults):
        return ToolResults(tuple(replace(result, call_id=sent(result.call_id)) for result in message.results))
    return message


def with_unique_ids(calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    """For a trial of one round, which has no `History` to replace missing and repeated ids."""
    ids = [call.id for call in calls]
    return tuple(
        call if call.id and ids.count(call.id) == 1 else replace(call, id=f"probe{n:04}")
        for n, call in enumerate(calls)
    )
