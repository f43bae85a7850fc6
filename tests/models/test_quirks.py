"""Where one service differs from the rest."""

import json
from dataclasses import replace

import pytest

from tests.models.conftest import READ
from tests.standins.model import Fault, Raw, Reply, call
from threadhand.agent.model import ContextOverflow, ModelError
from threadhand.session.messages import AssistantMessage, ToolCall, Usage, UserMessage

FLAVOURS = ["deepseek", "vllm", "ollama", "llama.cpp", "gemini", "openrouter", "bare"]
DONE = b"data: [DONE]\n\n"
TWO_CALLS = [call("read_file", path="first.txt"), call("read_file", path="second.txt")]


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def foreign_round(talk):
    talk.messages += [UserMessage("Go"), AssistantMessage("", (ToolCall("theirs", "read_file", "{}"),))]


def message_events(*blocks, reason="end_turn", usage=None):
    starts = [{"type": "content_block_start", "index": n, "content_block": block} for n, block in enumerate(blocks)]
    ending = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}}
    return Raw([{"type": "message_start", "message": {"usage": usage}}, *starts, ending, {"type": "message_stop"}])


@pytest.mark.parametrize("flavour", FLAVOURS)
async def test_two_calls_and_their_reasoning_make_the_round_trip(server, start, flavour):
    server.flavour, thinking = flavour, None if flavour in ("gemini", "bare") else "I need both of the files."
    server.script(Reply(calls=TWO_CALLS, thinking=thinking), "Done.")
    talk = start()
    reply = await talk.say()
    assert [json.loads(made.arguments)["path"] for made in reply.calls] == ["first.txt", "second.txt"]
    assert talk.shown("thinking") == (thinking or "")
    talk.messages[-1] = replace(
        talk.messages[-1], calls=tuple(replace(made, id=made.id or f"own{n}") for n, made in enumerate(reply.calls))
    )
    await talk.answer("1", "2")
    sent = server.requests[1].json["messages"][2]
    assert sent.get("reasoning_content" if flavour in ("deepseek", "llama.cpp") else "reasoning") == thinking
    assert len(sent.get("reasoning_details", ())) == (flavour == "openrouter")
    assert server.refusals == []


async def test_deepseek_gets_empty_reasoning_back(server, start):
    server.script(Reply(calls=TWO_CALLS, thinking=""), "Done.")
    talk = start()
    await talk.say()
    await talk.answer("1", "2")
    assert (server.requests[1].json["messages"][2]["reasoning_content"], server.refusals) == ("", [])


@pytest.mark.parametrize("flavour", ["deepseek", "gemini"])
async def test_another_models_calls_get_what_the_service_demands(server, start, flavour):
    server.flavour = flavour
    server.script(Reply(calls=TWO_CALLS, thinking="Hm." if flavour == "deepseek" else None), "Ok.", "Ok.", "Ok.")
    talk = start()
    await talk.say()
    await talk.answer("1", "2")
    foreign_round(talk)
    await talk.answer("3")
    await talk.say()
    assert len(server.refusals) == 1


@pytest.mark.parametrize(("flavour", "kept"), [("openrouter", False), ("gemini", True)])
async def test_only_bound_signatures_are_dropped_when_the_context_changes(server, start, flavour, kept):
    server.flavour = flavour
    server.script(Reply(calls=TWO_CALLS, thinking=None if kept else "Hm."), "Done.")
    talk = start()
    await talk.say()
    talk.messages[-1] = replace(talk.messages[-1], stale=True)
    await talk.answer("1", "2")
    assert (b"signature" in server.requests[1].body, server.refusals) == (kept, [])


async def test_a_server_that_refuses_its_own_reasoning(server, start):
    server.flavour = "bare"
    server.script(Reply("One.", thinking="Hm."), "Two.", "Three.")
    talk = start()
    assert [(await talk.say()).text for _ in range(3)] == ["One.", "Two.", "Three."]
    assert len(server.refusals) == 1


async def test_the_name_of_the_output_limit_is_learnt(server, start):
    server.flavour = "openai"
    server.script("One.", "Two.")
    talk = start(max_output_tokens=50)
    await talk.say()
    await talk.say()
    assert [request.json.get("max_completion_tokens") for request in server.requests] == [None, 50, 50]


async def test_without_reported_usage_the_cost_is_an_estimate(server, start):
    server.script(Fault(422, "stream_options: Extra inputs are not permitted"), "Yes.")
    usage = (await start(price={"input": 1, "output": 1}).say()).usage
    assert usage.estimated and usage.input_tokens and usage.output_tokens
    assert usage.cost == (usage.input_tokens + usage.output_tokens) / 1e6


async def test_a_refusal_that_goes_on_is_not_answered_for_ever(server, start):
    server.respond = lambda request: Fault(400, "Unknown field stream_options")
    with pytest.raises(ModelError, match="Unknown field"):
        await start().say()
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("settings", "tools", "cure"),
    [
        ({"model": "gpt-6-astra"}, 1, 'set provider to "openai"'),
        ({"temperature": 0.2}, 1, "Remove the temperature setting"),
        ({}, 129, "at most 128 tools"),
    ],
)
async def test_openais_refusals_name_their_cure(server, start, settings, tools, cure):
    server.flavour = "openai"
    talk = start(**settings)
    talk.tools = tuple(replace(READ, name=f"tool{n}") for n in range(tools))
    with pytest.raises(ModelError, match=cure):
        await talk.say()


async def test_think_tags_stay_out_of_the_answer(server, start):
    server.script("\n<think>Is 1 < 2? Yes.</think>\n\nIt is, as <think> says.")
    talk = start()
    assert (await talk.say()).text == "It is, as <think> says."
    assert talk.shown("thinking") == "Is 1 < 2? Yes."


async def test_an_emoji_in_two_chunks_is_joined(server, start):
    server.script(Raw([chunk(content="\ud83d"), chunk(content="\ude42 \ud83d"), chunk("stop")]))
    assert (await start().say()).text == "🙂 \ufffd"


async def test_done_without_a_finish_reason_ends_a_whole_reply(server, start):
    server.flavour = "snowflake"
    server.script(Reply(calls=[TWO_CALLS[0], call("read_file", "")]), "Whole.")
    talk = start(model_retries=0)
    assert len((await talk.say()).calls) == 2
    assert (await talk.answer("1", "2")).text == "Whole."


@pytest.mark.parametrize(
    "events",
    [
        [chunk(content="Half")],
        [chunk(content="<think>Hm"), DONE],
        [chunk(content="So", tool_calls=[{"function": {"name": "read_file", "arguments": '{"pa'}}]), DONE],
        [chunk(tool_calls=[{"function": {"name": "read_file"}}]), DONE],
    ],
)
async def test_a_stream_that_stops_short_with_no_finish_reason_is_a_failure(server, start, events):
    server.script(Raw(events))
    with pytest.raises(ModelError, match="ended before it was complete"):
        await start(model_retries=0).say()


async def test_usage_as_gemini_and_deepseek_count_it(server, start):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 40, "prompt_cache_hit_tokens": 4}
    server.script(Raw([chunk("stop", content="Hi") | {"usage": usage}]))
    assert (await start().say()).usage == Usage(10, 30, 4)


async def test_llama_cpp_through_each_api(server, start, provider):
    server.flavour, server.window = "llama.cpp", 2000
    server.script(Reply(calls=TWO_CALLS), "Done.")
    talk = start(provider)
    await talk.say()
    assert (await talk.answer("1", "2")).text == "Done."
    with pytest.raises(ContextOverflow):
        await talk.say("word " * 2000)


async def test_a_declined_reply_runs_no_call(server, start, provider):
    declined = {
        "openai-compatible": Raw([chunk("content_filter", tool_calls=[{"function": {"name": "read_file"}}])]),
        "openai": Raw(
            [{"type": "response.incomplete", "response": {"incomplete_details": {"reason": "content_filter"}}}]
        ),
        "anthropic": message_events({"type": "tool_use", "id": "a", "name": "read_file"}, reason="refusal"),
    }
    server.script(declined[provider])
    with pytest.raises(ModelError, match="declined"):
        await start(provider).say()


async def test_responses_stores_nothing_and_replays_the_finished_reasoning(server, start):
    server.script(Reply(calls=TWO_CALLS, thinking="Hm."), "Done.")
    talk = start("openai")
    await talk.say()
    await talk.answer("1", "2")
    body = server.requests[1].json
    assert (body["store"], body["tools"][0]["strict"], server.refusals) == (False, False, [])
    kinds = ["reasoning", "function_call", "function_call", "function_call_output", "function_call_output"]
    assert [item["type"] for item in body["input"][1:]] == kinds


async def test_responses_for_a_model_without_reasoning(server, start):
    server.script(Fault(400, "Encrypted content is not supported with this model.", param="include"), "Yes.")
    await start("openai").say()
    assert ["include" in request.json for request in server.requests] == [True, False]


async def test_responses_keeps_a_messages_phase(server, start):
    item = {"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": "On it."}]}
    server.script(Raw([{"type": "response.completed", "response": {"output": [item]}}]), "Done.")
    talk = start("openai")
    await talk.say()
    await talk.say()
    assert server.requests[1].json["input"][1] == item | {"role": "assistant"}


async def test_anthropic_blocks_go_back_in_their_order(server, start):
    blocks = [
        {"type": "redacted_thinking", "data": "one"},
        {"type": "text", "text": "First. "},
        {"type": "tool_use", "id": "a", "name": "read_file", "input": {"path": "a"}},
        {"type": "redacted_thinking", "data": "two"},
        {"type": "text", "text": "Second."},
        {"type": "tool_use", "id": "b", "name": "read_file", "input": {}},
    ]
    usage = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    server.script(message_events(*blocks, reason="tool_use", usage=usage), "Done.")
    talk = start("anthropic")
    assert (await talk.say()).usage == Usage(321, 5, 20, 300)
    await talk.answer("1", "2", failed=True)
    _, reply, results = server.requests[1].json["messages"]
    assert reply["content"] == blocks
    assert [result["is_error"] for result in results["content"]] == [True, True]


async def test_anthropic_marks_the_system_prompt_and_the_last_two_requests_ends(server, start):
    server.respond = lambda request: "Yes."
    talk = start("anthropic")
    for _ in range(3):
        await talk.say()
    body = server.requests[-1].json
    assert "cache_control" in body["system"][0]
    assert ["cache_control" in message["content"][-1] for message in body["messages"]] == [0, 0, 1, 0, 1]


async def test_thinking_that_the_service_finds_unbound_is_dropped_once(server, start):
    server.script(Reply("One.", thinking="Old."), Reply("Two.", thinking="New."), "Three.")
    talk = start("anthropic")
    await talk.say()
    talk.system = "Changed behind the log's back."
    await talk.say()
    await talk.say()
    assert server.refusals == ["The `thinking` block is bound to a different conversation."]
    assert (b"Old." in server.requests[-1].body, b"New." in server.requests[-1].body) == (False, True)


async def test_anthropic_running_out_of_window_is_an_overflow(server, start):
    server.script(message_events({"type": "text", "text": "Half"}, reason="model_context_window_exceeded"))
    with pytest.raises(ContextOverflow):
        await start("anthropic").say()
