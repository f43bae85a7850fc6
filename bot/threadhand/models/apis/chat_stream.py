"""Reading a Chat Completions stream."""

import json
import math
from collections import defaultdict

from threadhand.agent.model import ModelError
from threadhand.models.apis.backend import DONE, Draft, DraftCall, whole
from threadhand.models.apis.reply_text import ThinkTags
from threadhand.models.failures import DECLINED, GAVE_UP, Unavailable, bad_call
from threadhand.session.messages import Usage
from threadhand_tools.tool import Json

FAILED = ("error", "abort", "insufficient_system_resource")


class ChatReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._content = ThinkTags(draft)
        self._reasoning: dict[str, list[str]] = defaultdict(list)
        self._details: list[Json] = []
        self._thinking_parts: list[str] = []
        self._positions: dict[int | None, int] = {}
        """For each index in the stream, the position in `draft.calls`. The key None stands for the latest call."""
        self._extra_content: Json = {}

    def feed(self, event: Json) -> None:
        if event.get("type") == DONE:
            self._end()
        if usage := event.get("usage"):
            self._draft.usage = _usage(usage)
        for choice in (event.get("choices") or ())[:1]:
            self._read_delta(choice.get("delta") or {})
            if reason := choice.get("finish_reason"):
                if "MALFORMED" in reason:
                    raise bad_call("it was malformed")
                if reason in FAILED:
                    raise Unavailable(GAVE_UP)
                if reason.startswith("content_filter"):
                    raise ModelError(DECLINED)
                self._draft.finished = True
                self._draft.cut_off |= reason in ("length", "model_length")

    def _end(self) -> None:
        """Snowflake gives no finish_reason. A server that gives up in mid-call or before any word gives none either."""
        self._content.close()
        draft = self._draft
        # A call with no arguments may have been cut off before them, unless the usage followed.
        are_whole = all(_is_json(call) if call.arguments else draft.usage.input_tokens for call in draft.calls)
        draft.finished |= are_whole and bool(draft.calls or draft.text)

    def _read_delta(self, delta: Json) -> None:
        for field in ("reasoning_content", "reasoning"):
            if delta.get(field) is not None:
                self._reasoning[field].append(delta[field])
        self._draft.think(delta.get("reasoning_content") or delta.get("reasoning") or "")
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        content = delta.get("content") or delta.get("refusal") or ""
        for part in content if isinstance(content, list) else [{"text": content}]:
            # Mistral sends `thinking` parts, and Databricks `reasoning` parts with a summary.
            if part.get("type") in ("thinking", "reasoning"):
                thought = _text(part.get("thinking") or part.get("summary") or part.get("text") or "")
                self._draft.think(thought)
                if part["type"] == "thinking":
                    self._thinking_parts.append(thought)
            elif part.get("text"):
                self._content.feed(part["text"])
        for entry in delta.get("tool_calls") or ():
            self._read_call(entry)

    def _read_detail(self, detail: Json) -> None:
        """OpenRouter streams a block's text in pieces, and its signature last."""
        last = self._details[-1] if self._details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if field and all(last.get(key) == detail.get(key) for key in ("type", "index")) and not last.get("signature"):
            joined = (last.get(field) or "") + (detail.get(field) or "")
            last |= {key: value for key, value in detail.items() if value} | {field: joined}
        else:
            self._details.append(dict(detail))

    def _read_call(self, entry: Json) -> None:
        calls, function = self._draft.calls, entry.get("function") or {}
        call_id, name, index = entry.get("id") or "", function.get("name") or "", entry.get("index")
        position = self._positions.get(index)
        if position is None and calls and not (call_id or name):
            position = self._positions[None]
        if position is None or _begins_another(calls[position], call_id, name, index):
            position = len(calls)
            calls.append(DraftCall())
        self._positions[index] = self._positions[None] = position
        call = calls[position]
        call.id, call.name = call.id or call_id, call.name or name
        if arguments := function.get("arguments"):
            call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        if extra := entry.get("extra_content"):
            self._extra_content[str(position)] = extra

    def close(self) -> Json:
        self._content.close()
        fields: Json = {field: whole("".join(pieces)) for field, pieces in self._reasoning.items()}
        if self._details:
            fields["reasoning_details"] = self._details
        ids = [whole(call.id) for call in self._draft.calls]
        is_named = any(detail.get("id") in ids for detail in self._details)
        native: Json = {"fields": fields, "extra_content": self._extra_content, "call_ids": is_named and ids}
        native["thinking"] = whole("".join(self._thinking_parts))
        return {key: value for key, value in native.items() if value}


def _begins_another(call: DraftCall, call_id: str, name: str, index: int | None) -> bool:
    """Servers leave out the index or the id, give every call index 0, or repeat the id and name in each piece."""
    if not (name and call.name):
        return False
    if name != call.name or (call_id and call.id and call_id != call.id):
        return True
    if index is not None and call_id:
        return False
    if not call.arguments:
        return index is None and not call_id
    return call.arguments[-1].rstrip().endswith("}") and _is_json(call)


def _is_json(call: DraftCall) -> bool:
    try:
        json.loads("".join(call.arguments))
    except (ValueError, RecursionError):
        return False
    return True


def _text(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


def _usage(usage: Json) -> Usage:
    details = usage.get("prompt_tokens_details") or {}
    read = int(usage.get("prompt_tokens") or 0)
    # Gemini counts its thinking in the total only.
    written = max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - read)
    cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    return Usage(read, written, int(cached or 0), int(details.get("cache_write_tokens") or 0), _cost(usage))


def _cost(usage: Json) -> float | None:
    """What OpenRouter charged. With the operator's own key for the model's maker, the maker's bill comes on top."""
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    amounts = [part for part in parts if isinstance(part, int | float) and 0 <= part < math.inf]
    return float(sum(amounts)) if len(amounts) == len(parts) else None
