import pytest

from tests.stories.conftest import PLATFORMS, chat, model, team

__all__ = ["chat", "model", "team"]


@pytest.fixture(params=PLATFORMS)
def platform(request):
    return request.param
