"""A table of where each session's messages came from, and a mark on the search index's rows of long threads."""

import json
from contextlib import suppress

from alembic import op
from sqlalchemy import Boolean, Column, Connection, Index, MetaData, Table, column, func, select, table

from threadhand.session.redaction import source_of
from threadhand.store.database.columns import BYTES, NAME, to_text

revision = "0006"
down_revision = "0005"

SESSIONS_AT_ONCE = 200
LONG_THREAD = "_long_thread"

sources = Table(
    "sources",
    MetaData(),
    Column("session", NAME, primary_key=True),
    Column("source", NAME, primary_key=True),
    Column("due", Boolean, nullable=False),
    Index("sources_source", "source"),
    Index("sources_due", "due"),
    sqlite_with_rowid=False,
)

sessions = table("sessions", column("id"))
entries = table("entries", column("session"), column("tag"), column("body", BYTES))
thread_words = table("thread_words", column("id"), column("session"), column("words"))


def upgrade() -> None:
    connection = op.get_bind()
    # MySQL commits each statement by itself, so a start that was cut short may have left some of this.
    sources.drop(connection, checkfirst=True)
    sources.create(connection)
    ids = connection.scalars(select(sessions.c.id)).all()
    for start in range(0, len(ids), SESSIONS_AT_ONCE):
        _find_sources(connection, list(ids[start : start + SESSIONS_AT_ONCE]))
    _mark_long_threads(connection)


def _find_sources(connection: Connection, ids: list[str]) -> None:
    found: set[tuple[str, str]] = set()
    query = select(entries).where(entries.c.session.in_(ids), entries.c.tag.in_(("Said", "Decided")))
    for session, tag, body in connection.execute(query):
        # One damaged event must not keep the bot from starting.
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            event = json.loads(to_text(body))
            if tag == "Said" and event.get("kind") != "command":
                named = (event.get("key", "").partition(" ")[0], event["author"]["id"])
                found.update((session, source_of(id)) for id in named if id)
            elif tag == "Decided" and event.get("text"):
                found.add((session, source_of(event["by"]["id"])))
    if found:
        connection.execute(sources.insert(), [{"session": id, "source": each, "due": False} for id, each in found])


def _mark_long_threads(connection: Connection) -> None:
    long = select(thread_words.c.session).group_by(thread_words.c.session).having(func.count() > 1)
    for session in connection.scalars(long).all():
        rows = connection.execute(select(thread_words).where(thread_words.c.session == session)).mappings().all()
        # Replaced and not updated, because SQLite's text index follows only inserts and deletes.
        connection.execute(thread_words.delete().where(thread_words.c.session == session))
        connection.execute(thread_words.insert(), [{**row, "words": f"{row['words']} {LONG_THREAD}"} for row in rows])
