"""Records `released/` by running release 0.1.0 on that release's own stand-ins. README.md says how to run this."""

import asyncio
import base64
import json
import os
import runpy
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.standins.discord import DiscordStandIn
from tests.standins.model import ModelStandIn, Reply, call
from tests.standins.slack import SlackStandIn
from tests.stories.team import Team
from threadhand.store.database.schema import HEAD
from threadhand_tools.workspace.cleanup import pack_idle

# By path, because the package `tests` is the release's here.
PROJECT = runpy.run_path(str(Path(__file__).with_name("project.py")))
FOLDER = Path(__file__).with_name("released")
HOME = Path(PROJECT["RECORDED_HOME"])


def shell(command):
    return call("run_shell", command=command)


async def allow_always(team, card, scope, by):
    form = (await team.chat.click(by, card, "Always allow")).form
    ((field, options),) = form.options.items()
    await team.chat.submit(by, form, {field: next(option for option in options if scope in option)})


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


def chat_state(team, **threads):
    chat = team.chat
    if chat.name == "slack":
        state = {
            "users": chat.workspace.users,
            "names": chat.workspace.names,
            "messages": chat.workspace.channels[team.channel.channel].messages,
        }
    else:
        names = ("guild_id", "owner", "other_app", "bot", "bot_role", "users", "members", "roles", "channels")
        state = {name: getattr(chat.world, name) for name in (*names, "messages")}
    people = {name: getattr(team, name) for name in ("dana", "sam", "ada", "eve")}
    places = {name: thread.thread for name, thread in threads.items()}
    return {"people": people, "channel": team.channel.channel, "threads": places, "server": state}


def literal(value):
    if isinstance(value, bytes):
        return f"CAST({literal(value.decode())} AS BLOB)"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else repr(value)


def database_dump():
    """Like SQLite's own dump, but with text where that would have hexadecimal."""
    lines = []
    with closing(sqlite3.connect(HOME / "threadhand.db")) as database:
        for kind, name, sql in database.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL"):
            lines.append(" ".join(sql.split()) + ";")
            for row in database.execute(f"SELECT * FROM {name}") if kind == "table" else ():
                lines.append(f"INSERT INTO {name} VALUES ({', '.join(map(literal, row))});")
    return "\n".join(lines) + "\n"


def file_records():
    for path in sorted(HOME.rglob("*")):
        if path.name.startswith("threadhand.db") or path.name in (".env", "config.toml"):
            continue
        record = {"path": str(path.relative_to(HOME))}
        if path.is_file():
            try:
                record["text"] = path.read_bytes().decode()
            except UnicodeDecodeError:
                record["base64"] = base64.b64encode(path.read_bytes()).decode()
        elif any(path.iterdir()):
            continue
        yield json.dumps(record) + "\n"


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
            project=PROJECT["URL"],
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
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "database.sql").write_text(database_dump())
    (FOLDER / "files.jsonl").write_text("".join(file_records()))
    (FOLDER / "chats.json").write_text(json.dumps(chats, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    if HEAD != "0001" or HOME.exists():
        sys.exit("Run this on the release's source, and with no home yet. See README.md.")
    HOME.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"THREADHAND_HOME": str(HOME), **PROJECT["make_origin"](Path(folder, "origin.git"))}
        asyncio.run(record())
