"""Faults that the chaos run has found, each brought about step by step."""

import asyncio

import pytest

pytestmark = pytest.mark.needs("bwrap", "git")


async def hears(team, *words):
    await team.until(lambda: team.model.requests and all(word in team.prompt for word in words), 30)


@pytest.fixture
async def thread(team):
    team.model.respond = lambda request: "Noted."
    await team.start()
    return await team.turn("first", "Hello.")


async def test_hearing_an_old_message_again_does_not_hide_the_missed_ones(team, thread):
    await team.turn("a newer thread", "Hello.")
    await team.kill()
    await team.ask("missed", thread)
    await team.start()
    await hears(team, "missed")


async def test_a_missed_mention_brings_its_missed_replies(team, thread):
    await team.kill()
    await team.ask("and a reply", await team.ask("a new thread"))
    await team.start()
    await hears(team, "a new thread", "and a reply")


async def test_a_message_that_is_taken_while_history_fails_does_not_hide_the_missed_ones(team, thread):
    await team.kill()
    await team.ask("missed", thread)
    team.chat.fail("history", "500", times=1000)
    await team.start()
    await team.ask("live", thread)
    await hears(team, "live")
    await team.kill()
    team.chat.fail("history", "500", times=0)
    await team.start()
    await hears(team, "missed")
    assert team.prompt.count("live") == 1


async def test_a_message_right_after_reconnecting_does_not_hide_the_missed_ones(team, thread):
    await team.chat.drop_sockets(**({"resumable": False} if team.chat.name == "discord" else {}))
    await team.ask("missed", thread)
    while not team.chat.connected:
        await asyncio.sleep(0.001)
    await team.ask("live", thread)
    await hears(team, "missed", "live")
