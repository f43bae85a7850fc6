"""The model's checklist in the status message."""

import pytest

from tests.standins.model import Hold, Reply, call
from threadhand.views.status.checklist import checklist_lines


def plan(*statuses):
    steps = zip(("Read the code", "Fix *it* for @everyone", "Test"), statuses, strict=True)
    return call("plan", steps=[{"step": step, "status": status} for step, status in steps])


@pytest.mark.only_on("slack", "discord")
async def test_the_checklist_follows_the_work_and_outlasts_a_restart(team):
    await team.start()
    team.model.script(Reply(calls=[plan("completed", "in_progress", "pending")]), Reply("Working", hold=Hold()))
    thread = await team.ask("fix it")
    await team.model.request(2)
    status = await team.sees(thread, "☐ Test", button="Stop")
    assert "☑ Read the code\n▹ Fix *it* for @everyone\n☐ Test" in status.text.replace("\u200b", "")
    team.model.script(Reply(calls=[plan("completed", "completed", "pending")]), "Fixed.", "Fixed, but not tested.")
    await team.restart()
    receipt = await team.settled(thread)
    assert (receipt.text.count("☑"), receipt.text.count("☐ Test")) == (2, 1)
    later = await team.turn("thanks", "Welcome.", place=thread)
    assert "☑" not in (await team.settled(later, 2)).text


async def test_steps_may_be_plain_text_but_not_endless(team):
    await team.start()
    calls = [call("plan", steps='["Look"]'), call("plan", steps=["Look"] * 31), call("plan", steps=[" "])]
    thread = await team.turn("plan", Reply(calls=calls), "Planned.", "Only planned.")
    assert team.results == ["The checklist is shown: 0 of 1 done.", *["Give from 1 to 30 steps."] * 2]
    assert "☐ Look" in (await team.settled(thread)).text


def test_a_long_checklist_shows_the_open_steps():
    lines = checklist_lines([f"{'☑' if number < 10 else '☐'} step {number}" for number in range(30)])
    texts = ["".join(each.spans) for each in lines]
    assert (len(texts), texts[:3], texts[-1]) == (10, ["… 9 steps done", "☑ step 9", "☐ step 10"], "… 13 more steps")
