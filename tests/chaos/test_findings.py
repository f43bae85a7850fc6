"""Faults that the chaos run has found, each brought about step by step."""

import asyncio

import pytest

from tests.standins.model import Reply, call
from threadhand.agent.limits import PARK_AT_RECOVERIES
from threadhand.session.events import Ended, Person, Recovered, Replied, Said
from threadhand.session.journal import Journals
from threadhand.session.messages import ToolCall
from threadhand.store.store import open_store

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


async def store_while_down(team, thread, events):
    """Leaves the log as a kill at that very moment would."""
    await team.kill()
    store = await open_store(team.home, None)
    journal = await Journals(store.log).open(team.session(thread))
    await journal.append(Said(Person(team.dana, "dana"), "second"))
    await journal.append(*events(journal.state.seq))
    await store.close()
    await team.start()


async def test_a_stored_answer_is_posted_however_often_the_bot_was_killed(team, thread):
    crashes = [Recovered()] * PARK_AT_RECOVERIES
    await store_while_down(team, thread, lambda seq: [Replied(seq, "stand-in", "Stored."), *crashes])
    assert (await team.settled(thread, 2)).text.startswith("✅ Done")
    await team.sees(thread, "Stored.")


async def test_retry_posts_a_stored_answer_and_does_not_ask_the_model_to_follow_itself(team, thread):
    await store_while_down(team, thread, lambda seq: [Replied(seq, "stand-in", "Stored."), Ended("failed", "Late.")])
    await team.chat.click(team.dana, await team.sees(thread, "Late.", button="Retry"), "Retry")
    await team.sees(thread, "Stored.")
    assert len(team.model.requests) == 1


async def test_a_reply_between_crashes_is_progress(team, thread):
    crashes, calls = [Recovered()] * (PARK_AT_RECOVERIES - 1), (ToolCall("a", "get_datetime", "{}"),)
    await store_while_down(team, thread, lambda seq: [*crashes, Replied(seq, "stand-in", calls=calls)])
    assert (await team.settled(thread, 2)).text.startswith("✅ Done")


@pytest.mark.parametrize("platform", ["slack"])
async def test_a_click_that_fails_without_a_word_is_not_acknowledged(team):
    await team.start()
    team.model.script(Reply(calls=[call("run_shell", command="touch ran")]), "It ran.")
    card = await team.card(thread := await team.ask("run it"))
    for method in ("users.info", "chat.postEphemeral"):
        team.chat.fail(method, "500")
    assert not (await team.chat.click(team.sam, card, "Approve")).acknowledged
    assert team.chat.refusals.pop() == "interactive: not acknowledged within 3 s"
    await team.chat.click(team.sam, card, "Approve")
    await team.sees(thread, "It ran.")
