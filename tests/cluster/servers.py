"""Temporal's development server, and a cluster's settings and workers.

Import the `postgres` and `temporal` fixtures into a conftest. Then, for a team:

    team.configure(**await cluster_settings(postgres, temporal))
    async with Workers(team.home) as workers:
        await team.start()
"""

import asyncio
import re
import shutil
import socket
import subprocess
import time

import pytest

from tests.store.servers import free_port, postgres
from tests.stories.bots import Process

__all__ = ["Temporal", "Workers", "cluster_settings", "postgres", "temporal"]


class Temporal:
    def __init__(self, folder):
        self._folder, self.port = folder, free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def start(self):
        """It keeps its workflows in memory, so a restart loses them all."""
        log = self._folder / "temporal.log"
        options = f"--headless --ip 127.0.0.1 --port {self.port} --disable-config-file --disable-config-env"
        with log.open("w") as output:
            argv = ["temporal", "server", "start-dev", *options.split()]
            self.process = subprocess.Popen(argv, cwd=self._folder, stdout=output, stderr=output)
        while "Server:" not in log.read_text() or not self._is_listening():
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.05)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    pytest.importorskip("temporalio")
    if not shutil.which("temporal"):
        pytest.skip("needs temporal")
    with Temporal(tmp_path_factory.mktemp("temporal")) as server:
        yield server


async def cluster_settings(postgres, temporal):
    """A new database, and with it a task queue of its own."""
    return {"database_url": await postgres.new_database(), "temporal_address": temporal.address}


class Workers(list):
    """Real `threadhand worker` processes. The home's settings must be written first."""

    def __init__(self, home, count=2):
        super().__init__(Process(home, command="worker") for _ in range(count))

    async def __aenter__(self):
        try:
            await self.start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *error):
        for worker in self:
            await worker.kill()

    async def start(self):
        """Starts those that are not running, and waits until all are polling."""
        for worker in self:
            if not worker.process or worker.process.returncode is not None:
                await worker.start()
        async with asyncio.timeout(120):
            while not all(worker.check() or name_of(worker) for worker in self):
                await asyncio.sleep(0.05)

    def named(self, name):
        """The worker that a `Claimed` event names."""
        return next(worker for worker in self if name_of(worker) == name)


def name_of(worker):
    found = re.search(rf"Worker (\S+-{worker.process.pid}-\w+) is polling", worker.log)
    return found and found[1]
