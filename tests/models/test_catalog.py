import re
import subprocess
import sys
import tomllib

import pytest

from tests.standins.model import Reply
from threadhand.errors import UsageProblem
from threadhand.models.endpoint import Endpoint
from threadhand.models.prices import Tariff
from threadhand.session.messages import Usage

OPENAI, ANTHROPIC, DEEPSEEK = "https://api.openai.com/v1", "https://api.anthropic.com", "https://api.deepseek.com"
LOCAL, CHAT = "http://localhost:8080/v1", "openai-compatible"
AZURE, BEIJING = "https://acme.openai.azure.com", "https://dashscope.aliyuncs.com/compatible-mode/v1"
AZURE_KEYS = {"AZURE_OPENAI_API_KEY": "z", "AZURE_OPENAI_ENDPOINT": f"{AZURE}/"}
KEYS = {"OPENAI_API_KEY": "o", "ANTHROPIC_API_KEY": " a\n", "DEEPSEEK_API_KEY": "d"}


def where(catalog, name=""):
    endpoint = catalog.endpoint(name)
    return endpoint.provider, endpoint.base_url, endpoint.key


@pytest.mark.parametrize(
    ("settings", "environ", "expected"),
    [
        ({"model": "gpt-6-luna"}, KEYS, ("openai", OPENAI, "o")),
        ({"model": "claude-opus-5-6"}, KEYS, ("anthropic", ANTHROPIC, "a")),
        ({"model": "deepseek-flash"}, KEYS, (CHAT, DEEPSEEK, "d")),
        ({}, {"DEEPSEEK_API_KEY": "d", "OPENAI_API_KEY": ""}, (CHAT, DEEPSEEK, "d")),
        ({"provider": CHAT}, {"OPENAI_API_KEY": "o"}, (CHAT, OPENAI, "o")),
        ({}, KEYS | {"OPENAI_BASE_URL": LOCAL}, (CHAT, LOCAL, "o")),
        ({"model": ""}, {"OPENAI_BASE_URL": LOCAL, "OPENAI_MODEL": "m"}, (CHAT, LOCAL, "")),
        ({}, {"ANTHROPIC_BASE_URL": LOCAL}, ("anthropic", "http://localhost:8080", "")),
        ({"base_url": LOCAL}, KEYS, (CHAT, LOCAL, "")),
        ({"base_url": LOCAL + "/chat/completions/"}, {}, (CHAT, LOCAL, "")),
        ({"base_url": DEEPSEEK + "/v1"}, KEYS, (CHAT, DEEPSEEK + "/v1", "d")),
        ({"base_url": "https://api.openai.com.example/v1"}, KEYS, (CHAT, "https://api.openai.com.example/v1", "")),
        ({"base_url": "http://api.openai.com/v1"}, KEYS, (CHAT, "http://api.openai.com/v1", "")),
        ({"base_url": LOCAL, "api_key_env": "MINE"}, {"MINE": "k"}, (CHAT, LOCAL, "k")),
        ({"model": "grok-5"}, KEYS | {"XAI_API_KEY": "x"}, (CHAT, "https://api.x.ai/v1", "x")),
        ({"model": "devstral-2"}, KEYS | {"MISTRAL_API_KEY": "m"}, (CHAT, "https://api.mistral.ai/v1", "m")),
        ({}, {"GROQ_API_KEY": "g"}, (CHAT, "https://api.groq.com/openai/v1", "g")),
        ({"base_url": BEIJING}, {"DASHSCOPE_API_KEY": "q"}, (CHAT, BEIJING, "q")),
        ({"model": "gpt-6-luna"}, AZURE_KEYS, ("openai", f"{AZURE}/openai/v1", "z")),
        ({"model": "gpt-6-luna"}, AZURE_KEYS | KEYS, ("openai", OPENAI, "o")),
        ({"base_url": f"{AZURE}/openai/v1/"}, AZURE_KEYS, (CHAT, f"{AZURE}/openai/v1", "z")),
        (
            {"provider": "openai", "base_url": f"{AZURE}/openai/deployments/m/chat/completions?api-version=2025-01-01"},
            AZURE_KEYS,
            ("openai", f"{AZURE}/openai/v1", "z"),
        ),
        ({"base_url": f"{AZURE}.example/v1"}, AZURE_KEYS, (CHAT, f"{AZURE}.example/v1", "")),
        ({"model": "deepseek-flash", "api_key": "k"}, {"OPENAI_API_KEY": "o"}, (CHAT, DEEPSEEK, "k")),
    ],
)
def test_a_key_goes_to_its_own_service(catalog, settings, environ, expected):
    assert where(catalog(**{"model": "m"} | settings, environ=environ)) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"base_url": LOCAL}, "No model is set"),
        ({"model": "m"}, "No model service is set"),
        ({"model": "m", "environ": {"AZURE_OPENAI_API_KEY": "z"}}, "Azure OpenAI needs an address"),
        ({"model": "m", "api_key": "k", "environ": KEYS}, "No model service is set"),
        ({"model": "claude-x", "environ": {"OPENAI_API_KEY": "o"}}, "Set ANTHROPIC_API_KEY"),
        ({"model": "m", "base_url": LOCAL, "api_key_env": "MINE"}, "Set MINE"),
        ({"model": "m", "base_url": LOCAL, "api_key": "“sk-1”"}, "Copy it again"),
        ({"model": "m", "base_url": "http://localhost:80a/v1"}, "base_url is not a valid address"),
        ({"model": "m", "environ": {"OPENAI_BASE_URL": "localhost:8080"}}, "OPENAI_BASE_URL is not a valid address"),
    ],
)
async def test_bad_settings_name_their_cure(catalog, settings, message):
    models = catalog(**settings)
    await models.warm()
    with pytest.raises(UsageProblem, match=message):
        models.get("")


def test_listed_models_share_the_default_service_unless_they_name_their_own(catalog):
    listed = {
        "small": {"model": "qwen"},
        "claude": {"provider": "anthropic"},
        "keyed": {"api_key_env": "DEEPSEEK_API_KEY"},
        "elsewhere": {"base_url": "http://gpu/v1"},
    }
    models = catalog(model="big", base_url=LOCAL, api_key="k", models=listed, summary_model="tiny", environ=KEYS)
    assert models.names() == ["big", *listed]
    assert {name: where(models, name) for name in [*listed, "tiny"]} == {
        "small": (CHAT, LOCAL, "k"),
        "claude": ("anthropic", ANTHROPIC, "a"),
        "keyed": (CHAT, DEEPSEEK, "d"),
        "elsewhere": (CHAT, "http://gpu/v1", ""),
        "tiny": (CHAT, LOCAL, "k"),
    }
    assert (models.get("small").name, models.endpoint("small").model) == ("small", "qwen")
    assert models.get("") is models.get("big")
    with pytest.raises(UsageProblem, match=r"gone is not listed.*big, small"):
        models.get("gone")


async def test_the_sdks_own_key_variable_is_not_sent_to_another_server(server, start, provider, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "for-the-real-service")
    server.key = None
    server.script("Hi.")
    await start(provider, api_key=None).say()
    assert "for-the-real-service" not in str(server.requests[0].headers)


@pytest.mark.parametrize("is_its_service", [False, True])
async def test_the_sdks_header_variables_go_only_to_its_service(server, start, provider, monkeypatch, is_its_service):
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(
            name, f"X-Gateway: private\nAuthorization: Bearer {server.key if is_its_service else 'private'}"
        )
    twin = "ANTHROPIC_BASE_URL" if provider == "anthropic" else "OPENAI_BASE_URL"
    server.script("Hi.")
    await start(provider, environ={twin: server.settings_for(provider)["base_url"]} if is_its_service else {}).say()
    own = {"x-gateway"} | (set() if provider == "anthropic" else {"openai-organization", "openai-project"})
    sent = {name.lower() for name, value in server.requests[0].headers.items() if "private" in value}
    assert sent == (own if is_its_service else set())


@pytest.mark.parametrize(
    ("settings", "cost"),
    [
        ({"model": "gpt-4.1"}, (600 * 2 + 400 * 0.5 + 100 * 8) / 1e6),
        ({"model": "gpt-4.1", "price": {"input": 1, "output": 10}}, (1000 + 1000) / 1e6),
        ({"price": {"input": 1, "output": 10, "cached": 0}}, (600 + 1000) / 1e6),
        ({"price": {"input": 0, "output": 0}}, 0),
        ({"model": "claude-not_yet_stored-of"}, None),
        ({"model": "deepseek-r1"}, None),
    ],
)
async def test_cost(server, start, provider, settings, cost):
    server.script(Reply("Hi.", input_tokens=1000, cached_tokens=400, output_tokens=100))
    assert (await start(provider, **settings).say()).usage.cost == pytest.approx(cost)


def test_cache_writes_cost_extra():
    tariff = Tariff(Endpoint("anthropic", ANTHROPIC, "claude-haiku-4-5"), None)
    assert tariff.cost(Usage(1000, cache_write_tokens=1000), 0) == pytest.approx(1.25 * tariff.cost(Usage(1000), 0))


def test_the_window_comes_from_the_setting_or_the_price_list(catalog):
    assert catalog(model="gpt-4.1", environ=KEYS).get().context_window == 1_000_000
    assert catalog(model="gpt-4.1", environ=KEYS, context_window=8000).get().context_window == 8000
    assert catalog(model="gpt-oss-20b", base_url=LOCAL).get().context_window is None


def test_a_budget_needs_every_models_price(catalog):
    settings = {"model": "deepseek-flash", "environ": KEYS, "models": {"local": {"base_url": LOCAL}}}
    models = catalog(**settings)
    models.check()
    with pytest.raises(UsageProblem, match=r"price of local is unknown\..* under \[models\.local\]"):
        catalog(**settings, daily_budget=5).check()


@pytest.mark.parametrize("budget", ["thread_budget", "team_budget"])
@pytest.mark.parametrize("named", [{"model": "claude-next.1"}, {"model": "gpt-4.1", "fallback_model": "gpt-next.1"}])
def test_the_price_line_in_the_error_works_where_it_is_said_to_go(catalog, named, budget):
    settings = named | {"environ": KEYS, budget: 5}
    with pytest.raises(UsageProblem) as caught:
        catalog(**settings).check()
    table, line = re.search(r"(?:at the top|under (\[.*\])) .*: (price = .*)", str(caught.value)).groups("")
    catalog(**settings, **tomllib.loads(f"{table}\n{line}")).check()


def test_only_the_sdk_in_use_is_imported_and_only_when_needed():
    program = f"""
import asyncio, sys
import threadhand.models.probe
from threadhand.models.catalog import Catalog
from threadhand.settings.schema import Settings
def loaded(): return sorted({{"openai", "anthropic", "genai_prices", "httpx2"}} & sys.modules.keys())
catalog = Catalog(Settings(home=".", model="qwen3", base_url="{LOCAL}"), ".")
catalog.get().context_window
print(loaded())
asyncio.run(catalog.warm())
print(loaded())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n['httpx2', 'openai']\n"
