"""What the recorders share. It runs beside a release's source, so it imports nothing from this checkout."""

import base64
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.standins.model import call

HOME = Path("/var/lib/threadhand")


def shell(command):
    return call("run_shell", command=command)


async def allow_always(team, card, scope, by):
    form = (await team.chat.click(by, card, "Always allow")).form
    ((field, options),) = form.options.items()
    await team.chat.submit(by, form, {field: next(option for option in options if scope in option)})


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
    with closing(sqlite3.connect(HOME / "threadhand.db")) as database:
        # SQLite makes its own tables and those of the text index again, and triggers fill the index.
        ours = "sql NOT NULL AND name NOT LIKE 'sqlite%' AND name NOT GLOB '*_fts_*'"
        parts = database.execute(f"SELECT name, sql FROM sqlite_master WHERE {ours}").fetchall()
        lines = [" ".join(sql.split()) + ";" for _, sql in parts]
        for name, sql in parts:
            for row in database.execute(f"SELECT * FROM {name}") if sql.startswith("CREATE TABLE") else ():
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


def save(name, chats):
    folder = Path(__file__).with_name(name)
    folder.mkdir(exist_ok=True)
    (folder / "database.sql").write_text(database_dump())
    (folder / "files.jsonl").write_text("".join(file_records()))
    (folder / "chats.json").write_text(json.dumps(chats, indent=1, ensure_ascii=False) + "\n")
