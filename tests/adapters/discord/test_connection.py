import asyncio
import os
import threading

import pytest

from tests.adapters.discord.rig import heard, platform_for, running, thread
from tests.standins.discord import DiscordStandIn
from tests.standins.discord.gateway import RECONNECT
from tests.standins.discord.world import ATTACH, ORDINARY
from threadhand.adapters.discord import api
from threadhand.adapters.discord.check import Guild, check_token
from threadhand.chat.platform import CommandSpec, PlatformError, TryLater
from threadhand.settings.loading import load_settings
from threadhand.views.blocks import Ping, say


async def test_a_dropped_socket_resumes_and_replays(chat, platform, listener, dana, general):
    await chat.drop_sockets()
    await heard(chat, listener, await chat.say(dana, general, "meanwhile"))
    await chat.until(lambda: platform.is_connected)
    assert (chat.gateway.identifies, chat.gateway.resumes, listener.connections) == (1, 1, 1)


async def test_a_lost_session_starts_anew_and_asks_for_catching_up(chat, platform, listener, general):
    await chat.drop_sockets(resumable=False)
    await chat.until(lambda: listener.connections == 2)
    await platform.post(thread(general), say("Back"), "k")
    assert (chat.gateway.identifies, len(chat.shown())) == (2, 1)
    await chat.until(lambda: sum(each.name.startswith("keep-alive") for each in threading.enumerate()) == 1)


async def test_a_quiet_socket_is_kept_and_a_dead_one_replaced(chat, listener, dana, general, monkeypatch):
    monkeypatch.setattr("threadhand.adapters.discord.client.SILENCE_SECONDS", 2)
    chat.gateway.heartbeat_seconds = 0.1
    async with running(chat, listener):
        await chat.until(lambda: chat.gateway.heartbeats > 25)
        assert chat.gateway.resumes == 0
        for socket in chat.gateway.sockets:
            socket.deaf = True
        await heard(chat, listener, await chat.say(dana, general, "anybody there?"))


async def test_resuming_keeps_to_the_configured_gateway(chat, listener):
    async with DiscordStandIn() as elsewhere:
        chat.gateway.resume_url = elsewhere.gateway.url
        async with running(chat, listener):
            for socket in chat.gateway.sockets:
                socket.send(RECONNECT)
            await chat.until(lambda: chat.gateway.resumes or chat.gateway.identifies > 1)
    assert (chat.gateway.resumes, chat.gateway.identifies) == (1, 1)


async def test_the_gateway_that_the_api_names_is_used(chat, listener):
    del chat.env["DISCORD_GATEWAY_URL"]
    async with running(chat, listener):
        assert chat.connected


def test_another_api_is_never_paired_with_discords_gateway(chat):
    with pytest.raises(PlatformError, match="set DISCORD_GATEWAY_URL too"):
        api.use_gateway({"DISCORD_API_URL": chat.env["DISCORD_API_URL"]}, api.GATEWAY_URL)


async def test_an_outage_at_start_is_waited_out(chat, listener, general):
    chat.fail("any", "500", times=10**6)
    async with running(chat, listener, wait=False) as platform:
        await chat.until(lambda: chat.traffic.calls["login"])
        with pytest.raises(TryLater):
            await platform.post(thread(general), say("Early"), "k")
        chat.fail("any", "500", times=0)
        await chat.until(lambda: platform.is_connected)


async def test_a_post_just_after_logging_in_knows_the_roles(chat, listener, general):
    ops = chat.group("ops", [])
    chat.fail("login", "stall", times=3, seconds=0.2)
    async with running(chat, listener, wait=False) as platform:
        await chat.until(lambda: chat.traffic.calls["login"] == 3)
        await platform.post(thread(general), say(Ping(ops)), "k")
    assert chat.shown()[0].raw["content"].startswith(f"<@&{ops}>")


async def test_a_rate_limit_on_registering_commands_holds_nothing_up(chat, listener, dana, general):
    chat.fail("commands", "429", seconds=300)
    async with running(chat, listener):
        await heard(chat, listener, await chat.say(dana, general, "hi", mention=True))
        assert chat.rest.commands == []


async def test_the_days_last_sessions_are_not_spent(chat, listener, caplog):
    chat.rest.sessions_a_day = 5
    async with running(chat, listener, wait=False):
        await chat.until(lambda: "nearly used up" in caplog.text)
    assert chat.gateway.identifies == 0


@pytest.mark.parametrize(
    ("token", "cure"),
    [("wrong", "Reset Token"), ("xoxb-1", "a Slack token"), ("", "is empty"), ("a\nb", "stray characters")],
)
async def test_a_wrong_token_names_the_cure(chat, listener, token, cure):
    with pytest.raises(PlatformError, match=cure):
        await platform_for(chat.env | {"DISCORD_TOKEN": token}).run(listener)
    with pytest.raises(PlatformError, match=cure):
        await check_token(token, chat.env)


async def test_a_token_that_is_reset_ends_the_run(chat, listener):
    run = asyncio.create_task(platform_for(chat.env).run(listener))
    await chat.until(lambda: listener.connections)
    chat.gateway.token = "new"
    await chat.drop_sockets()
    with pytest.raises(PlatformError, match="Reset Token"):
        await run
    assert chat.gateway.identifies == 1


@pytest.mark.parametrize(
    ("name", "address"),
    [("DISCORD_API_URL", "{}/v10"), ("DISCORD_API_URL", "/api/v10"), ("DISCORD_GATEWAY_URL", "/gw")],
)
async def test_a_wrong_address_names_its_variable(chat, listener, name, address):
    with pytest.raises(PlatformError, match=name):
        await platform_for(chat.env | {name: address.format(chat.rest.url)}).run(listener)


async def test_checking_a_token_opens_no_session():
    async with DiscordStandIn(message_content=False) as chat:
        chat.world.roles[chat.world.guild_id]["permissions"] = str(ORDINARY & ~ATTACH)
        checked = await check_token(f" Bot {chat.env['DISCORD_TOKEN']}\n", chat.env)
    assert (checked.bot_name, checked.message_content, checked.public) == ("threadhand", False, False)
    assert checked.guilds == (Guild(chat.world.guild_id, "Workshop", ("Attach Files",)),)
    assert checked.invite_url.endswith(
        f"client_id={chat.bot_id}&scope=bot+applications.commands&permissions={ORDINARY}"
    )
    assert chat.gateway.identifies == 0


async def test_commands_past_the_25th_subcommand_go_under_th(chat, listener, dana, general):
    commands = [CommandSpec(f"c{number}", "Does a thing", "VALUE") for number in range(26)]
    async with running(chat, listener, commands):
        listener.response = say("Done")
        await chat.slash(dana, general, "c25 now")
        listener.response = ["nowhere"]
        assert await chat.suggestions(dana, general, "c24 no") == ["nowhere"]
    registered = {each["name"]: len(each.get("options", ())) for each in chat.rest.commands}
    assert registered == {"threadhand": 25, "th": 2, "Ask Threadhand": 0}
    assert listener.acts[0][2] == "c25 now"

    chat.rest.commands.reverse()
    async with running(chat, listener, commands):
        await chat.until(lambda: chat.traffic.calls["commands"] >= 3)
        await heard(chat, listener, await chat.say(dana, general, "hi"))
    assert chat.rest.registrations == 1


async def test_new_settings_change_whom_a_star_covers_at_once(chat, platform, listener, dana, general):
    assert (await heard(chat, listener, await chat.say(dana, general, "before"))).author.at_home
    platform.reconfigure(load_settings(environ={"THREADHAND_HOME": os.environ["THREADHAND_HOME"]}))
    assert not (await heard(chat, listener, await chat.say(dana, general, "after"))).author.at_home


async def test_only_a_closed_client_makes_a_failed_assertion_an_outage(platform):
    with pytest.raises(AssertionError):
        async with platform._calling():
            raise AssertionError
    with pytest.raises(TryLater, match="not connected"):
        async with platform._calling() as client:
            await client.close()
            raise AssertionError
