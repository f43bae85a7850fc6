"""Claude and Gemini behind OpenRouter, and servers that are strict about ids and the order of messages."""

from dataclasses import replace
from itertools import pairwise

import pytest

from tests.models.conftest import picture
from tests.models.test_contract import MARKER
from tests.models.test_quirks import chunk, foreign_round
from tests.standins.model import Fault, Raw, Reply, call
from threadhand.agent.model import ModelError
from threadhand.session.messages import Blob, ToolResult, ToolResults, UserMessage

CLAUDE = "anthropic/claude-opus-5.5"
LONG_ID = "tool_read_file_" + "x" * 35


@pytest.fixture
def image(tmp_path):
    (tmp_path / "shot").write_bytes(picture(20, 20))
    return Blob("shot", "shot.png", "image/png")


def reading(call_id=None):
    return Reply(calls=[call("read_file", call_id=call_id)])


async def test_claude_behind_a_gateway_is_cached(server, start, image):
    server.flavour, server.caches = "openrouter", True
    server.script(reading(), reading(), "Done.", "Again.")
    talk = start(model=CLAUDE)
    replies = [await talk.say("word " * 2000), await talk.answer(""), await talk.answer("B", images=(image,))]
    replies.append(await talk.say())
    cached = [reply.usage.cached_tokens for reply in replies]
    assert cached[0] == 0 and 2500 < cached[1] < cached[2] < cached[3]
    for earlier, later in pairwise(request.body.replace(MARKER, b"") for request in server.requests):
        assert later.startswith(earlier.removesuffix(b"]}") + b",")
    assert server.refusals == []


@pytest.mark.parametrize(("model", "refusals"), [(CLAUDE, 1), ("openai/gpt-6-luna", 0)])
async def test_cache_marks_go_only_where_they_are_taken(server, start, model, refusals):
    server.script("One.", "Two.")
    talk = start(model=model)
    await talk.say()
    await talk.say()
    assert (len(server.refusals), b"cache_control" in server.requests[-1].body) == (refusals, False)


@pytest.mark.parametrize(
    ("reported", "settings", "cost"),
    [
        ({"cost": 0.25}, {}, 0.25),
        ({"cost": 0.25}, {"model": "gpt-4.1"}, 0.25),
        ({"cost": 0.25}, {"price": {"input": 1, "output": 0}}, 1),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, {}, 5.25),
        ({"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.25}}, {}, 0.25),
        ({"cost": 0}, {}, 0),
        ({"cost": 0}, {"model": "gpt-4.1"}, 2),
        ({"cost": -1}, {}, None),
        ({"cost": {"total_cost": 1}}, {}, None),
    ],
)
async def test_the_cost_that_a_gateway_reports_is_used(server, start, reported, settings, cost):
    server.script(Raw([chunk("stop", content="Hi") | {"usage": {"prompt_tokens": 10**6} | reported}]))
    assert (await start(**settings).say()).usage.cost == cost


@pytest.mark.parametrize("raw", ['{"type":"error","error":{"message":"tools.0 is odd"}}', "tools.0 is odd"])
async def test_the_cause_behind_a_gateways_error_is_told(server, start, raw):
    server.script(Fault(400, "Provider returned error", 400, extra={"metadata": {"raw": raw}}))
    with pytest.raises(ModelError, match=r"\(Provider returned error: tools.0 is odd\)"):
        await start().say()


@pytest.mark.parametrize("call_id", [LONG_ID, "functions.read_file:0"])
@pytest.mark.parametrize("model", ["google/gemini-3-pro", "moonshotai/kimi"])
async def test_an_unusual_id_goes_back_unchanged_to_its_maker_alone(server, start, provider, call_id, model):
    server.flavour = "openrouter"
    server.script(reading(call_id), "Done.", "Other.")
    talk = start(model=model)
    await talk.say()
    await talk.answer("A")
    talk.model = start(provider, model="other").model
    await talk.say()
    own, other = (request.messages[2].answers for request in server.requests[1:])
    assert (own, server.refusals) == (call_id, [])
    assert other != call_id


async def test_an_id_that_its_own_service_refuses_is_replaced_in_the_reasoning_too(server, start):
    server.flavour = "openrouter"
    refusal = Fault(400, "Invalid 'messages[2].tool_calls[0].id': string too long.")
    server.script(reading(LONG_ID), refusal, "Done.")
    talk = start(model="google/gemini-3-pro")
    await talk.say()
    await talk.answer("A")
    sent = server.requests[-1].json["messages"][2]
    assert sent["reasoning_details"][0]["id"] == sent["tool_calls"][0]["id"] != LONG_ID


@pytest.mark.parametrize(("is_known", "refusals"), [(True, 0), (False, 2)])
async def test_mistral_takes_images_steering_and_another_models_calls(server, start, image, is_known, refusals):
    server.flavour = "mistral"
    server.script(reading(), reading(), "Done.")
    talk = start(environ={"MISTRAL_BASE_URL": server.base_url} if is_known else {})
    foreign_round(talk)
    await talk.answer("A", images=(image,))
    talk.messages.append(ToolResults((ToolResult("call00001", "B"),)))
    await talk.say("Do it differently")
    assert (await talk.answer("C")).text == "Done."
    assert len(server.refusals) == talk.meter.checks == refusals
    assert server.requests[-1].body.startswith(server.requests[-2].body.removesuffix(b"]}"))


async def test_a_template_that_wants_roles_to_alternate_gets_that(server, start):
    server.flavour = "gemma"
    server.script("Yes.")
    talk = start()
    talk.messages += [first := UserMessage("One"), replace(first, text="Two")]
    assert (await talk.say("Three")).text == "Yes."
    assert [message.text for message in server.requests[-1].messages[::2]] == ["One", "Two", "Three"]
