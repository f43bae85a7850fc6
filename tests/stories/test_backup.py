"""The bot's machine is lost, and its threads go on from a backup."""

import shutil

import pytest

from tests.cli.programs import threadhand
from tests.standins.model import Hold, Reply, call
from tests.stories.unattended import approved, in_two_hours, make_due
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


async def test_what_was_asked_after_the_backup_is_not_done_again(team, tmp_path):
    team.model.respond = lambda request: "Noted."
    await team.start()
    thread = await team.ask("hello")
    await team.settled(thread)
    await threadhand("backup", tmp_path / "all.tgz")
    for place in (thread, team.channel):
        await team.settled(await team.ask("pay the invoice", place))
    await team.until(lambda: len(team.model.requests) == 3)
    await team.kill()
    await threadhand("restore", "--yes", tmp_path / "all.tgz")
    missed = await team.ask("written after the restore")

    await team.start()

    await team.sees(missed, "Noted.")
    await team.sees(team.chat.direct(team.ada), "between the backup and its restore")
    await team.settled(thread)
    assert len(team.model.requests) == 4


@pytest.mark.only_on("slack")
async def test_a_request_that_was_under_way_and_a_run_that_was_due_are_not_done_again(team, tmp_path):
    await team.start()
    _, _, once = await approved(team, at=in_two_hours(), prompt="Pay the invoice.")
    asked = len(team.model.requests) + 1
    team.model.script(Reply("Deploying", hold=Hold()))
    thread = await team.ask("deploy")
    await team.until(lambda: len(team.model.requests) == asked)
    await team.kill()
    await make_due(team, once.id)
    await threadhand("backup", tmp_path / "all.tgz")
    await threadhand("restore", "--yes", tmp_path / "all.tgz")

    await team.start()

    await team.sees(thread, "restored from a backup")
    await team.sees(team.chat.direct(team.dana), "may have done this run already")
    await team.settled(thread)
    assert len(team.model.requests) == asked
