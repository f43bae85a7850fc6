"""Records `schema_0001/` by running release 0.1.0 on that release's own stand-ins. README.md says how to run this."""

import asyncio
import os
import sys
import tarfile
import tempfile
from pathlib import Path

# These two are found beside this script, because the package `tests` is the release's here.
import project
from bot.store.schema import HEAD
from recording import HOME, allow_always, chat_state, save, shell
from tools.workspace.cleanup import pack_idle

from tests.standins.discord import DiscordStandIn
from tests.standins.model import ModelStandIn, Reply, call
from tests.standins.slack import SlackStandIn
from tests.stories.team import Team


async def summarised_thread(team):
    team.model.script(Reply(calls=[call("write_file", path="plan.txt", content="sail at six\n")]), "Planned. " * 150)
    thread = await team.ask("write the plan")
    await team.chat.click(team.dana, await team.card(thread), "Approve")
    await team.settled(thread)
    team.model.script("The plan is in plan.txt.")
    await team.chat.say(team.dana, thread, "!compact")
    await team.sees(thread, "Summarised")
    await team.published(thread)
    return thread


async def thread_with_open_cards(team):
    team.model.script(Reply(calls=[shell("touch by-thread")]), Reply(calls=[shell("mkdir by-channel")]), "Both made.")
    thread = await team.ask("make two things")
    await allow_always(team, await team.card(thread, "touch by-thread"), "in this thread", team.dana)
    await allow_always(team, await team.card(thread, "mkdir by-channel"), "in this channel", team.ada)
    await team.settled(thread)
    edit = call("edit_file", path="notes.txt", old_text="six", new_text="seven")
    team.model.script(Reply(calls=[edit]))
    await team.ask("move the tide", thread)
    await team.card(thread, "seven")
    await team.published(thread)
    return thread


async def record():
    async with ModelStandIn() as model, SlackStandIn() as slack, DiscordStandIn() as discord:
        teams = first, second = [Team(chat, model, HOME) for chat in (slack, discord)]
        for team in teams:
            team.chat.rate_limited = False
            team.eve = team.chat.person("eve")
        first.environ |= second.environ
        await first.start(
            users=[person for team in teams for person in (team.dana, team.sam)],
            admins=[team.ada for team in teams],
            project=project.URL,
            price={"input": 1, "output": 2},
        )
        await second.until(lambda: discord.connected)
        summarised = [await summarised_thread(team) for team in teams]
        assert await pack_idle(HOME / "workspaces", 0) == 2
        chats = {}
        for team, packed in zip(teams, summarised, strict=True):
            await team.whispered(team.channel, f"!allow <@{team.eve}>", by=team.ada, mention=True)
            chats[team.chat.name] = chat_state(team, packed=packed, waiting=await thread_with_open_cards(team))
        await first.bot.kill()
    for archive in HOME.rglob("*.tar.gz"):
        with tarfile.open(archive) as packed:
            assert "./work/plan.txt" in packed.getnames()
    save("schema_0001", chats)


if __name__ == "__main__":
    if HEAD != "0001" or HOME.exists():
        sys.exit("Run this on the release's source, and with no home yet. See README.md.")
    HOME.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        origin = project.make_origin(Path(folder, "origin.git"))
        os.environ |= {"THREADHAND_HOME": str(HOME), **project.redirections({project.URL: origin})}
        asyncio.run(record())
