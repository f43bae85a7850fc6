"""Promises of docs/reliability.md that no story covers, each brought about step by step."""

import pytest

from tests.standins.model import Hold, Reply, call
from threadhand.runners import local
from threadhand.session.events import Decided, Person, Said
from threadhand.session.journal import Journals
from threadhand.store.store import open_store

pytestmark = pytest.mark.needs("bwrap", "git")

LOG_IT = Reply(calls=[call("run_shell", command="echo once >> log.txt")])


async def store_unnoticed(team, thread, event_for):
    """Appends an event that no running process is told of."""
    store = await open_store(team.home, None)
    journal = await Journals(store.log).open(team.session(thread))
    await journal.append(event_for(journal.state))
    await store.close()


async def test_a_decision_that_was_stored_just_before_a_crash_is_acted_on_once(team):
    await team.start()
    team.model.script(LOG_IT, "Logged.")
    await team.card(thread := await team.ask("log it"))
    await team.kill()
    await store_unnoticed(team, thread, lambda state: Decided(max(state.cards), Person(team.dana, "dana"), "approve"))
    await team.start()
    await team.settled(thread)
    await team.restart()
    await team.turn("thanks", "Welcome.", place=thread)
    assert (team.workspace(thread) / "log.txt").read_text() == "once\n"


@pytest.mark.parametrize("platform", ["slack", "discord"])
async def test_a_click_while_the_bot_is_down_fails_and_leaves_the_card_open(team):
    await team.start()
    team.model.script(LOG_IT, "Logged.")
    card = await team.card(thread := await team.ask("log it"))
    await team.kill()
    assert not (await team.chat.click(team.dana, card, "Approve")).acknowledged
    await team.start()
    assert (await team.chat.click(team.dana, await team.card(thread), "Approve")).text == ""
    await team.settled(thread)
    assert (team.workspace(thread) / "log.txt").read_text() == "once\n"


@pytest.mark.parametrize("platform", ["slack", "discord"])
async def test_a_post_that_was_on_its_way_at_a_crash_is_looked_for_and_not_repeated(team):
    await team.start()
    hold = Hold()
    team.model.script(Reply("The one answer.", hold=hold))
    await team.sees(thread := await team.ask("go"), "⏳")
    team.chat.fail("post", "lose_reply")
    # The running bot cannot find the post, so that is left to the next one.
    team.chat.fail("history", "500", times=1_000)
    hold.release()
    await team.until(lambda: "The one answer." in team.texts(thread))
    await team.kill()
    team.chat.fail("history", "500", times=0)
    await team.start()
    await team.settled(thread)
    assert team.texts(thread)[1:] == ["The one answer."]


async def test_a_message_whose_commit_went_unanswered_is_acted_on_without_a_restart(team, monkeypatch):
    monkeypatch.setattr(local, "SWEEP_SECONDS", 0.05)
    await team.start()
    thread = await team.turn("hello", "Hello.")
    team.model.script("Found it.")
    await store_unnoticed(team, thread, lambda state: Said(Person(team.dana, "dana"), "stored, but not confirmed"))
    await team.sees(thread, "Found it.")
