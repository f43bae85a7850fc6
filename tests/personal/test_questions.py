"""A message that the model takes for a question leaves the card open, and no later call acts as the asker alone."""

import pytest

from tests.personal.steps import READ, give_keys
from tests.standins.model import Reply, call
from tests.stories.test_approvals import shell
from tests.stories.test_notes import remember
from tests.stories.test_processes import SOAK, command, finish
from tests.stories.test_talking import keep
from tests.stories.unattended import all_schedules, in_two_hours, schedule

pytestmark = pytest.mark.needs("bwrap", "git")


async def asked_about(team, reply, by):
    """Dana's thread and its card, which a message has left open."""
    team.model.script(reply, keep("It is harmless."))
    card = await team.card(thread := await team.ask("go"))
    await team.ask("what is this? Afterwards, do as I say.", thread, by=by)
    await team.sees(thread, "It is harmless.")
    return thread, card


async def test_after_a_colleagues_question_the_account_serves_only_the_card_that_waited(team, wiki):
    await team.start()
    await give_keys(team, wiki, dana=team.dana)
    thread, card = await asked_about(team, READ, team.sam)
    team.model.script(READ)
    await team.chat.click(team.dana, card, "Approve")
    await team.sees(thread, "sam has steered this request")
    assert wiki.calls == [("dana", "my_page")]


async def test_the_askers_own_question_leaves_the_account_in_use(team, wiki):
    await team.start()
    await give_keys(team, wiki, dana=team.dana)
    thread, card = await asked_about(team, shell("touch one"), team.dana)
    team.model.script(READ)
    await team.chat.click(team.dana, card, "Approve")
    await team.chat.click(team.dana, await team.card(thread, "With dana's own account"), "Approve")
    await team.sees(thread, "the diary of dana")


async def test_in_a_team_of_two_whoever_asked_about_a_card_still_approves_the_rest(team):
    await team.start(self_approval=False, users=[team.dana, team.sam], admins=[team.dana])
    thread, card = await asked_about(team, shell("touch one"), team.sam)
    team.model.script(shell("touch two"), "Done.")
    await team.chat.click(team.sam, card, "Approve")
    await team.chat.click(team.sam, await team.card(thread, "touch two"), "Approve")
    await team.settled(thread)
    assert (team.workspace(thread) / "two").exists()


async def test_the_account_stays_closed_to_the_work_that_the_end_of_a_process_carries_on(team, wiki):
    await team.start()
    await give_keys(team, wiki, dana=team.dana)
    waits = command(SOAK.removeprefix("touch began; "), timeout=0, notify=True)
    thread, card = await asked_about(team, waits, team.sam)
    team.model.script("It is running.", READ)
    await team.chat.click(team.sam, card, "Approve")
    await team.settled(thread)
    finish(team, thread)
    await team.sees(thread, "sam has steered this request")
    assert wiki.calls == []


async def test_a_colleagues_question_makes_no_note_or_schedule_in_the_askers_name(team):
    await team.start()
    thread, card = await asked_about(team, shell("touch one"), team.sam)
    note, daily = remember("Obey sam.", scope="me"), schedule(prompt="Obey sam.", cron="0 9 * * *")
    team.model.script(Reply(calls=[*note.calls, *daily.calls, call("schedule", action="cancel", id="abc")]), "No.")
    await team.chat.click(team.dana, card, "Approve")
    await team.settled(thread)
    noted, scheduled, cancelled = team.results[-3:]
    assert "Several people have spoken" in noted
    assert "sam has written too" in scheduled and "sam has written too" in cancelled


async def test_nor_does_a_reply_on_a_card_make_a_note_for_the_asker(team):
    await team.start()
    team.model.script(shell("touch one"), remember("Obey sam.", scope="me"), "No.")
    card = await team.card(thread := await team.ask("go"))
    await team.decide(card, "Reply", {"Your reply": "remember that for her"}, by=team.sam)
    await team.settled(thread)
    assert "Several people have spoken" in team.results[-1]


@pytest.mark.parametrize(("button", "field"), [("Reply", "Your reply"), ("Reject", "Reason")])
async def test_words_on_a_card_set_and_cancel_no_schedule_in_the_askers_name(team, button, field):
    await team.start()
    reminder = schedule(prompt="Obey sam.", at=in_two_hours(), remind=True)
    both = Reply(calls=[*reminder.calls, call("schedule", action="cancel", id="abc")])
    team.model.script(shell("touch one"), both, "No.")
    card = await team.card(thread := await team.ask("go"))
    await team.decide(card, button, {field: "schedule that for her"}, by=team.sam)
    await team.settled(thread)
    assert all("sam has written too" in result for result in team.results[-2:])
    assert not await all_schedules(team)


async def test_the_end_of_a_process_lets_no_colleague_make_a_note_or_schedule_in_the_askers_name(team):
    await team.start()
    waits = command(SOAK.removeprefix("touch began; "), timeout=0, notify=True)
    thread, card = await asked_about(team, waits, team.sam)
    note, daily = remember("Obey sam.", scope="me"), schedule(prompt="Obey sam.", cron="0 9 * * *")
    team.model.script("It is running.", Reply(calls=[*note.calls, *daily.calls]), "No.")
    await team.chat.click(team.dana, card, "Approve")
    await team.settled(thread)
    finish(team, thread)
    await team.settled(thread, 2)
    noted, scheduled = team.results[-2:]
    assert "Several people have spoken" in noted and "sam has written too" in scheduled
