"""A request to any of the three APIs, read into one shape for tests to look at."""

import asyncio
from dataclasses import dataclass, field


@dataclass
class Message:
    role: str
    """`user`, `assistant` or `tool`."""
    text: str
    calls: list = field(default_factory=list)
    """(id, name) of each call."""
    answers: str = ""
    images: list = field(default_factory=list)
    """Each in base64."""

    def __getitem__(self, key):
        return getattr(self, key)


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _message(role, content, **more):
    parts = blocks(content)
    images = []
    for part in parts:
        if part["type"] == "image":
            images.append(part["source"]["data"])
        elif part["type"] in ("image_url", "input_image"):
            url = part["image_url"]["url"] if part["type"] == "image_url" else part["image_url"]
            images.append(url.partition(";base64,")[2])
    return Message(role, "".join(part.get("text", "") for part in parts), images=images, **more)


def _from_chat(body):
    for message in body["messages"]:
        if message["role"] != "system":
            calls = [(call["id"], call["function"]["name"]) for call in message.get("tool_calls", ())]
            answers = message.get("tool_call_id", "")
            yield _message(message["role"], message.get("content"), calls=calls, answers=answers)


def _from_responses(body):
    messages = []
    for item in body["input"]:
        kind = item.get("type", "message")
        if kind == "function_call_output":
            messages.append(_message("tool", item["output"], answers=item["call_id"]))
        elif kind == "message" and item["role"] != "assistant":
            messages.append(_message(item["role"], item["content"]))
        elif kind != "reasoning":
            if not messages or messages[-1].role != "assistant":
                messages.append(Message("assistant", ""))
            if kind == "message":
                messages[-1].text += _message("assistant", item["content"]).text
            else:
                messages[-1].calls.append((item["call_id"], item["name"]))
    return messages


def _from_anthropic(body):
    for message in body["messages"]:
        parts = blocks(message["content"])
        results = [part for part in parts if part["type"] == "tool_result"]
        for result in results:
            yield _message("tool", result.get("content"), answers=result["tool_use_id"])
        if len(results) < len(parts):
            calls = [(part["id"], part["name"]) for part in parts if part["type"] == "tool_use"]
            yield _message(message["role"], parts, calls=calls)


def count_tokens(text):
    """Four ASCII characters to a token, and one for any other character."""
    plain = len(text.encode("ascii", "ignore"))
    return plain // 4 + len(text) - plain


class Request:
    def __init__(self, provider, body, json, headers):
        self.provider, self.body, self.json, self.headers = provider, body, json, headers
        self.model = json["model"]
        self.search_tool = next((tool for tool in json.get("tools", ()) if "web_search" in tool.get("type", "")), None)
        """The service's own tool, which is not among `tools`."""
        self.functions = [tool for tool in json.get("tools", ()) if tool is not self.search_tool]
        self.tools = [tool.get("function", tool)["name"] for tool in self.functions]
        if provider == "openai-compatible":
            self.system = "".join(
                _message("system", message["content"]).text
                for message in json["messages"]
                if message["role"] == "system"
            )
            self.messages = list(_from_chat(json))
        elif provider == "openai":
            self.system, self.messages = json.get("instructions", ""), _from_responses(json)
        else:
            self.system, self.messages = _message("system", json.get("system")).text, list(_from_anthropic(json))
        self.results = [message.text for message in self.messages if message.role == "tool"]
        self.closed_early = False
        """The client hung up before the reply ended."""
        self.ended = asyncio.Event()

    @property
    def text(self):
        """Every message's text, for `"x" in request.text`."""
        return "\n".join(message.text for message in self.messages)

    @property
    def tokens(self):
        images = [image for message in self.messages for image in message.images]
        return count_tokens(self.body.decode()) + sum(1000 - len(image) // 4 for image in images)

    def __repr__(self):
        return f"Request({self.provider}, {self.model}, {self.messages})"
