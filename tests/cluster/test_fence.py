"""Orders of events between two workers that real processes cannot be made to hit on cue."""

import asyncio
import os
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from threadhand.agent.progress import Progress
from threadhand.app import open_app
from threadhand.runners.temporal.fence import FencedLog, Superseded
from threadhand.runners.temporal.takeover import claim
from threadhand.session.events import Claimed, Erased, ModelNote, Person
from threadhand.session.log import Thread
from threadhand.settings.loading import load_settings
from threadhand.store.database.pg_notify import STREAMED_CHARACTERS, PgNotify

THREAD = Thread("slack", "C1", "1.5")


@pytest.fixture
async def sessions(postgres):
    settings = load_settings({"database_url": await postgres.new_database()})
    async with AsyncExitStack() as stack:
        apps = [await stack.enter_async_context(open_app(settings)) for _ in range(2)]
        await apps[0].store.sessions.create(THREAD.session, THREAD, Person("U1", "Dana"))
        for app in apps:
            app.services.journals.log = FencedLog(app.store.log)
        yield [await app.services.session(THREAD, print) for app in apps]


async def confirmed():
    pass


@pytest.mark.parametrize("event", [ModelNote("new"), Erased()])
async def test_a_worker_that_has_not_heard_of_its_loss_cannot_write(sessions, event):
    (old, new), losses = sessions, []
    await claim(old, "old", confirmed)
    with old.services.journals.log.holding(old.id, lambda: losses.append("old")):
        await new.journal.refresh()
        await claim(new, "new", confirmed)
        with new.services.journals.log.holding(new.id, lambda: losses.append("new")):
            await new.journal.append(event)
            with pytest.raises(Superseded):
                await old.journal.append(ModelNote("stale"))
            with pytest.raises(Superseded):
                await old.journal.rest(old.state.seq, [])
            assert await new.journal.rest(new.state.seq, [])
    assert losses == ["old"]


async def test_a_read_from_the_start_tells_a_workers_own_claim_from_a_later_one(sessions):
    (old, new), losses = sessions, []
    await claim(old, "old", confirmed)
    log = old.services.journals.log
    with log.holding(old.id, lambda: losses.append("old")):
        await log.read(old.id)
        assert losses == []
        await new.journal.refresh()
        await claim(new, "new", confirmed)
        await log.read(old.id)
    assert losses == ["old"]


async def test_a_worker_frozen_before_its_claim_does_not_oust_its_successor(sessions):
    old, new = sessions

    async def confirmed_and_then_frozen():
        if new.state.worker:
            raise LookupError("the attempt is over")
        await claim(new, "new", confirmed)

    with pytest.raises(LookupError):
        await claim(old, "old", confirmed_and_then_frozen)
    assert [entry.event for entry in await new.services.journals.log.read(new.id)] == [Claimed("new")]


async def test_progress_of_any_size_and_character_fits_through_notify(postgres):
    home, url, heard = Path(os.environ["THREADHAND_HOME"]), await postgres.new_database(), []
    gateway = PgNotify(home, url, "gateway", lambda *hint: heard.append(hint))
    worker = PgNotify(home, url, "workers", print)
    tasks = [asyncio.create_task(each.run()) for each in (gateway, worker)]
    try:
        async with asyncio.timeout(60):
            while not (gateway.listening and worker.listening):
                await asyncio.sleep(0.01)
            worker.report("a", Progress("text", "dropped"))
            worker.report("a", Progress("restart", "again"))
            for _ in range(5_000):
                worker.report("a", Progress("text", "💻"))
            worker.report("b", Progress("output", "x" * 10**6 + "\x00\ud800'", "3.0"))
            while not heard or heard[-1][0] != "b":
                await asyncio.sleep(0.01)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    first, *pieces, last = (progress for _, progress in heard)
    assert first == Progress("restart", "again")
    assert "".join(piece.text for piece in pieces) == "💻" * STREAMED_CHARACTERS
    assert (last.call, last.text[-4:]) == ("3.0", "x\x00\ud800'")
