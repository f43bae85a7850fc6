"""What a service must be sent before it shows its reasoning or uses its cache."""

import pytest

from tests.standins.model import Fault, Reply, call

WORKING = Reply("I will read it first.", [call("read_file", path="a")], thinking="The file may be old.")


@pytest.mark.parametrize(("provider", "model"), [("openai", "gpt-6.2-sol"), ("anthropic", "claude-haiku-5-5")])
async def test_reasoning_shows_with_no_effort_set(server, start, provider, model):
    server.script(WORKING)
    talk = start(provider, model=model)
    assert (await talk.say()).text == WORKING.text
    assert talk.shown("thinking") == WORKING.thinking


@pytest.mark.parametrize(("provider", "model"), [("openai", "gpt-4.1"), ("anthropic", "claude-opus-4-8")])
async def test_a_model_that_does_not_reason_unasked_is_not_made_to(server, start, provider, model):
    server.script("Hi.")
    await start(provider, model=model).say()
    assert not server.requests[0].json.keys() & {"reasoning", "thinking"}


async def test_words_that_come_as_thinking_are_the_replys_text_and_go_back_as_they_came(server, start):
    server.script(WORKING, Reply("Done.", thinking="That is all."), "Yes.")
    talk = start("anthropic", model="claude-opus-5-5")
    assert (await talk.say()).text == WORKING.text
    assert talk.shown("thinking") == f"{WORKING.thinking}\n\n{WORKING.text}"
    assert (await talk.answer("old")).text == "Done."
    await talk.say("Sure?")
    sent = server.requests[-1].json["messages"][1]["content"]
    assert [block["type"] for block in sent] == ["thinking", "thinking", "tool_use"]
    assert server.refusals == []


@pytest.mark.parametrize(
    ("provider", "model", "refusal", "field"),
    [
        ("openai", "o3", "Your organization must be verified to generate reasoning summaries.", "reasoning"),
        ("anthropic", "claude-opus-5-5", "thinking.adaptive.display: Extra inputs are not permitted", "thinking"),
    ],
)
async def test_a_service_that_refuses_to_show_reasoning_is_asked_once(server, start, provider, model, refusal, field):
    server.script(Fault(400, refusal), "One.", "Two.")
    talk = start(provider, model=model)
    assert [(await talk.say()).text for _ in range(2)] == ["One.", "Two."]
    assert [field in request.json for request in server.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("variable", "provider"),
    [(name, "openai-compatible") for name in ("XAI", "MISTRAL", "AZURE_OPENAI")] + [("AZURE_OPENAI", "openai")],
)
async def test_a_conversation_keeps_one_cache_key_of_its_own(server, start, variable, provider):
    server.respond = lambda request: "Hi."
    one, other = (start(provider, environ={f"{variable}_BASE_URL": server.base_url}) for _ in range(2))
    for talk, text in ((one, "first"), (one, "again"), (other, "second")):
        await talk.say(text)
    keys = [
        each.headers["x-grok-conv-id"] if variable == "XAI" else each.json["prompt_cache_key"]
        for each in server.requests
    ]
    assert keys[0] == keys[1] != keys[2]


async def test_a_cache_key_that_is_refused_is_left_out(server, start):
    server.flavour = "groq"
    server.script("Hi.")
    assert (await start(environ={"AZURE_OPENAI_BASE_URL": server.base_url}).say()).text == "Hi."
    assert len(server.refusals) == 1


async def test_mistral_gets_its_thinking_back(server, start):
    server.flavour = "mistral"
    server.script(WORKING, "Done.")
    talk = start()
    await talk.say()
    await talk.answer("old")
    assert server.requests[-1].json["messages"][2]["content"] == [
        {"type": "thinking", "thinking": [{"type": "text", "text": WORKING.thinking}]},
        {"type": "text", "text": WORKING.text},
    ]


KEYS = {"DASHSCOPE_API_KEY": "for-dashscope", "OPENAI_API_KEY": "for-openai"}


@pytest.mark.parametrize(
    ("host", "key"),
    [
        ("llm-ab12.eu-central-1.maas.aliyuncs.com", "for-dashscope"),
        ("cn-hongkong.dashscope.aliyuncs.com", "for-dashscope"),
        ("bucket.oss-cn-beijing.aliyuncs.com", ""),
    ],
)
def test_dashscopes_key_goes_to_its_regions_and_to_no_other_host_of_alibaba(catalog, host, key):
    assert catalog(model="qwen3-max", base_url=f"https://{host}/compatible-mode/v1", environ=KEYS).endpoint().key == key


def test_a_qwen_model_goes_to_dashscope_unless_it_has_a_gateways_name(catalog):
    assert catalog(model="qwen3-coder-plus", environ=KEYS).endpoint().key == "for-dashscope"
    assert catalog(model="qwen/qwen3-coder", environ={"OPENROUTER_API_KEY": "own"}).endpoint().key == "own"
