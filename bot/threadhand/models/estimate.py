"""What a try may have cost, where the service has not said."""

from dataclasses import replace

from threadhand.agent.model import Prompt
from threadhand.models.apis.backend import Draft
from threadhand.models.apis.pictures import images_of
from threadhand.session.history import BYTES_PER_TOKEN, IMAGE_TOKENS, as_text, estimate_tokens
from threadhand.session.messages import Usage


def usage_of(prompt: Prompt, draft: Draft) -> Usage:
    """The service's own counts, with an estimate in place of each that is missing."""
    usage = draft.usage
    if usage.input_tokens > 0 and draft.finished:
        return usage
    # A stream that broke off may have reported the count at its start, but not the one at its end.
    output_tokens = max(usage.output_tokens, _output_tokens(draft))
    input_tokens = usage.input_tokens if usage.input_tokens > 0 else _input_tokens(prompt)
    return replace(usage, input_tokens=input_tokens, output_tokens=output_tokens, estimated=True)


def _input_tokens(prompt: Prompt) -> int:
    preamble = estimate_tokens(f"{prompt.system}{prompt.tools}")
    images = sum(len(images_of(each)) for each in prompt.messages)
    return preamble + sum(estimate_tokens(as_text(each)) for each in prompt.messages) + images * IMAGE_TOKENS


def _output_tokens(draft: Draft) -> int:
    pieces = [*draft.text, *(piece for call in draft.calls for piece in call.arguments)]
    written = "".join(piece for piece in pieces if isinstance(piece, str))
    return (estimate_tokens(written) if written else 0) + draft.thinking_characters // BYTES_PER_TOKEN
