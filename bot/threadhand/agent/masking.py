"""Masks all that a model writes. It is never sent a secret, but it can piece one together, or be given one encoded."""

import json
from contextlib import suppress
from dataclasses import replace

from threadhand.agent.model import Completion
from threadhand.agent.progress import Progress, Report
from threadhand.session.messages import ToolCall
from threadhand_tools.text.secrets import MaskedStream, mask


def masked_report(report: Report, secrets: tuple[str, ...]) -> Report:
    """Holds back the end of what has streamed for as long as it may be the start of a secret."""
    streams: dict[str, MaskedStream] = {}

    def masked(progress: Progress) -> None:
        if progress.kind in ("text", "thinking"):
            if progress.kind not in streams:
                streams[progress.kind] = MaskedStream(secrets)
            report(replace(progress, text=streams[progress.kind].feed(progress.text)))
        else:
            streams.clear()
            report(replace(progress, text=mask(progress.text, secrets)))

    return masked if secrets else report


def masked_reply(reply: Completion, secrets: tuple[str, ...]) -> Completion:
    if not secrets:
        return reply
    # Inside JSON, a secret's quotes and backslashes are escaped.
    in_json = (*secrets, *(json.dumps(secret, ensure_ascii=False)[1:-1] for secret in secrets))
    text, calls = mask(reply.text, secrets), tuple(_masked_call(call, in_json) for call in reply.calls)
    native = json.dumps(reply.native.data, ensure_ascii=False) if reply.native else ""
    if (text, calls, mask(native, in_json)) == (reply.text, reply.calls, native):
        return reply
    # Reasoning is signed, so it cannot be masked.
    return replace(reply, text=text, calls=calls, native=None)


def _masked_call(call: ToolCall, secrets: tuple[str, ...]) -> ToolCall:
    plain = call.arguments
    if "\\" in plain:
        with suppress(ValueError, RecursionError):
            plain = json.dumps(json.loads(plain), ensure_ascii=False)
    name, arguments = mask(call.name, secrets), mask(plain, secrets)
    return call if (name, arguments) == (call.name, plain) else ToolCall(call.id, name, arguments, held_secret=True)
