"""The stand-in refuses what Discord refuses, or the other tests prove little."""

import aiohttp
import pytest

from tests.standins.discord import DiscordStandIn

BUTTON = {"type": 2, "style": 1, "label": "Go", "custom_id": "go"}


@pytest.fixture
async def chat():
    async with DiscordStandIn() as standin:
        yield standin


@pytest.fixture
async def call(chat):
    async with aiohttp.ClientSession(headers={"Authorization": f"Bot {chat.env['DISCORD_TOKEN']}"}) as session:

        async def request(method, path, body=None):
            async with session.request(method, chat.env["DISCORD_API_URL"] + path, json=body) as response:
                return response.status, await response.json()

        yield request


@pytest.mark.parametrize(
    "body",
    [
        {"content": "a" * 2001},
        {"content": " "},
        {"content": "a", "nonce": "n" * 26},
        {"content": "a", "flags": 64},
        {"components": [{"type": 1, "components": [BUTTON, BUTTON]}]},
        {"components": [{"type": 1, "components": [BUTTON | {"custom_id": str(n)} for n in range(6)]}]},
        {"components": [{"type": 1, "components": [BUTTON | {"label": "a" * 81}]}]},
    ],
)
async def test_bad_messages_are_refused(chat, call, general, body):
    status, _ = await call("POST", f"/channels/{general.channel}/messages", body)
    assert (status, len(chat.refusals), chat.shown()) == (400, 1, [])


async def test_the_sixth_post_in_a_row_is_limited(chat, call, general):
    answers = [await call("POST", f"/channels/{general.channel}/messages", {"content": "a"}) for _ in range(6)]
    assert ([status for status, _ in answers], len(chat.refusals)) == ([200] * 5 + [429], 1)


async def test_a_careless_edit_pings_and_unfurls(chat, call, dana, general):
    path = f"/channels/{general.channel}/messages"
    _, posted = await call("POST", path, {"content": f"<@{dana}>", "allowed_mentions": {"parse": []}})
    assert chat.shown()[0].pinged == set()
    await call("PATCH", f"{path}/{posted['id']}", {"content": f"<@{dana}> @everyone https://example.com"})
    assert (chat.shown()[0].pinged, chat.shown()[0].unfurls) == ({dana, "everyone"}, True)


async def test_a_late_answer_to_an_interaction_is_refused(chat, call, dana, general):
    async with aiohttp.ClientSession() as session, session.ws_connect(chat.gateway.url) as socket:
        await socket.send_json({"op": 2, "d": {"token": chat.env["DISCORD_TOKEN"], "intents": 1}})
        await chat.until(lambda: chat.connected)
        await call(
            "POST", f"/channels/{general.channel}/messages", {"components": [{"type": 1, "components": [BUTTON]}]}
        )
        assert not (await chat.click(dana, chat.shown()[0], "Go")).acknowledged
    ((token, pending),) = chat.interactions.by_token.items()
    _, refusal = await call("POST", f"/interactions/{pending.payload['id']}/{token}/callback", {"type": 6})
    assert (refusal["code"], len(chat.refusals)) == (10062, 1)
