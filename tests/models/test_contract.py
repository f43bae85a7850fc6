"""What every back end does alike."""

import asyncio
import base64
import gc
import json
import subprocess
import sys
import weakref
from dataclasses import asdict, replace
from itertools import pairwise

import pytest

from tests.standins.model import PROVIDERS, Hold, Reply, call
from threadhand.agent.model import ContextOverflow
from threadhand.session.messages import AssistantMessage, Blob, Native, ToolCall, Usage

PNG = b"\x89PNG\r\n\x1a\n picture"
MARKER = b',"cache_control":{"type":"ephemeral"}'


def reading(path="a", **more):
    return Reply(calls=[call("read_file", path=path)], **more)


def reloaded(message):
    """A copy as it would come out of the log."""
    if isinstance(message, AssistantMessage) and message.native:
        return replace(message, native=Native(**json.loads(json.dumps(asdict(message.native)))))
    return replace(message)


@pytest.fixture
def image(tmp_path):
    (tmp_path / "shot").write_bytes(PNG)
    return Blob("shot", "shot.png", "image/png")


async def test_text_streams_and_reasoning_stays_out_of_the_answer(server, start, provider):
    text = "你好 🙂 line\u2028separator\r\n\ndata: [DONE]"
    server.script(Reply(text, thinking="Let me think it over.", input_tokens=90, output_tokens=7, cached_tokens=60))
    talk = start(provider)
    reply = await talk.say("Hi")
    assert (reply.model, reply.text, reply.calls, reply.cut_off) == ("stand-in", text, (), False)
    assert reply.usage == Usage(90, 7, 60, 0, None)
    assert (talk.shown("text"), talk.shown("thinking")) == (text, "Let me think it over.")
    [request] = server.requests
    assert (request.provider, request.system, request.tools, request.text) == (
        provider,
        "Be brief.",
        ["read_file"],
        "Hi",
    )
    assert "temperature" not in request.json


async def test_parallel_calls_and_their_results(server, start, provider):
    server.script(Reply("Looking.", [call("read_file", path="a" * 40), call("read_file", "")]), "Done.")
    talk = start(provider)
    assert (await talk.say()).calls == (
        ToolCall("call_1", "read_file", json.dumps({"path": "a" * 40})),
        ToolCall("call_2", "read_file", "{}"),
    )
    assert (await talk.answer("one", "two")).text == "Done."
    assert [(message.role, message.text) for message in server.requests[1].messages] == [
        ("user", "Hello"),
        ("assistant", "Looking."),
        ("tool", "one"),
        ("tool", "two"),
    ]


@pytest.mark.parametrize("arguments", ['{"path": "a', "[1]", '{"n": NaN}', '{"n": 1e999}', "[" * 5000])
async def test_a_broken_call_does_not_spoil_later_requests(server, start, provider, arguments):
    server.script(Reply(" \n", [call("functions.read file", arguments)], cut_off=True), "Sorry.")
    talk = start(provider)
    reply = await talk.say()
    assert (reply.cut_off, reply.calls[0].name, reply.calls[0].arguments) == (True, "functions.read file", arguments)
    assert (await talk.answer("", failed=True)).text == "Sorry."
    assert server.refusals == []


async def test_each_request_extends_the_last_also_after_a_restart(server, start, provider, image):
    server.script(reading(thinking="First a."), reading("b", text="Next.", thinking=""), "Done.", "Again.")
    talk = start(provider)
    await talk.say("Look \ud83d", (image,))
    await talk.answer("A", images=(image,))
    talk.model, talk.messages = start(provider).model, [reloaded(message) for message in talk.messages]
    await talk.answer("B")
    await talk.say("More")
    bodies = [request.body.replace(MARKER, b"") for request in server.requests]
    assert len(bodies) == 4
    for earlier, later in pairwise(bodies):
        assert later.startswith(earlier.removesuffix(b"]}") + b",")
    assert b"First a." in bodies[-1]


async def test_a_changed_context_after_reasoning_is_not_refused(server, start, provider):
    server.script(reading(thinking="Hmm."), reading(thinking="Then."), "Done.")
    talk = start(provider)
    await talk.say()
    talk.system, talk.messages[-1] = "Be kind.", replace(talk.messages[-1], stale=True)
    await talk.answer("A")
    await talk.answer("B")
    assert server.refusals == []
    assert (b"Hmm." in server.requests[-1].body) == (provider == "openai-compatible")
    assert b"Then." in server.requests[-1].body


@pytest.mark.parametrize("other", PROVIDERS)
async def test_reasoning_goes_back_only_to_its_maker(server, start, provider, other):
    server.script(reading(thinking="Private."), reading("b"), "Done.")
    talk = start(provider)
    first = talk.model
    await talk.say()
    talk.model = start(other, model="other").model
    await talk.answer("A")
    talk.model = first
    assert (await talk.answer("B")).text == "Done."
    assert b"Private." not in server.requests[1].body
    assert b"Private." in server.requests[-1].body


async def test_images_reach_the_model(server, start, provider, image):
    server.script(Reply(calls=[call("read_file"), call("read_file")]), "Seen.")
    talk = start(provider)
    await talk.say("Look", (image,))
    await talk.answer("A", "B", images=(image,))
    images = [data for message in server.requests[1].messages for data in message.images]
    assert images == [base64.b64encode(PNG).decode()] * 3


async def test_a_model_that_refuses_images_gets_a_note(server, start, provider, image):
    server.images = False
    server.script("I cannot see it.", "Fine.")
    talk = start(provider)
    await talk.say("Look", (image,))
    await talk.say("Never mind")
    assert len(server.refusals) == 1
    assert server.requests[-1].messages[0].text == "Look\n[The image shot.png cannot be shown to this model.]"


async def test_a_lost_or_unusable_image_gets_a_note(server, start, provider, image):
    server.script("Oh.")
    await start(provider).say("", (replace(image, path="gone"), replace(image, media_type="image/tiff")))
    assert server.requests[0].text.count("cannot be shown") == 2


async def test_overflow_is_told_apart(server, start, provider):
    server.window = 1000
    with pytest.raises(ContextOverflow) as caught:
        await start(provider).say("字" * 1000)
    assert caught.value.window == (None if provider == "openai" else 1000)
    assert len(server.requests) == 1


async def test_cancelling_closes_the_stream(server, start, provider):
    server.script(Reply("So far", hold=(hold := Hold())))
    task = asyncio.create_task(start(provider).say())
    await hold.reached.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await server.requests[0].ended.wait()
    assert server.requests[0].closed_early


async def test_threads_stream_at_once_without_mixing(server, start, provider):
    async def echo(request):
        await server.request(20)
        return request.text * 9

    server.respond = echo
    talks = [start(provider)]
    talks += [type(talks[0])(talks[0].model) for _ in range(19)]
    replies = await asyncio.gather(*(talk.say(f"thread {n}") for n, talk in enumerate(talks)))
    assert [reply.text for reply in replies] == [f"thread {n}" * 9 for n in range(20)]


async def test_settings_reach_the_request(server, start, provider):
    server.script("Yes.")
    talk = start(provider, temperature=0, max_output_tokens=77, extra_body={"thinking": {"type": "adaptive"}})
    talk.system, talk.tools = "", ()
    await talk.say()
    body = server.requests[0].json
    assert body["max_output_tokens" if provider == "openai" else "max_tokens"] == 77
    assert body.get("temperature") == (None if provider == "anthropic" else 0)
    assert body["thinking"] == {"type": "adaptive"}
    assert "tools" not in body


async def test_a_finished_thread_is_not_kept_in_memory(server, start, provider):
    server.script("Yes.")
    talk = start(provider)
    await talk.say()
    message = weakref.ref(talk.messages[0])
    talk.messages.clear()
    gc.collect()
    assert message() is None


def test_a_client_is_made_while_another_thread_is_importing_httpx():
    script = """
import asyncio, sys, threading, time, types
import openai
from threadhand.models.connection import ModelClient

begun = threading.Event()

def stall(event, arguments):
    if event == "import" and arguments[0] == "httpx._api":
        begun.set()
        time.sleep(1)

sys.addaudithook(stall)
threading.Thread(target=__import__, args=["httpx"]).start()
assert begun.wait(30)
endpoint = types.SimpleNamespace(key="", base_url="http://127.0.0.1/v1", provider="openai", service=None)
asyncio.run(ModelClient(endpoint, 1).open())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
