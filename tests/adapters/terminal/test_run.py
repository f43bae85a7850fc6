"""`run` with pipes, as a script uses it."""

import asyncio
import os
import re
import shlex
import shutil
import signal

import pytest

from tests.adapters.terminal.user import COMMAND
from tests.standins.model import NO_CREDIT, Hold, Reply, call
from threadhand.session.events import Person
from threadhand.session.log import Thread
from threadhand.store.store import open_store

CONTROLS = "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e"


def calling(*calls):
    return Reply(calls=calls)


def offered_command(ran):
    return shlex.split(re.search(r"^To \w+: threadhand (.*)$", ran.err, re.MULTILINE)[1])


async def test_the_answer_stands_alone_on_stdout_and_the_trace_names_each_stage(user, model):
    (user.folder / "src").mkdir()
    (user.folder / "src/a.txt").write_text("alpha\n")
    (user.home / "config.toml").write_text(
        '[[rules]]\naction = "allow"\ncommand = "false"\n[[rules]]\naction = "deny"\ncommand = "rm"\n'
    )
    calls = [
        call("read_file", path="src/a.txt"),
        call("read_file", '{"pa'),
        call("run_shell", command="rm src/a.txt"),
        call("run_shell", command="false", cwd="src"),
    ]
    model.script(Reply("Let me look.", calls), "It says **alpha**.")

    ran = await user.run("-p", "What is in a.txt?")

    assert (ran.code, ran.out) == (0, "It says **alpha**.\n")
    assert 'Let me look.\n▸ read_file {"path": "src/a.txt"}\n' in ran.err
    assert re.search(r"✓ read_file src/a.txt · \d.* · no approval needed\n  │ 1\talpha", ran.err)
    assert "✗ read_file · failed at validation" in ran.err
    assert "· failed at approval · denied by a rule" in ran.err
    assert re.search(rf"false · failed at execution · \d.* · allowed.* · in {user.folder}/src\n", ran.err)
    assert "💬 Answered · 2 rounds" in ran.err


async def test_with_no_terminal_calls_and_questions_are_turned_down_and_the_model_learns_why(user, model):
    model.script(calling(call("write_file", path="a", content="x"), call("ask_user", question="Which?")), "I cannot.")

    ran = await user.run("run", "Write a file", stdin=b"y\ny\n")

    write, question = model.requests[1].results
    assert "no terminal" in write
    assert "--approval-mode auto" in write
    assert "no terminal" in question
    assert (ran.code, list(user.folder.iterdir())) == (4, [])
    assert "Done" not in ran.err


async def test_json_gives_every_kind_of_event_and_nothing_else(user, model):
    model.script(Reply("Trying", [call("write_file", path="a", content="x")], thinking="Hm"), "No luck")

    ran = await user.run("run", "Write", "--json", "--session", "job")

    events = {event["type"]: event for event in ran.events}
    assert list(events) == ["start", "thinking", "token", "tool_call", "approval_required", "tool_result", "done"]
    assert events["start"] == {"type": "start", "session": "job", "folder": str(user.folder), "model": "stand-in"}
    assert events["tool_call"]["arguments"] == {"path": "a", "content": "x"}
    assert events["tool_call"]["id"] == events["approval_required"]["id"] == events["tool_result"]["id"]
    assert (events["tool_result"]["outcome"], events["tool_result"]["failed_at"]) == ("rejected", "approval")
    last = [event for event in ran.events if event.get("reply") == events["token"]["reply"]]
    assert "".join(event["text"] for event in last if event["type"] == "token") == "No luck"
    assert ran.events[-1] == events["done"] | {"answer": "No luck", "reason": "answered", "exit_code": 4}


async def test_at_a_limit_the_printed_command_continues(user, model):
    user.env["THREADHAND_MAX_CONTINUATIONS"] = "0"
    model.script(calling(call("get_datetime")), "Noon.")

    paused = await user.run("run", "What time is it?", "--max-rounds", "1", "--model", "other")
    assert (paused.code, paused.out) == (3, "")

    resumed = await user.run(*offered_command(paused))
    assert (resumed.code, resumed.out, model.requests[1].model) == (0, "Noon.\n", "other")


async def test_after_a_failure_the_offered_command_retries(user, model):
    model.script(NO_CREDIT, "Here now.")

    failed = await user.run("run", "Say something", "--json")
    assert (failed.code, failed.events[-1]["type"]) == (1, "error")

    retried = await user.run(*shlex.split(failed.events[-1]["continue"])[1:])
    assert (retried.code, retried.events[-1]["answer"]) == (0, "Here now.")
    assert model.requests[-1].text.count("Say something") == 1


async def test_a_session_remembers_and_takes_commands(user, model):
    (user.folder / "a.txt").write_text("old\n")
    model.script(calling(call("edit_file", path="a.txt", old_text="old", new_text="new")), "Changed.", "Yes.")
    session = ("--session", "Work")

    first = await user.run("run", "-", *session, "--approval-mode", "auto", stdin="\ufeffChange\r\nit 好\r\n".encode())
    second = await user.run("run", "Remember?", *session)
    diff = await user.run("run", "/diff", *session)
    undo = await user.run("run", "/undo", *session)

    assert ("New session work" in first.err, "New session" in second.err) == (True, False)
    assert "Change\nit 好" in model.requests[-1].text
    assert "\ufeff" not in model.requests[-1].text
    assert "-old\n+new\n" in diff.out
    assert (undo.code, (user.folder / "a.txt").read_text(), len(model.requests)) == (0, "old\n", 3)


async def test_a_command_that_fails_gives_exit_code_one(user, model):
    model.script("One. " * 300, "Two. " * 300, NO_CREDIT)
    for task in ("First", "Second"):
        await user.run("run", task, "--session", "s")

    ran = await user.run("run", "/compact", "--session", "s")

    assert (ran.code, ran.out) == (1, "")
    assert "failed" in ran.err


async def test_a_sent_file_is_saved_outside_the_folder(user, model):
    (user.folder / "my report.csv").write_text("a,b\n")
    model.script(calling(call("send_file", path="my report.csv")), "Sent.")

    ran = await user.run("run", "Send it", "--approval-mode", "auto")

    (saved,) = user.home.rglob("*report.csv")
    assert (saved.read_text(), ran.out) == ("a,b\n", "Sent.\n")
    assert f"Saved {saved}\n" in ran.err


@pytest.mark.parametrize("flags", [(), ("--json",)])
async def test_no_control_sequence_or_key_gets_through(user, model, flags):
    (user.folder / "a.txt").write_text(CONTROLS)
    calls = [call("read_file", path="a.txt"), call(CONTROLS, CONTROLS), call("read_file", path=model.key)]
    model.script(Reply(CONTROLS, calls), f"{CONTROLS}👩‍💻")

    ran = await user.run("run", "Read", *flags)

    assert not set(ran.out + ran.err) & set("\x1b\x07\x9b\r\u202e")
    assert model.key not in ran.out + ran.err
    assert (ran.events[-1]["answer"] if flags else ran.out.strip()).endswith("👩‍💻")


@pytest.mark.parametrize(
    ("words", "stdin", "code", "cause"),
    [
        ([" "], b"", 2, "task is empty"),
        (["-"], "Hello".encode("utf-16"), 2, "not UTF-8"),
        (["-"], b"x" * 500_000, 2, "max_message_characters"),
        (["Hi", "--session", "../up"], b"", 2, "--session takes"),
        (["/contnue"], b"", 2, "Did you mean /continue?"),
        (["/continue"], b"", 1, "Nothing is paused"),
        (["/delete"], b"", 1, "needs a terminal"),
    ],
    ids=["empty", "utf-16", "long", "session", "mistyped", "not paused", "delete"],
)
async def test_bad_usage_names_its_cause(user, model, words, stdin, code, cause):
    ran = await user.run("run", *words, "--json", stdin=stdin)

    assert (ran.code, ran.events[-1]["type"], ran.events[-1]["exit_code"], model.requests) == (code, "error", code, [])
    assert cause in ran.err


async def test_a_missing_model_is_bad_settings(user):
    user.env = {name: value for name, value in user.env.items() if name == "THREADHAND_HOME"}

    ran = await user.run("run", "Hello")

    assert ran.code == 2
    assert "threadhand setup" in ran.err


@pytest.mark.needs("bwrap")
async def test_a_missing_sandbox_is_said_at_the_start(user, model):
    bwrap = shutil.which("bwrap")
    without_it = (bwrap, "--dev-bind", "/", "/", "--ro-bind", "/dev/null", os.path.realpath(bwrap), COMMAND)
    model.script("Hello.")

    ran = await user.finish(await user.start("run", "Hello", program=without_it))

    assert ran.err.splitlines()[1].startswith("There is no sandbox")


async def test_a_chat_platforms_session_is_not_continued(user, model):
    thread = Thread("slack", "C1", "1.0")
    store = await open_store(user.home, None)
    await store.sessions.create(thread.session, thread, Person("U1", "Dana"))
    await store.close()

    ran = await user.run("run", "Hello", "--session", thread.session)

    assert (ran.code, model.requests) == (2, [])
    assert "belongs to slack" in ran.err


async def test_a_session_has_one_terminal_and_continues_after_a_kill(user, model):
    model.script(Reply("…", hold=Hold()), "Back.")
    first = await user.start("run", "Long job", "--session", "s")
    await model.request(1)

    second = await user.run("run", "Me too", "--session", "s")
    first.kill()
    await first.wait()
    status = await user.run("run", "/status", "--session", "s")
    assert len(model.requests) == 1
    resumed = await user.run("run", "/continue", "--session", "s")

    assert (second.code, status.code, resumed.code, resumed.out) == (1, 0, 0, "Back.\n")
    assert "open in another terminal" in second.err
    assert "Me too" not in model.requests[1].text


async def test_ctrl_c_stops_the_run(user, model):
    model.script(Reply("…", hold=Hold()))
    process = await user.start("run", "Long job")
    await model.request(1)

    process.send_signal(signal.SIGINT)
    ran = await user.finish(process)

    assert (ran.code, ran.out) == (130, "")
    assert "Stopped by" in ran.err


async def test_a_reader_that_goes_away_ends_it_quietly(user, model):
    model.script("Too late.")
    reading, writing = os.pipe()
    os.close(reading)
    process = await user.start("run", "Hello", "--json", stdout=writing, stderr=asyncio.subprocess.PIPE)
    os.close(writing)

    _, err = await process.communicate()

    assert (process.returncode, err) == (-signal.SIGPIPE, b"")


async def test_run_loads_no_drawing_library(user, model):
    user.env["PYTHONPROFILEIMPORTTIME"] = "1"
    model.script("Hello.")

    ran = await user.run("run", "Hello")

    loaded = set(re.findall(r"^import time:.*\| +(\w+)", ran.err, re.MULTILINE))
    assert "threadhand" in loaded
    assert not loaded & {"markdown_it", "prompt_toolkit", "discord", "slack_bolt"}
