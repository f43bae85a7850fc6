import os
from pathlib import Path

import pytest

from tests.standins.model import ModelStandIn, Reply, call


@pytest.fixture
def home():
    return Path(os.environ["THREADHAND_HOME"])


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("OPENROUTER_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(name, raising=False)


def asks_for_the_weather(request):
    if b"get_weather" in request.body and b"Sunny" not in request.body:
        return Reply(calls=[call("get_weather", city="Paris")])
    return "ready"


@pytest.fixture
async def model():
    """It passes the checks of `setup` and `doctor`."""
    async with ModelStandIn(models=["large", "small"]) as model:
        model.respond = asks_for_the_weather
        yield model
