import pytest

from bot.adapters.slack.platform import SlackPlatform
from tests.adapters.rig import connected
from tests.standins.slack import SlackStandIn


@pytest.fixture
async def rig():
    async with connected(SlackStandIn, SlackPlatform) as rig:
        yield rig


@pytest.fixture
async def slack():
    async with SlackStandIn() as slack:
        yield slack
