import os
from pathlib import Path

import pytest

from tests.accounts.conftest import notes, oidc
from tests.personal.wiki import Wiki
from tests.web.conftest import chat, http, model, platform, site, team

__all__ = ["chat", "http", "model", "notes", "oidc", "platform", "site", "team"]


@pytest.fixture(autouse=True)
def repeats_the_last_result(model):
    """What the model does once its script has run out."""
    model.respond = lambda request: f"It says: {request.results[-1]}"


@pytest.fixture
async def wiki(oidc, request):
    """A personal server in the home's mcp.json."""
    async with Wiki(oidc, getattr(request, "param", "http")) as wiki:
        wiki.add_to(Path(os.environ["THREADHAND_HOME"]))
        yield wiki
