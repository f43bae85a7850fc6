"""Puts a recorded home, its database and its chats back, as a release left them."""

import base64
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, func, select

from tests.standins.chat import Place, Shown
from tests.standins.slack.workspace import BOT_USER, Channel
from tests.upgrade.recording import HOME
from threadhand.reports.ledger import audit, usage
from threadhand.store.database import schema
from threadhand.store.database.engines import locate, server_engine
from threadhand.store.store import open_store


async def restore(team, revision, url, edit=lambda text: text):
    """Gives the team its recorded people and channel, and returns its threads. `edit` changes the recorded text."""
    folder = Path(__file__).with_name(f"schema_{revision}")

    def edited(text):
        return edit(text.replace(str(HOME), str(team.home)))

    restore_home(folder, team.home, edited)
    if url:
        await move_to_server(team.home, url, revision)
    recorded = json.loads(edited((folder / "chats.json").read_text()))[team.chat.name]
    {"slack": restore_slack, "discord": restore_discord}[team.chat.name](team.chat, recorded)
    vars(team).update(recorded["people"], channel=Place(recorded["channel"]), environ=dict(team.chat.env))
    team.configure(users=[team.dana, team.sam], admins=[team.ada], database_url=url)
    return {name: Place(recorded["channel"], id) for name, id in recorded["threads"].items()}


async def ledger_of(team):
    store = await open_store(team.home, team.settings["database_url"])
    try:
        return (await usage(store.ledger)).total, [json.loads(line) async for line in audit(store.ledger)]
    finally:
        await store.close()


def restore_home(folder, home, edited):
    for line in (folder / "files.jsonl").read_text().splitlines():
        record = json.loads(line)
        path = home / record["path"]
        path.parent.mkdir(parents=True, exist_ok=True)
        if "text" in record:
            path.write_text(edited(record["text"]))
        elif "base64" in record:
            path.write_bytes(base64.b64decode(record["base64"]))
        else:
            path.mkdir()
    with closing(sqlite3.connect(home / "threadhand.db")) as database:
        database.executescript(f"BEGIN; {edited((folder / 'database.sql').read_text())} END;")


async def move_to_server(home, url, revision):
    """Makes the release's tables on the server with the release's migrations, and moves the rows there."""
    file = home / "threadhand.db"

    def fill(writer):
        config = Config(attributes={"connection": writer})
        config.set_main_option("script_location", str(schema.MIGRATIONS))
        command.upgrade(config, revision)
        tables = MetaData()
        tables.reflect(writer, only=lambda name, _: name != schema.VERSION.name)
        source = create_engine(f"sqlite:///{file}")
        with source.connect() as reader:
            for table in tables.sorted_tables:
                if rows := reader.exec_driver_sql(f"SELECT * FROM {table.name}").mappings().all():
                    writer.execute(table.insert(), [dict(row) for row in rows])
                if writer.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
                    writer.execute(select(func.setval(f"{table.name}_id_seq", func.max(serial))))
        source.dispose()

    engine = server_engine(locate(home, url), 10)
    async with engine.begin() as connection:
        await connection.run_sync(fill)
    await engine.dispose()
    file.unlink()


def restore_slack(chat, recorded):
    workspace, channel, state = chat.workspace, recorded["channel"], recorded["server"]
    workspace.users, workspace.names = state["users"], state["names"]
    workspace.channels = {channel: Channel(channel, "general", messages=state["messages"])}
    for ts, message in state["messages"].items():
        if message["user"] == BOT_USER:
            workspace.shown[ts] = workspace.show(Shown(ts, Place(channel, message["thread_ts"])), message)


def restore_discord(chat, recorded):
    world, state = chat.world, recorded["server"]
    world.messages.update(state.pop("messages"))
    vars(world).update(state)
    chat.bot_id = world.bot
    chat.env["THREADHAND_GUILDS"] = world.guild_id
    for messages in world.messages.values():
        for id, message in messages.items():
            if message["author"]["id"] == world.bot:
                chat._screen.lasting[id] = chat._screen.show(message, {})
