import os
from pathlib import Path

import pytest

from bot.agent.events import Claimed
from bot.store.store import open_store
from tests.cluster.servers import Workers, cluster_settings, postgres, temporal
from tests.standins.model import ModelStandIn
from tests.standins.slack import SlackStandIn
from tests.stories.team import Team

__all__ = ["postgres", "temporal"]


class ClusterTeam(Team):
    """Its gateway runs in the test's process, and its workers are real ones."""

    async def launch(self, workers=2, **settings):
        self.configure(**settings)
        await self.launch_workers(workers)
        await self.start()

    async def launch_workers(self, count):
        self.workers = Workers(self.home, count)
        await self.workers.start()

    async def events(self, place, kind=object):
        entries = await self.store.log.read(self.session(place))
        return [entry.event for entry in entries if isinstance(entry.event, kind)]

    async def holder(self, place):
        return self.workers.named((await self.events(place, Claimed))[-1].worker)


@pytest.fixture
async def cluster(postgres, temporal):
    async with SlackStandIn() as chat, ModelStandIn() as model:
        chat.rate_limited = False
        team = ClusterTeam(chat, model, Path(os.environ["THREADHAND_HOME"]))
        team.settings |= await cluster_settings(postgres, temporal)
        team.store = await open_store(team.home, team.settings["database_url"])
        team.workers = Workers(team.home, 0)
        yield team
        await team.bot.kill()
        await team.workers.__aexit__()
        await team.store.close()
        logs = "\n".join(worker.log for worker in team.workers)
        print(logs)
        assert (chat.refusals, model.refusals) == ([], [])
        assert "Traceback" not in logs
