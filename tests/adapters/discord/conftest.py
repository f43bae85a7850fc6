import pytest

from tests.adapters.discord.rig import Recorder, running
from tests.standins.discord import DiscordStandIn


@pytest.fixture
async def chat():
    async with DiscordStandIn() as standin:
        yield standin
    assert standin.refusals == []


@pytest.fixture
def listener():
    return Recorder()


@pytest.fixture
async def platform(chat, listener):
    async with running(chat, listener) as connected:
        yield connected


@pytest.fixture
def dana(chat):
    return chat.person("dana")


@pytest.fixture
def general(chat):
    return chat.channel("general")
