import asyncio
import subprocess
import sys
import threading

import pytest
from sqlalchemy.util import greenlet_spawn

from tests.store.samples import add, events_of, on_lasting, on_servers, spend
from threadhand.session.events import ModelNote
from threadhand.store.store import StoreError
from threadhand.store.tables import sessions

WRITER = """
import asyncio, pathlib, sys
from threadhand.session.events import Entry, ModelNote
from threadhand.session.log import LedgerLine
from threadhand.store.store import open_store
async def main():
    store = await open_store(pathlib.Path(sys.argv[1]), sys.argv[2])
    for seq in range(1, 100_000):
        await store.log.append("s", [Entry(seq, 1, ModelNote("x"))], [LedgerLine("spend", seq, 1, "U1", "", cost=1)])
        print(seq, flush=True)
asyncio.run(main())
"""

FILLER = """
import asyncio, contextlib, pathlib, sys
from threadhand.session.events import ModelNote
from threadhand.store.store import StoreError, open_store
from threadhand.store.database.transfer import backup
from tests.store.samples import DANA, THREAD, add, events_of, spend
async def main(home):
    store = await open_store(home, None)
    await store.sessions.create("s", THREAD, DANA)
    await add(store, ModelNote("before"))
    with contextlib.suppress(OSError):
        (home / "filler").write_bytes(bytes(9_000_000))
    for work in (
        add(store, ModelNote("x" * 100_000), ledger=[spend(1)]),
        add(store, ModelNote("x" * 5_000_000), ledger=[spend(1)]),
        backup(store, home / "backup.db"),
        open_store(home / "other", None),
    ):
        try:
            await work
        except StoreError as error:
            print(error)
    assert await events_of(store) == [ModelNote("before")]
    (home / "filler").unlink()
    await add(store, ModelNote("after"))
    await store.close()
    for folder, expected in {home: [ModelNote("before"), ModelNote("after")], home / "other": []}.items():
        store = await open_store(folder, None)
        assert (await events_of(store), await store.log.spent()) == (expected, 0)
        await store.close()
    assert not list(home.glob("*backup*"))
asyncio.run(main(pathlib.Path(sys.argv[1])))
"""


@on_lasting
async def test_an_acknowledged_append_survives_kill_9(store, connect, tmp_path, url):
    await store.close()
    command = (sys.executable, "-c", WRITER, tmp_path, url or "")
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    output = await process.stdout.readuntil(b"\n20\n")
    process.kill()
    acknowledged = int((output + (await process.communicate())[0]).split()[-1])
    store = await connect(url)
    assert await add(store, ModelNote("x"), ledger=[spend(1)]) or await add(store, ModelNote("x"), ledger=[spend(1)])
    assert len(await events_of(store)) == await store.log.spent() > acknowledged


async def test_a_caller_cancelled_at_any_moment_leaves_each_write_whole_and_the_connection_usable(store):
    def work(connection):
        connection.execute(sessions.update().values(updated=sessions.c.updated + 1))
        connection.execute(sessions.update().values(last_sent=sessions.c.last_sent + 1))

    await store.database.write(lambda connection: connection.execute(sessions.update().values(updated=0)))
    for turns in range(1, 21):
        callers = [asyncio.create_task(step) for step in (store.database.write(work), store.log.read("s"))]
        for _ in range(turns):
            await asyncio.sleep(0)
        for caller in callers:
            caller.cancel()
        await asyncio.wait(callers)
        while (row := await store.sessions.get("s")).cursor < turns:
            assert row.updated == row.cursor
        assert (row.updated, row.cursor) == (turns, turns)


@pytest.mark.parametrize("kind", ["sqlite"])
async def test_a_transaction_cancelled_between_its_statements_frees_the_lock(store, connect):
    async def cancelled(connection):
        await greenlet_spawn(connection.execute, sessions.update().values(last_sent=2))
        raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        await store.database.long_write(cancelled)
    assert await add(await connect(lock_seconds=0.05), ModelNote("other"))
    assert await add(store, ModelNote("same"))
    assert (await store.sessions.get("s")).cursor == 0


async def test_no_thread_outlives_a_database_that_was_closed_or_could_not_be_opened(connect, tmp_path):
    before = set(threading.enumerate())
    await (await connect()).close()
    (tmp_path / "threadhand.db").write_text("not a database" * 100)
    with pytest.raises(StoreError, match="damaged") as kept:
        await connect()
    for thread in set(threading.enumerate()) - before:
        if not thread.name.startswith("asyncio"):
            thread.join(10)
            assert not thread.is_alive(), kept


@on_lasting
async def test_a_locked_database_is_explained_and_still_read(store, connect, url):
    impatient = await connect(url, lock_seconds=0.05)

    async def hold(connection):
        await greenlet_spawn(connection.execute, sessions.update().values(updated=2))
        with pytest.raises(StoreError, match="Another program holds a lock"):
            await add(impatient, ModelNote("refused"))

    await store.database.long_write(hold)
    assert await add(impatient, ModelNote("stored"))
    assert await events_of(store) == [ModelNote("stored")]


@pytest.mark.parametrize("kind", ["sqlite", "memory"])
async def test_a_full_disk_is_explained_and_does_no_damage(store):
    async def pragma(text):
        return await store.database.write(lambda connection: connection.exec_driver_sql(f"PRAGMA {text}").scalar())

    await add(store, ModelNote("before"))
    await pragma("max_page_count = 40")
    with pytest.raises(StoreError, match=r"disk is full\. Free some disk space"):
        await add(store, ModelNote("x" * 1_000_000), ledger=[spend(1)])
    await pragma("max_page_count = 4000")
    assert await add(store, ModelNote("after"))
    assert await events_of(store) == [ModelNote("before"), ModelNote("after")]
    assert (await store.log.spent(), await pragma("integrity_check")) == (0, "ok")


@pytest.mark.needs("bwrap")
def test_a_real_file_system_fills_up_and_is_freed(tmp_path):
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", "4000000", "--tmpfs", tmp_path]
    done = subprocess.run([*small_disk, sys.executable, "-c", FILLER, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert ["space" in line for line in done.stdout.splitlines()] == [True] * 4, done.stdout


@on_servers
async def test_an_idle_connection_closed_by_the_server_goes_unnoticed(store, server):
    assert await server.drop_connections()
    assert await add(store, ModelNote("x"))


@on_servers
async def test_a_server_restart(store, server):
    await add(store, ModelNote("before"))
    await asyncio.to_thread(server.stop)
    try:
        with pytest.raises(StoreError, match="Check that the server is running"):
            await add(store, ModelNote("refused"))
    finally:
        await asyncio.to_thread(server.start)
    assert await add(store, ModelNote("after"))
    assert await events_of(store) == [ModelNote("before"), ModelNote("after")]


@pytest.mark.parametrize("kind", ["mariadb"])
async def test_an_event_past_the_packet_limit_is_explained(store):
    with pytest.raises(StoreError, match="max_allowed_packet"):
        await add(store, ModelNote("x" * 17_000_000))
    assert await add(store, ModelNote("x"))
