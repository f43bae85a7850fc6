"""The web search that a model's service runs by itself, in each API's form."""

from dataclasses import asdict, dataclass

from threadhand.agent.model import Completion
from threadhand.models.apis.backend import Draft, Reader, whole
from threadhand.models.endpoint import Endpoint
from threadhand.models.services import ANTHROPIC, OPENAI, OPENROUTER
from threadhand_tools.tool import Json

MAX_SEARCHES = 3
"""For one query. Each is billed."""

# A query must not be able to make the service fetch an address, which would carry data to any host. So OpenAI gets
# only its cached pages, and OpenRouter may not hand the search to the model's maker.
FIELDS: dict[str, Json] = {
    "openai": {
        "tools": [{"type": "web_search", "external_web_access": False}],
        "include": ["web_search_call.action.sources"],
        "max_tool_calls": MAX_SEARCHES,
    },
    "anthropic": {"tools": [{"type": "web_search_20250305", "name": "web_search", "max_uses": MAX_SEARCHES}]},
    "openai-compatible": {
        "tools": [{"type": "openrouter:web_search", "parameters": {"engine": "exa", "max_uses": MAX_SEARCHES}}]
    },
}


@dataclass
class Source:
    url: str
    title: str = ""
    excerpt: str = ""
    is_cited: bool = False


def can_search(endpoint: Endpoint, *, is_chosen: bool) -> bool:
    if endpoint.provider == "openai-compatible":
        return endpoint.operator is OPENROUTER
    return is_chosen or endpoint.operator is (OPENAI if endpoint.provider == "openai" else ANTHROPIC)


def sources_of(reply: Completion) -> list[Source]:
    """The cited ones first."""
    found = [Source(**source) for source in reply.native.data["sources"]] if reply.native else []
    return sorted(found, key=lambda source: not source.is_cited)


def failure_of(reply: Completion) -> str:
    """The service's code for a search that failed, if there was one."""
    return reply.native.data["failure"] if reply.native else ""


class SearchReader:
    """Passes each event to the API's own reader, and collects the searches and their sources."""

    def __init__(self, reader: Reader, draft: Draft) -> None:
        self._reader, self._draft = reader, draft
        self._sources: dict[str, Source] = {}
        self._failure = ""

    def feed(self, event: Json) -> None:
        match event:
            case {"item": {"type": "web_search_call", "action": action} as item, "type": "response.output_item.done"}:
                self._draft.searches += action.get("type") == "search"
                self._failure = "failed" if item.get("status") == "failed" else self._failure
                for source in action.get("sources") or ():
                    self._add(source)
            case {"item": {"type": "message", "content": parts}, "type": "response.output_item.done"}:
                for annotation in (each for part in parts for each in part.get("annotations") or ()):
                    self._add(annotation, is_cited=True)
            case {"content_block": {"type": "web_search_tool_result", "content": {"error_code": code}}}:
                self._failure = whole(code)
            case {"content_block": {"type": "web_search_tool_result", "content": results}}:
                self._draft.searches += 1
                for result in results:
                    self._add(result)
            case {"delta": {"type": "citations_delta", "citation": citation}}:
                self._add(citation, is_cited=True)
            case {"choices": [{"delta": {"annotations": list(annotations)}}]}:
                for annotation in annotations:
                    self._add(annotation.get("url_citation") or {}, is_cited=True)
        if counted := ((event.get("usage") or {}).get("server_tool_use") or {}).get("web_search_requests"):
            self._draft.searches = int(counted)
        self._reader.feed(event)

    def _add(self, found: Json, *, is_cited: bool = False) -> None:
        if url := whole(found.get("url") or ""):
            source = self._sources.setdefault(url, Source(url))
            source.title = source.title or whole(found.get("title") or "")
            excerpt = whole(found.get("cited_text") or found.get("content") or "")
            source.excerpt += "" if excerpt in source.excerpt else f"\n{excerpt}"
            source.is_cited |= is_cited

    def close(self) -> Json:
        self._reader.close()
        return {"sources": list(map(asdict, self._sources.values())), "failure": self._failure}
