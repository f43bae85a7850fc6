"""A registry as the chat layer uses it."""

import asyncio
import json
import os

from tests.tools.contexts import call_context
from tests.tools.mcp.servers import SANDBOX_READ
from threadhand_tools.folders import Folders
from threadhand_tools.mcp.config import Readers
from threadhand_tools.mcp.registry import McpRegistry
from threadhand_tools.sandbox.sandbox import Sandbox

MEMBERS = Readers(("C1",), has_outsiders=False)


class Rig:
    def __init__(self, base):
        self.base, self.home = base, base / "home"
        self.home.mkdir()
        self.changes = asyncio.Queue()
        self.sandboxed = False
        self.hub = None

    def write(self, **servers):
        (self.home / "mcp.json").write_text(json.dumps({"mcpServers": servers}))

    def sandbox(self, folders):
        read = tuple(path for path in SANDBOX_READ if path.exists())
        return Sandbox(folders, enabled=self.sandboxed, network=False, hide=(), read=read)

    def folders(self, thread="one"):
        return Folders.under(self.base / thread)

    async def start(self, *, environ=os.environ, wait=120, idle_seconds=600, **servers):
        await self.close()
        self.write(**servers)
        self.hub = McpRegistry(
            self.home,
            environ,
            idle_seconds=idle_seconds,
            scratch_sandbox=self.sandbox,
            on_change=self.changes.put_nowait,
        )
        await self.hub.start()
        await self.hub.settled(wait)

    async def close(self):
        if self.hub:
            await self.hub.aclose()

    def tools(self, thread="one", readers=MEMBERS):
        folders = self.folders(thread)
        return {tool.name: tool for tool in self.hub.tools(thread, folders, self.sandbox(folders), readers)}

    def status(self, name):
        return next(status for status in self.hub.servers() if status.name == name)

    async def call(self, name, context=None, thread="one", **arguments):
        assert name in self.tools(thread), self.hub.servers()
        plan = await self.tools(thread)[name].plan(arguments, context or call_context())
        return await plan.run()

    async def begin(self, name, **arguments):
        """Returns the running call and its first progress report, once the server is at work on it."""
        reports = asyncio.Queue()
        task = asyncio.create_task(self.call(name, call_context(progress=reports.put_nowait), **arguments))
        return task, await asyncio.wait_for(reports.get(), 60)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.05)
