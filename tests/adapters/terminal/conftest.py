import pytest

from tests.adapters.terminal.user import User
from tests.standins.model import ModelStandIn


@pytest.fixture
async def model():
    async with ModelStandIn() as standin:
        yield standin
    assert standin.refusals == []


@pytest.fixture
async def user(model, tmp_path):
    async with User(tmp_path, model.env) as user:
        yield user
