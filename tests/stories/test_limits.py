"""Every limit, at its default, in a process that has far less memory than what it is offered."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from tests.standins.model import Hold, Reply, call
from tests.stories.bots import PROGRAM, Process

pytestmark = [pytest.mark.only_on("slack"), pytest.mark.needs("prlimit"), pytest.mark.timeout(400)]


@pytest.fixture
def capped(tmp_path):
    program = tmp_path / "capped"
    program.write_text(f'#!/bin/sh\nexec prlimit --data=600000000 {PROGRAM} "$@"\n')
    program.chmod(0o755)
    return program


async def test_an_endless_message_is_refused(team, capped):
    team.configure()
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_shell(f"yes | {capped} run -", stderr=pipe, cwd=capped.parent)
    _, complaint = await process.communicate()
    assert (process.returncode, b"max_message_characters" in complaint) == (2, True)
    assert team.model.requests == []


async def test_huge_files_endless_output_and_too_many_processes_are_cut_or_refused(team, capped):
    team.bot = Process(team.home, capped)
    await team.start(approval_mode="auto")
    steps = {
        "Exit code 0": call("run_shell", command="seq 3000000 > lines; cp lines huge; truncate -s 2G huge"),
        "offset=1999": call("read_file", path="huge"),
        "10,000,000 bytes": call("edit_file", path="lines", old_text="17", new_text="18"),
        "25,000,000 bytes": call("send_file", path="huge"),
        "100,000,000 characters": call("run_shell", command="yes", timeout=300),
    }
    sleepers = [Reply(calls=[call("run_shell", command=f"sleep 30{n}", timeout=0)]) for n in range(9)]
    team.model.script(*(Reply(calls=[step]) for step in steps.values()), *sleepers, "Done.")
    await team.settled(await team.ask("go"), seconds=350)
    for cause, result in zip(steps, team.results, strict=False):
        assert cause in result, result[-300:]
    assert all(len(result.encode()) <= 50_000 and result.count("\n") <= 2_000 for result in team.results)
    assert ["limit of 8" in result for result in team.results[-2:]] == [False, True]


async def test_too_many_attachments_and_runs_are_refused_or_wait(team, capped):
    team.bot = Process(team.home, capped)
    people = [team.chat.person(f"person-{n}") for n in range(2)]
    await team.start(users=["*"])
    team.model.script("Seen.")
    files = {"huge.bin": bytes(25_000_001)} | {f"{n}.txt": b"x" for n in range(10)}
    thread = await team.ask("see these", files=files)
    assert "larger than 25 MB" in (await team.sees(thread, "may have 10 attachments")).text
    await team.settled(thread)

    team.model.respond = lambda request: Reply("…", hold=Hold())
    for number, person in enumerate([people[0]] * 60 + [people[1]] * 40):
        await team.ask("work", team.chat.channel(f"room-{number}"), by=person)
    await team.model.request(101, timeout=300)
    await team.sees(await team.ask("one more"), "100 runs are under way", seconds=120)
    team.bot.check()


async def test_a_locked_database_is_said_and_costs_nothing(team):
    await team.start()
    hold = Hold()
    team.model.script(Reply("Lost to the lock.", hold=hold), "Answered.")
    thread = await team.ask("go")
    await team.sees(thread, "Lost to the lock.")
    with closing(sqlite3.connect(team.home / "threadhand.db", timeout=30, check_same_thread=False)) as other:
        await asyncio.to_thread(other.execute, "BEGIN IMMEDIATE")
        hold.release()
        await team.sees(thread, "Another program holds a lock on it.")
    await team.settled(thread)
    assert team.texts(thread)[1:] == ["Answered."]
