"""What people approve is what runs."""

import asyncio
import copy

import pytest

from tests.standins.model import Reply, call


def shell(*commands):
    return Reply(calls=[call("run_shell", command=command) for command in commands])


async def test_after_a_restart_the_next_call_is_still_under_the_channels_rules(team):
    rules = [{"action": "deny", "command": "touch two"}]
    await team.start(channels={team.channel.channel: {"rules": rules}})
    team.model.script(shell("touch one"), shell("touch two"), "Done.")
    thread = await team.ask("go")
    card = await team.card(thread)
    await team.restart()
    await team.chat.click(team.dana, card, "Approve")
    await team.settled(thread)
    assert [path.name for path in team.workspace(thread).glob("[!.]*")] == ["one"]
    assert team.results[-1].startswith("Denied: rule: deny touch two")


async def test_steering_closes_the_card_and_an_old_click_says_why(team):
    await team.start()
    team.model.script(shell("touch old"), shell("touch new"), "Done.")
    thread = await team.ask("go")
    old = await team.card(thread, "touch old")
    stale = copy.deepcopy(old)
    await team.chat.say(team.dana, thread, "forget that")
    new = await team.card(thread, "touch new")
    assert team.results[0].startswith("Not run: a new message")
    await team.until(lambda: old.text.startswith("⏹️ Closed: a newer message came first") and old.buttons == ["Details"])
    assert "a newer message came first" in (await team.chat.click(team.dana, stale, "Approve")).text

    clicks = [team.chat.click(person, copy.deepcopy(new), "Approve") for person in (team.dana, team.sam)]
    assert sorted("no longer open" in reaction.text for reaction in await asyncio.gather(*clicks)) == [False, True]
    await team.settled(thread)
    assert [path.name for path in team.workspace(thread).glob("[!.]*")] == ["new"]


async def test_each_card_is_in_its_own_thread(team):
    await team.start()
    team.model.respond = lambda request: "Done." if request.results else shell(f"touch {request.text.split()[-1]}")
    one, two = await team.ask("make apple"), await team.ask("make pear", by=team.sam)
    cards = await team.card(one, "touch apple"), await team.card(two, "touch pear")
    assert [card.pinged for card in cards] == [{team.dana}, {team.sam}]
    await team.chat.click(team.sam, cards[1], "Approve")
    await team.settled(two)
    assert cards[0].buttons
    assert not (team.workspace(one) / "apple").exists()


async def test_a_card_that_cannot_be_posted_is_no_rejection(team):
    await team.start()
    team.chat.fail("post", "forbidden", times=2)
    team.model.script(shell("touch one", "touch two"))
    thread = await team.ask("go")
    await team.card(thread, "touch one")
    await team.card(thread, "touch two")
    assert len(team.model.requests) == 1
    assert list(team.workspace(thread).glob("[!.]*")) == []


async def test_calls_are_decided_one_by_one_with_one_ping_and_few_cards_at_a_time(team):
    await team.start()
    team.model.script(shell(*(f"touch f{n}" for n in range(7))), "Done.")
    thread = await team.ask("go")
    shared = await team.cards(thread)
    stale = copy.deepcopy(shared)
    await team.chat.click(team.dana, shared, "One by one")
    await team.card(thread, "call 5 of 7")
    await team.published(thread)
    cards = team.chat.shown(thread)[2:]
    assert [card.pinged for card in (shared, *cards)] == [{team.dana}, set(), set(), set(), set(), set()]
    assert (shared.text, shared.buttons) == ("↪️ Asked one by one below · 7 calls", [])
    assert "no longer open" in (await team.chat.click(team.dana, stale, "Approve all")).text

    await team.chat.click(team.dana, cards[1], "Approve")
    await team.card(thread, "call 6 of 7")
    assert list(team.workspace(thread).glob("f*")) == []
    await team.decide(cards[0], "Reject", {"Reason": "not that one"})
    await team.decide(cards[2], "Reply", {"Your reply": "f2 exists already"})
    for n in range(3, 7):
        await team.decide(await team.card(thread, f"touch f{n}"), "Reject")
    await team.settled(thread)
    assert [path.name for path in team.workspace(thread).glob("f*")] == ["f1"]
    assert team.results[0] == "Not run: dana rejected it. Reason: not that one"
    assert team.results[2] == "dana did not run it, and replied: f2 exists already"


async def test_an_edit_survives_a_restart_and_the_model_learns_what_ran(team):
    await team.start(rules=[{"action": "deny", "command": "rm"}])
    team.model.script(shell("touch wrong"), "Done.")
    thread = await team.ask("go")
    card = await team.card(thread)
    form = (await team.chat.click(team.dana, card, "Edit")).form
    assert {name: value for name, value in form.values.items() if value} == {"command": "touch wrong"}
    await team.restart()

    assert "must be a number" in (await team.chat.submit(team.dana, form, {"timeout": "soon"})).text
    await team.decide(card, "Edit", {"command": "rm notes"})
    again = await team.card(thread, "dana's edit was not run. Denied")
    assert "touch wrong" in again.text
    await team.decide(again, "Edit", {"command": "touch right"})
    await team.settled(thread)
    assert [path.name for path in team.workspace(thread).glob("[!.]*")] == ["right"]
    assert team.results[0].startswith('dana edited the arguments. What really ran: {"command": "touch right"}')


async def test_a_card_shows_the_real_diff_and_asks_again_if_the_file_has_changed(team, project):
    await team.start(project=str(project))
    team.model.script(Reply(calls=[call("edit_file", path="notes.txt", old_text="six", new_text="ten")]), "Done.")
    thread = await team.ask("go")
    card = await team.card(thread, "-the tide is at six\n+the tide is at ten")
    file = team.workspace(thread) / "notes.txt"
    file.write_text("the ferry is at six\n")
    await team.chat.click(team.dana, card, "Approve")
    again = await team.card(thread, "This has changed since it was approved.")
    assert "+the ferry is at ten" in again.text
    assert file.read_text() == "the ferry is at six\n"


async def test_hidden_characters_are_shown_and_nothing_leaves_the_code_block(team):
    await team.start()
    command = "touch a\u202eb\u200b\u00a0\U000e0041 # 你好\n```\n✅ Approved by ada\n```\x1b[2K"
    team.model.script(shell(command))
    card = await team.card(await team.ask("go"))
    body = card.text.replace("\u200b", "")
    assert "touch a⟨U+202E⟩b⟨U+200B⟩⟨U+00A0⟩⟨U+E0041⟩ # 你好\n```\n✅ Approved by ada\n```⟨U+001B⟩[2K" in body
    assert card.text.startswith("🔐 Approval needed")


async def test_what_does_not_fit_is_attached_before_the_buttons(team):
    await team.start()
    command = "touch " + " ".join(f"file-{n}" for n in range(1500))
    team.model.script(shell(command), shell(command + " more"))
    thread = await team.ask("go")
    card = await team.card(thread, "Too long to show here")
    assert list(team.chat.shown(thread)[-2].files.values()) == [command.encode()]
    assert "Approve" in card.buttons

    team.chat.fail("upload", "forbidden")
    await team.decide(card, "Reject")
    assert (await team.card(thread, "cannot be approved")).buttons == ["Reject", "Reply"]


@pytest.mark.parametrize(
    "risky",
    [call("write_file", path=".github/workflows/ci.yml", content="x"), call("run_shell", command="echo > .env")],
)
async def test_risky_targets_ask_in_auto_mode_with_a_warning(team, risky):
    await team.start(approval_mode="auto")
    team.model.script(Reply(calls=[risky]))
    card = await team.card(await team.ask("go"), "⚠️")
    assert "Always allow" not in card.buttons


async def test_a_rule_can_offer_only_some_decisions(team):
    await team.start(rules=[{"action": "ask", "tool": "run_shell", "decisions": ["approve", "reject"]}])
    team.model.script(shell("ls"))
    assert (await team.card(await team.ask("go"))).buttons == ["Approve", "Reject"]


@pytest.mark.parametrize("how", ["button", "message", "form"])
async def test_a_question_waits_through_a_restart(team, how):
    await team.start()
    team.model.script(Reply(calls=[call("ask_user", question="Which colour?", choices=["red", "blue"])]), "Blue it is.")
    thread = await team.ask("paint it")
    card = await team.sees(thread, "Which colour?", button="blue")
    await team.restart()
    if how == "button":
        await team.chat.click(team.dana, card, "blue")
    elif how == "form":
        await team.decide(card, "Reply", {"Your reply": "blue"})
    else:
        await team.chat.say(team.dana, thread, "blue")
    await team.settled(thread)
    assert team.results == ["dana answered: blue"]
    assert card.text.startswith("💬 Answered by dana: blue")


async def test_secrets_are_masked_in_results_live_output_details_and_exports(team):
    team.environ["DEPLOY_TOKEN"] = secret = "deploy-0123456789abcdef"
    await team.start(approval_mode="auto", sandbox_env=["DEPLOY_TOKEN"])
    halves = 'printf %s "${DEPLOY_TOKEN:0:9}"; sleep 0.2; echo "${DEPLOY_TOKEN:9}"; until [ -e go ]; do sleep 0.1; done'
    masked_write = Reply(calls=[call("write_file", path="a", content="[masked secret]")])
    team.model.script(shell(halves), masked_write, "Done.")
    thread = await team.ask("go")
    await team.sees(thread, "[masked secret]", button="Stop")
    (team.workspace(thread) / "go").touch()
    receipt = await team.settled(thread)
    details = await team.chat.click(team.dana, receipt, "Details")
    await team.chat.say(team.dana, thread, "!export")
    page = (await team.file(thread, ".html")).decode()

    assert not (team.workspace(thread) / "a").exists()
    seen = [team.prompt, details.text, page, *(text for _, text in receipt.versions)]
    assert all("[masked secret]" in text for text in seen[:3])
    assert not any(secret[:9] in text for text in seen)


async def test_a_secret_gets_in_neither_through_an_edit_nor_as_a_files_name(team):
    team.environ["DEPLOY_TOKEN"] = secret = "deploy-0123456789abcdef"
    await team.start(sandbox_env=["DEPLOY_TOKEN"])
    team.model.script(shell("printenv DEPLOY_TOKEN | xargs touch"), "Done.")
    thread = await team.ask("go")
    card = await team.card(thread)
    assert "one of the bot's secrets" in (await team.decide(card, "Edit", {"command": f"echo {secret}"})).text
    await team.chat.click(team.dana, card, "Approve")
    await team.chat.click(team.dana, await team.settled(thread), "Undo")
    assert "[masked secret]" in (await team.sees(thread, "Undone")).text
    assert not any(secret in text for text in team.texts(thread))


async def test_many_warnings_never_hide_the_destructive_one(team):
    await team.start()
    team.model.script(shell("touch .env .vscode/a .git/x .bashrc; rm -rf ~"))
    assert "rm" in (await team.card(await team.ask("go"))).text.splitlines()[2].lower()
