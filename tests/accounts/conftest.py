import os
from pathlib import Path

import pytest

from tests.accounts.people import add_server
from tests.standins.oidc import NotesServer, OidcProvider


@pytest.fixture
async def oidc(request):
    async with OidcProvider(**getattr(request, "param", {})) as oidc:
        yield oidc


@pytest.fixture
async def notes(oidc):
    """A personal server in the home's mcp.json."""
    async with NotesServer(oidc) as notes:
        add_server(Path(os.environ["THREADHAND_HOME"]), notes)
        yield notes
