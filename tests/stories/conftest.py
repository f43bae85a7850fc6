import logging
import os
from dataclasses import replace
from pathlib import Path

import pytest

from tests.chat.views import thread_views
from tests.standins.discord import DiscordStandIn
from tests.standins.model import ModelStandIn
from tests.standins.slack import SlackStandIn
from tests.stories.team import Team
from threadhand.adapters.discord.platform import DiscordPlatform
from threadhand.adapters.slack.platform import SlackPlatform
from threadhand.chat.delivery import updater as updater
from threadhand.views.unsettled import UnsettledViews

collect_ignore = [] if os.environ.get("REAL_MODEL_URL") else ["test_real_model.py"]

PLATFORMS = {"slack": SlackStandIn, "discord": DiscordStandIn}

PLATFORM_MATTERS = {"test_approvals", "test_delivery", "test_hearing", "test_main_job"}
"""Modules whose stories `make test` runs on both platforms. It runs any other story on Slack, and leaves Discord to
`make test-slow`, unless the story names its platforms, as in `only_on("slack", "discord")`."""


def pytest_collection_modifyitems(items):
    for item in items:
        if "team" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.needs("bwrap", "git"))


def pytest_generate_tests(metafunc):
    if "platform" not in metafunc.fixturenames:
        return
    if named := metafunc.definition.get_closest_marker("only_on"):
        platforms = named.args
    elif metafunc.definition.path.stem in PLATFORM_MATTERS:
        platforms = list(PLATFORMS)
    else:
        platforms = ["slack", pytest.param("discord", marks=pytest.mark.slow)]
    metafunc.parametrize("platform", platforms)


@pytest.fixture
async def chat(platform, request, monkeypatch):
    """The platform's stand-in. Neither it nor the bot keeps to the platform's rates, unless the story is `paced`."""
    paced = bool(request.node.get_closest_marker("paced"))
    if not paced:
        for adapter in (SlackPlatform, DiscordPlatform):
            limits = adapter.limits
            posts, edits = (replace(rate, count=1_000, seconds=1) for rate in (limits.posts, limits.edits))
            monkeypatch.setattr(adapter, "limits", replace(limits, status_seconds=0.2, posts=posts, edits=edits))
    async with PLATFORMS[platform]() as chat:
        chat.rate_limited = paced
        yield chat


@pytest.fixture
async def model():
    async with ModelStandIn() as model:
        yield model


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "notes.txt").write_text("the tide is at six\n")
    return folder


def watch_for_overlooked_views(monkeypatch):
    """Collects the keys of views that change without the updater noticing, for want of an entry in `revised`."""
    overlooked, unsettled_views = set(), UnsettledViews.views

    def checked(self, context, is_shown):
        views = unsettled_views(self, context, is_shown)
        overlooked.update({view.key for view in thread_views(context) if not is_shown(view)} - {v.key for v in views})
        return views

    monkeypatch.setattr(UnsettledViews, "views", checked)
    # So that each restart in a story resumes from a checkpoint, as it does in a long thread.
    monkeypatch.setattr(updater, "CHECKPOINT_ENTRIES", 1)
    return overlooked


@pytest.fixture
async def team(chat, model, caplog, monkeypatch):
    overlooked_views = watch_for_overlooked_views(monkeypatch)
    team = Team(chat, model, Path(os.environ["THREADHAND_HOME"]))
    yield team
    await team.bot.kill()
    assert (chat.refusals, model.refusals) == ([], [])
    assert not overlooked_views
    crashes = [record for record in caplog.get_records("call") if record.exc_info and record.levelno >= logging.ERROR]
    assert [record.getMessage() for record in crashes if record.name.startswith("threadhand")] == []
