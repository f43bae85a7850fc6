import asyncio

import pytest

from tests.adapters.rig import CARD, Ear, Rig, connected
from tests.standins.slack import SlackStandIn
from threadhand.adapters.slack.platform import SlackPlatform
from threadhand.chat.platform import PlatformError
from threadhand.errors import Problem


async def test_an_event_is_acknowledged_only_once_it_is_stored(rig):
    entered, stored = asyncio.Event(), asyncio.Event()

    async def hear(message):
        entered.set()
        await stored.wait()

    rig.ear.hear = hear
    saying = asyncio.create_task(rig.chat.say(rig.dana, rig.general, "hello"))
    await entered.wait()
    # A later envelope's acknowledgement shows that an earlier one would have arrived by now.
    await rig.chat.slash(rig.dana, rig.general, "help")
    assert not saying.done()
    stored.set()
    await saying
    assert rig.chat.refusals == []


async def test_an_event_that_could_not_be_stored_comes_again(rig, caplog):
    hear, failures = rig.ear.hear, [Problem("The disk is full.")]

    async def flaky(message):
        if failures:
            raise failures.pop()
        await hear(message)

    rig.ear.hear = flaky
    assert (await rig.hears(rig.general, "hello")).text == "hello"
    assert "The disk is full." in caplog.text and "Traceback" not in caplog.text


async def test_an_event_in_hand_when_the_bot_dies_reaches_the_next_one(rig):
    hear, entered = rig.ear.hear, asyncio.Event()

    async def hang(message):
        entered.set()
        await asyncio.Future()

    rig.ear.hear, rig.chat.sockets.retry_seconds = hang, (0, 1, 5)
    saying = asyncio.create_task(rig.chat.say(rig.dana, rig.general, "hello"))
    await entered.wait()
    rig.ear.hear = hear
    await rig.restart()
    assert (await rig.heard(await saying)).text == "hello"


async def test_a_redelivery_is_heard_again_only_after_a_restart(rig):
    sent = await rig.chat.say(rig.dana, rig.general, "hello", mention=True)
    await rig.chat.redeliver(sent)
    assert len(rig.ear.heard) == 1
    await rig.restart()
    await rig.chat.redeliver(sent)
    assert rig.ear.heard == [rig.ear.heard[0]] * 2


async def test_a_slow_look_up_does_not_reorder_a_thread(rig):
    _, place = await rig.thread()
    sam = rig.chat.person("sam")
    rig.chat.fail("users.info", "stall", seconds=0.3)
    await asyncio.gather(rig.chat.say(sam, place, "first"), rig.chat.say(rig.dana, place, "second"))
    assert [heard.text for heard in rig.ear.heard] == ["start", "first", "second"]


async def test_events_of_no_interest_are_acknowledged_and_not_heard(rig):
    mention = {"user": rig.dana, "text": f"<@{rig.chat.bot_id}> hi", "ts": "1.000001", "channel": rig.general.channel}
    for event in (
        {"type": "reaction_added", "user": rig.dana},
        mention | {"type": "message", "subtype": "channel_join"},
        mention | {"type": "app_mention", "edited": {"user": rig.dana, "ts": "2.000001"}},
        {"type": "message", "subtype": "message_changed", "channel": rig.general.channel, "message": mention},
    ):
        assert await rig.chat.sockets.emit(event)[1] == {}
    assert rig.ear.heard == []


async def test_a_quiet_socket_stays_and_one_that_answers_no_pings_is_replaced(monkeypatch):
    monkeypatch.setattr("threadhand.adapters.slack.connection.HEARTBEAT_SECONDS", 1)
    async with connected(SlackStandIn, SlackPlatform) as rig:
        sockets = rig.chat.sockets
        await rig.chat.until(lambda: sockets.pings >= 3)
        assert sockets.opened == 1
        sockets.links[0].answers_pings = False
        await rig.chat.until(lambda: rig.ear.connections == 2 and len(sockets.links) == 1)
        assert (await rig.hears(rig.general, "hello")).text == "hello"


async def test_a_recycled_socket_is_replaced_before_it_closes(rig):
    _, card = await rig.show(CARD)
    old = rig.chat.sockets.announce("warning")
    await rig.chat.until(lambda: len(rig.chat.sockets.links) == 2)
    for _ in range(2):
        assert (await rig.chat.click(rig.dana, card, "Approve")).acknowledged
    await rig.chat.sockets.drop(old)
    assert (await rig.chat.click(rig.dana, card, "Approve")).acknowledged
    assert (rig.ear.connections, rig.chat.sockets.opened) == (1, 2)


@pytest.mark.parametrize("method", ["auth.test", "apps.connections.open"])
@pytest.mark.parametrize("how", ["500", "drop", "429"])
async def test_it_starts_through_an_outage(slack, method, how):
    slack.fail(method, how)
    rig = Rig(slack, SlackPlatform, Ear())
    await rig.start()
    await rig.stop()
    assert slack.server.calls[method] == 2


async def test_a_token_revoked_later_ends_the_run(rig):
    rig.chat.tokens.remove(rig.chat.env["SLACK_APP_TOKEN"])
    await rig.chat.drop_sockets()
    with pytest.raises(PlatformError, match=r"SLACK_APP_TOKEN.*App-Level Tokens"):
        await rig.running


async def test_switching_socket_mode_off_ends_the_run(rig):
    rig.chat.sockets.announce("link_disabled")
    with pytest.raises(PlatformError, match="Switch it on"):
        await rig.running


async def test_a_second_bot_on_the_same_app_is_warned(rig, caplog):
    second = asyncio.create_task(rig.build().run(Ear()))
    await rig.chat.until(lambda: "half the events" in caplog.text)
    second.cancel()
    await asyncio.wait([second])
