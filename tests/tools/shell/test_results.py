"""What a command's result says is true, and holds no secret."""

import asyncio

import pytest

from tests.tools.contexts import call_context
from tests.tools.shell.conftest import eventually

FAILS = "(echo 132 errors; exit 2)"
KEY = "sk-live-9f8e7d6c5b4a"


@pytest.mark.parametrize(
    ("line", "code", "last_line"),
    [
        (f"{FAILS} | tail -1", 2, "132 errors"),
        (f"cd . ; {FAILS} 2>&1 | cat | tail -1", 2, "132 errors"),
        ("sh -c 'exit 3' | tail && echo next | cat", 3, "next"),
        ("set -eu; sh -c 'exit 3' | cat", 3, ""),
        ("yes | head -1", 0, "y"),
        ("yes | head -1 && echo went on", 0, "went on"),
        (f"{FAILS} | tail -1; echo again | cat", 0, "again"),
        ("false | cat; true", 0, ""),
        ("false | cat; exit $?", 1, ""),
        ("echo a | grep b || echo none", 0, "none"),
        ("! echo a | grep b", 0, ""),
        ("! false && echo a | cat", 0, "a"),
        ("echo a | cat; exit 5", 5, "a"),
        ("echo a | grep b", 1, ""),
        ("echo kept >/dev/null && echo $_ | cat", 0, "kept"),
        (f"{FAILS}; echo done", 2, "done"),
        (f"{FAILS} | tail -1; echo done", 2, "done"),
        (f'cd . && {FAILS}\necho\necho "exit $?"\n', 2, "exit 0"),
        (f'{FAILS}; echo "exit $?"', 2, "exit 2"),
        (f'{FAILS} | cat; echo "exit ${{PIPESTATUS[0]}}"', 2, "exit 2"),
        (f"{FAILS}; ls >/dev/null; echo done", 0, "done"),
        ("yes | head -1; echo done", 0, "done"),
        ("false | grep b || echo none; echo done", 0, "done"),
        ("if false; then ls; fi; echo done", 0, "done"),
        ("[ -e absent ] && ls; echo done", 0, "done"),
        ("ls -d . >/dev/null; echo $_", 0, "."),
        ("set -eu; ls >/dev/null; echo done", 0, "done"),
        ("cat <<END\nfalse\necho text\nEND", 0, "echo text"),
        ("printf 'last\\n\\n  \\n'", 0, "last"),
    ],
)
async def test_a_result_carries_the_true_exit_code_and_the_last_line(make, line, code, last_line):
    output = await make(enabled=False).run(line)
    assert (output.exit_code, output.failed, output.last_line) == (code, bool(code), last_line)
    assert not (output.running or output.process)


async def test_a_process_has_no_exit_code_until_it_has_ended_by_itself(make):
    bench = make(enabled=False)
    first, second = [await bench.run("read; echo over; exit 4", timeout=0, notify=wish) for wish in (True, False)]
    assert (first.running, first.exit_code, first.notify, second.notify) == (True, None, True, False)
    assert (await bench.call("process", id=second.process, action="notify")).notify
    await bench.call("process", id=first.process, action="input", text="go")
    ended = await bench.call("process", id=first.process, action="wait")
    assert (ended.process, ended.running, ended.exit_code, ended.last_line) == (first.process, False, 4, "over")
    assert (await bench.call("process", id=second.process, action="stop")).exit_code is None


async def test_the_success_of_starting_something_in_the_background_is_not_its_result(make):
    bench = make(enabled=False)
    name = (await bench.run("(until [ -e go ]; do sleep 0.05; done; exit 1) &")).process
    (bench.folders.root / "go").touch()
    output = await bench.call("process", id=name, action="wait")
    assert (output.exit_code, output.running) == (None, False)
    assert "unknown exit code" in output.text


async def test_a_detached_command_goes_on_even_past_the_limit_on_processes(make, sleeper, monkeypatch):
    monkeypatch.setattr("threadhand_tools.shell.job.DETACH_AFTER_SECONDS", 0)
    bench = make(enabled=False, max_processes=1)
    await bench.start("cat")
    plan = await bench.plan("run_shell", command=str(sleeper), timeout=600)
    call = asyncio.create_task(plan.run())
    await eventually(sleeper.count)
    plan.detach()
    output = await call
    assert (output.running, output.failed, sleeper.count()) == (True, False, 1)

    waiting = await bench.plan("process", id=output.process, action="wait", timeout=600)
    waiting.detach()
    assert (await waiting.run()).running


@pytest.mark.parametrize(
    "line", ["cat .env", "cut -d= -f2 .env", ". ./.env; echo $API_KEY", "cat .e*", "cat web/.env.local", "grep -r = ."]
)
async def test_the_secrets_of_an_env_file_are_masked(make, line):
    bench = make(enabled=False)
    (bench.folders.root / "web").mkdir()
    (bench.folders.root / ".env").write_text(f"API_KEY={KEY}\n")
    (bench.folders.root / "web/.env.local").write_text("DB_PASSWORD=hunter22\n")
    output = await bench.run(line)
    assert "[masked secret]" in output.text
    assert [secret for secret in (KEY, "hunter22") if secret in output.text + output.last_line] == []


async def test_neither_live_nor_saved_output_has_them_and_other_output_is_left_alone(make):
    bench, shown = make(enabled=False), []
    (bench.folders.root / "web").mkdir()
    (bench.folders.root / "web/.env").write_text("DB_PASSWORD=hunter22\nMODE=development\n")
    line = "cat web/.env; until [ -e go ]; do sleep 0.05; done; seq 100000"
    call = asyncio.create_task(bench.run(line, call_context(progress=shown.append)))
    await eventually(lambda: shown)
    (bench.folders.root / "go").touch()
    await call
    (saved,) = bench.folders.scratch.iterdir()
    assert shown[0] == saved.read_text()[: len(shown[0])] == "DB_PASSWORD=[masked secret]\nMODE=development\n"
    assert await bench.printed("echo CACHE_KEY=dependencies") == "CACHE_KEY=dependencies"


async def test_an_env_file_that_is_a_link_or_a_pipe_is_not_read(make, tmp_path):
    bench = make(enabled=False)
    (tmp_path / "outside").write_text(f"API_KEY={KEY}\n")
    await bench.printed(f"ln -s {tmp_path}/outside .env; mkfifo .env.local; mkdir .env.d")
    assert await bench.printed(f"echo {KEY}") == KEY


async def test_a_command_is_never_cut_before_it_is_masked(make):
    bench, line = make(enabled=False), f"read # {'x' * 180} {KEY}"
    name = await bench.start(line)
    assert line in (await bench.plan("run_shell", command=line)).preview.summary
    assert line in (await bench.plan("process", id=name, action="read")).preview.summary
    assert KEY[:7] not in (await bench.call("process", call_context(secrets=(KEY,)), action="list")).text
