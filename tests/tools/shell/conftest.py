import asyncio
import re
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from tests.tools.contexts import call_context
from threadhand_tools.folders import Folders
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.shell.shell import Shell


class Bench:
    def __init__(self, folders, sandbox, **limits):
        folders.create()
        self.folders, self.sandbox = folders, sandbox
        self.shell = Shell(folders, sandbox, **limits)

    async def plan(self, name, context=None, **arguments):
        tool = next(tool for tool in self.shell.tools() if tool.name == name)
        return await tool.plan(arguments, context or call_context())

    async def call(self, name, context=None, **arguments):
        return await (await self.plan(name, context, **arguments)).run()

    async def read_only(self, command):
        return await (await self.plan("run_shell", command=command, timeout=120)).run_read_only()

    async def run(self, command, context=None, **arguments):
        return await self.call("run_shell", context, command=command, **{"timeout": 120, **arguments})

    async def printed(self, command):
        output = await self.run(command)
        assert not output.failed, output.text
        return output.text.rpartition("\n[")[0]

    async def start(self, command, context=None, *, until="", **arguments):
        """The id of the process that `command` becomes, once it has printed `until`."""
        text = (await self.run(command, context, timeout=0, **arguments)).text
        name = process_id(text)
        async with asyncio.timeout(60):
            while until not in text:
                await asyncio.sleep(0.02)
                text += (await self.call("process", id=name, action="read")).text
        return name


def process_id(text):
    return re.search(r"as process (\w+)", text)[1]


async def eventually(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


class Sleeper:
    """A command whose processes can be counted from outside the sandbox."""

    def __init__(self):
        self._seconds = f"200.{uuid.uuid4().int % 10**12}"

    def __str__(self):
        return f"sleep {self._seconds}"

    def count(self):
        found = 0
        for path in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                found += (path / "cmdline").read_bytes() == f"sleep\0{self._seconds}\0".encode()
        return found


@pytest.fixture
def sleeper():
    return Sleeper()


@pytest.fixture
def outside_tmp():
    """A folder that is not under /tmp, where a bot's home usually lies."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


@pytest.fixture
async def make(tmp_path):
    environments = []

    def make(
        name="a", *, enabled=True, home=tmp_path / "bot", in_place=None, max_processes=8, idle_seconds=600, **options
    ):
        folders = Folders.under(home / "workspaces" / name, in_place=in_place)
        sandbox = Sandbox(folders, enabled=enabled, hide=[home], **{"network": True} | options)
        environments.append(Bench(folders, sandbox, max_processes=max_processes, idle_seconds=idle_seconds))
        return environments[-1]

    yield make
    for bench in environments:
        await bench.shell.stop_all()
        if bench.sandbox.private_network:
            await bench.sandbox.private_network.close()


@pytest.fixture(params=[pytest.param(True, marks=pytest.mark.needs("bwrap")), False], ids=["sandbox", "bare"])
def enabled(request):
    return request.param


@pytest.fixture
def bench(make, enabled):
    return make(enabled=enabled)
