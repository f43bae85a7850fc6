"""Where a saved key goes. Named services are only resolved here, never called."""

import pytest

from tests.cli.programs import in_terminal, threadhand
from tests.standins.model import ModelStandIn
from threadhand.cli.model_setup import choose, save, without_foreign_key
from threadhand.errors import UsageProblem
from threadhand.models.catalog import Catalog
from threadhand.models.endpoint import resolve
from threadhand.settings.loading import load_settings

KEY = "sk-first-0123456789"
FIRST, SECOND = "http://127.0.0.1:1001/v1", "http://127.0.0.1:1002/v1"
SAVED = {
    "by setup for a server": lambda home: choose(base_url=FIRST, model="m", api_key=KEY),
    "by setup for a service": lambda home: choose(provider="DeepSeek", model="m", api_key=KEY),
    "by config set": lambda home: save(home, {"api_key": KEY, "model": "gpt-5"}),
    "by hand": lambda home: (home / "config.toml").write_text(f'base_url = "{FIRST}"\napi_key = "{KEY}"'),
    "in a variable": lambda home: save(home, {"MY_KEY": KEY, "api_key_env": "MY_KEY", "base_url": FIRST}),
}
CHANGES = {
    "provider": lambda home: choose(provider="anthropic"),
    "service": lambda home: choose(provider="openrouter"),
    "model": lambda home: choose(model="claude-x"),
    "setup": lambda home: choose(base_url=SECOND, model="m"),
    "config set": lambda home: save(home, {"THREADHAND_BASE_URL": SECOND}),
    "unset, then set": lambda home: [save(home, {"base_url": url}) for url in ("", SECOND)],
    "flag": lambda home: without_foreign_key({"base_url": SECOND}),
    "model flag": lambda home: without_foreign_key({"model": "claude-x"}),
}


def where_the_key_goes(flags=None, name=""):
    settings = load_settings(flags or {})
    try:
        endpoint = resolve(Catalog(settings, settings.home).entry(name), settings.environ)
    except UsageProblem:
        return None
    return endpoint.base_url.removesuffix("/v1") if endpoint.key == KEY else None


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("saved", SAVED)
def test_a_saved_key_reaches_no_other_service_and_is_not_lost(saved, change, home):
    SAVED[saved](home)
    own = where_the_key_goes()
    assert own
    flags = CHANGES[change](home)
    assert where_the_key_goes(flags if isinstance(flags, dict) else None) in (own, None)
    assert KEY in "".join(file.read_text() for file in home.iterdir())


def test_a_key_stays_in_use_at_its_own_service(home):
    save(home, {"api_key": KEY})
    save(home, {"base_url": FIRST.removesuffix("/v1")})
    save(home, {"base_url": FIRST})
    choose(provider="openai", model="other")
    assert where_the_key_goes(without_foreign_key({"model": "claude-x"})) == FIRST.removesuffix("/v1")


def test_going_back_to_a_service_finds_its_key(home):
    choose(provider="deepseek", model="m", api_key=KEY)
    choose(provider="gemini", model="n", api_key="another-key")
    choose(provider="deepseek")
    assert where_the_key_goes() == "https://api.deepseek.com"


@pytest.mark.parametrize(
    ("name", "given", "variable", "address"),
    [
        ("Groq", None, "GROQ_API_KEY", "https://api.groq.com/openai"),
        ("mistral", None, "MISTRAL_API_KEY", "https://api.mistral.ai"),
        ("xai", None, "XAI_API_KEY", "https://api.x.ai"),
        ("DashScope", None, "DASHSCOPE_API_KEY", "https://dashscope-intl.aliyuncs.com/compatible-mode"),
        ("azure", "https://acme.openai.azure.com/", "AZURE_OPENAI_API_KEY", "https://acme.openai.azure.com/openai"),
    ],
)
def test_setup_knows_a_service_by_name(home, name, given, variable, address):
    choose(provider=name, base_url=given, model="m", api_key=KEY)
    choose(provider=name)
    assert (where_the_key_goes(), load_settings().environ[variable]) == (address, KEY)
    assert load_settings().provider == ("openai" if name == "azure" else "openai-compatible")


async def test_setup_asks_for_azures_address_and_deployment(model):
    async with in_terminal("setup") as terminal:
        await terminal.answer("Which service?", "azure")
        await terminal.answer("such as https://RESOURCE.openai.azure.com", model.base_url)
        await terminal.answer("not shown", model.key)
        await terminal.answer("The name of the deployment", "small")
        await terminal.shows("Connect Slack?")
    assert (load_settings().model, {request.provider for request in model.requests}) == ("small", {"openai"})


def test_one_azure_resources_key_is_set_aside_for_another(home):
    save(home, {"base_url": "https://one.openai.azure.com", "api_key": KEY, "model": "m"})
    save(home, {"base_url": "https://two.openai.azure.com"})
    assert where_the_key_goes() is None


def test_azure_needs_the_address_of_a_resource(home):
    with pytest.raises(UsageProblem, match="--base-url https://RESOURCE"):
        choose(provider="Azure OpenAI", model="m", api_key=KEY)


def test_a_listed_model_s_key_is_set_aside_too_and_can_be_taken_up(home):
    save(home, {"models.big.base_url": FIRST, "models.big.api_key": KEY})
    note = save(home, {"models.big.base_url": SECOND})[-1]
    assert where_the_key_goes(name="big") is None
    save(home, dict([note.split()[-2:]]))
    assert where_the_key_goes(name="big") == SECOND.removesuffix("/v1")


@pytest.mark.needs("bwrap", "git")
async def test_on_the_wire_only_a_key_from_the_environment_follows_a_flag(model):
    await threadhand("setup", "--base-url", model.base_url, "--model", "large", "--api-key", model.key)
    async with ModelStandIn(key=model.key) as other:
        other.script("Got it.")
        words = ("run", "hello", "--base-url", other.base_url)
        assert "key" in (await threadhand(*words, code=1)).err
        assert (await threadhand(*words, env={"THREADHAND_API_KEY": model.key})).out.strip() == "Got it."


async def test_a_relative_project_is_saved_whole(home, tmp_path):
    url = "git@127.0.0.1:acme/app.git"
    for typed, saved in {".": tmp_path, "src/app": tmp_path / "src/app", "~/app": "~/app", url: url}.items():
        await threadhand("config", "set", "project", typed)
        assert f'project = "{saved}"' in (home / "config.toml").read_text()
