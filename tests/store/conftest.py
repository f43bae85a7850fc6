import pytest

from tests.store.samples import DANA, THREAD
from tests.store.servers import mariadb, postgres  # noqa: F401
from threadhand.store.store import open_store


@pytest.fixture(params=["sqlite", "memory", "postgres", "mariadb"])
def kind(request):
    return request.param


@pytest.fixture
def server(kind, request):
    return request.getfixturevalue(kind) if kind in ("postgres", "mariadb") else None


@pytest.fixture
async def url(kind, server):
    return await server.new_database() if server else {"sqlite": None, "memory": "memory"}[kind]


@pytest.fixture
async def connect(tmp_path):
    opened = []

    async def connect(url=None, home=tmp_path, **options):
        store = await open_store(home, url, **options)
        opened.append(store)
        return store

    yield connect
    for store in opened:
        await store.close()


@pytest.fixture
async def store(connect, url):
    """With one empty session, `s`."""
    store = await connect(url)
    await store.sessions.create("s", THREAD, DANA)
    return store
