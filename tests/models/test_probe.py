import socket

import pytest

from tests.standins.model import Reply, call
from threadhand.models.probe import Probe
from threadhand.settings.schema import ModelSettings


async def findings(server, provider="openai-compatible", **changes):
    async with Probe(ModelSettings(**server.settings_for(provider) | changes), {}) as probe:
        return [finding async for finding in probe.findings()]


async def test_a_working_service_passes(server, provider):
    server.script("ready", Reply(calls=[call("get_weather", city="Paris")], thinking="Hm."), "Sunny.")
    found = await findings(server, provider)
    assert [(each.name, each.state) for each in found] == [
        ("Endpoint", "ok"),
        ("Completion", "ok"),
        ("Tool call", "ok"),
    ]
    assert (server.requests[-1].results, server.refusals) == (["Sunny, 21 °C"], [])


async def test_models_are_listed_before_one_is_chosen(server, provider):
    server.models = ["qwen3", "models/gemini-3-pro"]
    async with Probe(ModelSettings(**server.settings_for(provider) | {"model": ""}), {}) as probe:
        assert await probe.list_models() == ["gemini-3-pro", "qwen3"]


@pytest.mark.parametrize(
    ("script", "changes", "cure"),
    [
        ([], {"api_key": "wrong"}, "Set api_key"),
        ([], {"model": ""}, "No model is set"),
        ([Reply(thinking="Hm", cut_off=True)], {}, "Raise max_output_tokens"),
        (["ready", '<tool_call>{"name": "get_weather"}</tool_call>'], {}, "--jinja"),
        (["ready", Reply(calls=[call("get_weather", "Paris")])], {}, "Choose a model that can call tools"),
    ],
)
async def test_a_failure_names_its_cure(server, script, changes, cure):
    server.script(*script)
    *_, last = await findings(server, **changes)
    assert last.state == "failed"
    assert cure in last.detail


async def test_a_missing_v1_is_pointed_out(server):
    *_, last = await findings(server, base_url=server.url + "/")
    assert last.state == "failed"
    assert last.detail.endswith(f"Try base_url = {server.url}/v1")


async def test_a_mistyped_model_is_shown_the_nearest(server):
    server.models = ["llama4", "qwen3"]
    listing, completion = await findings(server, model="qwen-3")
    assert listing.detail.endswith("does not list qwen-3. Its models include: qwen3, llama4")
    assert completion.state == "failed"


async def test_the_network_error_is_given(server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        [closed] = await findings(server, base_url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
    [plain] = await findings(server, base_url=server.base_url.replace("http:", "https:"))
    assert (closed.state, plain.state) == ("failed", "failed")
    assert "connection refused" in closed.detail
    assert "SSL" in plain.detail
