"""A home that release 0.1.0 wrote opens whole, and its threads go on. See README.md."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.standins.chat import Place
from tests.standins.model import Reply, call
from tests.stories.conftest import chat, team
from tests.upgrade import project
from tests.upgrade.restore import move_to_server, recorded_chats, restore_discord, restore_home, restore_slack
from threadhand.reports.ledger import audit, usage
from threadhand.store.store import open_store

__all__ = ["chat", "team"]

pytestmark = [
    pytest.mark.needs("bwrap", "git"),
    pytest.mark.parametrize("kind", ["sqlite", "postgres", "mariadb"]),
    pytest.mark.parametrize("platform", ["slack", "discord"]),
]


@pytest.fixture
async def threads(team, url, tmp_path, monkeypatch):
    """Restores everything, and gives the team its recorded people and channel."""
    for name, value in project.make_origin(tmp_path / "origin.git").items():
        monkeypatch.setenv(name, value)
    home, recorded = Path(os.environ["THREADHAND_HOME"]), recorded_chats()[team.chat.name]
    restore_home(home)
    if url:
        await move_to_server(home, url)
    {"slack": restore_slack, "discord": restore_discord}[team.chat.name](team.chat, recorded)
    vars(team).update(recorded["people"], channel=Place(recorded["channel"]), environ=dict(team.chat.env))
    price = {"input": 1, "output": 2}
    team.configure(users=[team.dana, team.sam], admins=[team.ada], project=project.URL, database_url=url, price=price)
    return {name: Place(recorded["channel"], id) for name, id in recorded["threads"].items()}


async def ledger_of(team):
    store = await open_store(team.home, team.settings["database_url"])
    try:
        return (await usage(store.ledger)).total, [json.loads(line) async for line in audit(store.ledger)]
    finally:
        await store.close()


async def test_it_goes_on(team, threads, tmp_path):
    spent, audited = await ledger_of(team)
    assert (spent.replies, spent.estimated, len(audited)) == (14, 0, 12)
    assert spent.cost == pytest.approx((spent.input_tokens + 2 * spent.output_tokens) / 1e6)
    waiting, packed = threads["waiting"], threads["packed"]
    posted = {place: team.texts(place) for place in (waiting, packed)}
    # Whether the recorded card is still young enough for a reminder depends on today's date.
    await team.start(approval_reminder_minutes=0)

    # The card that the release posted is approved, by somebody whom an admin let in from chat.
    team.model.script("The tide is moved.")
    await team.chat.click(team.eve, await team.card(waiting, "seven"), "Approve")
    await team.settled(waiting, 2)
    assert (team.workspace(waiting) / "notes.txt").read_text() == "the tide is at seven\n"
    assert team.texts(waiting)[len(posted[waiting]) :] == ["The tide is moved."]
    assert "make two things" in team.prompt

    # The thread's grant still holds, and its work can be published.
    (team.workspace(waiting) / "by-thread").unlink()
    again = call("run_shell", command="touch by-thread")
    team.model.script(Reply(calls=[again]), Reply(calls=[call("publish", title="Move the tide")]), "Published.")
    await team.ask("publish it", waiting)
    await team.chat.click(team.dana, await team.card(waiting, "Move the tide"), "Approve")
    await team.settled(waiting, 3)
    branch = f"threadhand/{team.session(waiting)}"
    changed = subprocess.check_output(["git", "diff", "--name-only", "main", branch], cwd=tmp_path / "origin.git")
    assert changed.split() == [b"by-thread", b"notes.txt"]

    # The packed workspace opens, the summary stands in for the history, and the channel's grant holds.
    assert team.texts(packed) == posted[packed]
    assert not team.workspace(packed).exists()
    (receipt,) = (shown for shown in team.chat.shown(packed) if "Undo" in shown.buttons)
    calls = [call("read_file", path="plan.txt"), call("run_shell", command="mkdir by-channel")]
    await team.turn("what was the plan?", Reply(calls=calls), "To sail.", place=packed)
    assert "sail at six" in team.results[-2] and (team.workspace(packed) / "by-channel").is_dir()
    assert "The plan is in plan.txt." in team.prompt and "Planned. Planned." not in team.prompt

    # Undo goes back to a snapshot that the release took.
    await team.chat.click(team.dana, receipt, "Undo")
    await team.sees(packed, "Undone")
    assert not (team.workspace(packed) / "plan.txt").exists()

    spent_now, audited_now = await ledger_of(team)
    assert spent_now.replies == spent.replies + len(team.model.requests)
    assert [line for line in audited if line not in audited_now] == []
    assert len(audited_now) == len(audited) + 7
