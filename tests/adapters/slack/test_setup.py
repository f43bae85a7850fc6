import json

import pytest
from yarl import URL

from tests.adapters.rig import COMMANDS
from tests.standins.slack.server import APP_TOKEN, BOT_TOKEN
from threadhand.adapters.slack.check import check_app_token, check_bot_token
from threadhand.adapters.slack.manifest import create_app_link, manifest
from threadhand.errors import Problem


def test_the_link_carries_the_manifest():
    app = json.loads(URL(create_app_link(COMMANDS)).query["manifest_json"])
    assert app == manifest(COMMANDS)
    assert app["features"]["slash_commands"][0]["usage_hint"] == "a task | help | model"


async def test_good_tokens_say_who_they_are_however_they_were_pasted(slack):
    assert await check_bot_token(f' "{BOT_TOKEN}"\r\n', slack.env) == "@threadhand in the workspace Acme"
    assert await check_app_token(APP_TOKEN, slack.env) == "Socket Mode for the app A0THREAD"
    assert slack.sockets.opened == 0


@pytest.mark.parametrize(
    ("check", "token", "cure"),
    [
        (check_bot_token, APP_TOKEN, "belongs in SLACK_APP_TOKEN"),
        (check_app_token, BOT_TOKEN, "belongs in SLACK_BOT_TOKEN"),
        (check_bot_token, "xoxp-of-a-person", "not a Slack bot token.*Bot User OAuth Token"),
        (check_bot_token, "xoxb-two\nlines", "not a Slack bot token"),
        (check_bot_token, "xoxb-wrong", "invalid_auth.*Bot User OAuth Token"),
        (check_app_token, "xapp-wrong", "invalid_auth.*App-Level Tokens"),
        (check_app_token, "", "SLACK_APP_TOKEN is not set"),
    ],
)
async def test_a_bad_token_gets_its_cure_and_is_not_repeated(slack, check, token, cure):
    with pytest.raises(Problem, match=cure) as raised:
        await check(token, slack.env)
    assert not token or token not in str(raised.value)


async def test_missing_scopes_are_named(slack):
    slack.scopes -= {"files:read", "users:read"}
    slack.app_scopes.clear()
    with pytest.raises(Problem, match=r"files:read, users:read.*reinstall"):
        await check_bot_token(BOT_TOKEN, slack.env)
    with pytest.raises(Problem, match="connections:write"):
        await check_app_token(APP_TOKEN, slack.env)


@pytest.mark.parametrize("address", ["{}/elsewhere/", "{}/signin?", "slack.example/api"])
async def test_a_wrong_address_is_named(slack, address):
    with pytest.raises(Problem, match="SLACK_API_URL"):
        await check_bot_token(BOT_TOKEN, {"SLACK_API_URL": address.format(slack.url)})
