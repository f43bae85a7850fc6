"""Puts the recorded home, database and chats back, as release 0.1.0 left them."""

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
from tests.upgrade.project import RECORDED_HOME
from threadhand.store.database import schema
from threadhand.store.database.engines import locate, server_engine

FOLDER = Path(__file__).with_name("released")


def recorded_chats():
    return json.loads((FOLDER / "chats.json").read_text())


def restore_home(home):
    for line in (FOLDER / "files.jsonl").read_text().splitlines():
        record = json.loads(line)
        path = home / record["path"]
        path.parent.mkdir(parents=True, exist_ok=True)
        if "text" in record:
            path.write_text(record["text"].replace(RECORDED_HOME, str(home)))
        elif "base64" in record:
            path.write_bytes(base64.b64decode(record["base64"]))
        else:
            path.mkdir()
    with closing(sqlite3.connect(home / "threadhand.db")) as database:
        database.executescript(f"BEGIN; {(FOLDER / 'database.sql').read_text().replace(RECORDED_HOME, str(home))} END;")


async def move_to_server(home, url):
    """Makes the release's tables on the server with the release's migration, and moves the rows there."""
    file = home / "threadhand.db"

    def fill(writer):
        config = Config(attributes={"connection": writer})
        config.set_main_option("script_location", str(schema.MIGRATIONS))
        command.upgrade(config, "0001")
        tables = MetaData()
        tables.reflect(writer, only=lambda name, _: name != schema.VERSION.name)
        source = create_engine(f"sqlite:///{file}")
        with source.connect() as reader:
            for table in tables.sorted_tables:
                rows = reader.exec_driver_sql(f"SELECT * FROM {table.name}").mappings()
                writer.execute(table.insert(), [dict(row) for row in rows])
        source.dispose()
        if writer.dialect.name == "postgresql":
            writer.execute(select(func.setval("ledger_id_seq", func.max(tables.tables["ledger"].c.id))))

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
