import re
import socket

import pytest

from tests.cli.conftest import asks_for_the_weather
from tests.cli.programs import PROGRAM, in_terminal, threadhand
from tests.standins.discord import DiscordStandIn
from tests.standins.forge.fixtures import forge, on_forges  # noqa: F401
from tests.standins.model import ModelStandIn
from tests.standins.slack import SlackStandIn
from tests.standins.slack.server import APP_TOKEN, BOT_TOKEN
from threadhand.conversations.access import is_admin_code
from threadhand.settings.loading import load_settings


@pytest.fixture(autouse=True)
def no_network(isolated_environment, monkeypatch):
    """Enter then leaves the approvals as they are. `test_setup_approvals.py` covers that step."""
    monkeypatch.setenv("THREADHAND_SANDBOX_NETWORK", "false")


async def skip_the_platforms(terminal):
    await terminal.answer("Connect Slack?")
    await terminal.answer("Connect Discord?", "n")
    await terminal.answer("Use contained")
    assert await terminal.ends() == 0


async def pick_server(terminal, url, key):
    await terminal.answer("Which service?", "another")
    await terminal.answer("Its address", url)
    await terminal.answer("not shown", key)


async def test_from_nothing_to_both_platforms_and_then_again(model, home):
    async with SlackStandIn() as slack, DiscordStandIn() as discord:
        addresses = {name: url for name, url in (slack.env | discord.env).items() if name.endswith("_URL")}
        token = discord.env["DISCORD_TOKEN"]
        async with in_terminal("setup", env=addresses) as terminal:
            await pick_server(terminal, model.base_url, f' "{model.key}" ')
            await terminal.answer("Which model?", "2")
            await terminal.shows("✓ small called the tool")
            await terminal.answer("Connect Slack?", "Y")
            await terminal.shows("https://api.slack.com/apps?new_app=1&manifest_json=")
            await terminal.answer("The bot token", APP_TOKEN)
            await terminal.shows("That is the app-level token")
            await terminal.answer("The bot token", "xoxb-wrong")
            await terminal.shows("invalid_auth")
            await terminal.answer("The bot token", BOT_TOKEN)
            await terminal.answer("Connect Discord?", "yes")
            await terminal.answer("The bot's token", BOT_TOKEN)
            await terminal.shows("That is a Slack token")
            await terminal.answer("The bot's token", f"Bot {token}")
            await terminal.shows(f"client_id={discord.bot_id}")
            await terminal.answer("git URL or folder")
            await terminal.answer("Use contained")
            await terminal.answer("Who may use the bot?", "Stephanie")
            await terminal.shows("Write everybody, or ids")
            await terminal.answer("Who may use the bot?", " Everybody")
            await terminal.answer("Everybody on the Discord server", "y")
            await terminal.answer("The channel's link or id", "#general")
            await terminal.answer("The channel's link or id", (channel := slack.channel("general")).channel)
            await terminal.answer("Is this bot running now", "y")
            await terminal.shows("ok    Find an upload")
            assert await terminal.ends() == 0

        assert "self-test" in slack.shown(channel)[0].text
        assert (load_settings().users, len(load_settings().guilds)) == (("*",), 1)
        assert "\nCopy the Bot User" not in terminal.screen.partition("That is the app-level token")[2]
        codes = dict(re.findall(r"code on (\w+), in a direct message: (\S+)", terminal.screen))
        assert is_admin_code(home, codes["Slack"], "slack") and is_admin_code(home, codes["Discord"], "discord")
        config, secrets = (home / "config.toml").read_text(), (model.key, BOT_TOKEN, APP_TOKEN, token)
        assert not any(secret in terminal.screen + config for secret in secrets)
        assert config.startswith("#") and len(config.splitlines()) < 12
        assert (home / ".env").stat().st_mode & 0o777 == 0o600
        ran = await threadhand("doctor", env=addresses | {"THREADHAND_SANDBOX": "off"})
        assert "small calls a tool" in ran.out and "not set up" not in ran.out

        saved = [(home / name).read_text() for name in ("config.toml", ".env")]
        async with in_terminal("setup", env=addresses) as terminal:
            for _ in range(3):
                await terminal.answer("Change it?")
            await terminal.answer("git URL or folder")
            await terminal.answer("Use contained")
            await terminal.answer("The users are everybody. Change that?")
            await terminal.answer("The channel's link or id")
            assert await terminal.ends() == 0
        assert [(home / name).read_text() for name in ("config.toml", ".env")] == saved


async def skip_to_step_four(terminal):
    for question in ("Which service?", "[y/N]", "[y/N]"):
        await terminal.answer(question)


@on_forges("github")
@pytest.mark.needs("git")
async def test_the_project_and_a_token_that_works_turn_pull_requests_on(home, tmp_path, forge):  # noqa: F811
    env = {"DISCORD_TOKEN": "not-used"}
    async with in_terminal("setup", env=env) as terminal:
        await skip_to_step_four(terminal)
        await terminal.answer("git URL or folder", "nowhere")
        await terminal.shows("There is no folder")
        await terminal.answer("git URL or folder", f" {forge.url} ")
        await terminal.answer("such as `make test`", "pytest -q")
        await terminal.answer("checks and reviews? [Y/n]")
        await terminal.answer("github, gitlab or gitea?", "git")
        await terminal.answer("github, gitlab or gitea?", "GitHub")
        await terminal.shows("Make a token")
        await terminal.answer("The token", await forge.read_only_token())
        await terminal.shows("may not push")
        assert load_settings().forge is None and not (home / ".env").exists()
        await terminal.answer("The token", forge.token)
        await terminal.answer("Use contained")
        await terminal.answer("Who may use the bot?", "u012abcdef, UABCDEFGH 123456789012345678")
        assert await terminal.ends() == 0
    settings = load_settings()
    assert (settings.project, settings.forge, settings.environ["GITHUB_TOKEN"]) == (forge.url, "github", forge.token)
    assert (settings.approval_mode, settings.sandbox_network) == ("manual", False)
    assert settings.users == ("U012ABCDEF", "UABCDEFGH", "123456789012345678")
    assert settings.check_command == "pytest -q"
    assert forge.token not in terminal.screen + (home / "config.toml").read_text()

    # The token must not follow the project to another place.
    async with in_terminal("setup", env=env) as terminal:
        await skip_to_step_four(terminal)
        await terminal.answer("Change it, or its pull requests?", "y")
        await terminal.answer("git URL or folder", "http://gitlab.localhost/acme/app.git")
        await terminal.answer("such as `make test`")
        await terminal.answer("checks and reviews? [y/N]")
        await terminal.answer("Use contained")
        await terminal.answer("Change that?")
        assert await terminal.ends() == 0
    assert load_settings().forge is None

    async with in_terminal("setup", env=env) as terminal:
        await skip_to_step_four(terminal)
        await terminal.answer("Change it, or its pull requests?", "y")
        await terminal.answer("git URL or folder", ".")
        await terminal.answer("Use contained")
        await terminal.answer("Change that?", "y")
        await terminal.answer("Who may use the bot?")
        assert await terminal.ends() == 0
    assert (load_settings().project, load_settings().forge, load_settings().users) == (str(tmp_path), None, ())


async def test_it_says_how_to_call_a_program_that_is_not_on_the_path(tmp_path):
    assert f"alias threadhand={PROGRAM}\n" in (await threadhand("setup", env={"PATH": str(tmp_path)})).out
    assert "alias" not in (await threadhand("setup", env={"PATH": str(PROGRAM.parent)})).out


async def test_enter_takes_a_servers_only_model_and_goes_back_once_that_has_failed():
    async with ModelStandIn(models=["only"]) as model, in_terminal("setup") as terminal:
        model.respond = asks_for_the_weather
        model.script("I cannot call tools.")
        await pick_server(terminal, model.base_url, model.key)
        await terminal.answer("Which model? [only]")
        await terminal.answer("Keep this model anyway?")
        await terminal.answer("Which model? (Enter goes back)")
        await pick_server(terminal, model.base_url, model.key)
        await terminal.answer("Which model? [only]")
        await skip_the_platforms(terminal)
    assert load_settings().model == "only"


async def test_each_stumble_is_named_and_saves_nothing(model, home):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        async with in_terminal("setup") as terminal:
            await terminal.answer("Which service?", "99")
            await terminal.answer("Which service?", "12")
            await terminal.answer("Its address", "127.0.0.1/v1")
            await terminal.shows("must start with http")
            await pick_server(terminal, f"http://127.0.0.1:{unused.getsockname()[1]}/v1", "")
            await terminal.shows("Nothing was saved")
            await pick_server(terminal, model.base_url, "sk-wrong-0123456789")
            await terminal.shows("Nothing was saved")
            await pick_server(terminal, model.url, model.key)
            await terminal.shows("/v1")
            await terminal.answer("Which model?")
            await pick_server(terminal, model.base_url, model.key)
            model.script("I cannot call tools.")
            await terminal.answer("Which model?", "LARGE")
            await terminal.shows("Choose a model that can call tools")
            await terminal.answer("Keep this model anyway?")
            await terminal.answer("Which model?")
            await terminal.answer("Which service?")
            await skip_the_platforms(terminal)
    assert "sk-wrong" not in terminal.screen
    assert "refused the API key.\nNothing was saved" in terminal.screen
    assert list(home.iterdir()) == []


async def test_a_long_list_narrows_and_cannot_drive_the_terminal():
    async with ModelStandIn(models=["\x1b[2Jodd", *(f"m-{number}" for number in range(300))], key=None) as model:
        model.respond = asks_for_the_weather
        async with in_terminal("setup") as terminal:
            await pick_server(terminal, model.base_url, "")
            await terminal.shows("and 281 more")
            await terminal.answer("Which model?", "-29")
            await terminal.answer("Which model?", "3")
            await skip_the_platforms(terminal)
    assert "\x1b[2J" not in terminal.screen
    assert load_settings().model == "m-291"


async def test_a_key_in_the_environment_is_offered_and_not_copied(model, home):
    env = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": model.key}
    async with in_terminal("setup", env=env) as terminal:
        await terminal.answer("Which service?", "anthropic")
        await terminal.answer("Enter keeps the one that is set")
        await terminal.answer("Which model?", "large")
        await terminal.shows("✓ large")
        await skip_the_platforms(terminal)
    assert {request.provider for request in model.requests} == {"anthropic"}
    assert not (home / ".env").exists()


async def test_another_server_is_not_tried_with_the_saved_key(model):
    async with ModelStandIn(key=model.key) as other:
        await threadhand("setup", "--base-url", model.base_url, "--model", "large", "--api-key", model.key)
        async with in_terminal("setup") as terminal:
            await terminal.answer("Change it?", "y")
            await pick_server(terminal, other.base_url, "")
            await terminal.shows("Nothing was saved")
            await pick_server(terminal, model.base_url, "")
            await terminal.answer("Which model?", "small")
            await terminal.shows("✓ small")
            await skip_the_platforms(terminal)
    assert load_settings().api_key.get_secret_value() == model.key


@pytest.mark.needs("ps")
@pytest.mark.parametrize(("key", "code"), [("\x03", 130), ("\x04", 1)])
async def test_leaving_at_a_question_is_quiet(key, code):
    async with in_terminal("setup") as terminal:
        await terminal.waits_at("Which service?")
        terminal.press(key)
        assert await terminal.ends() == code


@pytest.mark.needs("bwrap", "git")
async def test_the_demo_is_offered():
    async with in_terminal("setup", env={"TERM": "dumb"}) as terminal:
        await terminal.answer("Which service?", "demo")
        await terminal.shows("scripted")


async def test_with_no_terminal_it_says_what_to_set(home):
    ran = await threadhand("setup")
    assert all(name in ran.out for name in ("THREADHAND_MODEL", "SLACK_APP_TOKEN", "DISCORD_TOKEN", f"{home}/.env"))


async def test_with_flags_it_asks_nothing(model):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in model.settings_for("openai").items()]
    async with in_terminal("setup", *flags) as terminal:
        assert await terminal.ends() == 0
    assert (await threadhand("provider")).out == f"openai at {model.base_url}\n"
    assert (await threadhand("model")).out == "large\n"
    shown = (await threadhand("config", "show")).out
    assert re.search(r"^api_key +\*+ +THREADHAND_API_KEY in ", shown, re.MULTILINE) and model.key not in shown


@pytest.mark.parametrize("flags", ["--base-url nowhere", "--provider nobody", "--api-key sk-with-no-service"])
async def test_a_wrong_flag_saves_nothing(flags, home):
    await threadhand("setup", "--model", "large", *flags.split(), code=2)
    assert list(home.iterdir()) == []
