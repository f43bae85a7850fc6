import pytest

from tests.standins.forge.fixtures import forge, gitea_server  # noqa: F401
from threadhand.features.pull_requests.clients import ForgeClients
from threadhand.settings.schema import Settings


@pytest.fixture
def settings_for(forge, tmp_path):  # noqa: F811
    def make(token=None, **more):
        environ = forge.env if token is None else dict.fromkeys(forge.env, token)
        return Settings(home=tmp_path, environ=environ, **forge.settings | more)

    return make


@pytest.fixture
def masked():
    return []


@pytest.fixture
async def clients(masked):
    clients = ForgeClients(masked.append)
    yield clients
    await clients.aclose()


@pytest.fixture
def client_for(clients, settings_for):
    def make(token=None, **more):
        settings = settings_for(token, **more)
        return clients.for_source(settings, settings.project).client

    return make


@pytest.fixture
def client(client_for):
    return client_for()


@pytest.fixture
async def pull(forge, client):  # noqa: F811
    await forge.commit("threadhand/tide-1", {"notes.txt": "the tide is at seven\n"})
    return await client.create("threadhand/tide-1", "main", "Move the tide", "To seven.", draft=False)
