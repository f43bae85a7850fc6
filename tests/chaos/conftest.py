import pytest

from tests.cluster.servers import postgres, temporal
from tests.stories.conftest import PLATFORMS, chat, model, team

__all__ = ["chat", "model", "postgres", "team", "temporal"]


@pytest.fixture(params=PLATFORMS)
def platform(request):
    return request.param
