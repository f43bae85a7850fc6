"""A reply as each API streams it. PAUSE marks where a reply is held or breaks."""

import re

from tests.standins.model.rules import prefixes, sign

PAUSE = object()
CLAUDE_5 = re.compile(r"claude-[a-z]+-5")


def pieces(text):
    size = max(8, len(text) // 8)
    return [text[start : start + size] for start in range(0, len(text), size)]


def _pages(reply):
    return () if isinstance(reply.found, str) else reply.found or ()


def _searches(reply):
    """A search that fails is not billed."""
    is_billed = reply.found is not None and not isinstance(reply.found, str)
    return {"server_tool_use": {"web_search_requests": 1}} if is_billed else {}


def _chunk(request, delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {
        "id": "chat-1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": request.model,
        "choices": [choice],
    }


def _chat_thinking(request, thinking, flavour):
    if flavour == "gemini":
        yield from ({"content": piece} for piece in pieces(f"<thought>{thinking}</thought>"))
        return
    for piece in pieces(thinking) or [""]:
        if flavour == "openrouter":
            yield {"reasoning": piece, "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": piece}]}
        elif flavour == "mistral":
            yield {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": piece}]}]}
        else:
            yield {"reasoning_content" if flavour in ("deepseek", "llama.cpp") else "reasoning": piece}
    if flavour == "openrouter":
        signature = sign(request.model, thinking)
        yield {"reasoning_details": [{"type": "reasoning.text", "index": 0, "signature": signature}]}


def _chat_calls(request, calls, flavour):
    for index, call in enumerate(calls):
        whole = {"type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        if flavour == "bare":
            yield whole
        elif flavour == "ollama":
            yield whole | {"id": call.id, "index": 0}
        elif flavour == "gemini":
            signed = {"extra_content": {"google": {"thought_signature": sign(request.model, call.name)}}}
            yield whole | {"id": call.id} | ({} if index else signed)
        else:
            yield {"index": index, "id": call.id, "type": "function", "function": {"name": call.name, "arguments": ""}}
            yield from ({"index": index, "function": {"arguments": piece}} for piece in pieces(call.arguments))


def chat(request, reply, flavour):
    if flavour == "openrouter":
        yield b": OPENROUTER PROCESSING\n\n"
    yield _chunk(request, {"role": "assistant", "content": None})
    if reply.thinking is not None:
        yield from (_chunk(request, delta) for delta in _chat_thinking(request, reply.thinking, flavour))
    for number, piece in enumerate(pieces(reply.text)):
        # After its thinking, Mistral sends one more list of parts, and then plain text.
        is_part = flavour == "mistral" and reply.thinking is not None and not number
        yield _chunk(request, {"content": [{"type": "text", "text": piece}] if is_part else piece})
    for page in _pages(reply):
        citation = {"url": page.url, "title": page.title, "content": page.excerpt}
        yield _chunk(request, {"annotations": [{"type": "url_citation", "url_citation": citation}]})
    yield PAUSE
    yield from (_chunk(request, {"tool_calls": [entry]}) for entry in _chat_calls(request, reply.calls, flavour))
    if flavour == "openrouter" and request.model.startswith("google/") and reply.calls:
        sealed = {"type": "reasoning.encrypted", "id": reply.calls[0].id, "data": sign(request.model)}
        yield _chunk(request, {"reasoning_details": [sealed]})
    finish = "tool_calls" if reply.calls and flavour != "gemini" else "stop"
    yield _chunk(request, {}, "" if flavour == "snowflake" else "length" if reply.cut_off else finish)
    if request.json.get("stream_options", {}).get("include_usage"):
        usage = {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        } | ({} if reply.cost is None else {"cost": reply.cost, "is_byok": False})
        yield _chunk(request, {}) | {"choices": [], "usage": usage | _searches(reply)}
    yield b"data: [DONE]\n\n"


def responses(request, reply, flavour):
    output = []

    def item(begun, kind, text, done):
        place = {"output_index": len(output)}
        yield {"type": "response.output_item.added", "item": begun} | place
        for piece in pieces(text):
            yield {"type": f"response.{kind}.delta", "item_id": begun.get("id"), "delta": piece} | place
        output.append(begun | done)
        yield {"type": "response.output_item.done", "item": output[-1]} | place

    response = {"id": "resp_1", "object": "response", "model": request.model, "status": "in_progress", "output": []}
    yield {"type": "response.created", "response": response}
    if reply.thinking is not None:
        begun = {"type": "reasoning", "id": f"rs_{len(request.messages)}", "summary": []}
        # OpenAI summarises its reasoning only if it is asked to. The name "stand-in" is no model of theirs.
        is_shown = request.json.get("reasoning", {}).get("summary") or not request.model.startswith("gpt-")
        summary = reply.thinking if is_shown else ""
        done = {"summary": [{"type": "summary_text", "text": summary}] if summary else []}
        if "reasoning.encrypted_content" in request.json.get("include", ()):
            begun["encrypted_content"], done["encrypted_content"] = "partial", sign(request.model, begun["id"])
        yield from item(begun, "reasoning_summary_text", summary, done)
    if reply.found is not None:
        action = {"type": "search", "query": request.text}
        if "web_search_call.action.sources" in request.json.get("include", ()):
            action["sources"] = [{"type": "url", "url": page.url} for page in _pages(reply)]
        done = {"action": action, "status": "failed" if isinstance(reply.found, str) else "completed"}
        yield from item({"type": "web_search_call", "id": "ws_1", "status": "in_progress"}, "", "", done)
    if reply.text:
        begun = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
        cited = [
            {"type": "url_citation", "url": each.url, "title": each.title} for each in _pages(reply) if each.excerpt
        ]
        content = [{"type": "output_text", "text": reply.text, "annotations": cited}]
        yield from item(begun, "output_text", reply.text, {"content": content})
    yield PAUSE
    for call in reply.calls:
        begun = {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": ""}
        begun |= {} if flavour == "llama.cpp" else {"id": f"fc_{call.id}"}
        yield from item(begun, "function_call_arguments", call.arguments, {"arguments": call.arguments})
    usage = {
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
    status = "incomplete" if reply.cut_off else "completed"
    details = {"reason": "max_output_tokens"} if reply.cut_off else None
    ended = {"status": status, "output": output, "usage": usage, "incomplete_details": details}
    yield {"type": f"response.{status}", "response": response | ended}


def anthropic(request, reply, flavour):
    indexes = iter(range(len(reply.calls) + 5))

    def block(begun, deltas):
        index = next(indexes)
        yield {"type": "content_block_start", "index": index, "content_block": begun}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}

    usage = {
        "input_tokens": reply.input_tokens - reply.cached_tokens,
        "cache_read_input_tokens": reply.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": 1,
    }
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": request.model, "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    yield {"type": "ping"}
    # Claude 5 leaves thinking blocks empty unless `display` is set. Opus 5.5 puts its words before a call in one too.
    is_shown = request.json.get("thinking", {}).get("display") == "summarized" or not CLAUDE_5.match(request.model)
    is_remark = request.model == "claude-opus-5-5" and reply.calls and reply.text
    for thought in (reply.thinking, reply.text if is_remark else None):
        if thought is not None:
            thought = thought if is_shown else ""
            *_, prefix = prefixes(request.json)
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(thought)]
            deltas.append({"type": "signature_delta", "signature": f"{sign(request.model, thought)}.{prefix}"})
            yield from block({"type": "thinking", "thinking": "", "signature": ""}, deltas)
    if reply.found is not None:
        query = {"type": "input_json_delta", "partial_json": '{"query": "words"}'}
        yield from block({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}, [query])
        results = [{"type": "web_search_result", "url": page.url, "title": page.title} for page in _pages(reply)]
        failure = {"type": "web_search_tool_result_error", "error_code": reply.found}
        content = failure if isinstance(reply.found, str) else results
        yield from block({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": content}, [])
    if reply.text and not is_remark:
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(reply.text)]
        for page in (page for page in _pages(reply) if page.excerpt):
            citation = {"type": "web_search_result_location", "url": page.url, "cited_text": page.excerpt}
            deltas.append({"type": "citations_delta", "citation": citation})
        yield from block({"type": "text", "text": ""}, deltas)
    yield PAUSE
    for call in reply.calls:
        begun = {"type": "tool_use", "id": call.id, "name": call.name} | (
            {} if flavour == "llama.cpp" else {"input": {}}
        )
        yield from block(begun, [{"type": "input_json_delta", "partial_json": part} for part in pieces(call.arguments)])
    reason = "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"
    reason = "pause_turn" if reply.found and not reply.text else reason
    usage = {"output_tokens": reply.output_tokens} | _searches(reply)
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


STREAMS = {"openai-compatible": chat, "openai": responses, "anthropic": anthropic}
OVERLOAD_EVENTS = {
    "openai-compatible": {"error": {"code": 502, "message": "Overloaded"}},
    "openai": {"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Overloaded"}}},
    "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
}
