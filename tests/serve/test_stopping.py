import signal

import pytest

from tests.standins.discord import DiscordStandIn
from tests.stories.bots import Process

pytestmark = [pytest.mark.needs("bwrap", "git"), pytest.mark.slow]


async def test_stopping_with_both_platforms_connected_warns_of_nothing(team):
    async with DiscordStandIn() as discord:
        team.environ |= discord.env
        team.bot = Process(team.home)
        await team.start()
        await team.until(lambda: all(f"Connected to {name}" in team.bot.log for name in ("Slack", "Discord")))
        assert await team.bot.kill(signal.SIGTERM) == 0
    assert "Warning" not in team.bot.log and "Traceback" not in team.bot.log
