"""One database has one home, and one home has one gateway."""

import asyncio
import shutil
import signal

import pytest

from tests.standins.model import Reply, call
from tests.store.samples import on_servers
from tests.stories.bots import PROGRAM, Process
from threadhand.errors import Problem
from threadhand.serving import home as guard
from threadhand.serving.home import gateway_home, worker_home

on_postgres = pytest.mark.parametrize("kind", ["postgres"])


@pytest.fixture
def homes(tmp_path, monkeypatch):
    for name in ("MARK_SECONDS", "CHECK_SECONDS"):
        monkeypatch.setattr(guard, name, 0.05)
    folders = tmp_path / "first", tmp_path / "second"
    for folder in folders:
        folder.mkdir()
    return folders


async def enter(role, home, store):
    async with role(home, store, asyncio.Event()):
        pass


@on_servers
async def test_only_the_gateway_s_own_home_passes_and_a_copy_does_not(store, homes):
    home, other = homes
    async with gateway_home(home, store, stopping := asyncio.Event()):
        await enter(worker_home, home, store)
        shutil.copytree(home, other, dirs_exist_ok=True)
        while (await store.properties.get("home")).split()[0] in (other / guard.MARK_FILE).read_text():
            await asyncio.sleep(0.02)
        for role in (worker_home, gateway_home):
            with pytest.raises(Problem, match=f"belongs to the home .*:{home}, and {other} here"):
                await enter(role, other, store)
    assert not stopping.is_set()


@on_postgres
async def test_a_home_that_has_moved_is_taken_up_by_a_gateway_but_not_by_a_worker(store, homes, monkeypatch, caplog):
    old, new = homes
    monkeypatch.setattr(guard, "STILL_SECONDS", 0.1)
    await enter(gateway_home, old, store)
    with pytest.raises(Problem, match="start threadhand serve on it first"):
        await enter(worker_home, new, store)
    await enter(gateway_home, new, store)
    assert "The home has moved" in caplog.text
    await enter(worker_home, new, store)


@on_postgres
async def test_a_worker_that_started_first_stops_when_a_gateway_has_another_home(store, homes):
    home, other = homes
    with pytest.raises(Problem, match="is a different folder"):
        async with worker_home(other, store, stopping := asyncio.Event()):
            await enter(gateway_home, home, store)
            await stopping.wait()


@on_postgres
async def test_a_gateway_that_was_replaced_while_it_was_cut_off_stops(store, homes):
    with pytest.raises(Problem, match="belongs to the home elsewhere"):
        async with gateway_home(homes[0], store, stopping := asyncio.Event()):
            while not await store.properties.replace("home", await store.properties.get("home"), "f00 elsewhere"):
                pass
            await stopping.wait()


@pytest.mark.slow
@pytest.mark.needs("bwrap", "git")
async def test_a_standby_waits_and_then_takes_over_with_the_newest_settings(team, tmp_path):
    program = tmp_path / "standby"
    program.write_text(f'#!/bin/sh\nexec {PROGRAM} "$@" --standby\n')
    program.chmod(0o755)
    await team.start()
    team.model.script(Reply(calls=[call("run_shell", command="touch ran")]), "It ran.")
    card = await team.card(thread := await team.ask("run it"))
    standby, spare = Process(team.home, program), Process(team.home, program)
    try:
        for each in (standby, spare):
            await each.start()
        for each in (standby, spare):
            await team.until(lambda each=each: each.check() or "Standing by" in each.log)
        assert await spare.kill(signal.SIGTERM) == 0
        assert "Connecting" not in standby.log + spare.log

        team.configure(instructions="Speak like a sailor.")
        await team.bot.kill()
        await team.until(lambda: standby.check() or ("Connecting" in standby.log and team.chat.connected))
        await team.chat.click(team.dana, card, "Approve")
        await team.settled(thread)
        assert team.texts(thread).count("It ran.") == 1
        await team.turn("hello", "Ahoy.")
        assert "Speak like a sailor." in team.model.requests[-1].system
    finally:
        for each in (standby, spare):
            await each.kill()
