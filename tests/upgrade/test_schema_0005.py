"""A home that commit 368c546 wrote opens whole, and its threads go on. See README.md."""

import json
import re
import time
from pathlib import Path

import pytest

from tests.standins.forge.controls import git
from tests.standins.forge.github import GitHubStandIn
from tests.standins.model import Reply, call
from tests.stories.conftest import chat, team
from tests.stories.unattended import opened
from tests.tools.network.servers import Site
from tests.upgrade import project
from tests.upgrade.restore import ledger_of, restore

__all__ = ["chat", "team"]

pytestmark = [
    pytest.mark.needs("bwrap", "git", "nsenter", "curl"),
    pytest.mark.parametrize(
        ("kind", "platform"),
        [("sqlite", "slack"), ("sqlite", "discord"), ("postgres", "slack"), ("mariadb", "discord")],
    ),
]

FACTS = json.loads(Path(__file__).with_name("schema_0005").joinpath("facts.json").read_text())


@pytest.fixture
async def site():
    async with Site("127.0.0.2") as site:
        site.files["/tide"] = ("text/plain", b"high water")
        yield f"127.0.0.2:{site.port}"


@pytest.fixture
async def forge(tmp_path):
    async with GitHubStandIn(tmp_path / "forge") as forge:
        project.make_origin(forge.bare, FACTS["history"])
        for pull in FACTS["pulls"]:
            forge.add_pull(*pull)
        yield forge
    assert forge.refusals == []


@pytest.fixture
async def threads(forge, site, team, url, tmp_path, monkeypatch):
    origins = {project.URL: project.make_origin(tmp_path / "tides.git"), project.FORGE_URL: forge.bare}
    for name, value in project.redirections(origins).items():
        monkeypatch.setenv(name, value)

    def edit(text):
        """Puts in today's ports, and moves two times: a watch ends after 30 days, and a schedule falls due."""
        for schedule in FACTS["schedules"].values():
            text = text.replace(repr(schedule["due"]), repr(time.time() + 86_400))
        text = re.sub(r'"published_at": [\d.]+', f'"published_at": {time.time()}', text)
        return text.replace(project.RECORDED_SITE, site).replace(FACTS["site"], forge.site)

    threads = await restore(team, "0005", url, edit)
    team.environ |= forge.env
    # Whether the recorded card is still young enough for a reminder depends on today's date.
    team.configure(**project.settings(forge), approval_reminder_minutes=0)
    return threads


def shell(command):
    return Reply(calls=[call("run_shell", command=command)])


async def test_it_goes_on(team, threads, forge, site):
    spent, audited = await ledger_of(team)
    assert (spent.replies, len(audited)) == (34, 46)
    moved, noted, waiting = threads["moved"], threads["noted"], threads["waiting"]
    posted = {place: len(team.texts(place)) for place in threads.values()}
    await team.start(approval_mode="manual")

    # The open card is approved, and the grants for hosts hold.
    team.model.script("Touched.")
    await team.chat.click(team.dana, await team.card(waiting, "touch approved-later"), "Approve")
    await team.settled(waiting)
    assert team.texts(waiting)[posted[waiting] :] == ["Touched."]
    await team.chat.say(team.ada, waiting, "!mode auto")
    await team.sees(waiting, "auto")
    await team.turn("the tide?", shell(f"ls; curl -fsS {site}/tide"), "High.", place=waiting)
    assert "approved-later" in team.results[-1] and "high water" in team.results[-1]
    assert "packages.example.com" in (await team.whispered(noted, "!hosts")).text

    # The notes, the picture and the index for search are there.
    assert len(team.texts(noted)) == posted[noted]
    await team.turn("where?", Reply(calls=[call("search_threads", query="draft note")]), "There.", place=noted)
    assert "We sail on Fridays." in team.model.requests[-1].system
    assert "Dana likes short answers." in team.model.requests[-1].system
    assert b"base64" in team.model.requests[-1].body
    assert "draft a note" in team.results[-1]

    # The schedule runs.
    schedule = FACTS["schedules"][team.chat.name]["id"]
    team.model.script("It is lit.")
    await team.whispered(noted, f"!schedules run {schedule}")
    await team.settled(await opened(team, f"schedule {schedule}: Check the lighthouse."))

    # The pull request is still watched, and its fix goes to the same branch.
    assert len(team.texts(moved)) == posted[moved]
    (pull,) = (pull for pull in await forge.pulls() if team.session(moved)[:8] in pull.branch)
    edit = call("edit_file", path="notes.txt", old_text="seven", new_text="7")
    team.model.script(Reply(calls=[edit]), Reply(calls=[call("publish", title="Use a digit")]), "Fixed.")
    await forge.set_check(forge.tip(pull.branch), "tests", "failed", "expected a digit")
    await team.chat.click(team.dana, await team.card(moved, "+the tide is at 7"), "Approve")
    await team.chat.click(team.dana, await team.card(moved, "Use a digit"), "Approve")
    await team.settled(moved, 4)
    assert await git(forge.bare, "show", f"{pull.branch}:notes.txt") == "the tide is at 7"
    assert len(await forge.pulls()) == len(FACTS["pulls"])

    # The earlier project's unpublished file is still where the model was told to find it.
    aside = re.search(r"earlier files are in (\S+)\.", team.prompt)[1]
    await team.turn("the draft?", Reply(calls=[call("read_file", path=f"{aside}/draft.txt")]), "Kept.", place=moved)
    assert "only in tides" in team.results[-1]

    assert len(team.texts(threads["erased"])) == posted[threads["erased"]]
    spent_now, audited_now = await ledger_of(team)
    assert spent_now.replies == spent.replies + len(team.model.requests)
    assert [line for line in audited if line not in audited_now] == []

    # What the release stored can be erased: a person's conversations, and the letter that its audit kept.
    assert "Quillon" in str([line for line in audited if line["asker"] == team.dana])
    preview = await team.whispered(noted, f"!forget <@{team.dana}>", by=team.ada)
    assert all(part in preview.text for part in ("5 conversations", "2 notes", "1 schedule"))
    await team.chat.click(team.ada, preview, "Erase")

    async def is_erased(store):
        return "Quillon" not in str([placed async for placed in store.ledger.lines(person=team.dana)])

    await team.stored(is_erased)
    await team.until(lambda: not team.workspace(moved).exists())
