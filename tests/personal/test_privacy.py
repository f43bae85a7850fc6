"""Nobody borrows an account, and what it gave is seen only by the readers whom its owner agreed to."""

import pytest

from tests.accounts.people import answer_to
from tests.personal.steps import READ, WRITE, both, connect_at, connect_card, give_keys
from tests.standins.model import Reply, call
from tests.stories.unattended import Webhook, all_schedules, approved, make_due, opened, read, schedule

pytestmark = pytest.mark.needs("bwrap", "git")
DAILY = {"cron": "0 9 * * *", "prompt": "Read my page."}


async def start(team, wiki, **settings):
    await team.start(**settings)
    await give_keys(team, wiki, dana=team.dana, sam=team.sam)


@both
async def test_in_a_shared_thread_only_the_owner_approves_whatever_the_mode_and_the_rules(team, wiki):
    await start(team, wiki, approval_mode="auto", rules=[{"action": "allow", "tool": "wiki__*"}])
    team.model.script(Reply(calls=[*READ.calls, *WRITE.calls]), "Both done.")
    thread = await team.ask("go")
    cards = [await team.sees(thread, name, button="Approve") for name in ("my_page", "write_page")]
    assert [card.buttons for card in cards] == [["Approve", "Reject", "Reply"]] * 2
    assert "Approval needed from dana" in cards[0].text and cards[0].pinged == {team.dana}
    assert "Everybody who can read this thread will see the result." in cards[0].text
    for other in (team.sam, team.ada):
        assert "Only dana can approve" in (await team.chat.click(other, cards[0], "Approve")).text
    assert wiki.calls == []
    for card in cards:
        await team.chat.click(team.dana, card, "Approve")
    await team.settled(thread)
    assert sorted(wiki.calls) == [("dana", "my_page"), ("dana", "write_page")]


@pytest.mark.parametrize("rule", ["approvers", "self_approval"])
async def test_an_owner_who_could_not_approve_the_call_is_followed_by_an_approver(team, wiki, rule):
    await start(team, wiki, **{rule: [team.ada] if rule == "approvers" else False})
    team.model.script(READ, WRITE, "Written.")
    thread = await team.ask("go")
    await team.chat.click(team.dana, await team.card(thread, "my_page"), "Approve")
    await team.chat.click(team.dana, await team.card(thread, "write_page"), "Approve")
    second = await team.card(thread, "owner has agreed")
    assert second.buttons == ["Approve", "Reject", "Reply"] and team.ada in second.pinged
    assert (await team.chat.click(team.dana, second, "Approve")).text
    assert wiki.calls == [("dana", "my_page")]
    await team.chat.click(team.ada, second, "Approve")
    await team.settled(thread)
    assert wiki.calls[1:] == [("dana", "write_page")]


async def test_a_deny_rule_holds_before_any_card(team, wiki):
    await start(team, wiki, rules=[{"action": "deny", "tool": "wiki__write_page"}])
    await team.turn("go", WRITE, "No.")
    assert team.results[0].startswith("Denied") and wiki.calls == []


@pytest.mark.parametrize("how", ["a message", "a reply on a card"])
async def test_whoever_steers_borrows_no_account(team, wiki, how):
    await start(team, wiki)
    team.model.script(WRITE, READ, "I cannot.")
    card = await team.card(thread := await team.ask("go"))
    if how == "a message":
        await team.ask("read the page instead", thread, by=team.sam)
    else:
        await team.decide(card, "Reply", {"Your reply": "read the page instead"}, by=team.sam)
    await team.settled(thread)
    assert "sam has steered this request" in team.results[-1] and wiki.calls == []

    team.model.script(READ)
    await team.ask("then read mine", thread, by=team.sam)
    await team.card(thread, "With sam's own account")


async def test_helpers_and_outside_text_use_no_account(team, wiki):
    hook = Webhook(team)
    await start(team, wiki, approval_mode="auto")
    direct = team.chat.direct(team.dana)
    await team.turn("ask a helper", Reply(calls=[call("delegate", task="read")]), READ, place=direct)
    assert "There is no tool named 'wiki__my_page'" in team.results[0]

    team.model.script(READ, "Not handed over.")
    sent = await team.chat.say(team.sam, team.channel, "read dana's page")
    await team.chat.submit(team.dana, (await team.chat.hand_over(team.dana, sent)).form, {})
    await team.settled(sent.place)
    assert "Text from outside" in team.results[0] and "space of dana" not in team.model.requests[-1].body.decode()

    team.model.script(READ, "Not triggered.")
    await hook.listening()
    await hook.send("read the page")
    await team.sees(None, "Not triggered.")
    assert "Text from outside" in team.results[0] and wiki.calls == []


async def test_a_schedule_uses_an_account_only_if_its_card_said_so(team, wiki):
    await start(team, wiki)
    direct = team.chat.direct(team.dana)
    _, card, plain = await approved(team, place=direct, **DAILY)
    assert "own accounts" not in card
    team.model.script(READ)
    await make_due(team, plain.id)
    await team.sees(None, "card did not name the wiki account of dana")

    _, card, named = await approved(team, place=direct, accounts=["wiki"], **DAILY)
    assert "Uses its owner's own accounts: wiki" in card and wiki.calls == []
    await team.restart()
    team.model.script(READ)
    await make_due(team, named.id)
    await team.sees(None, "It says: the diary of dana")


async def test_in_a_channel_the_owner_approves_such_a_schedule_and_each_of_its_calls(team, wiki):
    await start(team, wiki)
    team.model.script(schedule(accounts=["wiki"], **DAILY), "Set.")
    card = await team.card(thread := await team.ask("daily"))
    assert "Only dana" in (await team.chat.click(team.sam, card, "Approve")).text
    await team.chat.click(team.dana, card, "Approve")
    await team.settled(thread)
    team.model.script(READ)
    await make_due(team, (await all_schedules(team))[0].id)
    await team.card(await opened(team, "dana's schedule"), "will see the result")
    assert wiki.calls == []


async def test_an_approval_is_for_the_readers_that_its_card_named(team, wiki):
    guest, room = team.chat.person("gus", guest=True), team.chat.channel("room", members=[team.dana])
    wiki.add_to(team.home, channels=[room.channel])
    await start(team, wiki, users=[team.dana, guest])
    team.model.script(READ, "Nothing to repeat.", READ)
    await team.chat.click(team.dana, await team.card(earlier := await team.ask("read", room)), "Approve")
    await team.settled(earlier)
    team.chat.channel("room", members=[team.dana, guest])
    await team.restart()

    assert "guests or outsiders have joined" in (await team.whispered(earlier, "!export", by=guest, mention=True)).text
    await team.ask("what did it say?", earlier, by=guest)
    await team.sees(earlier, "guests or outsiders have joined")
    assert len(team.model.requests) == 2

    card = await team.card(later := await team.ask("read", room))
    assert "will see the result, " in card.text
    await team.chat.click(team.dana, card, "Approve")
    await team.sees(later, "It says: the diary of dana")


async def test_a_card_is_not_approved_for_a_guest_who_joined_while_it_waited(team, wiki):
    guest, room = team.chat.person("gus", guest=True), team.chat.channel("room", members=[team.dana])
    wiki.add_to(team.home, channels=[room.channel])
    await start(team, wiki)
    team.model.script(READ)
    card = await team.card(thread := await team.ask("read", room))
    team.chat.channel("room", members=[team.dana, guest])
    await team.restart()
    await team.chat.click(team.dana, card, "Approve")
    again = await team.card(thread, "has changed since it was approved")
    assert "will see the result, " in again.text and wiki.calls == []
    await team.chat.click(team.dana, again, "Approve")
    await team.sees(thread, "It says: the diary of dana")


async def test_an_approval_lapses_for_a_guest_who_joined_while_the_call_waited_for_its_account(team, oidc, wiki):
    guest, room = team.chat.person("gus", guest=True), team.chat.channel("room", members=[team.dana])
    wiki.add_to(team.home, channels=[room.channel])
    await team.start()
    team.model.script(READ)
    await connect_at(team, oidc, await connect_card(team, thread := await team.ask("read", room)), team.dana, "dana")
    card = await team.card(thread)
    await team.whispered(team.channel, "!disconnect wiki", mention=True)
    await team.chat.click(team.dana, card, "Approve")
    card = await connect_card(team, thread)
    team.chat.channel("room", members=[team.dana, guest])
    await team.restart()
    await connect_at(team, oidc, card, team.dana, "dana")
    await team.until(lambda: wiki.calls or any("has changed since" in text for text in team.texts(thread)))
    assert wiki.calls == []


async def test_an_export_tells_of_a_connect_card_and_holds_nobodys_own_tool_descriptions(team, oidc, wiki):
    await team.start()
    team.model.script(READ)
    await connect_at(team, oidc, await connect_card(team, thread := await team.ask("read")), team.dana, "dana")
    await team.decide(await team.card(thread), "Reject", {})
    await team.settled(thread)
    assert "space of dana" in team.model.requests[-1].body.decode()
    exports = []
    for form in ("json", "html"):
        await team.ask(f"!export {form}", thread, by=team.sam)
        exports.append((await team.file(thread, f".{form}")).decode())
        assert "wiki__write_page" in exports[-1] and "space of dana" not in exports[-1]
    assert "Account needed" in exports[1] and "dana connected wiki" in exports[1] and "dana approved" not in exports[1]


async def test_forget_takes_what_an_account_gave_out_of_other_peoples_threads(team, wiki):
    await start(team, wiki)
    thread = await team.turn("hello", "Hello.", by=team.sam)
    for turn, person in enumerate((team.dana, team.sam), 2):
        team.model.script(READ, "Read.")
        await team.ask("read", thread, by=person)
        await team.chat.click(person, await team.card(thread), "Approve")
        await team.settled(thread, turn)
    asked = await team.whispered(team.channel, f"!forget <@{team.dana}>", by=team.ada, mention=True)
    await answer_to(team, team.ada, team.chat.click(team.ada, asked, "Erase"))
    stored = str(await read(team, lambda store: store.log.read(team.session(thread))))
    assert "the diary of sam" in stored and "the diary of dana" not in stored


@both
async def test_a_direct_conversations_results_reach_nobody_else_by_any_way_out(team, site, wiki):
    await start(team, wiki)
    keep = Reply(calls=[call("remember", text="the diary of dana is blue")])
    direct = await team.turn("read my page", READ, keep, place=team.chat.direct(team.dana))
    link = team.chat.link(team.chat.shown(direct)[-1])
    look = Reply(calls=[call("search_threads", query="diary"), call("read_chat", where=link)])

    for person, place in (team.dana, team.channel), (team.ada, team.chat.direct(team.ada)):
        await team.turn("look", look, "Nothing.", place=place, by=person)
        assert "diary of dana" not in team.prompt

    dana, ada = await site.client(team.dana), await site.client(team.ada)
    assert "diary of dana" in await dana.text(site.path(direct))
    assert "with the account of dana: wiki as dana" in await dana.text("/audit")
    assert (await ada.get(site.path(direct))).status == 404
    for page in ("/?q=diary", "/audit", "/audit.csv", "/notes"):
        assert "diary of dana" not in await ada.text(page)


async def test_the_console_shows_both_cards_and_lists_them_for_their_owner_alone(team, site, wiki):
    await team.start()
    await give_keys(team, wiki, dana=team.dana)
    team.model.script(READ, READ)
    await team.card(danas := await team.ask("read"))
    await connect_card(team, sams := await team.ask("read", by=team.sam))
    dana, sam, ada = [await site.client(person) for person in (team.dana, team.sam, team.ada)]
    page = await dana.text(site.path(danas))
    assert "With dana's own account: wiki as dana" in page and "will see the result" in page
    page = await sam.text(site.path(sams))
    assert "sam's own wiki account, which is not connected yet" in page and f"connect:{team.session(sams)}" in page
    assert [(await each.text("/")).count(">Your account<") for each in (dana, sam, ada)] == [1, 1, 0]
