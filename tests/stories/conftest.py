import logging
import os
from pathlib import Path

import pytest

from tests.standins.discord import DiscordStandIn
from tests.standins.model import ModelStandIn
from tests.standins.slack import SlackStandIn
from tests.stories.team import Team

PLATFORMS = {"slack": SlackStandIn, "discord": DiscordStandIn}


def pytest_collection_modifyitems(items):
    for item in items:
        if "team" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.needs("bwrap", "git"))


@pytest.fixture(params=PLATFORMS)
async def chat(request):
    async with PLATFORMS[request.param]() as chat:
        # A restarted bot cannot know how much of a rate it has used. The stories on pace turn this on.
        chat.rate_limited = False
        yield chat


@pytest.fixture
async def model():
    async with ModelStandIn() as model:
        yield model


@pytest.fixture
async def team(chat, model, caplog):
    team = Team(chat, model, Path(os.environ["THREADHAND_HOME"]))
    yield team
    await team.bot.kill()
    assert (chat.refusals, model.refusals) == ([], [])
    crashes = [record for record in caplog.get_records("call") if record.exc_info and record.levelno >= logging.ERROR]
    assert [record.getMessage() for record in crashes if record.name.startswith(("bot.", "asyncio"))] == []
