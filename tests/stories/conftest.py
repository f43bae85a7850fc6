import logging
import os
from pathlib import Path

import pytest

from tests.standins.discord import DiscordStandIn
from tests.standins.model import ModelStandIn
from tests.standins.slack import SlackStandIn
from tests.stories.team import Team

collect_ignore = [] if os.environ.get("REAL_MODEL_URL") else ["test_real_model.py"]

PLATFORMS = {"slack": SlackStandIn, "discord": DiscordStandIn}


def pytest_collection_modifyitems(items):
    for item in items:
        if "team" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.needs("bwrap", "git"))


def pytest_generate_tests(metafunc):
    if "platform" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only_on")
        metafunc.parametrize("platform", only.args if only else PLATFORMS)


@pytest.fixture
async def chat(platform):
    async with PLATFORMS[platform]() as chat:
        # A restarted bot cannot know how much of a rate it has used. The stories on pace turn this on.
        chat.rate_limited = False
        yield chat


@pytest.fixture
async def model():
    async with ModelStandIn() as model:
        yield model


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "notes.txt").write_text("the tide is at six\n")
    return folder


@pytest.fixture
async def team(chat, model, caplog):
    team = Team(chat, model, Path(os.environ["THREADHAND_HOME"]))
    yield team
    await team.bot.kill()
    assert (chat.refusals, model.refusals) == ([], [])
    crashes = [record for record in caplog.get_records("call") if record.exc_info and record.levelno >= logging.ERROR]
    assert [record.getMessage() for record in crashes if record.name.startswith(("bot.", "tools."))] == []
