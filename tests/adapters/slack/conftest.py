import pytest

from tests.adapters.rig import connected
from tests.standins.slack import SlackStandIn
from threadhand.adapters.slack.platform import SlackPlatform


@pytest.fixture
async def rig():
    async with connected(SlackStandIn, SlackPlatform) as rig:
        yield rig


@pytest.fixture
async def slack():
    async with SlackStandIn() as slack:
        yield slack
