import asyncio
import csv
import io
import json
import re

import pytest

from tests.cli.programs import in_terminal, start, threadhand
from tests.standins.model import Hold, Reply, call
from tests.standins.slack import SlackStandIn
from tests.store.samples import DANA, THREAD, add, events_of, lines_of, spend
from tests.store.servers import postgres  # noqa: F401
from threadhand.locks import sole_use
from threadhand.session import events as e
from threadhand.session.log import Thread
from threadhand.session.messages import Usage
from threadhand.store.store import open_store

SESSION = THREAD.session
SECRET = "sk-secret-0123456789"
HOSTILE = "\x1b]52;c;eA==\x07\x9b2J\r\u202e"


@pytest.fixture
async def store(home):
    """With one answered chat session, which has a workspace and an attachment."""
    store = await open_store(home, None)
    person = e.Person("U1", f"Dana{HOSTILE}")
    await store.sessions.create(SESSION, THREAD, person)
    said, reply = e.Said(person, f"fix {SECRET} {HOSTILE}"), e.Replied(1, "m", f"Fixed.{HOSTILE}", usage=Usage(cost=1))
    await add(store, said, reply, e.Ended("answered"), session=SESSION, ledger=[spend(1.5, asker=person), spend(None)])
    for folder in ("workspaces", "blobs"):
        (home / folder / SESSION).mkdir(parents=True)
        (home / folder / SESSION / "file").write_text("x")
    yield store
    await store.close()


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("sessions list", rf"{SESSION} .* slack +Dana.* fix \[masked secret\]"),
        (f"sessions show {SESSION}", r"#2 .* Threadhand.*\n    Fixed\."),
        (f"sessions export {SESSION}", r"<p>Fixed\."),
        (f"sessions export {SESSION} --format JSON", r'"type": "Replied"'),
        ("usage", r"Total +2 +20 +4 +\$1\.50 \+ unknown"),
        ("usage --format CSV --by Day,model", r'^"day","model","replies".*\n"1970-01-01","m","2","20","4","1.5000'),
        ("usage --since 2025-01-01", "No use of a model is recorded that matches"),
    ],
)
async def test_records_are_shown_without_secrets_or_control_sequences(store, words, shown):
    out = (await threadhand(*words.split(), env={"THREADHAND_API_KEY": SECRET})).out
    assert re.search(shown, out), out
    assert SECRET not in out and not set(out.replace('"\r\n', "")) & set("\x1b\x07\x9b\r\u202e")


async def test_the_list_passes_over_erased_sessions(store):
    for name in "abc":
        await store.sessions.create(name, Thread("slack", name), DANA)
        await add(store, e.Erased(), session=name, at=2)
    lines = (await threadhand("sessions", "list", "--limit", "1")).out.splitlines()
    assert [line.split()[0] for line in lines[1:]] == [SESSION]


async def test_an_export_is_private_and_overwrites_nothing(store, tmp_path):
    await threadhand("sessions", "export", SESSION, "-o", "out.json")
    assert json.loads((tmp_path / "out.json").read_text())["session"] == SESSION
    assert (tmp_path / "out.json").stat().st_mode & 0o777 == 0o600
    assert json.loads((await threadhand("audit", "--kind", "export")).out)["session"] == SESSION
    assert "already exists" in (await threadhand("sessions", "export", SESSION, "-o", "out.json", code=2)).err
    assert "No such file" in (await threadhand("sessions", "export", SESSION, "-o", "no/such.html", code=1)).err


async def test_deleting_asks_then_erases_all_but_the_ledger(store, home):
    assert "--yes" in (await threadhand("sessions", "delete", SESSION, code=2)).err
    for answer, code, files in (("", 1, 2), ("y", 0, 0)):
        async with in_terminal("sessions", "delete", SESSION) as terminal:
            await terminal.answer("Erase this conversation?", answer)
            assert await terminal.ends() == code
        assert len(list(home.glob(f"*/{SESSION}"))) == files
    assert [type(event) for event in await events_of(store, SESSION)] == [e.Erased, e.ThreadNotice]
    assert (len(await lines_of(store)), await store.sessions.runnable(["slack"])) == (3, [])
    assert "no session" in (await threadhand("sessions", "show", SESSION, code=2)).err


async def test_a_thread_at_work_is_not_deleted(store, home):
    await add(store, e.Said(DANA, "and more"), session=SESSION)
    assert "is at work" in (await threadhand("sessions", "delete", SESSION, "--yes", code=1)).err
    assert len(await events_of(store, SESSION)) == 4 and (home / "workspaces" / SESSION / "file").exists()


@pytest.mark.needs("bwrap", "git")
async def test_a_terminal_s_session_is_deleted_only_once_its_process_is_gone(model, tmp_path):
    model.script(Reply(calls=[call("write_file", path="mine.txt", content="=1+1")]), Reply("…", hold=(hold := Hold())))
    running = await start("run", "write", "--session", "job", "--approval-mode", "auto", env=model.env)
    try:
        await asyncio.wait_for(hold.reached.wait(), 100)
        assert "open in a terminal" in (await threadhand("sessions", "delete", "job", "-y", code=1)).err
    finally:
        running.kill()
        await running.communicate()
    await threadhand("sessions", "delete", "job", "-y")
    assert (tmp_path / "mine.txt").read_text() == "=1+1"

    (record,) = map(json.loads, (await threadhand("audit", "--kind", "call")).out.splitlines())
    (row,) = csv.DictReader(io.StringIO((await threadhand("audit", "--format", "csv", "--tool", "write_file")).out))
    assert (record["outcome"], row["arguments"]) == ("ok", record["arguments"])
    (deletion,) = map(json.loads, (await threadhand("audit", "--kind", "delete")).out.splitlines())
    assert (deletion["session"], deletion["asker_name"]) == ("job", "The operator")
    assert (await threadhand("audit", "--person", "nobody")).out == ""


async def test_a_backup_opens_as_a_home(store, tmp_path):
    assert "3 event(s) and 2 ledger line(s)" in (await threadhand("database", "backup", "threadhand.db")).out
    assert SESSION in (await threadhand("sessions", "list", env={"THREADHAND_HOME": str(tmp_path)})).out
    assert "already exists" in (await threadhand("database", "backup", "threadhand.db", code=2)).err


async def test_a_copy_needs_a_stopped_bot_and_an_empty_server(store, postgres, home):  # noqa: F811
    url = await postgres.new_database()
    with sole_use(home / "serve.lock", "taken"):
        assert "Stop it first" in (await threadhand("database", "copy", url, code=1)).err
    await threadhand("database", "copy", url)
    assert SESSION in (await threadhand("sessions", "list", env={"THREADHAND_DATABASE_URL": url})).out
    assert "already holds sessions" in (await threadhand("database", "copy", url, code=2)).err


@pytest.mark.needs("bwrap", "git")
async def test_a_running_bot_starts_afresh_in_a_thread_that_was_deleted(model, home):
    async with SlackStandIn() as slack:
        slack.rate_limited = False
        dana = slack.person("Dana")
        bot = await start("serve", env=model.env | slack.env | {"THREADHAND_USERS": dana})

        async def ask(text, answer):
            model.script(Reply(calls=[call("run_shell", command="ls")]), answer)
            await slack.say(dana, slack.direct(dana), text)
            await slack.until(lambda: answer in str(slack.shown()))

        try:
            await slack.until(lambda: slack.connected)
            await ask("the old request", "First answer.")
            (workspace,) = (home / "workspaces").iterdir()
            await threadhand("sessions", "delete", workspace.name, "--yes")
            assert not workspace.exists()
            await ask("the new request", "Second answer.")
        finally:
            bot.terminate()
            await bot.communicate()
    assert b"the old request" not in model.requests[-1].body
    assert [json.loads(line)["outcome"] for line in (await threadhand("audit")).out.splitlines()] == ["ok", "", "ok"]
