"""Nothing waits unseen: the inbox, App Home, reminders and the warning about the team's budget."""

import re

import pytest

from tests.standins.model import Hold, Reply, call
from tests.stories.test_approvals import shell
from threadhand.adapters.slack.platform import SlackPlatform
from threadhand.features.inbox import home
from threadhand.features.reminders import budget

PRICE = {"input": 1000, "output": 0}
SOON = 0.005
"""Minutes."""


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    for module in (home, budget):
        monkeypatch.setattr(module, "PAUSE_SECONDS", 0.02)


async def waiting(team, text, place=None, reply=None):
    team.model.script(reply or shell(f"touch {text}"))
    thread = await team.ask(text, place)
    await team.sees(thread, "", button="Reply")
    return thread


async def inbox(team, person):
    text = (await team.chat.slash(person, team.channel, "inbox")).text
    return re.findall("oldest|hidden|question|newest|Nothing waits", text)


def reminders(team, thread):
    return [shown.pinged for shown in team.chat.shown(thread) if shown.text.startswith("⏰")]


@pytest.mark.only_on("slack", "discord")
async def test_the_inbox_lists_what_i_may_decide_and_can_see_oldest_first(team):
    reviewers = team.chat.group("reviewers", [team.dana, team.sam])
    ops, private = team.chat.channel("ops"), team.chat.channel("private", members=[team.dana, team.ada])
    await team.start(approvers=[reviewers], self_approval=False)
    oldest = await waiting(team, "oldest", ops, shell("touch a"))
    await waiting(team, "hidden", private, shell("touch b"))
    await waiting(team, "question", reply=Reply(calls=[call("ask_user", question="Which?")]))
    await waiting(team, "newest", reply=shell("touch c"))
    await team.chat.say(team.sam, oldest, "!rename The oldest")
    await team.sees(oldest, "renamed")

    assert await inbox(team, team.sam) == ["oldest", "newest"]
    assert await inbox(team, team.dana) == ["question"]
    answer = await team.whispered(team.channel, "inbox", by=team.sam, mention=True)
    assert "newest" in answer.text and not any("Waiting for you" in shown.text for shown in team.chat.shown())
    assert team.chat.name == "slack" or answer.place == team.chat.direct(team.sam)
    assert await inbox(team, team.ada) == ["Nothing waits"]
    text = (await team.chat.slash(team.sam, team.channel, "inbox")).text
    assert re.search(r"in #ops\nrun_shell touch a · dana, since \d+ \w+ \d\d:\d\d UTC", text), text

    team.chat.group("reviewers", [team.ada])
    team.model.script("Left alone.")
    await team.decide(await team.card(oldest), "Reject")
    await team.settled(oldest)
    assert await inbox(team, team.ada) == ["hidden", "newest"]
    assert await inbox(team, team.sam) == ["Nothing waits"]


@pytest.mark.only_on("slack", "discord")
async def test_an_approver_of_one_channel_who_is_no_user_has_an_inbox_and_nothing_more(team):
    kim, eve, ops = team.chat.person("kim"), team.chat.person("eve"), team.chat.channel("ops")
    await team.start(channels={ops.channel: {"approvers": [team.chat.group("reviewers", [kim])]}})
    assert await inbox(team, kim) == ["Nothing waits"]
    await waiting(team, "oldest", ops, shell("touch a"))
    await waiting(team, "newest", reply=shell("touch b"))
    assert await inbox(team, kim) == ["oldest"]
    assert "oldest" in (await team.whispered(team.chat.direct(kim), "inbox", by=kim)).text
    for person, text in [(eve, "inbox"), (kim, "sessions")]:
        assert "do not have access" in (await team.chat.slash(person, team.channel, text)).text
        assert "do not have access" in (await team.whispered(team.chat.direct(person), f"!{text}", by=person)).text


@pytest.mark.only_on("slack")
async def test_a_hidden_channel_is_checked_once_however_many_of_its_threads_wait(team, monkeypatch):
    private, checked, link = team.chat.channel("private", members=[team.dana]), [], SlackPlatform.link
    await team.start()
    for _ in range(3):
        await waiting(team, "hidden", private)
    monkeypatch.setattr(SlackPlatform, "link", lambda *given: checked.append(given) or link(*given))
    assert await inbox(team, team.sam) == ["Nothing waits"]
    assert len(checked) == 2


@pytest.mark.only_on("slack")
async def test_app_home_follows_a_reload_for_the_approver_of_one_project(team, project, monkeypatch):
    monkeypatch.setattr(home, "REFRESH_SECONDS", 0.1)
    kim = team.chat.person("kim")
    await team.start()
    await team.chat.open_home(kim)
    await team.until(lambda: (page := team.chat.home(kim)) and "do not have access" in page.text)
    team.configure(projects={"web": {"source": str(project), "approvers": [kim]}})
    await team.chat.slash(team.ada, team.channel, "reload")
    await team.until(lambda: "Nothing waits" in team.chat.home(kim).text)


@pytest.mark.only_on("slack")
async def test_app_home_stays_current_through_a_restart_and_a_new_role(team):
    eve = team.chat.person("eve", time_zone="Mars/Olympus")
    private = team.chat.channel("private", members=[team.dana])
    await team.start(approvers=[team.sam])

    async def home_of(person, text):
        return await team.until(lambda: (page := team.chat.home(person)) and text in page.text and page.text)

    for person, text in {team.sam: "Nothing waits", team.dana: "Nothing waits", eve: "do not have access"}.items():
        await team.chat.open_home(person)
        await home_of(person, text)
    await team.stored(lambda store: stores_viewer(store, eve))
    await team.restart()

    await waiting(team, "hidden", private)
    team.model.script(Reply(calls=[call("run_shell", command="touch a")], hold=(hold := Hold())), "Done.")
    thread = await team.ask("tidy up")
    assert "⏸️ hidden in #private waits for somebody else" in await home_of(team.dana, "⏳ tidy up in #general")
    hold.release()
    assert "hidden" not in await home_of(team.sam, "🔐 tidy up in #general\nrun_shell touch a")
    await team.chat.slash(team.ada, team.channel, f"allow <@{eve}> approver")
    await home_of(eve, "🔐 tidy up")
    await team.chat.click(team.sam, await team.card(thread), "Approve")
    await home_of(eve, "Nothing waits")
    await team.until(lambda: "tidy up" not in team.chat.home(team.dana).text)


async def stores_viewer(store, person):
    return person in (await store.properties.get(home.VIEWERS) or "")


@pytest.mark.only_on("slack", "discord")
async def test_a_card_reminds_its_approvers_and_then_the_admins_once_each_and_stays_open(team):
    await team.start(approvers=[team.dana, team.sam], self_approval=False, approval_reminder_minutes=SOON)
    first = await waiting(team, "first")
    await team.until(lambda: any(team.ada in pinged for pinged in reminders(team, first)))
    sent = reminders(team, first)
    # On a slow machine both stages may fall due together, and then share a message.
    assert sent in ([{team.sam}, {team.ada}], [{team.sam, team.ada}])

    await team.restart()
    second = await waiting(team, "second")
    await team.until(lambda: reminders(team, second))
    await team.published(first)
    assert reminders(team, first) == sent
    team.model.script("Done.")
    await team.chat.click(team.sam, await team.card(first), "Approve")
    await team.sees(first, "Done.")


@pytest.mark.only_on("slack")
async def test_reminders_that_fell_due_while_the_bot_was_down_and_those_that_are_not_needed(team):
    await team.start(approvers=[team.sam], approval_reminder_minutes=0)
    decided = await waiting(team, "decided")
    team.model.script("Left alone.")
    await team.decide(await team.card(decided), "Reject")
    await team.settled(decided)
    question = await waiting(team, "question", reply=Reply(calls=[call("ask_user", question="Which?")]))
    direct = await waiting(team, "direct", team.chat.direct(team.dana))
    approval = await waiting(team, "approval")
    assert not any(reminders(team, each) for each in (question, direct, approval))

    await team.restart(approval_reminder_minutes=0.00001)
    await team.until(lambda: all(reminders(team, each) for each in (question, direct, approval)))
    assert [reminders(team, each) for each in (decided, question, direct, approval)] == [
        *([], [{team.dana}], [{team.dana}], [{team.sam, team.ada}])
    ]


async def test_nudge_notifies_the_approvers_but_not_twice_in_a_row(team):
    await team.start(approvers=[team.sam])
    thread = await team.turn("hi", "Hello.")
    assert "Nothing here waits" in (await team.whispered(thread, "!nudge")).text
    await waiting(team, "go", thread)
    assert "nobody else to notify" in (await team.whispered(thread, "!nudge", by=team.sam)).text
    await team.chat.say(team.dana, thread, "!nudge")
    assert (await team.sees(thread, "dana asks you to look: this waits for approval")).pinged == {team.sam}
    assert "were nudged" in (await team.whispered(thread, "!nudge")).text
    await team.card(thread)


async def test_the_teams_budget_warns_the_admins_once_then_pauses_everybody_until_an_admin_adds(team):
    await team.start(price=PRICE, team_budget=10)
    await team.turn("one", Reply("Spent.", input_tokens=7000))
    await team.turn("two", Reply("Spent.", input_tokens=1000), by=team.sam)
    warning = await team.sees(None, "The team has spent $8.00 of today's $10.00")
    assert warning.place == team.chat.direct(team.ada)
    await team.restart()
    await team.turn("three", Reply("Spent.", input_tokens=1000))
    await team.turn("four", Reply("Spent.", input_tokens=1000))
    await team.sees(warning.place, "Requests now pause")
    assert len(team.chat.shown(warning.place)) == 2

    thread = await team.ask("five", by=team.sam)
    pause = await team.sees(thread, "the team has spent $10.00 of today's $10.00", button="Add $1.00")
    assert "Only an admin" in (await team.chat.click(team.dana, pause, "Add $1.00")).text
    assert "team budget is used up" in (await team.chat.slash(team.ada, team.channel, "inbox")).text
    team.model.script(Reply("Allowed.", input_tokens=10))
    await team.chat.click(team.ada, pause, "Add $1.00")
    await team.sees(thread, "Allowed.")
    await team.sees(await team.ask("six"), "the team has spent $10.01")


@pytest.mark.only_on("slack")
async def test_admins_that_are_a_group_are_warned_in_a_thread_and_not_in_somebodys_direct_message(team):
    leads = team.chat.group("leads", [team.ada])
    await team.start(price=PRICE, team_budget=1, admins=[leads])
    direct = await team.turn("one", Reply("Spent.", input_tokens=900), place=team.chat.direct(team.dana))
    thread = await team.turn("two", Reply("Spent.", input_tokens=1))
    assert (await team.sees(thread, "The team has spent $0.90")).pinged & {leads, team.ada}
    assert not any("The team has spent" in text for text in team.texts(direct))
