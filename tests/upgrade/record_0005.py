"""Records `schema_0005/` by running commit 368c546 on that commit's own stand-ins. README.md says how to run this."""

import asyncio
import io
import json
import os
import sys
import tempfile
from pathlib import Path

# These two are found beside this script, because the package `tests` is the release's here.
import project
from bot.store.schema import HEAD
from PIL import Image
from recording import HOME, allow_always, chat_state, save, shell

from tests.standins.discord import DiscordStandIn
from tests.standins.forge.controls import git
from tests.standins.forge.github import GitHubStandIn
from tests.standins.model import ModelStandIn, Reply, call
from tests.standins.slack import SlackStandIn
from tests.stories.team import RECEIPTS, Team
from tests.stories.unattended import approved


async def approve_each(team, text, steps, place=None, **more):
    """A request whose every step is a call and a text on its card."""
    done = sum(text.startswith(RECEIPTS) for text in team.texts(place)) if place else 0
    team.model.script(*(Reply(calls=[made]) for made, _ in steps), f"Finished: {text}.")
    thread = await team.ask(text, place, **more)
    for _, shown in steps:
        await team.chat.click(team.dana, await team.card(thread, shown), "Approve")
    await team.settled(thread, done + 1)
    return thread


async def thread_with_two_projects(team):
    draft = call("write_file", path="draft.txt", content="only in tides\n")
    switch = call("use_project", name="app")
    edit = call("edit_file", path="notes.txt", old_text="six", new_text="seven")
    thread = await approve_each(team, "draft a note", [(draft, "only in tides")])
    await approve_each(team, "go to the app", [(switch, "unpublished changes")], thread)
    await approve_each(team, "move the tide", [(edit, "seven"), (call("publish", title="Move it"), "Move it")], thread)
    await team.sees(thread, "Checks: none yet")
    await team.published(thread)
    assert list((team.workspace(thread).parent / "scratch").glob("*/draft.txt"))
    return thread


async def thread_with_notes(team):
    picture = io.BytesIO()
    Image.new("RGB", (8, 8), "navy").save(picture, "PNG")
    steps = [
        (call("remember", text="We sail on Fridays.", scope="channel"), "Fridays"),
        (call("remember", text="Dana likes short answers.", scope="me"), "short answers"),
    ]
    thread = await approve_each(team, "remember the harbour", steps, files={"chart.png": picture.getvalue()})
    _, _, schedule = await approved(team, "check daily", cron="0 9 * * *", prompt="Check the lighthouse.")
    return thread, {"id": schedule.id, "due": schedule.due}


async def erased_thread(team):
    letter = call("write_file", path="letter.txt", content="Dear Quillon\n")
    thread = await approve_each(team, "write a letter", [(letter, "Dear Quillon")])
    await team.chat.click(team.dana, await team.whispered(thread, "!delete"), "Delete")
    await team.sees(thread, "are erased")
    await team.published(thread)
    return thread


async def thread_with_grants_and_a_card(team):
    hosts = {"this thread": project.RECORDED_SITE, "this channel": "packages.example.com"}
    asking = [Reply(calls=[call("run_shell", command="echo ready", hosts=[host])]) for host in hosts.values()]
    team.model.script(*asking, Reply(calls=[shell("touch approved-later")]))
    thread = await team.ask("reach two hosts")
    for scope, host in hosts.items():
        await allow_always(team, await team.card(thread, host), scope, team.ada)
    await team.card(thread, "touch approved-later")
    await team.published(thread)
    return thread


async def record(folder):
    async with (
        ModelStandIn() as model,
        SlackStandIn() as slack,
        DiscordStandIn() as discord,
        GitHubStandIn(folder) as forge,
    ):
        origins = {project.URL: project.make_origin(folder / "tides.git"), project.FORGE_URL: forge.bare}
        project.make_origin(forge.bare)
        os.environ |= {"THREADHAND_HOME": str(HOME), **project.redirections(origins)}
        teams = first, second = [Team(chat, model, HOME) for chat in (slack, discord)]
        for team in teams:
            team.chat.rate_limited = False
            team.eve = team.chat.person("eve")
        first.environ |= second.environ | forge.env
        await first.start(
            users=[person for team in teams for person in (team.dana, team.sam)],
            admins=[team.ada for team in teams],
            **project.settings(forge),
        )
        await second.until(lambda: discord.connected)
        chats, schedules = {}, {}
        for team in teams:
            threads = {"moved": await thread_with_two_projects(team), "erased": await erased_thread(team)}
            threads["noted"], schedules[team.chat.name] = await thread_with_notes(team)
            threads["waiting"] = await thread_with_grants_and_a_card(team)
            chats[team.chat.name] = chat_state(team, **threads)
        await first.bot.kill()
        facts = {
            "schedules": schedules,
            "site": forge.site,
            "pulls": [[pull.title, pull.body, pull.branch, pull.target, pull.draft] for pull in await forge.pulls()],
            "history": (await git(forge.bare, "fast-export", "--all", stdin=b"")).decode(),
        }
    save("schema_0005", chats)
    Path(__file__).with_name("schema_0005").joinpath("facts.json").write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    if HEAD != "0005" or HOME.exists():
        sys.exit("Run this on the release's source, and with no home yet. See README.md.")
    HOME.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(record(Path(scratch)))
