import asyncio

import pytest

from tests.store.samples import AWKWARD, DANA, EVENTS, THREAD, add, lines_of, on_servers, spend
from tests.store.test_accounts import DANAS
from threadhand.errors import Problem
from threadhand.session.events import ModelNote, Said
from threadhand.store.database.transfer import backup, copy_database
from threadhand.store.store import Delivery, StoreError


async def fill(store):
    await store.sessions.create("s", THREAD, DANA)
    await add(store, *EVENTS[:-1], Said(DANA, AWKWARD * 50_000), ledger=[spend(0.1, at=n / 7) for n in range(510)])
    await store.log.rest("s", len(EVENTS), ["U1"])
    await store.deliveries.save("s", Delivery("status", "m1", "d", 1.5))
    await store.accounts.put(DANAS)
    return store


async def contents(store):
    listed = await store.sessions.of_person("slack", "U1", 9)
    accounts = await store.accounts.every()
    return listed, await store.log.read("s"), await store.deliveries.load("s"), await lines_of(store), accounts


@on_servers
async def test_a_home_moves_to_a_server_and_goes_on(connect, url):
    source, target = await fill(await connect()), await connect(url)
    counts = await copy_database(source, target)
    assert (counts["sessions"], counts["entries"], counts["ledger"]) == (1, len(EVENTS), 510)
    assert await contents(target) == await contents(source)
    assert await add(target, ModelNote("more"), ledger=[spend(1)])
    with pytest.raises(Problem, match="already holds sessions"):
        await copy_database(source, target)


@pytest.mark.parametrize("kind", ["mariadb"])
async def test_a_copy_that_reads_back_differently_is_undone(connect, url):
    source, target = await fill(await connect()), await connect(url)
    await target.database.write(lambda connection: connection.exec_driver_sql("ALTER TABLE ledger MODIFY cost INT"))
    with pytest.raises(StoreError, match="ledger read back differently"):
        await copy_database(source, target)
    assert await target.log.read("s") == []


async def test_a_backup_is_restored_by_copying_it(store, connect, tmp_path):
    await fill(store)
    file = tmp_path / "restored" / "threadhand.db"
    file.parent.mkdir()
    await backup(store, file)
    assert list(file.parent.iterdir()) == [file]
    assert file.stat().st_mode & 0o777 == 0o600
    assert await contents(await connect(home=file.parent)) == await contents(store)


async def test_a_backup_taken_during_writes_is_of_one_moment(store, connect, tmp_path):
    (tmp_path / "restored").mkdir()
    task = asyncio.create_task(backup(store, tmp_path / "restored" / "threadhand.db"))
    while not task.done():
        await add(store, ModelNote("x"), ledger=[spend(1)])
    await task
    restored = await connect(home=tmp_path / "restored")
    assert (await restored.sessions.get("s")).seq == len(await restored.log.read("s")) == await restored.log.spent()


async def test_bad_targets_are_refused(connect, tmp_path):
    store = await connect()
    with pytest.raises(Problem, match="already exists"):
        await backup(store, tmp_path / "threadhand.db")
    with pytest.raises(Problem, match="No such file"):
        await backup(store, tmp_path / "absent" / "backup.db")
    with pytest.raises(Problem, match="goes to a server"):
        await copy_database(store, store)
