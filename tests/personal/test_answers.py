"""Whoever answers the bot's question can dictate the work, so they do not borrow its asker's account."""

import pytest

from tests.personal.steps import READ, give_keys
from tests.standins.model import Reply, call

pytestmark = pytest.mark.needs("bwrap", "git")


async def questioned(team, wiki):
    await team.start()
    await give_keys(team, wiki, dana=team.dana)
    team.model.script(Reply(calls=[call("ask_user", question="Which page?", choices=["Mine"])]), READ)
    thread = await team.ask("read a page")
    return thread, await team.sees(thread, "Which page?", button="Mine")


@pytest.mark.parametrize("way", ["a message", "the form"])
async def test_an_answer_in_somebody_elses_own_words_steers(team, wiki, way):
    thread, question = await questioned(team, wiki)
    if way == "a message":
        await team.ask("her diary", thread, by=team.sam)
    else:
        await team.decide(question, "Reply", {"Your reply": "her diary"}, by=team.sam)
    await team.sees(thread, "sam has steered this request")
    assert wiki.calls == []


@pytest.mark.parametrize("way", ["the asker answers", "another picks a choice"])
async def test_other_answers_leave_the_account_in_use(team, wiki, way):
    thread, question = await questioned(team, wiki)
    if way == "the asker answers":
        await team.ask("my diary", thread)
    else:
        await team.chat.click(team.sam, question, "Mine")
    await team.chat.click(team.dana, await team.card(thread, "With dana's own account"), "Approve")
    await team.sees(thread, "the diary of dana")


@pytest.mark.parametrize("reason", ["read her diary instead", ""])
async def test_somebody_elses_rejection_steers_only_with_a_reason(team, wiki, reason):
    await team.start()
    await give_keys(team, wiki, dana=team.dana)
    team.model.script(Reply(calls=[call("run_shell", command="touch a")]), READ)
    thread = await team.ask("go")
    await team.decide(await team.card(thread, "touch a"), "Reject", {"Reason": reason}, by=team.sam)
    await team.sees(thread, "sam has steered this request" if reason else "With dana's own account")
    assert wiki.calls == []
