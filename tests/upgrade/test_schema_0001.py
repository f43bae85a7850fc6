"""A home that release 0.1.0 wrote opens whole, and its threads go on. See README.md."""

import subprocess

import pytest

from tests.standins.model import Reply, call
from tests.stories.conftest import chat, team
from tests.upgrade import project
from tests.upgrade.restore import ledger_of, restore

__all__ = ["chat", "team"]

pytestmark = [
    pytest.mark.needs("bwrap", "git"),
    pytest.mark.parametrize("kind", ["sqlite", "postgres", "mariadb"]),
    pytest.mark.parametrize("platform", ["slack", "discord"]),
]


@pytest.fixture
async def threads(team, url, tmp_path, monkeypatch):
    for name, value in project.redirections({project.URL: project.make_origin(tmp_path / "origin.git")}).items():
        monkeypatch.setenv(name, value)
    team.settings |= {"project": project.URL, "price": {"input": 1, "output": 2}}
    return await restore(team, "0001", url)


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
