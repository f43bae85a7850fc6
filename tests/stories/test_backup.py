"""The bot's machine is lost, and its threads go on from a backup."""

import shutil

import pytest

from tests.cli.programs import threadhand
from tests.standins.model import Reply, call
from tests.tools.workspace.conftest import Upstream


@pytest.mark.only_on("slack")
async def test_unpublished_work_and_an_open_card_survive_in_a_home_at_another_path(team, tmp_path, monkeypatch):
    upstream = Upstream(tmp_path)
    upstream.commit({"notes.txt": "six\n"})
    await team.start(project=str(upstream.bare), approval_mode="auto")
    edit, publish = call("write_file", path="draft.txt", content="mine\n"), call("publish", title="Add a draft")
    team.model.script(Reply(calls=[edit]), Reply(calls=[publish]), "Published.")
    thread = await team.ask("draft it")
    card = await team.card(thread, "Add a draft")
    await team.published(thread)
    await threadhand("backup", tmp_path / "all.tgz")
    await team.kill()
    shutil.rmtree(team.home)

    team.home = tmp_path / "new home"
    monkeypatch.setenv("THREADHAND_HOME", str(team.home))
    await threadhand("restore", tmp_path / "all.tgz")
    await team.bot.start()
    await team.until(lambda: team.bot.check() or team.chat.connected)
    await team.chat.click(team.dana, card, "Approve")
    await team.sees(thread, "Published.")
    look = call("run_shell", command="git diff --name-only origin/HEAD $(git branch -r --list '*threadhand/*')")
    await team.turn("what is there?", Reply(calls=[look]), "A draft.", place=thread)
    assert team.results[-1].splitlines()[0] == "draft.txt"
