import asyncio
import re
import sys
import tracemalloc
from pathlib import Path

import pytest

from tests.tools.contexts import call_context
from tests.tools.shell.conftest import eventually, process_id
from threadhand_tools.shell.locking import locks_used
from threadhand_tools.shell.summary import learn_versions, system_summary
from threadhand_tools.tool import ToolError, ToolLimits


async def test_output_and_exit_code_reach_the_model(bench):
    (bench.folders.root / "a b").mkdir()
    output = await bench.run(r"pwd | grep -o 'a b$'; printf '\e[31mred\e[0m \xff\n' >&2; exit 3", cwd="a b")
    assert re.fullmatch(r"a b\nred \ufffd\n\[Exit code 3 after [\d.]+ s\]", output.text)
    assert output.failed
    assert await bench.printed("true") == "(no output)"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"command": " "}, "Give a command"),
        ({"command": "a\0b"}, "NUL"),
        ({"command": "x" * 100_001}, "Put it in a file"),
        ({"command": "ls", "cwd": "../.."}, "outside the workspace"),
        ({"command": "ls", "cwd": "typo"}, "no folder typo"),
        ({"command": "cd app && ls", "cwd": "app"}, "already starts in app"),
        ({"command": "ls", "timeout": -1}, "timeout"),
    ],
)
async def test_bad_arguments_name_the_cause(make, arguments, cause):
    with pytest.raises(ToolError, match=cause):
        await make(enabled=False).call("run_shell", **arguments)


async def test_a_slow_command_becomes_a_process_that_can_be_fed_and_awaited(bench):
    name = await bench.start("echo name?; read name; echo hello $name; cat; exit 4", until="name?")
    assert "Still running" in (await bench.call("process", action="list")).text
    calls = [{"action": "input", "text": "Dana"}, {"action": "input"}, {"action": "wait"}]
    text = "".join([(await bench.call("process", id=name, **call)).text for call in calls])
    assert text.count("hello Dana") == 1
    assert "name?" not in text
    assert "Exit code 4" in text
    with pytest.raises(ToolError, match="no more input"):
        await bench.call("process", id=name, action="input", text="late")
    with pytest.raises(ToolError, match=f"known: {name}"):
        await bench.call("process", id="p0", action="read")


async def test_input_can_follow_the_start_at_once(bench):
    name = await bench.start("head -1")
    text = (await bench.call("process", id=name, action="input", text="early")).text
    assert "early" in text + (await bench.call("process", id=name, action="wait")).text


async def test_the_next_command_reaches_a_server_on_the_threads_port(bench, make, enabled):
    (bench.folders.root / "page").write_text("served")
    name = await bench.start("python3 -m http.server -b 127.0.0.1 $PORT", until="Serving")
    fetch = "python3 -c \"import urllib.request as r; print(r.urlopen('http://127.0.0.1:$PORT/page').read())\""
    assert await bench.printed(fetch) == "b'served'"
    assert await make("b", enabled=enabled).printed("echo $PORT") != await bench.printed("echo $PORT")
    assert not (await bench.call("process", id=name, action="stop")).failed
    assert "refused" in (await bench.run(fetch)).text


async def test_what_a_line_leaves_in_the_background_lives_until_it_is_stopped(bench, sleeper):
    output = await bench.run(f"nohup {sleeper} >/dev/null 2>&1 &")
    assert "Exit code 0, but" in output.text
    await eventually(lambda: sleeper.count() == 1)
    await bench.call("process", id=process_id(output.text), action="stop")
    await eventually(lambda: sleeper.count() == 0)


async def test_commands_run_at_the_same_time(bench):
    meet = "touch {}; until [ $(ls | wc -l) = 5 ]; do sleep 0.05; done; echo met"
    assert await asyncio.gather(*(bench.printed(meet.format(number)) for number in range(5))) == ["met"] * 5


async def test_cancelling_ends_every_process_even_if_it_ignores_term(bench, sleeper):
    shown = []
    line = f"trap '' TERM; echo started; {sleeper} & timeout 600 {sleeper}"
    call = asyncio.create_task(bench.run(line, call_context(progress=shown.append)))
    await eventually(lambda: sleeper.count() == 2 and shown == ["started\n"])
    call.cancel()
    await asyncio.wait([call])
    assert not bench.shell.busy
    await eventually(lambda: sleeper.count() == 0)


BOT = """
import asyncio, pathlib, sys
from tests.tools.shell.conftest import Bench, Folders, Sandbox

async def main(folder, enabled, line):
    folders = Folders.under(pathlib.Path(folder))
    sandbox = Sandbox(folders, enabled=enabled == "True", network=False, hide=())
    await Bench(folders, sandbox, max_processes=1, idle_seconds=600).run(line)

asyncio.run(main(*sys.argv[1:]))
"""


async def test_commands_die_with_a_bot_that_is_killed(tmp_path, enabled, sleeper):
    arguments = (tmp_path, str(enabled), f"trap '' TERM HUP; {sleeper} & timeout 600 {sleeper}")
    bot = await asyncio.create_subprocess_exec(sys.executable, "-c", BOT, *arguments, cwd=Path(__file__).parents[3])
    try:
        await eventually(lambda: sleeper.count() == 2)
    finally:
        bot.kill()
        await bot.wait()
    await eventually(lambda: sleeper.count() == 0)


BOT_WITH_ONE_CHILD = """
import asyncio, os, pathlib, sys
from threadhand_tools.shell.child import child
from threadhand_tools.sandbox.sandbox import ProcessSpec

async def main(line):
    async with child(ProcessSpec(["bash", "-c", line], dict(os.environ), pathlib.Path("/"))) as process:
        await process.wait()

asyncio.run(main(sys.argv[1]))
"""


@pytest.mark.parametrize("name", ["HUP", "TERM", "VTALRM"])
async def test_a_signal_to_its_group_does_not_let_a_command_outlive_the_bot(name, sleeper):
    """The kernel sends HUP when the command's terminal closes, which is the moment that the bot dies."""
    line = f"trap '' {name}; kill -{name} 0; {sleeper}"
    bot = await asyncio.create_subprocess_exec(
        sys.executable, "-c", BOT_WITH_ONE_CHILD, line, cwd=Path(__file__).parents[3]
    )
    try:
        await eventually(lambda: sleeper.count() == 1)
    finally:
        bot.kill()
        await bot.wait()
    await eventually(lambda: sleeper.count() == 0)


async def test_processes_are_limited_in_number_and_end_when_idle(make, sleeper):
    bench = make(enabled=False, max_processes=1)
    name = await bench.start("cat")
    assert f"Stop one ({name})" in (await bench.run("cat", timeout=0)).text

    idle = make("b", enabled=False, idle_seconds=0.1)
    name = await idle.start(str(sleeper))
    await eventually(lambda: not idle.shell.busy and sleeper.count() == 0)
    assert "ran no command" in (await idle.call("process", id=name, action="read")).text


async def test_long_output_keeps_both_ends_and_names_a_file_with_the_rest(bench):
    text = (await bench.run("seq 100000")).text
    assert text.startswith("1\n2\n")
    assert "\n100000\n[Exit code 0" in text
    assert text.count("\n") < ToolLimits().result_lines
    saved = re.search(r"The output is in (\S+)\]", text)[1]
    assert await bench.printed(f"seq 100000 | cmp - {saved} && echo same") == "same"


async def test_endless_output_is_stopped_in_bounded_memory_and_disk(make):
    bench = make(enabled=False)
    tracemalloc.start()
    try:
        output = await bench.run("yes")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "printed over" in output.text
    assert len(output.text) < ToolLimits().result_bytes
    assert peak < 10_000_000
    assert [path.stat().st_size for path in bench.folders.scratch.iterdir()] == [10_000_000]


async def test_a_secret_is_masked_across_writes_in_progress_and_on_disk(make):
    bench, shown = make(enabled=False, env={"TOKEN": "a-long-secret-value"}), []
    context = call_context(secrets=("a-long-secret-value",), progress=shown.append)
    output = await bench.run("printf ${TOKEN:0:9}; sleep 0.3; echo ${TOKEN:9}; seq 100000", context)
    (saved,) = bench.folders.scratch.iterdir()
    assert output.text.startswith("[masked secret]\n")
    assert "a-long" not in output.text + saved.read_text() + "".join(shown)


@pytest.mark.needs("rg")
async def test_a_program_that_would_read_a_pipe_acts_as_for_a_person(bench):
    (bench.folders.root / "sea.txt").write_text("high tide\n")
    assert await bench.printed("rg tide") == "sea.txt:high tide"


async def test_input_arrives_unchanged_even_if_it_is_longer_than_a_terminals_line(bench):
    text = "é" * 10_000 + "\x7f\x15\x03\x13\nsecond\n"
    name = await bench.start("cat > got")
    await bench.call("process", id=name, action="input", text=text)
    await eventually(lambda: (got := bench.folders.root / "got").exists() and got.read_text(errors="ignore") == text)


async def test_a_job_that_is_not_interactive_has_empty_input(make):
    assert "Exit code 0" in (await make(enabled=False).shell.run_program(["cat"], call_context(), seconds=60)).text


async def test_wait_takes_a_timeout(make):
    bench = make(enabled=False)
    name = await bench.start("until [ -e go ]; do sleep 0.05; done; sleep 0.3")
    async with asyncio.timeout(20):
        assert (await bench.call("process", id=name, action="wait", timeout=0)).polling
    (bench.folders.root / "go").touch()
    assert "Exit code 0" in (await bench.call("process", id=name, action="wait", timeout=600)).text


@pytest.mark.parametrize(
    ("first", "second", "share"),
    [
        ("git add -A", "cd app && /usr/bin/git commit -m x", True),
        ("pnpm install", "sh -c 'npx vite build'", True),
        ("python -m pip install x", ".venv/bin/pip3.11 list", True),
        ("git status", "pnpm test", False),
        ("cat .gitignore digit.go", "ls .git; go vet", False),
    ],
)
def test_lines_that_use_the_same_locking_program_are_known(first, second, share):
    assert bool(locks_used(first) & locks_used(second)) == share


async def test_the_summary_names_what_is_installed_and_starts_no_process(tmp_path, monkeypatch):
    monkeypatch.setattr("threadhand_tools.shell.summary._INITDB_OFF_PATH", f"{tmp_path}/none")
    for name in ("node", "pnpm"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho >> {tmp_path}/ran; echo v22.3.1\n")
        (tmp_path / name).chmod(0o755)
    assert system_summary(str(tmp_path)).endswith(". Installed: node, pnpm.")
    assert not (tmp_path / "ran").exists()
    monkeypatch.setenv("PATH", str(tmp_path))
    await learn_versions()
    assert system_summary(str(tmp_path)).endswith(". Installed: node 22.3, pnpm.")


def test_the_summary_says_where_a_database_server_that_is_not_in_path_lies(tmp_path, monkeypatch):
    monkeypatch.setattr("threadhand_tools.shell.summary._INITDB_OFF_PATH", f"{tmp_path}/*/initdb")
    (tmp_path / "15").mkdir()
    for name in ("15/initdb", "chromium"):
        (tmp_path / name).touch(0o755)
    assert system_summary(str(tmp_path)).endswith(f"Installed: chromium, PostgreSQL's server (in {tmp_path}/15).")
