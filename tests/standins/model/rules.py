"""What the real services refuse. Each check raises a Fault."""

import hashlib
import json
import re
from itertools import pairwise

from tests.standins.model.request import blocks
from tests.standins.model.script import Fault

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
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


def check_conversation(request, own_ids):
    """`own_ids` are the call ids that this model has made, which it takes back whatever they look like."""
    require(request.messages, "messages: at least one message is required")
    for name in request.tools + [name for message in request.messages for _, name in message.calls]:
        require(NAME.fullmatch(name), f"Invalid tool name {name!r}: it must match '^[a-zA-Z0-9_-]{{1,64}}$'.")
    require(len(set(request.tools)) == len(request.tools), "tools: Tool names must be unique.")
    for tool in request.functions:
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
            is_legal = call_id in own_ids or CALL_ID.fullmatch(call_id)
            require(is_legal and call_id not in seen, f"The call id {call_id!r} is illegal or repeated.")
            waiting.add(call_id)
            seen.add(call_id)
    require(not waiting, f"Tool calls were not followed by their results: {sorted(waiting)}")


def check_search_tool(request, flavour):
    own = {"openai": "web_search", "anthropic": "web_search_20250305"}.get(request.provider)
    own = own or ("openrouter:web_search" if flavour == "openrouter" else "function")
    if tool := request.search_tool:
        require(tool["type"] == own, f"Invalid value: {tool['type']!r}.", "tools")
        require(request.provider != "anthropic" or tool.get("name") == "web_search", "tools.0.name: Field required")
        effort = request.json.get("reasoning", {}).get("effort")
        require(effort != "minimal", "The following tools cannot be used with reasoning.effort 'minimal': web_search.")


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
    if flavour in ("groq", "gemini"):
        require("prompt_cache_key" not in body, "property 'prompt_cache_key' is unsupported")
    _check_chat_effort(request, flavour)
    _check_order(request, flavour)
    parts = [part for message in body["messages"] for part in blocks(message.get("content"))]
    marked = [part for part in parts if "cache_control" in part]
    require(not marked or flavour == "openrouter", "messages: property 'cache_control' is unsupported")
    require(len(marked) <= 4, "A maximum of 4 blocks with cache_control may be provided.")
    require(all(part.get("text", "").strip() for part in marked), "cache_control needs a text part that is not empty.")
    for message in body["messages"]:
        for key in message.keys() - CHAT_FIELDS - REASONING_FIELDS.get(flavour, set()):
            require(False, f"messages: property '{key}' is unsupported")
        has_thinking = any(part["type"] == "thinking" for part in blocks(message.get("content")))
        require(not has_thinking or flavour == "mistral", "Invalid value: 'thinking'.")
        is_text = all(part["type"] == "text" for part in blocks(message.get("content")))
        require(message["role"] != "tool" or is_text, "A tool message holds text only.")
        for detail in message.get("reasoning_details", ()):
            if detail["type"] == "reasoning.encrypted":
                ids = [call["id"] for call in message.get("tool_calls", ())]
                require(detail["id"] in ids, "Function call is missing a thought_signature in functionCall parts.")
            else:
                is_signed = detail.get("signature") == sign(request.model, detail.get("text"))
                require(is_signed, "Invalid reasoning signature.")
        if calls := message.get("tool_calls"):
            _check_chat_calls(request, flavour, thoughts, message, calls)
        else:
            require(calls is None and message.get("content") is not None, "content or tool_calls must be set")


def _check_chat_effort(request, flavour):
    body = request.json
    own = {"openrouter": {"reasoning"}, "deepseek": {"thinking"}, "dashscope": {"enable_thinking", "thinking_budget"}}
    if flavour in ("openai", "groq", "mistral", *own):
        for key in body.keys() & set().union(*own.values()) - own.get(flavour, set()):
            require(False, f"Unrecognized request argument supplied: {key}")
    effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
    taken = {"deepseek": EFFORTS[2:], "groq": EFFORTS[2:5], "mistral": ("none", "high")}.get(flavour, EFFORTS)
    require(effort in (None, *taken), f"`reasoning_effort` must be one of {', '.join(taken)}")


def _check_order(request, flavour):
    for before, message in pairwise(request.messages):
        if message.role == "user" and flavour == "mistral":
            require(before.role != "tool", "Unexpected role 'user' after role 'tool'")
        if message.role == "user" and flavour == "gemma":
            require(before.role == "assistant", "Conversation roles must alternate user/assistant/user/assistant/...")


def _check_chat_calls(request, flavour, thoughts, message, calls):
    for call in calls:
        try:
            arguments = json.loads(call["function"]["arguments"])
        except ValueError:
            arguments = None
        require(isinstance(arguments, dict), "Failed to parse tool call arguments as a JSON object.")
        wrong_id = f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
        require(flavour != "mistral" or re.fullmatch(r"[A-Za-z0-9]{9}", call["id"]), wrong_id)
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
    require("reasoning_effort" not in request.json, "Unsupported parameter: 'reasoning_effort'.")
    require(request.json.get("reasoning", {}).get("effort") in (None, *EFFORTS), "Invalid value: 'reasoning.effort'.")
    for tool in request.functions:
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
    for key in body.keys() & {"temperature", "top_p", "top_k", "stream_options", "reasoning_effort"}:
        require(False, f"{key}: Extra inputs are not permitted")
    _check_anthropic_effort(body)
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


def _check_anthropic_effort(body):
    """Claude 4.5 knows only a budget for thinking, and later models only an effort."""
    thinking, effort = body.get("thinking", {}), body.get("output_config", {}).get("effort")
    require(effort in (None, *EFFORTS[2:]), "output_config.effort: Input should be 'low', 'medium', 'high' or 'max'")
    if "-4-5" in body["model"]:
        require(thinking.get("type") != "adaptive", "adaptive thinking is not supported on this model")
        require(not effort, "This model does not support the effort parameter.")
    else:
        require(thinking.get("type") != "enabled", '"thinking.type.enabled" is not supported for this model.')
    require(thinking.get("display") in (None, "summarized", "omitted"), "thinking.display: Input should be 'omitted'")
    if thinking.get("type") == "enabled":
        require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "max_tokens must be greater than budget_tokens")
    is_disabled = thinking.get("type") == "disabled"
    require(
        not (is_disabled and "opus-5" in body["model"]), '"thinking.type.disabled" is not supported for this model.'
    )


def _check_thinking(body):
    for message, prefix in zip(body["messages"], prefixes(body), strict=False):
        for part in blocks(message["content"]):
            if part["type"] == "thinking":
                of_text, _, bound_to = part["signature"].partition(".")
                require(of_text == sign(body["model"], part["thinking"]), "Invalid `signature` in `thinking` block")
                require(bound_to == prefix, "The `thinking` block is bound to a different conversation.")
