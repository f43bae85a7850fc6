"""A team whose bot is a real `serve` process."""

import asyncio
import signal
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench.machine import bare_environment
from tests.bench.script import MODEL
from tests.standins.discord import DiscordStandIn
from tests.standins.model import ModelStandIn
from tests.standins.slack import SlackStandIn
from tests.stories.bots import PROGRAM
from tests.stories.team import Team

PLATFORMS = {"Slack": SlackStandIn, "Discord": DiscordStandIn}


class Serve:
    def __init__(self, home, variant):
        self._home, self._log, self._beats = home, home.with_name("log"), home.with_name("beats")
        self._argv = {
            "plain": (PROGRAM, "serve"),
            "watched": (sys.executable, "-m", "tests.bench.watched", self._beats),
            "unpaced": (sys.executable, "-m", "tests.bench.unpaced", "serve"),
        }[variant]
        self.process = None

    async def start(self):
        scratch = self._home.parent
        environ = bare_environment(scratch) | {"THREADHAND_HOME": str(self._home)}
        with self._log.open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *self._argv, env=environ, cwd=scratch, stdin=asyncio.subprocess.DEVNULL, stdout=log, stderr=log
            )

    def check(self):
        log = self._log.read_text()
        assert self.process.returncode is None and "Traceback" not in log, log[-3000:]

    async def kill(self, how=signal.SIGTERM):
        if self.process and self.process.returncode is None:
            self.process.send_signal(how)
            await self.process.wait()

    def longest_stall(self, since):
        beats = [map(float, line.split()) for line in self._beats.read_text().splitlines()]
        assert beats, "Starting up always stalls the loop, so the heartbeat is not working."
        return max((late for began, late in beats if began + late >= since), default=0)


@asynccontextmanager
async def served(platform, variant="plain", *, rate_limited=False):
    """The bot is not started yet."""
    with TemporaryDirectory(prefix="bench-") as folder:
        (home := Path(folder, "home")).mkdir()
        async with PLATFORMS[platform]() as chat, ModelStandIn(models=[MODEL]) as model:
            chat.rate_limited = rate_limited
            team = Team(chat, model, home)
            team.bot = Serve(home, variant)
            team.settings["max_messages_per_minute"] = 1_000_000
            try:
                yield team
                team.bot.check()
                assert not model.refusals, model.refusals
                # Beside other parts a bot may acknowledge an event late, which loses nothing.
                refusals = [each for each in chat.refusals if "not acknowledged" not in each]
                assert rate_limited or not refusals, refusals
            finally:
                await team.bot.kill(signal.SIGKILL)
