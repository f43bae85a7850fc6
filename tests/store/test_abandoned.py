"""A connection that goes silent in the middle of a write does not keep its locks."""

import asyncio
from contextlib import asynccontextmanager

import asyncpg
import pytest
from sqlalchemy.util import greenlet_spawn

from tests.store.relay import relay_to
from tests.store.samples import DANA, THREAD, add, events_of, on_servers
from threadhand.session.events import Entry, ModelNote
from threadhand.store.database import limits, unblocker
from threadhand.store.database.engines import SERVER_CONNECTIONS
from threadhand.store.store import StoreError
from threadhand.store.tables import entries, sessions

pytestmark = pytest.mark.slow
on_postgres = pytest.mark.parametrize("kind", ["postgres"])


@pytest.fixture(autouse=True)
def short_limits(monkeypatch):
    monkeypatch.setattr(limits, "ABANDONED_SECONDS", 2)
    monkeypatch.setattr(unblocker, "LOOK_EVERY_SECONDS", 0.2)


@asynccontextmanager
async def in_background(work):
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.02)


async def until_silent(relay):
    async with asyncio.timeout(60):
        while not relay.silent_connections:
            await asyncio.sleep(0.02)


async def is_stuck_in_a_statement(url):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(
            "SELECT count(*) FROM pg_stat_activity "
            "WHERE datname = current_database() AND state = 'active' AND wait_event = 'ClientRead'"
        )
    finally:
        await connection.close()


@on_servers
async def test_wherever_a_write_is_cut_off_another_process_can_go_on(store, connect, url, server):
    first = [Entry(1, 1.0, ModelNote("cut off"))]

    async def cut_off_after(packets):
        session = f"cut-{packets}"
        await store.sessions.create(session, THREAD, DANA)
        async with relay_to(server.port) as relay:
            behind = await connect(relay.url(url))
            relay.cut_after(packets)

            async def is_over():
                return relay.is_cut or write.done()

            async with in_background(behind.log.append(session, first)) as write:
                await until(is_over)
                await store.log.append(session, [Entry(1, 1.0, ModelNote("other"))])
                assert await store.log.append(session, [Entry(2, 2.0, ModelNote("next"))])

    async with relay_to(server.port) as relay:
        behind = await connect(relay.url(url))
        before = relay.packets
        await behind.log.append("s", first)
        packets = relay.packets - before
    assert packets >= 6
    counts = range(1, packets + 1)
    for start in range(0, packets, 4):
        await asyncio.gather(*map(cut_off_after, counts[start : start + 4]))


@on_servers
async def test_a_write_that_changes_nothing_loses_its_lock_too(store, connect, url, server):
    async with relay_to(server.port) as relay:
        behind = await connect(relay.url(url))
        assert await store.log.rest("s", 0, [])
        relay.silence_after(b"DELETE FROM waits")
        async with in_background(behind.log.rest("s", 0, [])):
            await until_silent(relay)
            assert await add(store, ModelNote("stored"))


@on_postgres
async def test_a_lock_is_freed_while_blocked_writes_use_every_connection(store, connect, url, server, caplog):
    async with relay_to(server.port) as relay:
        behind = await connect(relay.url(url))
        relay.silence_after(b"INSERT INTO entries")
        async with in_background(add(behind, ModelNote("cut off"))):
            await until_silent(relay)
            relay.silence(new_ones_too=True)
            await asyncio.gather(*(store.sessions.mark_delivered("s", 0) for _ in range(2 * SERVER_CONNECTIONS)))
    assert "Ended the database connection" in caplog.text


@on_postgres
async def test_a_plain_user_who_works_in_another_role_frees_a_lock(connect, url, server):
    name = url.rpartition("/")[2]
    for statement in (
        f"CREATE ROLE owner_{name}",
        f"CREATE ROLE user_{name} LOGIN PASSWORD 'secret' IN ROLE owner_{name}",
        f"ALTER ROLE user_{name} SET role = owner_{name}",
        f"ALTER DATABASE {name} OWNER TO owner_{name}",
    ):
        await server.execute(statement)
    url = f"postgresql://user_{name}:secret@127.0.0.1:{server.port}/{name}"
    store = await connect(url)
    await store.sessions.create("s", THREAD, DANA)
    async with relay_to(server.port) as relay:
        behind = await connect(relay.url(url))
        relay.silence_after(b"INSERT INTO entries")
        async with in_background(add(behind, ModelNote("cut off"))):
            await until_silent(relay)
            assert await add(store, ModelNote("stored"))


@on_postgres
async def test_a_process_frees_the_locks_of_its_own_silent_connection(store, connect, url, server, monkeypatch):
    async with relay_to(server.port) as relay:
        behind = await connect(relay.url(url))
        monkeypatch.setattr(limits, "SILENT_SECONDS", 4)
        relay.silence_after(b"INSERT INTO entries")
        assert await add(behind, ModelNote("once"))
    assert await events_of(store) == [ModelNote("once")]


@on_servers
async def test_an_upgrade_or_a_copy_may_pause_and_later_writes_may_not(store, connect, url, server):
    async def read_and_pause(connection):
        await greenlet_spawn(connection.execute, sessions.select())
        await asyncio.sleep(3)

    async def pause(connection):
        await greenlet_spawn(connection.execute, sessions.update().values(updated=2))
        await asyncio.sleep(3)

    async with relay_to(server.port) as relay:
        behind = await connect(relay.url(url))
        await behind.database.snapshot(read_and_pause)
        await behind.database.long_write(pause)
        relay.silence_after(b"INSERT INTO entries")
        async with in_background(add(behind, ModelNote("cut off"))):
            await until_silent(relay)
            assert await add(store, ModelNote("stored"))


@on_postgres
@pytest.mark.parametrize("holder", ["a long write", "another program", "a write that is not yet overdue"])
async def test_no_other_holder_of_a_lock_is_ended(store, connect, url, server, holder, monkeypatch):
    async def long_write(connection):
        await greenlet_spawn(connection.execute, sessions.update().values(updated=2))
        await greenlet_spawn(connection.execute, entries.select())

    async def another_program(through):
        connection = await asyncpg.connect(through)
        try:
            await connection.execute("BEGIN; UPDATE sessions SET updated = 2")
            await connection.fetch("SELECT * FROM entries")
        finally:
            connection.terminate()

    impatient = await connect(url, lock_seconds=4)
    async with relay_to(server.port) as relay:
        behind = await connect(relay.url(url))
        if holder == "a long write":
            relay.silence_after(b"FROM entries")
            holding = behind.database.long_write(long_write)
        elif holder == "another program":
            relay.silence_after(b"FROM entries")
            holding = another_program(relay.url(url))
        else:
            monkeypatch.setattr(limits, "ABANDONED_SECONDS", 600)
            relay.silence_after(b"INSERT INTO entries")
            holding = add(behind, ModelNote("slow"))
        async with in_background(holding):
            await until(lambda: is_stuck_in_a_statement(url))
            with pytest.raises(StoreError, match="holds a lock"):
                await add(impatient, ModelNote("refused"))
