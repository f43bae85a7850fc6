"""Anthropic's Messages API."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from threadhand.agent.model import ModelError
from threadhand.models.apis.backend import (
    CACHE,
    Draft,
    DraftCall,
    Pictures,
    in_order,
    legal_name,
    mark_request_ends,
    parsed_arguments,
    text_block,
    whole,
    with_notes,
)
from threadhand.models.failures import DECLINED, GAVE_UP, ServiceRefusal, Unavailable
from threadhand.models.quirks import MESSAGES_QUIRKS, THINKING_BUDGETS, revealed_quirk
from threadhand.session.messages import (
    AssistantMessage,
    Blob,
    ModelMessage,
    ToolCall,
    ToolResult,
    ToolResults,
    ToolSchema,
    Usage,
    UserMessage,
)
from threadhand.settings.schema import ModelSettings
from threadhand_tools.tool import Json

DEFAULT_MAX_TOKENS = 32_000


class Messages:
    path = "/v1/messages"
    last_events: tuple[str, ...] = ("message_stop",)

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.quirks: set[str] = set()

    def reader(self, draft: Draft) -> "MessagesReader":
        return MessagesReader(draft, remarks_as_thinking="remarks as thinking" in self.quirks)

    def adapt(self, refusal: str) -> str | None:
        return revealed_quirk(MESSAGES_QUIRKS, refusal)

    def head(self, system: str, tools: Sequence[ToolSchema]) -> Json:
        """This API has no temperature."""
        max_tokens = self._settings.max_output_tokens or DEFAULT_MAX_TOKENS
        return {
            "max_tokens": max_tokens,
            **self._effort(max_tokens),
            "tools": [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in tools]
            or None,
            "system": [{"type": "text", "text": system, "cache_control": CACHE}] if system.strip() else None,
            "messages": [],
        }

    def _effort(self, max_tokens: int) -> Json:
        effort = self._settings.reasoning_effort
        thinking = {"type": "adaptive"} | ({} if "no summary" in self.quirks else {"display": "summarized"})
        if effort is None:
            is_hidden = "reasons unasked" in self.quirks and self.quirks.isdisjoint(
                {"no summary", "effort as a budget"}
            )
            return {"thinking": thinking} if is_hidden else {}
        if effort == "none":
            return {"thinking": {"type": "disabled"}}
        if "effort as a budget" in self.quirks:
            # Thinking counts against max_tokens, so a quarter of those is kept for the answer.
            budget = max(min(THINKING_BUDGETS[effort], max_tokens * 3 // 4), THINKING_BUDGETS["minimal"])
            return {"thinking": {"type": "enabled", "budget_tokens": budget}}
        return {"thinking": thinking, "output_config": {"effort": "low" if effort == "minimal" else effort}}

    def encode(self, message: ModelMessage, native: Json, pictures: Pictures) -> list[Json]:
        match message:
            case UserMessage():
                return [{"role": "user", "content": _content(message.text, message.images, pictures)}]
            case AssistantMessage():
                # The text may be a copy of a thinking block, and Claude must get its reply back as it made it.
                message = replace(message, text="") if native.get("remark") else message
                blocks = [_block(part) for part in in_order(message, native)]
                return [{"role": "assistant", "content": blocks}] if blocks else []
            case ToolResults():
                return [{"role": "user", "content": [_result(result, pictures) for result in message.results]}]

    def unsigned(self, native: Json) -> Json:
        return {}

    def mark_cache(self, messages: Sequence[ModelMessage], encoded: list[bytes]) -> None:
        mark_request_ends(messages, encoded)

    def separate(self, messages: Sequence[ModelMessage], encoded: list[bytes]) -> None:
        """This API takes messages in any order."""


def _content(text: str, images: Sequence[Blob], pictures: Pictures) -> list[Json]:
    text = with_notes(text, images, pictures)
    sources = [{"type": "base64", "media_type": i.media_type, "data": pictures[i]} for i in images if i in pictures]
    return [text_block(text), *({"type": "image", "source": source} for source in sources)]


def _result(result: ToolResult, pictures: Pictures) -> Json:
    content = _content(result.text, result.images, pictures)
    return {"type": "tool_result", "tool_use_id": result.call_id, "is_error": result.failed, "content": content}


def _block(part: str | ToolCall | Json) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": part.id, "name": legal_name(part), "input": parsed_arguments(part)}
    return part


class MessagesReader:
    def __init__(self, draft: Draft, *, remarks_as_thinking: bool) -> None:
        """Some models put what they say before a call into a thinking block of its own."""
        self._draft, self._remarks_as_thinking = draft, remarks_as_thinking
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._usage: dict[str, int] = defaultdict(int)

    def feed(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._count(event["message"])
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                if event["content_block"]["type"] == "thinking":
                    self._draft.next_thought()
                self._add(event["index"], event["content_block"])
            case "content_block_delta":
                self._add(event["index"], event["delta"])
            case "message_delta":
                self._count(event)
                if reason := event["delta"].get("stop_reason"):
                    self._finish(reason)

    def _add(self, index: int, delta: Json) -> None:
        for field in ("text", "thinking", "signature", "partial_json"):
            if piece := delta.get(field):
                self._pieces[index, field].append(piece)
        self._draft.say(delta.get("text", ""))
        self._draft.think(delta.get("thinking", ""))

    def _count(self, holder: Json) -> None:
        usage = holder.get("usage") or {}
        self._usage.update({key: count for key, count in usage.items() if count and type(count) is int})
        cached, written = self._usage["cache_read_input_tokens"], self._usage["cache_creation_input_tokens"]
        read = self._usage["input_tokens"] + cached + written
        self._draft.usage = Usage(read, self._usage["output_tokens"], cached, written)

    def _finish(self, reason: str) -> None:
        if reason == "refusal":
            raise ModelError(DECLINED)
        if reason == "model_context_window_exceeded":
            raise ServiceRefusal(reason)
        if reason == "schema_enforcement_failed":
            raise Unavailable(GAVE_UP)
        self._draft.finished, self._draft.cut_off = True, reason == "max_tokens"

    def close(self) -> Json:
        def joined(index: int, field: str) -> str:
            return whole("".join(self._pieces[index, field]))

        layout: list[Json | int | None] = []
        for index, block in self._blocks.items():
            match block["type"]:
                case "text":
                    layout.append(len(joined(index, "text")))
                case "tool_use":
                    arguments = joined(index, "partial_json") or json.dumps(block.get("input") or {})
                    self._draft.calls.append(DraftCall(block.get("id") or "", block["name"], [arguments]))
                    layout.append(None)
                case "thinking" if signature := joined(index, "signature"):
                    layout.append(block | {"thinking": joined(index, "thinking"), "signature": signature})
                case "redacted_thinking":
                    layout.append(block)
        if self._remarks_as_thinking and not self._draft.text:
            before_calls = (before for before, entry in pairwise(layout) if entry is None and isinstance(before, dict))
            if remark := "\n\n".join(filter(None, (each.get("thinking", "").strip() for each in before_calls))):
                self._draft.text.append(remark)
                return {"layout": layout, "remark": True}
        return {"layout": layout} if any(isinstance(entry, dict) for entry in layout) else {}
