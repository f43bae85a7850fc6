import json
import os
from pathlib import Path

import pytest

from tests.cluster.servers import Workers, cluster_settings, postgres, temporal
from tests.standins.model import ModelStandIn
from tests.stories.conftest import PLATFORMS
from tests.stories.team import Team
from tests.tools.mcp.servers import SANDBOX_READ
from threadhand.session.events import Claimed
from threadhand.store.store import open_store

__all__ = ["postgres", "temporal"]

PATIENCE = 150
"""Only a failing test waits this long. How soon a thread is taken over is for measure.py to say."""
LISTENERS = """SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle'
    AND query ~ '^(LISTEN|SELECT pg_notify)'"""


class ClusterTeam(Team):
    """Its gateway runs in the test's process, and its workers are real ones."""

    async def launch(self, workers=2, **settings):
        self.configure(**settings)
        await self.launch_workers(workers)
        await self.start()

        async def all_listen(store):
            return await store.database.read(lambda each: each.exec_driver_sql(LISTENERS).scalar()) > workers

        # Progress that is sent before then is lost.
        await self.stored(all_listen)

    async def until(self, probe, seconds=None):
        return await super().until(probe, PATIENCE)

    def add_own_server(self, entry):
        (self.home / "mcp.json").write_text(json.dumps({"mcpServers": {"lab": entry | {"scope": "thread"}}}))
        self.settings["sandbox_read"] = [str(path) for path in SANDBOX_READ]

    async def offered(self, tool):
        """A thread whose worker has listed the tool."""
        thread = await self.turn("ready?", "Yes.")
        while tool not in str(self.model.requests[-1].json["tools"]):
            await self.turn("ready?", "Yes.", place=thread)
        return thread

    async def launch_workers(self, count):
        self.workers = Workers(self.home, count)
        await self.workers.start()

    async def events(self, place, kind=object):
        entries = await self.store.log.read(self.session(place))
        return [entry.event for entry in entries if isinstance(entry.event, kind)]

    async def holder(self, place):
        return self.workers.named((await self.events(place, Claimed))[-1].worker)


@pytest.fixture
async def cluster(postgres, temporal, request):
    async with PLATFORMS[getattr(request, "param", "slack")]() as chat, ModelStandIn() as model:
        chat.rate_limited = False
        team = ClusterTeam(chat, model, Path(os.environ["THREADHAND_HOME"]))
        team.settings |= await cluster_settings(postgres, temporal) | {"max_messages_per_minute": 10_000}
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
