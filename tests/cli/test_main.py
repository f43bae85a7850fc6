import json
import os
import re
import signal
from importlib.metadata import version

import pytest

from tests.cli.programs import in_terminal, start, threadhand
from tests.standins.model import Hold, Reply
from tests.standins.slack import SlackStandIn

COMMANDS = "setup serve chat run demo worker doctor tools model provider audit usage config sessions mcp database"


@pytest.mark.parametrize("option", ["--help", "--version"])
async def test_help_and_version_load_nothing_heavy(option):
    ran = await threadhand(option, env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in ran.err.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"asyncio", "pydantic", "rich", "sqlalchemy", "aiohttp"}
    if option == "--help":
        assert all(f"\n  {command} " in ran.out for command in COMMANDS.split())
        codes = ran.out.partition("Exit codes:")[2]
        assert re.findall(r"\d+", codes) == ["0", "1", "2", "3", "4", "130"]
    else:
        assert ran.out == f"threadhand {version('threadhand')}\n"


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        ("sevre", "serve"),
        ("run", "TASK"),
        ("--json", "needs a task"),
        ("--model small run hi", "Options go after the command"),
        ("run hi --approval-mode yolo", "--approval-mode"),
        ("-p hi --max-rounds 0", "--max-rounds"),
        ("serve", "No chat platform is set up"),
        ("config set max_round 3", "Did you mean max_rounds?"),
        ("config set max_rounds -3", "greater than 0"),
        ("provider opneai", "Choose one of: openai-compatible"),
        ("model", "No model is set"),
        ("audit --since yesterday", "2025-01-31"),
        ("audit --format xml", "jsonl or csv"),
        ("sessions show \x1b]0;x\x07", "There is no session ⟨U+001B⟩]0;x⟨U+0007⟩"),
        ("database copy memory", "goes to a server"),
    ],
)
async def test_bad_usage_exits_with_2_and_names_the_cure(words, cure):
    ran = await threadhand(*words.split(), code=2)
    assert cure in ran.err
    assert ran.out == ""


async def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    process = await start("config", "show", stdout=writer)
    os.close(writer)
    assert (await process.communicate())[1] == b""


async def test_a_full_disk_is_named():
    with open("/dev/full", "w") as full:
        process = await start("config", "show", stdout=full)
    (line,) = (await process.communicate())[1].decode().splitlines()
    assert ("No space left" in line, process.returncode) == (True, 1)


async def test_ctrl_c_during_a_check_ends_it_quietly(model):
    model.script(Reply("rea", hold=(hold := Hold())))
    process = await start("doctor", env=model.env)
    await hold.reached.wait()
    process.send_signal(signal.SIGINT)
    assert ((await process.communicate())[1], process.returncode) == (b"", 130)


@pytest.mark.needs("bwrap", "git")
@pytest.mark.parametrize("command", ["run", "-p"])
async def test_a_task_takes_flags_over_the_environment(model, command):
    ran = await threadhand(command, "say ready", "--model", "small", "--json", env=model.env)
    assert json.loads(ran.out.splitlines()[-1])["type"] == "done"
    assert [request.model for request in model.requests] == ["small"]


@pytest.mark.needs("bwrap", "git")
async def test_with_nothing_set_and_no_terminal_it_plays_the_demo_and_says_what_to_set():
    ran = await threadhand()
    demo, _, advice = ran.out.partition("To be guided")
    assert "scripted" in (demo + ran.err).lower()
    assert "THREADHAND_MODEL" in advice


async def test_with_chat_tokens_it_serves(model):
    async with SlackStandIn() as slack:
        process = await start(env=model.env | slack.env)
        try:
            await slack.until(lambda: slack.connected)
        finally:
            process.terminate()
            await process.communicate()
    assert process.returncode == 0


@pytest.mark.needs("bwrap", "git")
async def test_a_first_start_leads_through_setup_into_chat(model):
    async with in_terminal(env={"TERM": "dumb", "THREADHAND_SANDBOX_NETWORK": "false"}) as terminal:
        await terminal.answer("a demo in your browser? It needs no key. [Y/n]", "n")
        await terminal.answer("Which service?", "12")
        await terminal.answer("Its address", model.base_url)
        await terminal.answer("not shown", model.key)
        await terminal.answer("Which model?", "1")
        await terminal.answer("Connect Slack?")
        await terminal.answer("Connect Discord?")
        await terminal.answer("Use contained")
        model.script("Hello from the model.")
        await terminal.answer("Start it now?")
        await terminal.answer("/help", "hello")
        await terminal.shows("Hello from the model.")
