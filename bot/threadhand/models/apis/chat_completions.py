"""Requests in the Chat Completions API, which nearly every server speaks in its own way."""

from collections.abc import Sequence
from itertools import pairwise

from threadhand.models.apis.backend import (
    CACHE,
    Draft,
    Pictures,
    data_url,
    legal_arguments,
    legal_name,
    mark_request_ends,
    text_block,
    to_bytes,
    with_notes,
)
from threadhand.models.apis.chat_stream import ChatReader
from threadhand.models.quirks import CHAT_QUIRKS, THINKING_BUDGETS, revealed_quirk
from threadhand.session.messages import (
    AssistantMessage,
    Blob,
    ModelMessage,
    ToolResult,
    ToolResults,
    ToolSchema,
    UserMessage,
)
from threadhand.settings.schema import ModelSettings
from threadhand_tools.tool import Json

# Gemini takes this value in place of a signature, for a call that another model made.
NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
FILLER: Json = {"role": "assistant", "content": "Noted."}
"""Goes before a user message, for a server that takes one only after a reply."""


class ChatCompletions:
    path = "/chat/completions"
    last_events: tuple[str, ...] = ()

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.quirks: set[str] = set()

    def reader(self, draft: Draft) -> ChatReader:
        return ChatReader(draft)

    def adapt(self, refusal: str) -> str | None:
        return revealed_quirk(CHAT_QUIRKS, refusal)

    def head(self, system: str, tools: Sequence[ToolSchema]) -> Json:
        limit = "max_completion_tokens" if "max_completion_tokens" in self.quirks else "max_tokens"
        functions = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools]
        instructions = [text_block(system) | {"cache_control": CACHE}] if self._marks_cache else system
        return {
            "stream_options": None if "no usage option" in self.quirks else {"include_usage": True},
            "temperature": self._settings.temperature,
            limit: self._settings.max_output_tokens,
            **self._effort(),
            "tools": [{"type": "function", "function": function} for function in functions] or None,
            "messages": [{"role": "system", "content": instructions}] if system else [],
        }

    def _effort(self) -> Json:
        effort = self._settings.reasoning_effort
        if effort is None:
            return {}
        if "effort as an object" in self.quirks:
            return {"reasoning": {"effort": effort}}
        if "effort as a budget" in self.quirks:
            return {"enable_thinking": effort != "none", "thinking_budget": THINKING_BUDGETS.get(effort)}
        if "effort with a thinking switch" not in self.quirks:
            return {"reasoning_effort": effort}
        if effort == "none":
            return {"thinking": {"type": "disabled"}}
        return {"thinking": {"type": "enabled"}, "reasoning_effort": "low" if effort == "minimal" else effort}

    def encode(self, message: ModelMessage, native: Json, pictures: Pictures) -> list[Json]:
        match message:
            case UserMessage():
                return [self._user(with_notes(message.text, message.images, pictures), message.images, pictures)]
            case AssistantMessage():
                return [self._assistant(message, native)]
            case ToolResults():
                encoded = [self._result(result, pictures) for result in message.results]
                # A tool message holds text only.
                if images := [image for result in message.results for image in result.images if image in pictures]:
                    names = ", ".join(image.name for image in images)
                    encoded += [FILLER] if self._needs_filler(after_results=True) else []
                    encoded.append(self._user(f"[Images from the tool results above: {names}]", images, pictures))
                return encoded

    def _user(self, text: str, images: Sequence[Blob], pictures: Pictures) -> Json:
        shown = [{"type": "image_url", "image_url": {"url": data_url(i, pictures)}} for i in images if i in pictures]
        if self._marks_cache:
            # The mark goes on the last part, and only a text part takes one.
            return {"role": "user", "content": [*shown, text_block(text)]}
        return {"role": "user", "content": [{"type": "text", "text": text}, *shown] if shown else text}

    def _result(self, result: ToolResult, pictures: Pictures) -> Json:
        text = with_notes(result.text, result.images, pictures)
        content = [text_block(text)] if self._marks_cache else text
        return {"role": "tool", "tool_call_id": result.call_id, "content": content}

    def _assistant(self, message: AssistantMessage, native: Json) -> Json:
        encoded: Json = {"role": "assistant", "content": message.text or (None if message.calls else "")}
        if "demands reasoning" in self.quirks:
            encoded["reasoning_content"] = ""
        if "no reasoning" not in self.quirks:
            encoded |= _reasoning(message, native)
            if thought := native.get("thinking"):
                thinking = {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}
                encoded["content"] = [thinking, *([{"type": "text", "text": message.text}] if message.text else [])]
        extras = native.get("extra_content") or ({"0": NO_SIGNATURE} if "demands signatures" in self.quirks else {})
        for index, call in enumerate(message.calls):
            function = {"name": legal_name(call), "arguments": legal_arguments(call)}
            extra = {"extra_content": extras[str(index)]} if str(index) in extras else {}
            encoded.setdefault("tool_calls", []).append(
                {"id": call.id, "type": "function", "function": function} | extra
            )
        return encoded

    def unsigned(self, native: Json) -> Json:
        """Drops Claude's reasoning (through OpenRouter), which is signed. DeepSeek and Gemini need theirs back."""
        fields = native.get("fields", {})
        is_bound = any(detail.get("signature") for detail in fields.get("reasoning_details", ()))
        return native | {"fields": {}, "call_ids": []} if is_bound else native

    def mark_cache(self, messages: Sequence[ModelMessage], encoded: list[bytes]) -> None:
        """Most services cache a repeated prefix unasked."""
        if self._marks_cache:
            mark_request_ends(messages, encoded)

    def separate(self, messages: Sequence[ModelMessage], encoded: list[bytes]) -> None:
        if not self._needs_filler(after_results=True):
            return
        for index, (before, message) in enumerate(pairwise(messages), 1):
            is_unanswered = isinstance(message, UserMessage) and not isinstance(before, AssistantMessage)
            if is_unanswered and self._needs_filler(after_results=isinstance(before, ToolResults)):
                encoded[index] = to_bytes(FILLER) + b"," + encoded[index]

    def _needs_filler(self, *, after_results: bool) -> bool:
        return "alternating roles" in self.quirks or (after_results and "reply after results" in self.quirks)

    @property
    def _marks_cache(self) -> bool:
        return "cache marks" in self.quirks and "no cache marks" not in self.quirks


def _reasoning(message: AssistantMessage, native: Json) -> Json:
    """Where a call had to get another id, the reasoning that names the call follows."""
    fields: Json = native.get("fields", {})
    if not (made := native.get("call_ids")):
        return fields
    # If ids were repeated within the reply, the reasoning belongs to the first call with that id.
    sent = {id: call.id for id, call in reversed([*zip(made, message.calls, strict=False)])}
    details = [
        each | {"id": sent[each["id"]]} if each.get("id") in made else each for each in fields["reasoning_details"]
    ]
    return fields | {"reasoning_details": details}
