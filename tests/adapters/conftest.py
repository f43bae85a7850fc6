import pytest

from bot.adapters.discord.platform import DiscordPlatform
from bot.adapters.slack.platform import SlackPlatform
from tests.adapters.rig import connected
from tests.standins.discord import DiscordStandIn
from tests.standins.slack import SlackStandIn

PLATFORMS = {"slack": (SlackStandIn, SlackPlatform), "discord": (DiscordStandIn, DiscordPlatform)}


@pytest.fixture(params=PLATFORMS)
async def rig(request):
    async with connected(*PLATFORMS[request.param]) as rig:
        yield rig
        assert rig.chat.refusals == []
