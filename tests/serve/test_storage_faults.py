"""A bot whose database cannot be written can still be stopped, says so once, and goes on afterwards."""

import asyncio
import fcntl
import shlex
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import aiohttp
import pytest

from tests.standins.model import Hold, Reply, call
from tests.store.servers import free_port
from tests.stories.bots import PROGRAM, Process
from threadhand.conversations.stop_guard import StopGuard
from threadhand.session.events import Erased, Stopped
from threadhand.session.journal import Journals
from threadhand.store.log import StoredLog
from threadhand.store.store import StoreError, open_store

pytestmark = [pytest.mark.slow, pytest.mark.needs("bwrap", "git"), pytest.mark.timeout(400)]

# The command holds a lock for as long as it lives, which shows from outside the sandbox.
HOLD_LOCK = "exec 8>alive; flock 8; touch begun"


def is_alive(workspace):
    with (workspace / "alive").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


async def health(team):
    async with aiohttp.request("GET", f"http://127.0.0.1:{team.settings['health_port']}/health") as answer:
        return answer.status


def complaints(team, thread):
    shown = [*team.chat.shown(thread), *team.chat.whispers(team.dana)]
    texts = [each.text for each in shown if not each.text.startswith(("⏳", "⏹️ Stopping"))]
    return [text for text in texts if "Cannot use the database" in text]


def forgive_late_acknowledgements(team):
    """A message that is not stored is not acknowledged, so that Slack offers it again."""
    team.chat.refusals[:] = [refusal for refusal in team.chat.refusals if "not acknowledged" not in refusal]
    # The deadline of one more try may pass while the test ends.
    team.chat.sockets.refusals = []


async def test_while_the_database_is_locked(team, caplog):
    await team.start(approval_mode="auto", health_port=free_port())
    team.model.script(Reply(calls=[call("run_shell", command=f"{HOLD_LOCK}; sleep 600", timeout=600)]))
    thread = await team.ask("work")
    await team.until((team.workspace(thread) / "begun").exists)
    other = await team.turn("hello", "Hello.")
    team.model.respond = lambda request: "Back again."

    with closing(sqlite3.connect(team.home / "threadhand.db", timeout=30, check_same_thread=False)) as program:
        await asyncio.to_thread(program.execute, "BEGIN IMMEDIATE")
        await team.chat.say(team.dana, thread, "!stop")
        await team.until(lambda: not is_alive(team.workspace(thread)))
        assert await health(team) == 503
        # Slack offers the message again while the lock lasts.
        sent = await team.chat.say(team.dana, other, "are you there?", mention=True)
        await team.until(lambda: any(each.place == other for each in team.chat.whispers(team.dana)), 90)
        await team.chat.redeliver(sent)
        await team.until(lambda: caplog.text.count("left unacknowledged") >= 3, 90)

    await team.chat.redeliver(sent)
    await team.sees(other, "Back again.")
    # The run may have failed on the lock before the Stop was stored. Either way it does not go on.
    assert (await team.settled(thread)).text.startswith(("⏹️ Stopped", "⚠️ Failed"))
    assert not any(request.results for request in team.model.requests)
    assert await health(team) == 200
    assert sum(each.place == other for each in team.chat.whispers(team.dana)) == 1
    forgive_late_acknowledgements(team)


async def test_a_bare_stop_in_ones_own_thread_ends_its_commands_while_the_database_is_locked(team):
    await team.start(approval_mode="auto")
    team.model.script(Reply(calls=[call("run_shell", command=f"{HOLD_LOCK}; sleep 600", timeout=600)]))
    thread = await team.ask("work")
    await team.until((team.workspace(thread) / "begun").exists)
    team.model.respond = lambda request: "Going on."

    with closing(sqlite3.connect(team.home / "threadhand.db", timeout=30, check_same_thread=False)) as program:
        await asyncio.to_thread(program.execute, "BEGIN IMMEDIATE")
        saying = asyncio.create_task(team.chat.say(team.dana, thread, "stop"))
        await team.until(lambda: not is_alive(team.workspace(thread)), 30)
    await saying
    assert (await team.settled(thread)).text.startswith(("⏹️ Stopped", "⚠️ Failed"))
    forgive_late_acknowledgements(team)


async def test_a_stop_that_waits_for_the_database_is_dropped_if_its_thread_is_erased(team, monkeypatch):
    real_append, real_store_later = StoredLog.append, StopGuard._store_stop_later
    steps = []

    async def append(self, session, entries, ledger=()):
        if any(isinstance(entry.event, Stopped) for entry in entries) and "erased" not in steps:
            raise StoreError("The disk is full.")
        return await real_append(self, session, entries, ledger)

    async def store_later(self, by, thread):
        steps.append("waiting")
        try:
            await real_store_later(self, by, thread)
        finally:
            steps.append("over")

    monkeypatch.setattr(StoredLog, "append", append)
    monkeypatch.setattr(StopGuard, "_store_stop_later", store_later)
    team.chat.sockets.retry_seconds = ()
    await team.start()
    team.model.script(Reply("Never sent.", hold=Hold()))
    await team.sees(thread := await team.ask("work"), "⏳")
    await team.chat.say(team.dana, thread, "!stop")
    await team.until(lambda: "waiting" in steps and team.chat.refusals)

    store = await open_store(team.home, None)
    await (await Journals(store.log).open(team.session(thread))).append(Erased())
    steps.append("erased")
    await team.until(lambda: "over" in steps)
    entries = await store.log.read(team.session(thread))
    await store.close()
    forgive_late_acknowledgements(team)
    assert not any(isinstance(entry.event, Stopped) for entry in entries)


@pytest.fixture
async def small_disk(team, tmp_path):
    """A program that runs Threadhand with its home on a disk of 30 MB, and the home as seen from outside."""
    mount = ("--dev-bind", "/", "/", "--size", "30000000", "--tmpfs", team.home, "--die-with-parent")
    pipe = asyncio.subprocess.PIPE
    keeper = await asyncio.create_subprocess_exec(
        "bwrap", *mount, "sh", "-c", "echo $$; read x", stdin=pipe, stdout=pipe
    )
    pid = int(await keeper.stdout.readline())
    enter = ["nsenter", f"--target={pid}", "--mount", "--preserve-credentials"]
    if Path(f"/proc/{pid}/ns/user").readlink() != Path("/proc/self/ns/user").readlink():
        enter.append("--user")
    program = tmp_path / "threadhand"
    program.write_text(f'#!/bin/sh\nexec {shlex.join(enter)} {PROGRAM} "$@"\n')
    program.chmod(0o755)
    yield program, Path(f"/proc/{pid}/root{team.home}")
    await team.bot.kill()
    await keeper.communicate(b"\n")


async def delete(program, session):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(program, "sessions", "delete", session, "--yes", stderr=pipe)
    _, complaint = await process.communicate()
    assert process.returncode == 0, complaint


async def fill_the_disk(team, small_disk):
    """Starts a command, and then fills the disk from inside that command's workspace."""
    program, home = small_disk
    team.bot, team.home = Process(team.home, program), home
    await team.start(approval_mode="auto", health_port=free_port(), min_free_disk_mb=0)
    team.model.script(Reply(calls=[call("run_shell", command=f"{HOLD_LOCK}; sleep 600", timeout=600)]))
    thread = await team.ask("work")
    await team.until((team.workspace(thread) / "begun").exists)
    await team.sees(thread, "⏳")
    with suppress(OSError):
        (team.workspace(thread) / "huge").write_bytes(bytes(30_000_000))
    return thread


@pytest.mark.needs("nsenter")
async def test_while_the_disk_is_full(team, small_disk):
    thread = await fill_the_disk(team, small_disk)
    assert await health(team) == 503
    await team.chat.say(team.dana, thread, "!stop")
    await team.until(lambda: not is_alive(team.workspace(thread)))
    await team.until(lambda: complaints(team, thread))

    await delete(small_disk[0], team.session(thread))
    assert not team.workspace(thread).exists()
    assert await health(team) == 200
    team.model.script("Back again.")
    await team.sees(await team.ask("are you there?"), "Back again.")
    assert len(complaints(team, thread)) == 1
    assert "Traceback" not in team.bot.log
    forgive_late_acknowledgements(team)


@pytest.mark.needs("nsenter")
async def test_space_is_freed_although_the_database_cannot_even_be_opened(team, small_disk):
    thread = await fill_the_disk(team, small_disk)
    await team.kill()
    (team.home / "threadhand.db-shm").unlink()
    with suppress(OSError), (team.workspace(thread) / "huge").open("ab") as file:
        file.write(bytes(1_000_000))
    await delete(small_disk[0], team.session(thread))
    assert not team.workspace(thread).exists()
