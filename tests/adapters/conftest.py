import pytest

from tests.adapters.rig import connected
from tests.standins.discord import DiscordStandIn
from tests.standins.slack import SlackStandIn
from threadhand.adapters.discord.platform import DiscordPlatform
from threadhand.adapters.slack.platform import SlackPlatform

PLATFORMS = {"slack": (SlackStandIn, SlackPlatform), "discord": (DiscordStandIn, DiscordPlatform)}


@pytest.fixture(params=PLATFORMS)
async def rig(request):
    async with connected(*PLATFORMS[request.param]) as rig:
        yield rig
        assert rig.chat.refusals == []
