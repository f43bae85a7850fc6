"""Guests and other organisations get only what names them."""

import pytest

from tests.standins.model import Reply, call
from tests.stories.test_mcp import connect
from tests.tools.mcp.servers import lab_entry
from threadhand.adapters.slack.platform import SlackPlatform

both = pytest.mark.only_on("slack", "discord")
once = pytest.mark.only_on("slack")

READ = Reply(calls=[call("read_file", path="notes.txt")])
WHY = "gets only the projects and MCP servers that name it"


@pytest.fixture
def guest(team):
    guest = team.chat.person("gus", guest=True)
    team.settings["users"].append(guest)
    return guest


@both
async def test_a_guests_thread_is_empty_and_says_why_until_the_operator_names_them(team, guest, project):
    team.environ["DEPLOY_TOKEN"] = "a-long-deploy-token"
    projects = {"tides": {"source": str(project)}}
    settings = {"project": "tides", "projects": projects, "sandbox_env": ["DEPLOY_TOKEN"], "approval_mode": "auto"}
    await connect(team, {"lab": lab_entry()}, **settings)
    direct, look = team.chat.direct(guest), Reply(calls=[call("run_shell", command="ls -A; echo [$DEPLOY_TOKEN]")])
    await team.turn("what is there?", READ, look, "Nothing.", place=direct, by=guest)
    assert "at six" not in team.prompt and "[]" in team.results[-1]
    assert not any(name.startswith(("lab__", "use_project")) for name in team.model.requests[-1].tools)
    assert "tides" not in team.model.requests[-1].system
    assert guest in (await team.sees(direct, WHY)).text
    assert WHY in (await team.whispered(direct, "!project tides", by=guest)).text

    projects["tides"]["channels"] = ["*", guest]
    await team.kill()
    await connect(team, {"lab": lab_entry() | {"channels": [guest]}}, **settings)
    await team.chat.say(guest, direct, "!project tides")
    await team.sees(direct, "fresh copy")
    await team.turn("and now?", READ, "At six.", place=direct, by=guest)
    assert "at six" in team.results[-1] and "lab__echo" in team.model.requests[-1].tools

    await team.turn("and here?", READ, "At six.")
    assert "at six" in team.results[-1] and "lab__echo" not in team.model.requests[-1].tools


@once
@pytest.mark.parametrize("is_named", [False, True])
async def test_a_member_gets_the_project_in_a_guests_channel_only_if_it_is_that_channels(team, project, is_named):
    shared = team.chat.channel("shared", members=[team.dana, team.chat.person("gus", is_restricted=True)])
    await team.start(project=str(project), channels={shared.channel: {"project": str(project)}} if is_named else {})
    thread = await team.turn("what is there?", READ, "Looked.", place=shared)
    assert ("at six" in team.results[-1], any(WHY in text for text in team.texts(thread))) == (is_named, not is_named)


@once
async def test_a_thread_with_files_stops_once_a_guest_has_joined(team, guest, project):
    room = team.chat.channel("room", members=[team.dana])
    await team.start(project=str(project))
    team.model.script(READ, Reply(calls=[call("run_shell", command="touch a")]))
    thread = await team.ask("go", room)
    card = await team.card(thread)
    team.chat.channel("room", members=[team.dana, guest])
    await team.restart()
    await team.chat.click(team.dana, card, "Approve")
    await team.sees(thread, "may no longer be used here")
    assert not (team.workspace(thread) / "a").exists() and len(team.model.requests) == 2
    for command in ("!diff", "!export"):
        assert "may no longer be used here" in (await team.whispered(thread, command, by=guest, mention=True)).text


@once
async def test_nothing_is_shown_while_the_readers_are_unknown_and_retry_goes_on(team, project, monkeypatch):
    async def unknown(self, thread):
        return "unknown"

    await team.start(project=str(project))
    with monkeypatch.context() as outage:
        outage.setattr(SlackPlatform, "readers", unknown)
        thread = await team.ask("what is there?")
        pause = await team.sees(thread, "cannot tell just now", button="Retry")
    assert team.model.requests == []
    team.model.script(READ, "At six.")
    await team.chat.click(team.dana, pause, "Retry")
    await team.sees(thread, "At six.")
    assert "at six" in team.results[-1]


@both
async def test_a_guest_approves_only_if_listed(team, guest):
    await team.start()
    direct = team.chat.direct(guest)
    team.model.script(Reply(calls=[call("run_shell", command="touch a")]), "Made.")
    await team.chat.say(guest, direct, "go")
    card = await team.card(direct)
    await team.sees(direct, "No approver can see this conversation")
    assert "A guest approves only if" in (await team.chat.click(guest, card, "Approve")).text
    await team.restart(approvers=[guest])
    await team.chat.click(guest, card, "Approve")
    await team.sees(direct, "Made.")


@once
@pytest.mark.parametrize("is_listed", [False, True])
async def test_a_guest_gets_an_operators_tool_only_if_their_channel_lists_it(team, guest, is_listed):
    (team.home / "tools").mkdir()
    (team.home / "tools/payroll.py").write_text('def payroll():\n    "Lists the salaries."\n')
    direct = team.chat.direct(guest)
    await team.start(channels={direct.channel: {"tools": ["payroll"]}} if is_listed else {})
    await team.turn("hi", "Hello.", place=direct, by=guest)
    await team.turn("hi", "Hello.")
    assert ["payroll" in request.tools for request in team.model.requests] == [is_listed, True]
