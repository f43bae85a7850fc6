import asyncio
import signal

import pytest
from sqlalchemy.util import greenlet_spawn

from tests.store.samples import DANA, THREAD, add, events_of
from tests.store.servers import PASSWORD, Server, find_program
from threadhand.session.events import ModelNote
from threadhand.store.database.pg_notify import PgNotify
from threadhand.store.store import StoreError
from threadhand.store.tables import sessions

pytestmark = pytest.mark.needs("pgbouncer")


class PgBouncer(Server):
    """With its stock settings, which are session mode."""

    scheme = "postgres"
    ready = "process up"
    stop_signal = signal.SIGTERM

    def __init__(self, postgres):
        super().__init__()
        self._postgres = postgres

    def install(self):
        (self.folder / "users").write_text(f'"bot" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "pool_mode = session\nauth_type = scram-sha-256\nauth_file = users\n"
        )
        return ["true"]

    def serve(self):
        return [find_program("pgbouncer"), "pgbouncer.ini"]


@pytest.fixture
async def url(postgres):
    name = (await postgres.new_database()).rpartition("/")[2]
    with PgBouncer(postgres) as pooler:
        yield pooler.url(name)


async def test_the_store_works_through_it_and_keeps_its_time_limits(url, connect):
    store = await connect(url, lock_seconds=0.05)
    await store.sessions.create("s", THREAD, DANA)

    async def hold(connection):
        await greenlet_spawn(connection.execute, sessions.update().values(updated=2))
        with pytest.raises(StoreError, match="Another program holds a lock"):
            await add(store, ModelNote("refused"))

    await store.database.long_write(hold)
    assert await add(store, ModelNote("stored"))
    assert await events_of(await connect(url)) == [ModelNote("stored")]
    setting = "SHOW idle_in_transaction_session_timeout"
    assert await store.database.read(lambda connection: connection.exec_driver_sql(setting).scalar()) == "8s"


async def test_notifications_pass_through_it(url, tmp_path):
    heard = asyncio.Queue()
    gateway = PgNotify(tmp_path, url, "gateway", lambda session, progress: heard.put_nowait(session))
    worker = PgNotify(tmp_path, url, "workers", lambda session, progress: None)
    tasks = [asyncio.create_task(each.run()) for each in (gateway, worker)]
    try:
        async with asyncio.timeout(30):
            while not (gateway.listening and worker.listening):
                await asyncio.sleep(0.02)
            worker.changed("s")
            assert await heard.get() == "s"
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
