from dataclasses import replace

import pytest

from tests.tools.contexts import call_context
from threadhand_tools.files.toolset import file_tools
from threadhand_tools.folders import Folders
from threadhand_tools.sandbox.sandbox import Sandbox


class Desk:
    """A workspace and its file tools."""

    def __init__(self, base, *, sandboxed=False, in_place=None, hide=()):
        self.folders = Folders.under(base, in_place=in_place)
        self.folders.create()
        self.root = self.folders.root
        sandbox = Sandbox(self.folders, enabled=sandboxed, network=False, hide=hide)
        self.tools = {tool.name: tool for tool in file_tools(self.folders, sandbox)}
        self.context = call_context()

    def use(self, **context):
        self.context = replace(self.context, **context)

    def put(self, name, text):
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
        return file

    async def plan(self, tool, **arguments):
        return await self.tools[tool].plan(arguments, self.context)

    async def call(self, tool, **arguments):
        return await (await self.plan(tool, **arguments)).run()

    async def text(self, tool, **arguments):
        return (await self.call(tool, **arguments)).text


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
def sandboxed_desk(tmp_path):
    return Desk(tmp_path, sandboxed=True)
