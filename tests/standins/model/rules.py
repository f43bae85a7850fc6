"""What the real services refuse. Each check raises a Fault."""

import hashlib
import json
import re

from tests.standins.model.request import blocks
from tests.standins.model.script import Fault

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
CHAT_FIELDS = {"role", "content", "tool_calls", "tool_call_id"}
REASONING_FIELDS = {
    "deepseek": {"reasoning_content"},
    "llama.cpp": {"reasoning_content"},
    "vllm": {"reasoning"},
    "ollama": {"reasoning"},
    "openrouter": {"reasoning", "reasoning_details"},
}


def require(condition, message, param=None, code=None):
    if not condition:
        raise Fault(400, message, code, param)


def sign(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def check_conversation(request):
    require(request.messages, "messages: at least one message is required")
    for name in request.tools + [name for message in request.messages for _, name in message.calls]:
        require(NAME.fullmatch(name), f"Invalid tool name {name!r}: it must match '^[a-zA-Z0-9_-]{{1,64}}$'.")
    require(len(set(request.tools)) == len(request.tools), "tools: Tool names must be unique.")
    for tool in request.json.get("tools", ()):
        schema = tool.get("function", tool)["input_schema" if request.provider == "anthropic" else "parameters"]
        require(schema.get("type") == "object", "Invalid schema for a tool: its type must be 'object'.")
        require(not {"oneOf", "anyOf", "allOf"} & schema.keys(), "A schema has oneOf, allOf or anyOf at the top level.")
    waiting, seen = set(), set()
    for message in request.messages:
        if message.role == "tool":
            require(message.answers in waiting, f"The tool result {message.answers!r} follows no such call.")
            waiting.remove(message.answers)
            continue
        require(not waiting, f"Tool calls were not followed by their results: {sorted(waiting)}")
        for call_id, _ in message.calls:
            require(NAME.fullmatch(call_id) and call_id not in seen, f"The call id {call_id!r} is illegal or repeated.")
            waiting.add(call_id)
            seen.add(call_id)
    require(not waiting, f"Tool calls were not followed by their results: {sorted(waiting)}")


def check_window(request, window, flavour):
    if not window or (tokens := request.tokens) <= window:
        return
    if request.provider == "anthropic":
        raise Fault(400, f"prompt is too long: {tokens} tokens > {window} maximum")
    if request.provider == "openai":
        raise Fault(400, "Your input exceeds the context window of this model.", "context_length_exceeded")
    if flavour == "llama.cpp":
        extra = {"type": "exceed_context_size_error", "n_prompt_tokens": tokens, "n_ctx": window}
        raise Fault(400, "the request exceeds the available context size, try increasing it", extra=extra)
    message = f"This model's maximum context length is {window} tokens. However, you requested {tokens} tokens."
    raise Fault(400, message, "context_length_exceeded")


def check_chat(request, flavour, thoughts):
    """`thoughts` is this model's reasoning so far, by the id of each call that it led to."""
    body = request.json
    require(body.get("tools") != [], "Invalid 'tools': empty array.", "tools", "empty_array")
    require(len(request.tools) <= 128, "Invalid 'tools': array too long.", "tools", "array_above_max_length")
    if flavour == "openai":
        unsupported = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        require("max_tokens" not in body, unsupported, "max_tokens")
        require("temperature" not in body, "Unsupported parameter: 'temperature'.", "temperature")
        refusal = "Function tools with reasoning_effort are not supported for this model. Use /v1/responses instead."
        require(not (request.tools and request.model.startswith("gpt-6")), refusal, "reasoning_effort")
    for message in body["messages"]:
        for key in message.keys() - CHAT_FIELDS - REASONING_FIELDS.get(flavour, set()):
            require(False, f"messages: property '{key}' is unsupported")
        require(message["role"] != "tool" or isinstance(message["content"], str), "A tool message holds text only.")
        for detail in message.get("reasoning_details", ()):
            require(detail.get("signature") == sign(request.model, detail.get("text")), "Invalid reasoning signature.")
        if calls := message.get("tool_calls"):
            _check_chat_calls(request, flavour, thoughts, message, calls)
        else:
            require(calls is None and message.get("content") is not None, "content or tool_calls must be set")


def _check_chat_calls(request, flavour, thoughts, message, calls):
    for call in calls:
        try:
            arguments = json.loads(call["function"]["arguments"])
        except ValueError:
            arguments = None
        require(isinstance(arguments, dict), "Failed to parse tool call arguments as a JSON object.")
        require(flavour == "gemini" or "extra_content" not in call, "property 'extra_content' is unsupported")
    if flavour == "deepseek" and thoughts:
        given = message.get("reasoning_content")
        lost = "The `reasoning_content` in the thinking mode must be passed back to the API."
        require(given is not None and given == thoughts.get(calls[0]["id"], given), lost)
    if flavour == "gemini":
        given = calls[0].get("extra_content", {}).get("google", {}).get("thought_signature")
        valid = (sign(request.model, calls[0]["function"]["name"]), "skip_thought_signature_validator")
        require(given in valid, "Function call is missing a thought_signature in functionCall parts.")


def check_responses(request):
    items = request.json["input"]
    for tool in request.json.get("tools", ()):
        require("function" not in tool, "Missing required parameter: 'tools[0].name'.")
        closed = tool["parameters"].get("additionalProperties") is False
        require(not tool.get("strict") or closed, "Invalid schema: 'additionalProperties' must be false.")
    for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
        if item.get("type") == "reasoning":
            sealed = item.get("encrypted_content")
            require(
                sealed, f"Item with id '{item.get('id')}' not found. Items are not persisted when `store` is false."
            )
            unverified = "The encrypted content could not be verified."
            require(sealed == sign(request.model, item["id"]), unverified, code="invalid_encrypted_content")
            require("summary" in item, "Missing required parameter: 'input[].summary'.")
            require(following.get("role") != "user", "A 'reasoning' item came without its required following item.")
        elif isinstance(item.get("content"), list):
            kinds = {"output_text"} if item["role"] == "assistant" else {"input_text", "input_image"}
            require({part["type"] for part in item["content"]} <= kinds, f"Supported values are: {sorted(kinds)}.")


def _unmarked(parts):
    return [{key: value for key, value in part.items() if key != "cache_control"} for part in parts]


def prefixes(body):
    """A digest of all that comes before each message, and before the reply."""
    digest = sign(body["model"], _unmarked(blocks(body.get("system"))), _unmarked(body.get("tools", ())))
    for message in body["messages"]:
        yield digest
        digest = sign(digest, message["role"], _unmarked(blocks(message["content"])))
    yield digest


def check_anthropic(request):
    body = request.json
    require("anthropic-version" in request.headers, "anthropic-version: header is required")
    require("max_tokens" in body, "max_tokens: Field required")
    for key in body.keys() & {"temperature", "top_p", "top_k", "stream_options"}:
        require(False, f"{key}: Extra inputs are not permitted")
    require(body["messages"][-1]["role"] == "user", "The conversation must end with a user message.")
    parts = [part for message in body["messages"] for part in blocks(message["content"])]
    everything = [body, *blocks(body.get("system")), *body.get("tools", ()), *parts]
    require(sum("cache_control" in part for part in everything) <= 4, "At most 4 blocks may have cache_control.")
    for part in everything[1:]:
        require(part.get("type") != "text" or part["text"].strip(), "text blocks must contain non-whitespace text")
        require(part.get("type") != "tool_use" or isinstance(part["input"], dict), "input: should be a dictionary")
        require(not part.get("is_error") or part.get("content"), "content cannot be empty if `is_error` is true")
    previous = []
    for message in body["messages"]:
        kinds = [part["type"] for part in blocks(message["content"])]
        require(kinds and message["role"] in ("user", "assistant"), "A message needs content and a valid role.")
        expected = ["tool_result"] * previous.count("tool_use")
        require(kinds[: len(expected)] == expected, "Each `tool_use` needs a `tool_result` first in the next message.")
        previous = kinds
    if any(part["type"] == "thinking" for part in parts):
        _check_thinking(body)


def _check_thinking(body):
    for message, prefix in zip(body["messages"], prefixes(body), strict=False):
        for part in blocks(message["content"]):
            if part["type"] == "thinking":
                of_text, _, bound_to = part["signature"].partition(".")
                require(of_text == sign(body["model"], part["thinking"]), "Invalid `signature` in `thinking` block")
                require(bound_to == prefix, "The `thinking` block is bound to a different conversation.")
