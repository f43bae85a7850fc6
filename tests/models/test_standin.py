"""The stand-in is judged by the SDKs' own readers, and refuses what the services refuse."""

import anthropic
import openai
import pytest

from tests.standins.model import Reply, call

REPLY = Reply("Let me look at it.", [call("grep", pattern="needle")], "Thinking it over.")
USER = {"role": "user", "content": "Hi"}


@pytest.fixture
async def gpt(server):
    async with openai.AsyncOpenAI(base_url=server.base_url, api_key=server.key) as client:
        yield client


@pytest.fixture
async def claude(server):
    async with anthropic.AsyncAnthropic(base_url=server.url, api_key=server.key) as client:
        yield client


async def test_openais_sdk_reads_both_streams(server, gpt):
    server.script(REPLY, REPLY)
    async with gpt.chat.completions.stream(model="m", messages=[USER]) as stream:
        message = (await stream.get_final_completion()).choices[0].message
    assert (message.content, message.tool_calls[0].function.arguments) == (REPLY.text, REPLY.calls[0].arguments)
    *_, last = [event async for event in await gpt.responses.create(model="m", input=[USER], stream=True)]
    assert (last.response.output_text, last.response.output[-1].name) == (REPLY.text, "grep")


async def test_anthropics_sdk_reads_the_stream_and_thinking_is_bound(server, claude):
    async def ask(system, *messages):
        async with claude.messages.stream(model="m", max_tokens=9, system=system, messages=messages) as stream:
            return await stream.get_final_message()

    server.script(REPLY, "Done.")
    thinking, text, use = (await ask("A", USER)).content
    assert (thinking.thinking, text.text, use.input) == (REPLY.thinking, REPLY.text, {"pattern": "needle"})
    history = [USER, {"role": "assistant", "content": [thinking, use]}]
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": use.id, "content": "x"}]}
    with pytest.raises(anthropic.BadRequestError, match="not followed by their results"):
        await ask("A", *history, USER)
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        await ask("B", *history, result)
    assert (await ask("A", *history, result)).content[0].text == "Done."


def calling(name="grep", arguments="{}"):
    function = {"name": name, "arguments": arguments}
    return {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}


RESULT = {"role": "tool", "tool_call_id": "call_1", "content": "x"}


@pytest.mark.parametrize(
    ("messages", "refusal"),
    [
        ([calling(), USER], "not followed by their results"),
        ([RESULT], "follows no such call"),
        ([calling(), RESULT, calling(), RESULT], "illegal or repeated"),
        ([calling("a.b"), RESULT], "Invalid tool name"),
        ([calling(arguments="{"), RESULT], "Failed to parse"),
        ([calling(), RESULT], "must be passed back"),
        ([calling() | {"reasoning_content": "Altered."}, RESULT], "must be passed back"),
    ],
)
async def test_a_broken_history_is_refused(server, gpt, messages, refusal):
    server.respond = lambda request: REPLY
    async for _ in await gpt.chat.completions.create(model="m", messages=[USER], stream=True):
        pass
    with pytest.raises(openai.BadRequestError, match=refusal):
        await gpt.chat.completions.create(model="m", messages=[USER, *messages], stream=True)
    assert len(server.refusals) == 1
