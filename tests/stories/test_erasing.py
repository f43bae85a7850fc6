"""Deleted means gone: a message, a person, and conversations that have been idle too long."""

import asyncio
import io
import json
import subprocess
import time

import pytest
from PIL import Image

from tests.cli.programs import threadhand
from tests.standins.model import Hold, Reply, call
from tests.stories.unattended import all_schedules, approved, in_two_hours, read, schedule
from threadhand.features.erasure import feature as erasure
from threadhand.reports.ledger import audit
from threadhand.runners import local
from threadhand.session.redaction import DELETED
from threadhand.store.tables import sessions
from threadhand_tools.workspace.cleanup import pack_idle

both = pytest.mark.only_on("slack", "discord")
once = pytest.mark.only_on("slack")
WORD = "xylophone"


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr(erasure, "LOOK_SECONDS", 0.05)
    monkeypatch.setattr(local, "SWEEP_SECONDS", 0.2)


def files_with(team, word=WORD):
    """Opened by another program, since closing a file here would drop this process's locks on the database."""
    found = subprocess.run(["grep", "-rl", word[1:], team.home], capture_output=True, text=True)
    return found.stdout.split()


async def gone(team, word=WORD):
    await team.until(lambda: not files_with(team, word))


def step(name, **arguments):
    return Reply(calls=[call(name, **arguments)])


async def audited(team):
    async def query(store):
        return [json.loads(line) async for line in audit(store.ledger)]

    return await read(team, query)


@both
async def test_a_colleague_pastes_a_password_and_deletes_it(team):
    picture = io.BytesIO()
    Image.new("RGB", (8, 8)).save(picture, "PNG")
    await team.start()
    thread = await team.turn("why is the harbour down?", "Looking.")
    files = {"key.txt": WORD.encode(), "key.png": picture.getvalue()}
    sent = await team.chat.say(team.sam, thread, f"the password is {WORD}", files=files)
    await team.heard(thread, WORD)
    attached = team.workspace(thread).parent / "scratch/key.txt"
    await team.turn("go on", step("read_file", path=str(attached)), "Read. " * 200, place=thread)
    team.model.script(f"Sam gave {WORD}.")
    await team.chat.say(team.dana, thread, "!compact")
    await team.sees(thread, "Summarised")
    await team.chat.say(team.dana, thread, "!export json")
    assert WORD.encode() in await team.file(thread, ".json")
    elsewhere = await team.turn("seen this?", step("search_threads", query="password"), "Yes.")
    assert WORD in team.results[0]
    shown = team.texts(thread)

    team.chat.delete(sent)
    await gone(team)
    assert not attached.exists() and not list((team.home / "blobs" / team.session(thread)).iterdir())
    await team.published(thread)
    assert team.texts(thread) == shown
    await team.turn("and now?", "Nothing.", place=thread)
    assert DELETED in team.prompt and "harbour" in team.prompt and WORD not in team.prompt
    await team.turn("again?", step("search_threads", query="password"), "No.", place=elsewhere)
    assert team.results[-1].startswith("No thread has") and WORD not in team.prompt
    await team.chat.say(team.dana, thread, "!export")
    assert WORD.encode() not in await team.file(thread, ".html")


@both
async def test_a_channels_message_leaves_the_threads_that_were_given_it_or_read_it(team):
    await team.start()
    reader = await team.turn("hello", "Hello.")
    sent = await team.chat.say(team.sam, team.channel, f"oops {WORD}")
    await team.turn("what is new?", step("read_chat"), "Little.", place=reader)
    assert WORD in team.results[0]
    await team.turn("hi", "Hi.")
    assert WORD in team.prompt
    team.chat.delete(sent)
    await gone(team)


@both
async def test_a_messages_edits_go_with_it(team):
    await team.start()
    team.model.script(Reply("Thinking", hold=Hold()))
    sent = await team.chat.say(team.dana, team.channel, "look at the harbour", mention=True)
    await team.sees(sent.place, "Thinking")
    await team.chat.edit(sent, f"look at the {WORD}", mention=True)
    await team.heard(sent.place, WORD)
    team.chat.delete(sent)
    await gone(team)


@once
async def test_an_attachment_leaves_a_packed_workspace(team):
    await team.start(approval_mode="auto")
    thread = await team.turn("start", step("write_file", path="kept.txt", content="kept"), "Done.")
    sent = await team.chat.say(team.sam, thread, WORD, files={"key.txt": b"key"})
    await team.heard(thread, WORD)
    assert await pack_idle(team.home / "workspaces", 0) == 1
    team.chat.delete(sent)
    await gone(team)
    await team.turn("look", step("run_shell", command="ls . $SCRATCH"), "Seen.", place=thread)
    assert "kept.txt" in team.results[-1] and "key.txt" not in team.results[-1]


@once
async def test_a_reply_to_a_deleted_message_is_dropped_and_a_deleted_request_stops(team):
    await team.start()
    thread = await team.turn("hello", "Hello.")
    sent = await team.chat.say(team.sam, thread, WORD)
    await team.heard(thread, WORD)
    team.model.script(Reply(f"It is {WORD}.", hold=(hold := Hold())), Reply("Thinking", hold=Hold()))
    request = await team.chat.say(team.dana, thread, "what did Sam say?", mention=True)
    await team.until(lambda: len(team.model.requests) == 2)
    team.chat.delete(sent)
    await gone(team)
    hold.release()
    await team.until(lambda: len(team.model.requests) == 3)
    assert WORD not in team.prompt and not files_with(team)
    team.chat.delete(request)
    assert "Stopped" in (await team.settled(thread, 2)).text


async def leave_traces(team):
    """Dana has a conversation with a letter, one that waits for a card, a note, a schedule and a message elsewhere."""
    await team.start(approval_mode="auto")
    sams = await team.turn("my own thread", "Yours.", place=team.chat.channel("docks"), by=team.sam)
    await team.chat.say(team.dana, sams, f"a remark, {WORD}")
    letter = await team.turn("write", step("write_file", path="letter.txt", content=f"Dear {WORD}"), "Written.")
    await approved(team, place=letter, cron="0 9 * * *", prompt=f"Ring {WORD}.")
    team.model.script(step("remember", text=f"We like {WORD}.", scope="team"), step("ask_user", question="More?"))
    waiting = await team.ask("remember that")
    await team.chat.click(team.dana, await team.card(waiting, WORD), "Approve")
    await team.sees(waiting, "More?")
    await team.turn("go on", "Going.", place=sams, by=team.sam)
    assert f"We like {WORD}." in team.model.requests[-1].system
    return sams, letter


async def assert_forgotten(team, sams, letter):
    await gone(team)
    assert await all_schedules(team) == [] and not team.workspace(letter).exists()
    lines = await audited(team)
    (written,) = (line for line in lines if line["tool"] == "write_file")
    assert (written["asker"], json.loads(written["arguments"])["target"]) == (team.dana, "letter.txt")
    assert [line["detail"] for line in lines if line["kind"] in ("forget", "delete")] == [team.dana, "forget", "forget"]
    await team.turn("still here?", "Yes.", place=sams, by=team.sam)
    assert "my own thread" in team.prompt and WORD not in team.prompt


@both
async def test_an_admin_has_a_person_forgotten(team):
    sams, letter = await leave_traces(team)
    words = f"!forget <@{team.dana}>"
    assert "admin" in (await team.whispered(sams, words, by=team.sam)).text
    preview = await team.whispered(sams, words, by=team.ada)
    assert all(part in preview.text for part in ("2 conversations", "1 message,", "1 note", "1 schedule"))
    assert files_with(team) and team.workspace(letter).exists()
    assert (await team.chat.click(team.ada, preview, "Erase")).text.startswith("Erased:")
    await assert_forgotten(team, sams, letter)
    assert "I hold no" in (await team.whispered(sams, words, by=team.ada)).text


@once
@pytest.mark.parametrize("is_running", [True, False])
async def test_the_operator_has_a_person_forgotten(team, is_running):
    sams, letter = await leave_traces(team)
    listed = (await threadhand("sessions", "list", "--person", "Sam")).out
    assert team.session(sams) in listed and team.session(letter) not in listed
    preview = await threadhand("forget", "@dana", code=2)
    assert team.session(letter) in preview.out and "1 note" in preview.out and "Add --yes" in preview.err
    if not is_running:
        await team.kill()
    await threadhand("forget", team.dana, "--yes")
    assert not files_with(team)
    if not is_running:
        await team.start()
    await assert_forgotten(team, sams, letter)


@both
@pytest.mark.parametrize("way", ["chat", "command line"])
async def test_forgetting_a_person_closes_their_waiting_card_and_its_status_message(team, way):
    await team.start()
    team.model.script(step("run_shell", command="touch a"))
    thread = await team.ask(WORD)
    await team.card(thread, "touch a")
    if way == "chat":
        preview = await team.whispered(team.channel, f"!forget <@{team.dana}>", by=team.ada, mention=True)
        await team.chat.click(team.ada, preview, "Erase")
    else:
        await threadhand("forget", team.dana, "--yes")
    await gone(team)
    assert any(text.startswith("⏹️ Stopped") for text in team.texts(thread)), team.texts(thread)
    assert not any({"Approve", "Stop"} & set(shown.buttons) for shown in team.chat.shown(thread))


@both
@pytest.mark.parametrize("status", ["request", "round"])
async def test_the_next_start_blanks_the_card_of_somebody_who_was_forgotten_while_the_bot_was_stopped(team, status):
    await team.start(status=status)
    team.model.script(step("run_shell", command=f"touch {WORD}"))
    await team.card(thread := await team.ask("go"), WORD)
    await team.published(thread)
    before = len(team.texts(thread))
    await team.kill()
    await threadhand("forget", team.dana, "--yes")
    assert not files_with(team)
    await team.start()
    await team.published(thread)
    assert team.texts(thread) == ["This conversation was erased."] * before
    assert not any(shown.buttons for shown in team.chat.shown(thread))
    await team.turn("again", "Hello.", place=thread)


@once
async def test_idle_conversations_are_erased_in_silence_unless_a_reminder_is_due_there(team):
    await team.start(approval_mode="auto")
    recent = await team.turn("recent", "Yes.")
    reminder = schedule(at=in_two_hours(), prompt="Call.", remind=True, channel="Here")
    reminded = await team.turn("remind me", reminder, "I will.")
    old = await team.turn("old", step("write_file", path="a.txt", content=WORD), "Written.")
    shown = team.texts(old)
    await team.kill()
    ids = [team.session(place) for place in (old, reminded)]
    aging = sessions.update().where(sessions.c.id.in_([*ids, "team"])).values(updated=time.time() - 31 * 86_400)
    await read(team, lambda store: store.database.write(lambda connection: connection.execute(aging)))

    await team.start(retention_days=30)
    await gone(team)
    await team.published(old)
    rows = await read(
        team, lambda store: asyncio.gather(*map(store.sessions.get, [*ids, team.session(recent), "team"]))
    )
    assert [row.erased for row in rows] == [True, False, False, False]
    assert team.texts(old) == shown
    assert [line["detail"] for line in await audited(team) if line["kind"] == "delete"] == ["retention_days"]
