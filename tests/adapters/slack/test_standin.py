"""The stand-in serves the SDKs as they come, and refuses what Slack refuses."""

import asyncio

import pytest
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from tests.adapters.rig import CARD
from tests.standins.slack.server import APP_TOKEN, BOT_TOKEN
from threadhand.views.blocks import say


@pytest.fixture
def client(slack):
    return AsyncWebClient(BOT_TOKEN, slack.env["SLACK_API_URL"])


def section(text):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text}}


async def test_a_careless_bolt_app_works_and_is_caught(slack, client):
    app, kinds = AsyncApp(client=client), []

    @app.event("message")
    @app.event("app_mention")
    async def answer(event, say):
        kinds.append(event["type"])
        await say("<!channel> https://example.com", thread_ts=event["ts"])

    handler = AsyncSocketModeHandler(app, APP_TOKEN)
    await handler.connect_async()
    dana, general = slack.person("dana"), slack.channel("general")
    await slack.until(lambda: slack.connected)
    sent = await slack.say(dana, general, "hello", mention=True)
    await slack.until(lambda: len(slack.shown(sent.place)) == 2)
    await client.files_upload_v2(content="a", filename="a.txt", channel=general.channel)
    await slack.until(lambda: slack.shown(general))
    assert not (await slack.slash(dana, general, "nobody listens")).acknowledged
    await handler.close_async()
    assert sorted(kinds) == ["app_mention", "message"]
    assert [(shown.pinged, shown.unfurls) for shown in slack.shown(sent.place)] == [({"channel"}, True)] * 2
    assert slack.refusals == ["slash_commands: not acknowledged within 3 s"]


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ({"text": "x" * 4_001}, "msg_too_long"),
        ({"blocks": [section("x")] * 51}, "invalid_blocks"),
        ({"blocks": [section("x" * 3_001)]}, "invalid_blocks"),
        ({"blocks": [section("x" * 3_000)] * 5}, "msg_blocks_too_long"),
        ({"blocks": [{"type": "markdown", "text": "x" * 6_001}] * 2}, "msg_too_long"),
        ({"blocks": [{"type": "markdown", "text": "# h\n" * 51}]}, "invalid_blocks"),
    ],
)
async def test_sizes_are_enforced(slack, client, content, code):
    posted = await client.chat_postMessage(channel=slack.channel("general").channel, text="…")
    with pytest.raises(SlackApiError, match=code):
        await client.chat_update(channel=posted["channel"], ts=posted["ts"], **{"text": "…"} | content)
    assert len(slack.refusals) == 1


async def test_the_workspace_shares_fifty_edits_a_minute_and_a_channel_takes_short_bursts(slack, client):
    posts = [await client.chat_postMessage(channel=slack.channel(name).channel, text="…") for name in "ab"]
    edits = [{"channel": post["channel"], "ts": post["ts"], "text": "x"} for post in posts]
    for edit in edits * 25:
        await client.chat_update(**edit)
    with pytest.raises(SlackApiError, match="ratelimited"):
        await client.chat_update(**edits[0])
    with pytest.raises(SlackApiError, match="ratelimited"):
        for _ in range(50):
            await client.chat_postMessage(channel=posts[0]["channel"], text="…")
    slack.rate_limited = False
    await client.chat_update(**edits[0])
    assert slack.refusals == ["chat.update: ratelimited", "chat.postMessage: ratelimited"]


async def test_a_private_answer_belongs_to_the_click_in_its_own_thread(rig):
    (_, slow_card), (_, refused_card) = await rig.show(CARD), await rig.show(CARD)
    release = asyncio.Event()

    async def press(member, where, action, picked=()):
        rig.ear.acts.append(where)
        if where.id == refused_card.place.thread:
            return say("Nothing was done.")
        await release.wait()
        return None

    rig.ear.press = press
    slow = asyncio.create_task(rig.chat.click(rig.dana, slow_card, "Approve"))
    await rig.chat.until(lambda: rig.ear.acts)
    refused = await rig.chat.click(rig.dana, refused_card, "Approve")
    release.set()
    assert (refused.text, (await slow).text) == ("Nothing was done.", "")
