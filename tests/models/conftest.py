import io

import pytest
from PIL import Image

from tests.standins.model import PROVIDERS, ModelStandIn
from threadhand.agent.model import Prompt
from threadhand.models.catalog import Catalog
from threadhand.session.messages import AssistantMessage, ToolResult, ToolResults, ToolSchema, UserMessage
from threadhand.settings.schema import Settings

READ = ToolSchema("read_file", "Reads a file.", {"type": "object", "properties": {"path": {"type": "string"}}})


def picture(width, height, format="PNG", mode="RGB", **options):
    Image.new(mode, (width, height)).save(data := io.BytesIO(), format, **options)
    return data.getvalue()


class Meter:
    def __init__(self):
        self.usage, self.checks = [], 0

    def add(self, model, usage):
        self.usage.append(usage)

    async def check(self):
        self.checks += 1


class Talk:
    """A conversation, kept the way the agent keeps it."""

    def __init__(self, model):
        self.model, self.system, self.tools = model, "Be brief.", (READ,)
        self.messages, self.progress, self.meter = [], [], Meter()

    async def say(self, text="Hello", images=()):
        self.messages.append(UserMessage(text, images))
        return await self.go_on()

    async def answer(self, *texts, **more):
        pairs = zip(self.messages[-1].calls, texts, strict=True)
        self.messages.append(ToolResults(tuple(ToolResult(call.id, text, **more) for call, text in pairs)))
        return await self.go_on()

    async def go_on(self):
        prompt = Prompt(self.system, self.tools, list(self.messages), self.meter)
        reply = await self.model.complete(prompt, self.progress.append)
        self.messages.append(AssistantMessage(reply.text, reply.calls, reply.native))
        return reply

    def shown(self, kind):
        """What a status message would show: all since the last restart."""
        text = ""
        for progress in self.progress:
            text = "" if progress.kind == "restart" else text + (progress.text if progress.kind == kind else "")
        return text

    @property
    def restarts(self):
        return [progress.text for progress in self.progress if progress.kind == "restart"]


@pytest.fixture
async def server():
    async with ModelStandIn() as server:
        yield server


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return request.param


@pytest.fixture
async def catalog(tmp_path):
    made = []

    def make(**settings):
        made.append(Catalog(Settings(home=tmp_path, **settings), tmp_path))
        return made[-1]

    yield make
    for each in made:
        await each.aclose()


@pytest.fixture
def start(server, catalog):
    return lambda provider="openai-compatible", **more: Talk(catalog(**server.settings_for(provider) | more).get())
