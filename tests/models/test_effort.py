"""One setting, `reasoning_effort`, in each service's own form."""

import pytest

from threadhand.agent.model import ModelError

FIELDS = ("reasoning", "reasoning_effort", "thinking", "output_config", "enable_thinking", "thinking_budget")
SHOWN = {"type": "adaptive", "display": "summarized"}


def effort_in(request):
    return {name: value for name, value in request.json.items() if name in FIELDS}


@pytest.mark.parametrize(
    ("service", "effort", "sent"),
    [
        ("openai", "high", {"reasoning": {"effort": "high", "summary": "auto"}}),
        ("openai", "none", {"reasoning": {"effort": "none"}}),
        ("anthropic", "max", {"thinking": SHOWN, "output_config": {"effort": "max"}}),
        ("anthropic", "minimal", {"thinking": SHOWN, "output_config": {"effort": "low"}}),
        ("anthropic", "none", {"thinking": {"type": "disabled"}}),
        ("groq", "Low", {"reasoning_effort": "low"}),
        ("openrouter", "none", {"reasoning": {"effort": "none"}}),
        ("deepseek", "high", {"thinking": {"type": "enabled"}, "reasoning_effort": "high"}),
        ("deepseek", "none", {"thinking": {"type": "disabled"}}),
        ("dashscope", "low", {"enable_thinking": True, "thinking_budget": 2048}),
        ("dashscope", "none", {"enable_thinking": False}),
    ],
)
async def test_the_effort_is_sent_only_when_set(server, start, service, effort, sent):
    server.flavour = service
    server.script("One.", "Two.")
    provider = service if service in ("openai", "anthropic") else "openai-compatible"
    environ = {f"{service.upper()}_BASE_URL": server.base_url}
    await start(provider, environ=environ, reasoning_effort=effort).say()
    await start(provider, environ=environ).say()
    assert [effort_in(request) for request in server.requests] == [sent, {}]


async def test_an_older_claude_gets_a_budget_that_leaves_room_for_the_answer(server, start):
    server.script("One.", "Two.")
    talk = start("anthropic", model="claude-haiku-4-5", reasoning_effort="high", max_output_tokens=8000)
    await talk.say()
    await talk.say()
    assert effort_in(server.requests[-1]) == {"thinking": {"type": "enabled", "budget_tokens": 6000}}
    assert len(server.refusals) == 1


async def test_extra_body_adds_to_the_effort(server, start):
    server.script("Yes.")
    await start("openai", reasoning_effort="low", extra_body={"reasoning": {"summary": "concise"}}).say()
    assert effort_in(server.requests[0]) == {"reasoning": {"effort": "low", "summary": "concise"}}


@pytest.mark.parametrize(("provider", "effort"), [("anthropic", "none"), ("openai-compatible", "max")])
async def test_an_effort_that_the_model_lacks_names_the_setting(server, start, provider, effort):
    server.flavour = "groq"
    with pytest.raises(ModelError, match="Change or remove reasoning_effort"):
        await start(provider, model="claude-opus-5-5", reasoning_effort=effort).say()
