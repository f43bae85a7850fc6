"""What the three APIs have in common: the shape of a back end, and the parts of a message."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from threadhand.agent.progress import Progress, Report
from threadhand.session.messages import AssistantMessage, Blob, ModelMessage, ToolCall, ToolSchema, Usage
from threadhand_tools.tool import Json

Pictures = Mapping[Blob, str]
"""Each image that can be shown, in base64. The others get a note."""
DONE = "[DONE]"
"""The last data of a Chat Completions stream. A reader gets it as an event of this type."""
CACHE = {"type": "ephemeral"}
END_OF_LAST_BLOCK = b"}]}"


@dataclass
class DraftCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)

    def finished(self) -> ToolCall:
        arguments = whole("".join(self.arguments))
        return ToolCall(whole(self.id), whole(self.name), arguments if arguments.strip() else "{}")


@dataclass
class Draft:
    """A reply while it streams in."""

    report: Report
    text: list[str] = field(default_factory=list)
    calls: list[DraftCall] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    finished: bool = False
    """The service said why the reply ended. Without that, the end of the reply may be missing."""
    cut_off: bool = False
    thinking_characters: int = 0
    searches: int = 0
    received: int = 0
    """Characters of the stream so far."""

    def say(self, text: str) -> None:
        if text:
            self.text.append(text)
            self.report(Progress("text", whole(text)))

    def think(self, text: str) -> None:
        if text:
            self.thinking_characters += len(text)
            self.report(Progress("thinking", whole(text)))

    def next_thought(self) -> None:
        if self.thinking_characters:
            self.report(Progress("thinking", "\n\n"))


class Reader(Protocol):
    def feed(self, event: Json) -> None: ...

    def close(self) -> Json:
        """Completes the draft, and returns what must go back to this model with the message."""
        ...


class Backend(Protocol):
    """One API's formats, for one model. It does no I/O."""

    path: str
    last_events: tuple[str, ...]
    quirks: set[str]
    """What this server demands or refuses: see `quirks.py`."""

    def head(self, system: str, tools: Sequence[ToolSchema]) -> Json:
        """The request without its conversation. The last key holds the list that the conversation extends."""
        ...

    def encode(self, message: ModelMessage, native: Json, pictures: Pictures) -> list[Json]: ...

    def unsigned(self, native: Json) -> Json:
        """What may still be sent once the conversation before the message has changed."""
        ...

    def mark_cache(self, messages: Sequence[ModelMessage], encoded: list[bytes]) -> None: ...

    def separate(self, messages: Sequence[ModelMessage], encoded: list[bytes]) -> None:
        """Puts something between two messages that this server refuses side by side."""
        ...

    def adapt(self, refusal: str) -> str | None:
        """The quirk of this server that a refusal reveals, to be added to `quirks`."""
        ...

    def reader(self, draft: Draft) -> Reader: ...


_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def to_bytes(value: object) -> bytes:
    return _JSON.encode(value).encode(errors="replace")


def mark_request_ends(messages: Sequence[ModelMessage], encoded: list[bytes]) -> None:
    """Marks this request's end and the last one's for Claude's cache, which looks back only 20 blocks for a hit."""
    backwards = range(len(messages) - 1, 0, -1)
    last_reply = next((index for index in backwards if isinstance(messages[index], AssistantMessage)), 0)
    for index in {len(messages) - 1, last_reply - 1}:
        if index >= 0 and not isinstance(messages[index], AssistantMessage):
            opening = encoded[index].removesuffix(END_OF_LAST_BLOCK)
            encoded[index] = opening + b',"cache_control":' + to_bytes(CACHE) + END_OF_LAST_BLOCK


def text_block(text: str) -> Json:
    """Claude refuses a blank one."""
    return {"type": "text", "text": text if text.strip() else "(empty)"}


def whole(text: str) -> str:
    """Joins the halves of an emoji that came in two chunks, and replaces a half that stayed alone."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def legal_name(call: ToolCall) -> str:
    """The call's name in characters that every API takes. An invalid name would get every later request refused."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"


def parsed_arguments(call: ToolCall) -> Json:
    """Arguments that are not a JSON object become an empty one, or every later request would be refused."""
    try:
        arguments = json.loads(call.arguments)
        to_bytes(arguments)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


def legal_arguments(call: ToolCall) -> str:
    return call.arguments if parsed_arguments(call) else "{}"


def with_notes(text: str, images: Sequence[Blob], pictures: Pictures) -> str:
    notes = [f"[The image {image.name} cannot be shown to this model.]" for image in images if image not in pictures]
    return "\n".join([text, *notes])


def data_url(image: Blob, pictures: Pictures) -> str:
    return f"data:{image.media_type};base64,{pictures[image]}"


def in_order(message: AssistantMessage, native: Json) -> Iterator[str | ToolCall | Json]:
    """Text, calls and reasoning in the order in which the model made them.

    In `native["layout"]` a number stands for that much text, None for the next call, and a dict for itself.
    """
    text, calls = message.text, list(message.calls)
    layout = native.get("layout", [])
    texts_left = sum(isinstance(entry, int) for entry in layout)
    for entry in layout:
        if isinstance(entry, int):
            texts_left -= 1
            part, text = (text[:entry], text[entry:]) if texts_left else (text, "")
            if part.strip():
                yield part
        elif entry is not None:
            yield entry
        elif calls:
            yield calls.pop(0)
    if text.strip():
        yield text
    yield from calls
