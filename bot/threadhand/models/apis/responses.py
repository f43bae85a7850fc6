"""OpenAI's Responses API, with nothing stored at the service."""

from collections.abc import Sequence

from threadhand.agent.model import ModelError
from threadhand.models.apis.backend import (
    Draft,
    DraftCall,
    Pictures,
    data_url,
    in_order,
    legal_arguments,
    legal_name,
    with_notes,
)
from threadhand.models.failures import DECLINED, ServiceRefusal
from threadhand.models.quirks import RESPONSES_QUIRKS, revealed_quirk
from threadhand.session.messages import (
    AssistantMessage,
    Blob,
    ModelMessage,
    ToolCall,
    ToolResults,
    ToolSchema,
    Usage,
    UserMessage,
)
from threadhand.settings.schema import ModelSettings
from threadhand_tools.tool import Json

REASONING_KEYS = ("type", "id", "summary", "content", "encrypted_content")


class Responses:
    path = "/responses"
    last_events: tuple[str, ...] = ("response.completed", "response.incomplete")

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.quirks: set[str] = set()

    def reader(self, draft: Draft) -> "ResponsesReader":
        return ResponsesReader(draft)

    def adapt(self, refusal: str) -> str | None:
        return revealed_quirk(RESPONSES_QUIRKS, refusal)

    def head(self, system: str, tools: Sequence[ToolSchema]) -> Json:
        functions = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools]
        effort = self._settings.reasoning_effort
        reasoning: Json = {"effort": effort} if effort else {}
        if (effort or "reasons unasked" in self.quirks) and effort != "none" and "no summary" not in self.quirks:
            reasoning["summary"] = "auto"
        return {
            "store": False,
            "reasoning": reasoning or None,
            "include": None if "no reasoning" in self.quirks else ["reasoning.encrypted_content"],
            "temperature": self._settings.temperature,
            "max_output_tokens": self._settings.max_output_tokens,
            "instructions": system or None,
            "tools": [{"type": "function", **function, "strict": False} for function in functions] or None,
            "input": [],
        }

    def encode(self, message: ModelMessage, native: Json, pictures: Pictures) -> list[Json]:
        match message:
            case UserMessage():
                return [{"role": "user", "content": _content(message.text, message.images, pictures)}]
            case AssistantMessage():
                phases = iter(native.get("phases", ()))
                items = [_item(part) for part in in_order(message, native)]
                for item in items:
                    if item["type"] == "message" and (phase := next(phases, None)):
                        item["phase"] = phase
                # The API refuses a reasoning item that no text or call follows.
                while items and items[-1]["type"] == "reasoning":
                    items.pop()
                return items
            case ToolResults():
                return [
                    {
                        "type": "function_call_output",
                        "call_id": r.call_id,
                        "output": _content(r.text, r.images, pictures),
                    }
                    for r in message.results
                ]

    def unsigned(self, native: Json) -> Json:
        return native | {"layout": [entry for entry in native.get("layout", ()) if not isinstance(entry, dict)]}

    def mark_cache(self, messages: Sequence[ModelMessage], encoded: list[bytes]) -> None:
        """The service caches a repeated prefix unasked."""

    def separate(self, messages: Sequence[ModelMessage], encoded: list[bytes]) -> None:
        """This API takes messages in any order."""


def _content(text: str, images: Sequence[Blob], pictures: Pictures) -> str | list[Json]:
    text = with_notes(text, images, pictures)
    shown = [
        {"type": "input_image", "image_url": data_url(i, pictures), "detail": "auto"} for i in images if i in pictures
    ]
    return [{"type": "input_text", "text": text}, *shown] if shown else text


def _item(part: str | ToolCall | Json) -> Json:
    if isinstance(part, str):
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": part}]}
    if isinstance(part, ToolCall):
        return {
            "type": "function_call",
            "call_id": part.id,
            "name": legal_name(part),
            "arguments": legal_arguments(part),
        }
    return part


class ResponsesReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._items: list[Json] = []
        self._open_call: Json | None = None

    def feed(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._draft.say(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._draft.think(event["delta"])
            case "response.reasoning_summary_part.added":
                self._draft.next_thought()
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                self._open_call = event["item"]
            case "response.output_item.done":
                self._items.append(event["item"])
                if event["item"]["type"] == "function_call":
                    self._open_call = None
            case "response.completed" | "response.incomplete":
                self._finish(event["response"], cut_off=event["type"] == "response.incomplete")
            case "response.failed":
                raise ServiceRefusal(event["response"].get("error") or "no reason given")
            case "error":
                raise ServiceRefusal(event)

    def _finish(self, response: Json, *, cut_off: bool) -> None:
        if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
            raise ModelError(DECLINED)
        if self._open_call:
            self._items.append(self._open_call)
        self._items = self._items or response.get("output") or []
        usage = response.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        self._draft.usage = Usage(
            int(usage.get("input_tokens") or 0),
            int(usage.get("output_tokens") or 0),
            int(details.get("cached_tokens") or 0),
            int(details.get("cache_write_tokens") or 0),
        )
        self._draft.finished = True
        self._draft.cut_off = cut_off or bool(self._open_call) or response.get("status") == "incomplete"

    def close(self) -> Json:
        layout: list[Json | int | None] = []
        texts, phases = [], []
        for item in self._items:
            if item["type"] == "function_call":
                self._draft.calls.append(
                    DraftCall(item.get("call_id") or "", item["name"], [item.get("arguments") or ""])
                )
                layout.append(None)
            elif item["type"] == "message":
                texts.append("".join(part.get("text") or part.get("refusal") or "" for part in item["content"]))
                layout.append(len(texts[-1]))
                phases.append(item.get("phase"))
            elif item["type"] == "reasoning" and (item.get("encrypted_content") or item.get("content")):
                layout.append({key: item[key] for key in REASONING_KEYS if item.get(key) is not None})
        self._draft.text = self._draft.text or texts
        if any(phases):
            return {"layout": layout, "phases": phases}
        return {"layout": layout} if any(isinstance(entry, dict) for entry in layout) else {}
