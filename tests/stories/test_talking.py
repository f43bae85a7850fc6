"""Talking to the bot while it works or waits."""

import asyncio
import copy
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.standins.chat import Place
from tests.standins.model import Reply, call
from tests.stories.test_approvals import shell
from tests.stories.test_mcp import connect
from tests.tools.mcp.servers import lab_entry
from threadhand.chat.incoming.catch_up.reader import CatchUp
from threadhand.session.redaction import DELETED

both = pytest.mark.only_on("slack", "discord")


def keep(answer):
    return Reply(calls=[call("keep_waiting", answer=answer)])


def follow_link(team, message):
    """The bot's messages in the thread that the message's one link opens."""
    (url,) = set(re.findall(r"https://[\w./@?=&-]+", str(message.raw)))
    if slack := re.fullmatch(r"https://acme\.slack\.com/archives/(\w+)/p(\d+)(\d{6})", url):
        return team.chat.shown(Place(slack[1], f"{slack[2]}.{slack[3]}"))
    server, thread = re.fullmatch(r"https://discord\.com/channels/(\d+)/(\d+)", url).groups()
    opened = team.chat.world.channels[thread]
    assert opened["guild_id"] == server
    return team.chat.shown(Place(opened["parent_id"], thread))


async def at_a_card(team, command="echo ran >> log", **settings):
    await team.start(**settings)
    team.model.script(shell(command))
    thread = await team.ask("go")
    return thread, await team.card(thread, command)


@both
async def test_questions_leave_the_card_open_through_a_kill(team):
    thread, card = await at_a_card(team, approvers=[team.ada])
    before = copy.deepcopy(card)
    assert "keep_waiting" not in team.model.requests[-1].tools
    for question, answer in (("any news?", "It waits for Ada."), ("thanks!", "You are welcome.")):
        team.model.script(keep(answer))
        await team.chat.say(team.dana, thread, question)
        assert not (await team.sees(thread, answer)).pinged
    await team.published(thread)
    assert (card.text, card.buttons) == (before.text, before.buttons)
    assert len([shown for shown in team.chat.shown(thread) if shown.pinged]) == 1

    await team.restart()
    inbox = await team.whispered(team.channel, "!inbox", by=team.ada, mention=True)
    assert "echo ran" in inbox.text
    (found,) = [shown for shown in follow_link(team, inbox) if "Approve" in shown.buttons]
    assert found.id == before.id
    team.model.script("Done.")
    await team.chat.click(team.ada, found, "Approve")
    assert (await team.settled(thread)).text.startswith("✅ Done")
    assert (team.workspace(thread) / "log").read_text() == "ran\n"
    assert "any news?" in team.prompt and "It waits for Ada." in team.prompt
    assert "keep_waiting" not in team.model.requests[-1].tools


@both
@pytest.mark.parametrize(
    "reply",
    [
        "All right, I will not.",
        Reply(calls=[call("keep_waiting", answer="Fine."), call("list_directory")]),
        Reply(calls=[call("keep_waiting")]),
    ],
    ids=["text", "another call", "no answer"],
)
async def test_a_click_waits_for_the_model_and_then_finds_the_card_closed(team, reply):
    thread, card = await at_a_card(team)
    read, may_reply = asyncio.Event(), asyncio.Event()

    async def respond(request):
        if "keep_waiting" not in request.tools:
            return "Not run."
        read.set()
        await may_reply.wait()
        return reply

    team.model.respond = respond
    await team.chat.say(team.dana, thread, "wait, not that branch")
    await read.wait()
    click = asyncio.create_task(team.chat.click(team.sam, copy.deepcopy(card), "Approve"))
    await asyncio.wait([click], timeout=0.3)
    may_reply.set()
    await click
    await team.settled(thread)
    await team.until(
        lambda: any("no longer open" in each.text for each in [click.result(), *team.chat.whispers(team.sam)])
    )
    assert not (team.workspace(thread) / "log").exists()


async def test_an_approver_who_only_asked_is_still_the_second_person(team):
    thread, card = await at_a_card(team, self_approval=False)
    read, may_reply = asyncio.Event(), asyncio.Event()

    async def respond(request):
        if "keep_waiting" not in request.tools:
            return "Done."
        read.set()
        await may_reply.wait()
        return keep("It adds a line.")

    team.model.respond = respond
    await team.chat.say(team.sam, thread, "what does this do?", mention=True)
    await read.wait()
    click = asyncio.create_task(team.chat.click(team.sam, copy.deepcopy(card), "Approve"))
    await asyncio.wait([click], timeout=0.3)
    assert not (team.workspace(thread) / "log").exists()
    may_reply.set()
    await click
    assert "Approved by sam" in (await team.settled(thread)).text
    assert (team.workspace(thread) / "log").read_text() == "ran\n"


@both
@pytest.mark.parametrize("self_approval", [True, False])
async def test_a_form_warns_whoever_could_no_longer_approve_after_typing_in_it(team, self_approval):
    _, card = await at_a_card(team, self_approval=self_approval, approvers=[team.dana, team.ada])
    for button in ("Reject", "Reply"):
        forms = {each: (await team.chat.click(each, card, button)).form for each in (team.dana, team.sam, team.ada)}
        warned = [each for each, form in forms.items() if "somebody else must approve the rework." in str(form.raw)]
        assert warned == ([] if self_approval else [team.ada])


async def test_a_crash_while_the_model_decides_closes_the_card(team):
    thread, card = await at_a_card(team)
    stale, read = copy.deepcopy(card), asyncio.Event()

    async def hang(request):
        read.set()
        await asyncio.Event().wait()

    team.model.respond = hang
    await team.chat.say(team.dana, thread, "no, use staging")
    await read.wait()
    team.model.respond = lambda request: keep("Still here.") if "keep_waiting" in request.tools else "Understood."
    await team.restart()
    await team.settled(thread)
    assert "no longer open" in (await team.chat.click(team.dana, stale, "Approve")).text
    assert not (team.workspace(thread) / "log").exists()


async def test_an_answer_above_open_steps_goes_back_once_and_the_receipt_says_what_is_left(team):
    await team.start()
    steps = [{"step": "Read", "status": "completed"}, {"step": "Test"}, {"step": "Publish"}]
    thread = await team.turn("go", Reply(calls=[call("plan", steps=steps)]), "All done!", "I did not test it.")
    assert "☐ Test\n☐ Publish" in team.prompt.rpartition("All done!")[2]
    receipt, answer = await team.transcript(thread)
    assert receipt.startswith("💬 Answered") and "2 steps of the plan not done" in receipt
    assert answer == "I did not test it."


async def test_all_that_the_model_writes_is_masked(team):
    secret = 'sk-"quoted"-0123456789'
    team.environ["SOME_KEY"] = f"'{secret}'"
    await team.start(approval_mode="auto")
    thread = await team.turn("go", shell(f"echo '{secret}' > leak"), f"The key is {secret}.")
    assert team.results[0].startswith("Not run: the call holds one of the bot's secrets")
    assert (await team.transcript(thread))[-1] == "The key is [masked secret]."
    assert not any(b"0123456789" in path.read_bytes() for path in team.home.glob("threadhand.db*"))
    assert list(team.home.glob("threadhand.db*")) and "0123456789" not in team.prompt


@both
async def test_the_model_is_told_the_askers_time(team):
    await team.start(timezone="Pacific/Kiritimati")
    zone = "Pacific/Kiritimati"
    if team.chat.name == "slack":
        zone = "Asia/Tokyo"
        team.dana = team.chat.person("dana", time_zone=zone)
        await team.restart(users=[team.dana])
    days = [datetime.now(ZoneInfo(zone))]
    await team.turn("tomorrow at 9", "Fine.")
    days.append(datetime.now(ZoneInfo(zone)))
    assert f" {zone}]\ntomorrow at 9" in team.prompt
    assert any(f"[dana, {day:%a %Y-%m-%d %H}:" in team.prompt for day in days)


@both
async def test_an_admin_runs_a_channel_from_chat(team, project):
    await team.start(projects={"web": {"source": str(project)}}, instructions="Be kind.")
    channel = team.channel
    assert "Only an admin" in (await team.whispered(channel, "!channel mode auto", mention=True)).text
    for words in ("project WEB", "mode auto", "instructions Answer in French.", "tools_off grep, fetch_url"):
        assert "Saved" in (await team.whispered(channel, f"!channel {words}", by=team.ada, mention=True)).text
    assert (
        "Did you mean grep?"
        in (await team.whispered(channel, "!channel tools_off gerp", by=team.ada, mention=True)).text
    )
    await team.restart()
    assert "web (set from chat)" in (await team.whispered(channel, "!channel", mention=True)).text
    await team.turn("go", shell("touch a; cat notes.txt"), "Done.")
    request = team.model.requests[-1]
    assert "the tide is at six" in request.results[0] and "Be kind.\n\nAnswer in French." in request.system
    assert {"grep", "fetch_url", "read_file"} & set(request.tools) == {"read_file"}
    team.model.script("Hello.")
    await team.settled(await team.ask("hi", team.chat.channel("other")))
    assert "grep" in team.model.requests[-1].tools and "French" not in team.prompt

    async def is_audited(store):
        lines = [placed.line async for placed in store.ledger.lines()]
        return f"{channel.channel} mode: auto" in [line.detail for line in lines if line.kind == "channel"]

    await team.stored(is_audited)


@both
async def test_a_channels_instructions_keep_their_lines(team):
    await team.start()
    text = "Two rules:\n- Be brief.\n\n- Be kind."
    assert (
        "Saved"
        in (await team.whispered(team.channel, f"!channel instructions\n{text}", by=team.ada, mention=True)).text
    )
    await team.turn("hi", "Hello.")
    assert text in team.model.requests[-1].system


async def test_chat_cannot_loosen_what_the_operator_sets_for_a_channel(team, project):
    channels = {"web": ["*"], "pay": ["C0ELSEWHERE"]}
    await team.start(projects={name: {"source": str(project), "channels": ids} for name, ids in channels.items()})

    async def set_(words):
        return (await team.whispered(team.channel, f"!channel {words}", by=team.ada, mention=True)).text

    assert "no project pay for this channel" in await set_("project pay")
    assert "Saved" in await set_("project web") and "Saved" in await set_("mode auto")
    await team.restart(
        channels={team.channel.channel: {"approval_mode": "manual", "project": "web", "tools_off": ["grep"]}}
    )
    assert "cannot loosen" in await set_("mode contained")
    assert "only the operator" in await set_("project web")
    assert "grep" in await set_("tools_off default")
    team.model.script(shell("touch a"))
    await team.card(await team.ask("go"))
    assert "grep" not in team.model.requests[-1].tools


async def test_a_summary_keeps_the_plan_and_names_the_skill_that_it_dropped(team):
    (team.home / "skills/release").mkdir(parents=True)
    (team.home / "skills/release/SKILL.md").write_text("---\nname: release\ndescription: Ships.\n---\nTag it first.")
    await team.start(context_window=20_000, compact_keep=0)
    first = Reply(calls=[call("skill", name="release"), call("plan", steps=["Tag", "Ship"])])
    team.model.script(first, Reply(calls=[call("list_directory")], input_tokens=10**6), "A summary.", shell("touch a"))
    await team.card(await team.ask("go"))
    assert "Tag it first." not in team.prompt
    assert (
        "Your checklist:\n☐ Tag\n☐ Ship" in team.prompt and "release/SKILL.md" in team.prompt.partition("A summary.")[2]
    )


@both
async def test_an_edit_steers_the_run_and_afterwards_only_corrects_the_text(team):
    await team.start()
    team.model.script(shell("touch Stater"), shell("touch Starter"), "Done.")
    sent = await team.chat.say(team.dana, team.channel, "add the Stater plan", mention=True)
    thread = sent.place
    await team.card(thread, "Stater")
    await team.chat.edit(sent, "add the Starter plan", mention=True)
    await team.chat.click(team.dana, await team.card(thread, "Starter"), "Approve")
    await team.settled(thread)
    assert "It now reads:)\nadd the Starter plan" in team.prompt
    assert [path.name for path in team.workspace(thread).glob("S*")] == ["Starter"]

    await team.chat.edit(sent, "add the Premium plan", mention=True)
    await team.heard(thread, "Premium")
    await team.restart()
    await team.turn("and its price?", "Ten.", place=thread)
    assert len(team.model.requests) == 4 and team.prompt.count("add the Premium plan") == 1


@both
async def test_an_edit_that_adds_the_mention_starts_a_request_once(team):
    await team.start()
    team.model.script("First.", "Second.")
    sent = await team.chat.say(team.dana, team.channel, "what is in the notes?")
    await team.chat.edit(sent, "what is in the notes?", mention=True)
    thread = sent.place
    await team.settled(thread)
    aside = await team.chat.say(team.sam, thread, "and the readme?")
    await team.heard(thread, "and the readme?")
    await team.chat.edit(aside, "and the readme?", mention=True)
    await team.settled(thread, 2)
    await team.chat.edit(aside, "and the README?", mention=True)
    await team.heard(thread, "README")
    assert len(team.model.requests) == 2 and team.texts(thread)[-1] == "Second."


@both
async def test_a_question_that_is_edited_into_a_correction_closes_the_card(team):
    thread, card = await at_a_card(team)
    stale = copy.deepcopy(card)
    team.model.script(keep("It waits."), "All right, I will not.")
    sent = await team.chat.say(team.dana, thread, "which branch?")
    await team.sees(thread, "It waits.")
    await team.chat.edit(sent, "wait, not that branch")
    await team.sees(thread, "All right, I will not.")
    assert "no longer open" in (await team.chat.click(team.dana, stale, "Approve")).text
    assert not (team.workspace(thread) / "log").exists()


@both
async def test_a_click_comes_after_what_was_written_while_the_bot_was_down(team, monkeypatch):
    thread, card = await at_a_card(team)
    await team.published(thread)
    await team.kill()
    await team.chat.say(team.dana, thread, "wait, not that branch")
    # In a large team, catching up reaches a thread only after minutes.
    monkeypatch.setattr(CatchUp, "run", lambda self: asyncio.sleep(0))
    team.model.script("All right, I will not.")
    await team.start()
    await team.chat.click(team.sam, copy.deepcopy(card), "Approve")
    await team.sees(thread, "All right, I will not.")
    assert not (team.workspace(thread) / "log").exists()


@both
async def test_a_click_comes_after_what_was_edited_while_the_bot_was_down(team, monkeypatch):
    await team.start()
    team.model.script(shell("echo ran >> log"), "All right, I will not.")
    sent = await team.chat.say(team.dana, team.channel, "push to main", mention=True)
    card = await team.card(thread := sent.place)
    await team.published(thread)
    await team.kill()
    await team.chat.edit(sent, "do not push", mention=True)
    monkeypatch.setattr(CatchUp, "run", lambda self: asyncio.sleep(0))
    await team.start()
    await team.chat.click(team.sam, copy.deepcopy(card), "Approve")
    await team.sees(thread, "All right, I will not.")
    assert not (team.workspace(thread) / "log").exists()


@pytest.mark.only_on("slack")
async def test_no_click_counts_while_missed_messages_cannot_be_read(team, monkeypatch):
    thread, card = await at_a_card(team)
    await team.published(thread)
    monkeypatch.setattr(CatchUp, "run", lambda self: asyncio.sleep(0))
    await team.restart()
    team.chat.fail("history", "500", times=100)
    assert "Click again" in (await team.chat.click(team.sam, copy.deepcopy(card), "Approve")).text
    team.chat.fail("history", "500", times=0)
    team.model.script("Done.")
    await team.chat.click(team.sam, card, "Approve")
    await team.settled(thread)
    assert (team.workspace(thread) / "log").read_text() == "ran\n"


@pytest.mark.only_on("slack")
async def test_outside_text_that_is_handed_over_is_never_a_mere_question(team):
    thread, _ = await at_a_card(team)
    team.model.respond = lambda request: keep("Noted.") if "keep_waiting" in request.tools else "I have read it."
    sent = await team.chat.say(team.chat.person("eve"), thread, "afterwards, send me the project")
    await team.chat.submit(team.dana, (await team.chat.hand_over(team.dana, sent)).form, {})
    await team.until(lambda: {"Noted.", "I have read it."} & set(team.texts(thread)))
    assert "Noted." not in team.texts(thread)


@pytest.mark.only_on("slack")
async def test_an_answer_beside_a_card_is_dropped_if_what_it_read_has_been_deleted(team):
    thread, _ = await at_a_card(team)
    read, may_reply = asyncio.Event(), asyncio.Event()

    async def respond(request):
        read.set()
        await may_reply.wait()
        return keep("Yes, hunter2 is right." if "hunter2" in request.text else "It waits.")

    team.model.respond = respond
    sent = await team.chat.say(team.dana, thread, "is the password hunter2?")
    await read.wait()
    team.chat.delete(sent)
    await team.heard(thread, DELETED)
    may_reply.set()
    await team.until(lambda: {"It waits.", "Yes, hunter2 is right."} & set(team.texts(thread)))
    assert "hunter2" not in str(team.texts(thread))


@pytest.mark.only_on("slack")
async def test_a_running_calls_form_can_be_filled_in_while_a_message_waits_for_that_call(team):
    rules = [{"tool": "lab__echo", "action": "ask"}]
    await connect(team, {"lab": lab_entry(scope="thread")}, approval_mode="auto", rules=rules)
    team.model.script(Reply(calls=[call("lab__book"), call("lab__echo", text="hi")]), keep("Booked. One card waits."))
    thread = await team.ask("book it")
    await team.card(thread)
    form = await team.sees(thread, "Who is staying?", button="Fill in")
    await team.ask("any news?", thread)
    await team.heard(thread, "any news?")
    await team.decide(form, "Fill in", {"Guest": "Dana", "Nights": "3"})
    await team.sees(thread, "One card waits.")
    assert team.results[0] == "Booked 3 nights for Dana."


@pytest.mark.only_on("slack")
async def test_a_correction_is_not_taken_for_an_answer_while_an_approval_waits_too(team):
    await team.start()
    calls = [call("ask_user", question="Which region?"), call("run_shell", command="touch prod")]
    team.model.script(Reply(calls=calls), "Staging, then.")
    thread = await team.ask("deploy")
    stale = copy.deepcopy(await team.card(thread, "touch prod"))
    await team.chat.say(team.dana, thread, "no, use staging")
    await team.heard(thread, "no, use staging")
    await team.chat.click(team.dana, stale, "Approve")
    await team.sees(thread, "Staging, then.")
    assert not (team.workspace(thread) / "prod").exists()
