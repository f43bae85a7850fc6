"""Grants, roles, a second person and budgets."""

import json

import pytest

from tests.standins.model import Reply, call
from tests.stories.test_approvals import shell
from threadhand.errors import UsageProblem
from threadhand.reports.ledger import audit

PRICE = {"input": 1000, "output": 0}


async def always(team, card, scope, *, by=None):
    form = (await team.chat.click(by or team.dana, card, "Always allow")).form
    ((field, options),) = form.options.items()
    await team.chat.submit(by or team.dana, form, {field: next(option for option in options if scope in option)})
    return options


async def test_one_click_covers_a_request_and_no_more(team):
    await team.start()
    write = Reply(calls=[call("write_file", path="c", content="x")])
    team.model.script(shell("touch a", "touch b"), write, shell("mkdir d"), "Done.", shell("touch e"))
    thread = await team.ask("go")
    await team.chat.click(team.dana, await team.cards(thread), "Allow all for this request")
    assert "Approved by dana: run_shell ×3, write_file" in (await team.settled(thread)).text
    assert sorted(path.name for path in team.workspace(thread).glob("[!.]*")) == ["a", "b", "c", "d"]
    await team.ask("more", thread)
    await team.card(thread, "touch e")


async def test_a_threads_grant_is_exact_listed_and_revocable(team):
    await team.start()
    team.model.script(shell("git tag one"), shell("git tag two"), shell("git branch b"), "Done.")
    thread = await team.ask("go")
    options = await always(team, await team.card(thread), "in this thread")
    assert options == ["git tag, in this thread"]
    await team.decide(await team.card(thread, "git branch b"), "Reject")
    await team.settled(thread)

    status = await team.whispered(thread, "!status")
    assert "allow git tag in this thread, by dana" in status.text
    await team.chat.pick(team.dana, status, list(status.pickers[0]))
    await team.sees(thread, "dana revoked")
    team.model.script(shell("git tag three"))
    await team.ask("more", thread)
    await team.card(thread, "git tag three")


async def test_an_admins_grant_covers_the_channel_alone(team):
    elsewhere = team.chat.channel("other")
    await team.start()
    team.model.script(shell("git tag a"), "Done.")
    thread = await team.ask("go")
    await always(team, await team.card(thread), "in this channel", by=team.ada)
    await team.settled(thread)
    await team.restart()
    await team.turn("go", shell("git tag b"), "Done.")
    team.model.script(shell("git tag c"))
    await team.card(await team.ask("go", elsewhere), "git tag c")


async def test_roles_are_checked_at_each_click(team):
    leads = team.chat.group("leads", [team.sam])
    eve = team.chat.person("eve")
    await team.start(approvers=[leads])
    team.model.script(shell("touch a"), "Done.")
    thread = await team.ask("go")
    card = await team.card(thread)
    assert card.pinged & {leads, team.sam}
    assert "do not have access" in (await team.chat.click(eve, card, "Reject")).text
    assert "Only an approver" in (await team.chat.click(team.dana, card, "Approve")).text

    form = (await team.chat.click(team.sam, card, "Edit")).form
    team.chat.group("leads", [eve])
    assert "Only an approver" in (await team.chat.submit(team.sam, form, {"command": "touch b"})).text
    await team.chat.click(eve, card, "Approve")
    await team.settled(thread)
    assert (team.workspace(thread) / "a").exists()


async def test_a_second_person_is_neither_a_requester_nor_the_editor(team):
    kim = team.chat.person("kim")
    await team.start(self_approval=False, users=[team.dana, team.sam, kim])
    team.model.script(shell("touch a"), shell("touch b"), "Done.")
    thread = await team.ask("go")
    first = await team.card(thread, "touch a")
    assert first.pinged == {team.sam, kim, team.ada}
    await team.ask("b instead", thread, by=team.ada)
    card = await team.card(thread, "touch b")
    for person, label in [(team.dana, label) for label in card.buttons[:3]] + [(team.ada, "Approve")]:
        assert "A second person" in (await team.chat.click(person, card, label)).text
    assert "A second person" in (await team.whispered(thread, "!mode auto", by=team.ada)).text

    await team.decide(card, "Edit", {"command": "touch c"}, by=team.sam)
    edited = await team.card(thread, "Edited by sam, so somebody else must approve it.\ntouch c")
    assert "edited this call" in (await team.chat.click(team.sam, edited, "Approve")).text
    await team.chat.click(kim, edited, "Approve")
    await team.settled(thread)
    assert [path.name for path in team.workspace(thread).glob("[!.]*")] == ["c"]

    async def check_audit(store):
        last = [json.loads(line) async for line in audit(store.ledger)][-1]
        assert [last[key] for key in ("asker_name", "decider_name", "arguments", "final_arguments", "outcome")] == [
            *("dana", "kim", '{"command": "touch b"}', '{"command": "touch c"}', "ok")
        ]
        return True

    await team.stored(check_audit)


async def test_only_an_admin_loosens_the_mode(team):
    await team.start()
    thread = await team.turn("hi", "Hi.")
    assert "Only an admin" in (await team.whispered(thread, "!mode auto")).text
    await team.chat.say(team.ada, thread, "!mode AUTO")
    await team.sees(thread, "ada set the mode to auto")
    await team.turn("go", shell("touch a"), "Done.", place=thread)
    await team.chat.say(team.dana, thread, "!mode manual")
    team.model.script(shell("touch b"))
    await team.ask("go", thread)
    await team.card(thread, "touch b")


@pytest.mark.parametrize("budget", ["thread_budget", "daily_budget"])
async def test_a_budget_pauses_before_a_round_and_an_approver_extends_it(team, budget):
    await team.start(price=PRICE, approvers=[team.sam], **{budget: 1.5})
    costly = [Reply(calls=[call("list_directory", glob=f"{n}")], input_tokens=1000) for n in range(2)]
    team.model.script(*costly, Reply("Done.", input_tokens=250))
    thread = await team.ask("go")
    pause = await team.sees(thread, "has spent $2.00", button="Add $1.50")
    assert len(team.model.requests) == 2
    assert "Only an approver" in (await team.chat.click(team.dana, pause, "Add $1.50")).text
    await team.chat.click(team.sam, pause, "Add $1.50")
    assert "$2.25" in (await team.sees(thread, "✅ Done")).text
    assert "cost $2.25" in (await team.chat.slash(team.dana, team.channel, "usage")).text
    assert "cost $0.00" in (await team.chat.slash(team.sam, team.channel, "usage")).text


async def test_a_budget_without_a_price_is_a_settings_error(team):
    await team.start()
    team.configure(thread_budget=5)
    answer = await team.chat.slash(team.ada, team.channel, "reload")
    assert answer.text.startswith("Nothing has changed. A budget is set, but the price of stand-in is unknown.")
    await team.kill()
    with pytest.raises(UsageProblem, match="price of stand-in is unknown"):
        await team.start()


@pytest.mark.only_on("slack")
async def test_an_extension_lifts_one_persons_budget_alone(team):
    await team.start(price=PRICE, daily_budget=1)
    for person in (team.sam, team.dana):
        await team.turn("spend", Reply("Spent.", input_tokens=5000), by=person)
    thread = await team.ask("more")
    team.model.script(Reply("Cheap.", input_tokens=10))
    await team.chat.click(team.dana, await team.sees(thread, "dana has spent $5.00"), "Add $1.00")
    await team.sees(thread, "Cheap.")
    await team.chat.say(team.sam, thread, "!compact")
    assert "sam has spent" in (await team.sees(thread, "failed:")).text
    await team.ask("me too", thread, by=team.sam)
    await team.sees(thread, "sam has spent $5.00", button="Add $1.00")
    assert len(team.model.requests) == 3


@pytest.mark.only_on("slack")
async def test_a_service_that_reports_no_usage_cannot_run_past_a_budget(team):
    await team.start(price=PRICE, thread_budget=1)
    team.model.script(Reply(calls=[call("get_datetime")], input_tokens=0))
    await team.sees(await team.ask("go"), "this thread has spent", button="Add $1.00")
    assert len(team.model.requests) == 1


async def test_allow_refuses_an_unknown_role_and_whom_it_lets_in_is_pinged(team):
    eve = team.chat.person("eve")
    await team.start(self_approval=False, approvers=[])
    assert "remove is not a role" in (await team.chat.slash(team.ada, team.channel, f"allow <@{eve}> remove")).text
    await team.chat.slash(team.ada, team.channel, f"allow <@{eve}> approver")
    team.model.script(shell("touch a"))
    assert (await team.card(await team.ask("go"))).pinged == {eve}


async def test_a_fresh_start_never_leaves_the_mode_looser(team):
    await team.start(approval_mode="auto")
    place = await team.turn("hello", "Hello.")
    await team.chat.say(team.dana, place, "!mode contained")
    await team.sees(place, "set the mode to contained")
    await team.chat.say(team.dana, place, "!new")
    await team.sees(place, "A fresh start")
    assert "contained mode" in (await team.whispered(place, "!mode")).text


@pytest.mark.only_on("slack")
async def test_a_requester_cannot_extend_their_own_budget_where_a_second_person_is_needed(team):
    await team.start(price=PRICE, thread_budget=1, self_approval=False)
    team.model.script(Reply(calls=[call("get_datetime")], input_tokens=2000), "Done.")
    thread = await team.ask("go")
    pause = await team.sees(thread, "has spent $2.00", button="Add $1.00")
    assert "A second person" in (await team.chat.click(team.dana, pause, "Add $1.00")).text
    assert "A second person" in (await team.whispered(thread, "!continue")).text
    assert len(team.model.requests) == 1
    await team.chat.click(team.sam, pause, "Add $1.00")
    await team.sees(thread, "Done.")
