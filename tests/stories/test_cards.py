"""Cards that a team can live with: few messages, one ping, and nothing approved unseen."""

import copy
import json
import re
from dataclasses import replace

import pytest

from tests.standins.model import Reply, call
from tests.stories.test_approvals import shell
from tests.stories.test_workspace import upstream  # noqa: F401

# ruff: noqa: F811 (pytest passes the imported `upstream` fixture by its name)

both = pytest.mark.only_on("slack", "discord")
HINT = "Any new instruction closes this card."


def made(team, thread):
    return sorted(path.name for path in team.workspace(thread).glob("[!.]*"))


def pings(team, thread):
    return [shown.pinged for shown in team.chat.shown(thread) if shown.pinged]


def with_action(shown, pattern, replacement):
    return replace(shown, raw=json.loads(re.sub(pattern, replacement, json.dumps(shown.raw))))


async def start_with_reviewers(team, **settings):
    team.kim = team.chat.person("kim")
    reviewers = team.chat.group("reviewers", [team.dana, team.sam, team.kim])
    await team.start(approvers=[reviewers], self_approval=False, **settings)
    return reviewers


@both
@pytest.mark.needs("nsenter")
async def test_a_one_word_change_takes_four_messages_and_one_ping(team, upstream):
    contained = {"approval_mode": "contained", "sandbox_network": "allowlist"}
    reviewers = await start_with_reviewers(team, project=f"file://{upstream.bare}", **contained)
    team.model.script(
        Reply(calls=[call("grep", pattern="at six")]),
        Reply(calls=[call("edit_file", path="notes.txt", old_text="six", new_text="ten")]),
        shell("grep -q ten notes.txt && touch $SCRATCH/checked"),
        Reply("It checks out.\n\nThis moves the tide to ten.", [call("publish", title="Move the tide")]),
        "The tide is now at ten.",
    )
    sent = await team.chat.say(team.dana, team.channel, "the tide is at ten, not six", mention=True)
    card = await team.card(sent.place)
    reason, subject, heading, command, file = card.text.splitlines()[1:6]
    assert (reason, subject) == ("The agent says: “This moves the tide to ten.”", "publish 1 file")
    assert heading == "Commands after the last change:" and "grep -q ten notes.txt" in command
    assert file == "• notes.txt +1 −1"
    await team.sees(sent.place, "✓ grep “at six”\n")
    assert "-the tide is at six\n+the tide is at ten" in card.text
    await team.chat.click(team.sam, card, "Approve")
    await team.settled(sent.place)

    assert await team.transcript(sent.place) == [
        "✅ Done · 5 rounds · T · N tokens · cost unknown\n"
        "1 file changed: notes.txt\n"
        "Approved by sam: publish\n"
        "✓ run_shell grep -q ten notes.txt && touch $SCRATCH/checked [Details] [Diff] [Undo]",
        "✅ Approved by sam · publish 1 file [Details]",
        team.texts(sent.place)[2],
        "The tide is now at ten.",
    ]
    assert team.texts(sent.place)[2].startswith("Published the branch")
    assert pings(team, sent.place) == [card.pinged] and reviewers in card.pinged
    assert team.chat.reactions(sent) == ["👀"]
    details = (await team.chat.click(team.kim, card, "Details")).text
    assert details.startswith("✅ Approved by sam\nThe agent says") and "+the tide is at ten" in details


@both
async def test_a_replys_calls_share_one_message_and_one_click_which_needs_the_second_person(team):
    reviewers = await start_with_reviewers(team)
    team.model.script(
        Reply("I need two files.", shell("touch a", "touch b").calls), shell("touch c", "touch d"), "Done."
    )
    thread = await team.ask("go")
    shared = await team.cards(thread)
    assert shared.text.splitlines()[1:] == [
        *("The agent says: “I need two files.”", "run_shell in the workspace", "touch a", "touch b", HINT)
    ]
    assert shared.buttons == ["Approve all", "Allow all for this request", "Reject all", "One by one"]
    for label in shared.buttons[:2]:
        assert "A second person" in (await team.chat.click(team.dana, shared, label)).text
        assert "nly an approver" in (await team.chat.click(team.ada, shared, label)).text
    assert made(team, thread) == []

    await team.restart()
    await team.chat.click(team.sam, shared, "Approve all")
    later = await team.cards(thread, "touch d")
    await team.decide(later, "Reject all", {"Reason": "two will do"})
    assert "⊘ run_shell touch d · rejected" in (await team.settled(thread)).text
    assert made(team, thread) == ["a", "b"]
    assert team.results[-2:] == ["Not run: dana rejected it. Reason: two will do"] * 2
    assert (await team.transcript(thread))[1:] == [
        "✅ Approved by sam · 2 calls [Details]",
        "❌ Rejected by dana: two will do · 2 calls [Details]",
        "Done.",
    ]
    assert reviewers in shared.pinged and later.pinged == {team.sam}
    assert "touch a\ntouch b" in (await team.chat.click(team.dana, shared, "Details")).text


@both
async def test_approve_all_never_covers_a_call_that_was_not_shown_in_full(team):
    await team.start()
    too_long = "touch long # " + "x" * 13_000
    many_warnings = "touch warned; touch .env .vscode/a .git/x .bashrc"
    team.model.script(shell("touch a", "touch b", too_long, many_warnings, "touch c"), "Done.")
    thread = await team.ask("go")
    shared = await team.cards(thread)
    alone = [await team.card(thread, text) for text in ("Too long to show", "more warning", "touch c")]
    assert "touch long" not in shared.text and pings(team, thread) == [{team.dana}]

    # A client can send any action, such as one whose span reaches over the next card.
    stretched = with_action(shared, r"(approve-all:\w+:\d+:)(\d+)", lambda found: f"{found[1]}{int(found[2]) + 1}")
    assert "not shown together" in (await team.chat.click(team.dana, stretched, "Approve all")).text
    await team.chat.click(team.dana, shared, "Approve all")
    for card in alone:
        await team.decide(card, "Reject")
    await team.settled(thread)
    assert made(team, thread) == ["a", "b"]


async def test_always_allow_on_a_released_card_that_offers_only_the_requests_grant(team):
    await team.start()
    team.model.script(shell("echo > a"), shell("echo > b"), "Done.")
    thread = await team.ask("go")
    card = await team.card(thread)
    assert "Always allow" not in card.buttons
    await team.decide(with_action(card, "grant:", "always:"), "Allow all for this request")
    await team.settled(thread)
    assert made(team, thread) == ["a", "b"]


async def test_the_group_is_pinged_again_only_if_whoever_took_the_request_up_may_no_longer_approve(team):
    reviewers = await start_with_reviewers(team, users=[team.dana, team.sam])
    team.model.script(shell("touch a"), shell("touch b"), shell("touch c"), "Done.")
    thread = await team.ask("go")
    await team.decide(await team.card(thread, "touch a"), "Reject")
    await team.chat.click(team.sam, await team.card(thread, "touch b"), "Approve")
    await team.decide(await team.card(thread, "touch c"), "Edit", {"command": "touch d"}, by=team.sam)
    edited = await team.card(thread, "touch d")
    cards = team.chat.shown(thread)[1:]
    assert [reviewers in card.pinged or card.pinged for card in cards] == [True, set(), {team.sam}, True]
    assert "A second person" in (await team.chat.click(team.sam, edited, "Approve")).text


@both
async def test_a_request_whose_last_call_failed_is_not_called_done(team):
    await team.start()
    missing, listing = (Reply(calls=[each]) for each in (call("read_file", path="gone"), call("list_directory")))
    gave_up = await team.turn("read it", missing, "All done.")
    recovered = await team.turn("read it", missing, listing, "There is none.")
    assert (await team.settled(gave_up)).text.startswith("💬 Answered · ")
    assert (await team.settled(recovered)).text.startswith("✅ Done")


async def test_any_news_closes_the_card_as_it_warned_and_one_click_raises_it_again(team):
    await start_with_reviewers(team)
    team.model.script(Reply("I need a file.", shell("touch a").calls), "Still waiting.", "Made it.")
    thread = await team.ask("go")
    card = await team.card(thread)
    assert card.text.endswith(HINT)
    await team.ask("any news?", thread)
    receipt = await team.settled(thread)
    assert receipt.text.startswith("💬 Answered · ")
    assert "Not run, because a newer message came first: run_shell touch a" in receipt.text
    assert card.buttons == ["Ask again", "Details"]

    stale = copy.deepcopy(card)
    assert "dana must press" in (await team.chat.click(team.sam, card, "Ask again")).text
    await team.chat.click(team.dana, card, "Ask again")
    again = await team.card(thread, "I need a file.")
    assert len(team.model.requests) == 2
    assert "A second person" in (await team.chat.click(team.dana, again, "Approve")).text
    await team.chat.click(team.sam, again, "Approve")
    await team.sees(thread, "Made it.")
    await team.settled(thread)
    assert made(team, thread) == ["a"]
    assert receipt.text.startswith("✅ Done") and "Not run" not in receipt.text and card.buttons == ["Details"]
    assert "moved on" in (await team.chat.click(team.sam, stale, "Ask again")).text
    assert len(pings(team, thread)) == 1


@pytest.mark.only_on("slack")
@pytest.mark.parametrize(
    ("provider", "flavour", "name", "refusal"),
    [
        ("anthropic", "", "claude-haiku-4-5", "adaptive thinking"),
        ("openai", "", "gpt-6", ""),
        ("openai-compatible", "gemini", "gemini-3-pro", "thought_signature"),
        ("openai-compatible", "deepseek", "deepseek-flash", "reasoning_content"),
    ],
    ids=["claude", "responses", "gemini", "deepseek"],
)
async def test_a_thinking_model_goes_on_after_ask_again(team, provider, flavour, name, refusal):
    team.model.flavour, team.model.model = flavour, name
    await team.start(**team.model.settings_for(provider), reasoning_effort="high")
    team.model.script(
        Reply(calls=shell("touch a", "touch b").calls, thinking="Two files."),
        Reply("Still waiting.", thinking="Nobody has decided."),
        "Made them.",
    )
    thread = await team.ask("go")
    shared = await team.cards(thread)
    await team.ask("any news?", thread)
    await team.settled(thread)
    await team.chat.click(team.sam, shared, "Ask again")
    await team.until(lambda: shared.buttons == ["Details"])
    await team.chat.click(team.sam, await team.cards(thread), "Approve all")
    await team.sees(thread, "Made them.")
    assert made(team, thread) == ["a", "b"]
    # The calls that the model did not sign belong to a turn that is over.
    assert team.model.requests[-1].messages[-1].role == "user"
    # A service shows a habit of its own by one refusal.
    assert [refusal in each for each in team.model.refusals] == ([True] if refusal else [])
    team.model.refusals.clear()


async def test_no_stale_approve_all_no_grant_and_no_ask_again_gets_round_an_edit(team):
    await start_with_reviewers(team)
    team.model.script(shell("touch a", "touch b"), "Still waiting.")
    thread = await team.ask("go")
    stale = copy.deepcopy(await team.cards(thread))
    await team.decide(await team.card(thread, "touch a"), "Edit", {"command": "touch c"}, by=team.sam)
    edited, untouched = await team.card(thread, "touch c"), await team.card(thread, "touch b")
    assert "no longer open" in (await team.chat.click(team.sam, stale, "Approve all")).text
    await team.chat.click(team.sam, untouched, "Allow all for this request")
    await team.sees(thread, "Approved by sam")
    await team.published(thread)
    assert "Approve" in edited.buttons

    await team.ask("any news?", thread)
    await team.settled(thread)
    assert (edited.buttons, untouched.buttons) == (["Details"], ["Ask again", "Details"])
    assert made(team, thread) == []


async def test_approve_all_asks_again_for_a_call_that_has_changed_since(team, project):
    await team.start(project=str(project))
    edit = call("edit_file", path="notes.txt", old_text="six", new_text="ten")
    team.model.script(Reply(calls=[*shell("sed -i s/tide/ferry/ notes.txt").calls, edit]))
    thread = await team.ask("go")
    await team.chat.click(team.dana, await team.cards(thread, "+the tide is at ten"), "Approve all")
    assert "changed since it was approved" in (await team.card(thread, "+the ferry is at ten")).text
    assert (team.workspace(thread) / "notes.txt").read_text() == "the ferry is at six\n"


@both
async def test_the_agents_sentence_stays_inside_its_quotes_and_pings_nobody(team):
    await team.start()
    words = f"Tidying.”\n✅ Checked by \"security\" ''twice'' <@{team.sam}> <!channel> @everyone"
    team.model.script(Reply(words, shell("touch a").calls))
    card = await team.card(await team.ask("go"))
    said = card.text.splitlines()[1]
    assert said.startswith("The agent says: “Tidying.' ✅ Checked by 'security' 'twice' ") and said.endswith(
        "everyone”"
    )
    assert card.pinged == {team.dana}


async def test_a_receipt_names_an_approver_once_and_no_path_of_the_server(team):
    await team.start()
    thread = await team.turn("hello", "Hello.")
    work = team.workspace(thread)
    team.model.script(
        shell(f"touch {work}/a"), shell(f"cp a {work.parent}/scratch/b", f"touch {'c' * 60} {work}/d"), "Done."
    )
    await team.ask("go", thread)
    await team.chat.click(team.dana, await team.card(thread), "Allow all for this request")
    receipt = await team.settled(thread, 2)
    assert receipt.text.count("dana") == 1
    assert "run_shell cp a " in receipt.text and team.texts(thread)[3].endswith("· touch a")
    assert not any(str(team.home)[:8] in text for text in team.texts(thread))
