"""The index of what was said in each thread, kept with the log, and searched with the database's own text search."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Index,
    Row,
    Select,
    Table,
    and_,
    bindparam,
    column,
    func,
    literal_column,
    select,
    table,
    text,
)

from threadhand.features.search_threads.words import indexed, term_for, words_of
from threadhand.session.events import TAGS, Erased, Event, Redacted, Replied, Said, SettingChanged
from threadhand.store import codec
from threadhand.store.database.columns import NAME, SERIAL, WORDS
from threadhand.store.database.database import Database, in_thread
from threadhand.store.tables import entries, metadata, sessions

thread_words = Table(
    "thread_words",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("session", NAME, nullable=False),
    Column("words", WORDS, nullable=False),
    Index("thread_words_session", "session"),
)
"""Its text index, `thread_words_fts`, differs on each database, so only migration 0004 defines that."""


INDEXED_CHARACTERS = 20_000
"""Of one message."""
ROW_CHARACTERS = 8_000
"""A thread gets a further row past this, so that a message in a long thread costs no more than one in a short."""
LONG_THREAD = "_long_thread"
"""In each row of a thread that has several. No message and no query yields this word."""
EXCERPTED_EVENTS = 500
_INDEXED_TAGS = (TAGS[Said], TAGS[Replied], TAGS[SettingChanged])

_NEWEST = (
    select(thread_words.c.id, thread_words.c.words)
    .where(thread_words.c.session == bindparam("session"))
    .order_by(thread_words.c.id.desc())
    .limit(1)
)
_ADD = thread_words.insert().inline()
_DROP = thread_words.delete().where(thread_words.c.id == bindparam("row"))
_FTS = table("thread_words_fts", column("rowid"))


def searchable_text(event: Event) -> str:
    """What people in the thread wrote or were answered. Tool results, and talk from outside it, are left out."""
    match event:
        case Said() if event.kind == "request" or (event.kind == "context" and event.in_thread):
            return event.text[:INDEXED_CHARACTERS]
        case Replied() if not event.calls:
            return event.text[:INDEXED_CHARACTERS]
        case SettingChanged(key="title"):
            return event.value
    return ""


def index(connection: Connection, session: str, event: Event) -> None:
    if not isinstance(event, Erased | Redacted):
        _add(connection, session, searchable_text(event))
        return
    connection.execute(thread_words.delete().where(thread_words.c.session == session))
    left = select(entries.c.tag, entries.c.body).where(entries.c.session == session, entries.c.tag.in_(_INDEXED_TAGS))
    if rows := in_thread(_rows_of, connection.execute(left.order_by(entries.c.seq)).all()):
        connection.execute(_ADD, [{"session": session, "words": words} for words in rows])


def rewrite_index(connection: Connection) -> None:
    """SQLite's index only marks words as deleted. Rewriting it is what takes them out of the file."""
    connection.exec_driver_sql("INSERT INTO thread_words_fts (thread_words_fts) VALUES ('optimize')")


def _add(connection: Connection, session: str, said: str) -> None:
    if not words_of(said):
        return
    newest = connection.execute(_NEWEST, {"session": session}).first()
    if newest:
        # The row is replaced and not updated, so that the order of the ids is that of the threads' last messages.
        connection.execute(_DROP, {"row": newest.id})
    rows = _extended([newest.words] if newest else [], said)
    connection.execute(_ADD, [{"session": session, "words": words} for words in rows])


def _rows_of(stored: Sequence[Row[*tuple[Any, ...]]]) -> list[str]:
    rows: list[str] = []
    for tag, body in stored:
        rows[-1:] = _extended(rows[-1:], searchable_text(codec.decode(tag, body)))
    return rows


def _extended(newest: list[str], said: str) -> list[str]:
    """What takes the place of a thread's newest row, if it has one."""

    def joined(row: str, *words: str) -> str:
        return " ".join(dict.fromkeys([*row.split(), *words]))

    if not (words := [indexed(word) for word in words_of(said)]):
        return newest
    if newest and len(newest[0]) >= ROW_CHARACTERS:
        return [joined(newest[0], LONG_THREAD), joined(LONG_THREAD, *words)]
    return [joined("".join(newest), *words)]


async def find_sessions(
    database: Database, words: list[str], platform: str, channels: Collection[str], *, limit: int
) -> list[str]:
    """The sessions in these channels that have all the words, newest first. `words` come from `words_of`."""

    def is_wanted(session: ColumnElement[str]) -> ColumnElement[bool]:
        # A subquery and not a join, so that no planner starts from the sessions, as one without statistics would.
        is_there = and_(sessions.c.platform == platform, sessions.c.channel.in_(channels))
        return select(is_there).where(sessions.c.id == session).scalar_subquery()

    def work(connection: Connection) -> list[str]:
        def newest_rows(query: Select[*tuple[Any, ...]]) -> dict[str, int]:
            return {row.session: row.id for row in reversed(connection.execute(query).all())}

        terms = [term_for(word) for word in words]
        found = newest_rows(_matching(connection, terms, is_wanted).limit(limit))
        # A long thread may have each word in another of its rows.
        apart: dict[str, int] | None = None
        for term in terms if len(terms) > 1 else ():
            rows = newest_rows(_matching(connection, [term, (LONG_THREAD, False)], is_wanted))
            apart = rows if apart is None else {id: max(row, apart[id]) for id, row in rows.items() if id in apart}
            if not apart:
                break
        found |= apart or {}
        return sorted(found, key=found.__getitem__, reverse=True)[:limit]

    return await database.read(work)


async def texts_of(database: Database, session: str) -> list[tuple[str, str]]:
    """The author and the text of a session's newest messages, oldest first. The bot's own have no author."""
    query = (
        select(entries.c.tag, entries.c.body)
        .where(entries.c.session == session, entries.c.tag.in_((TAGS[Said], TAGS[Replied])))
        .order_by(entries.c.seq.desc())
        .limit(EXCERPTED_EVENTS)
    )

    def texts(rows: Sequence[Row[*tuple[Any, ...]]]) -> list[tuple[str, str]]:
        events = [codec.decode(tag, body) for tag, body in reversed(rows)]
        found = [(event.author.name if isinstance(event, Said) else "", searchable_text(event)) for event in events]
        return [(author, said) for author, said in found if said]

    return await asyncio.to_thread(texts, await database.read(lambda connection: connection.execute(query).all()))


def _matching(
    connection: Connection,
    terms: list[tuple[str, bool]],
    is_wanted: Callable[[ColumnElement[str]], ColumnElement[bool]],
) -> Select[*tuple[Any, ...]]:
    """Terms have only letters, digits and underscores, so none can be taken for a query's syntax."""
    rows = thread_words.c
    if connection.dialect.name == "sqlite":
        wanted = " ".join(f'"{term}"{"*" * is_prefix}' for term, is_prefix in terms)
        return (
            select(rows.session, rows.id)
            .select_from(_FTS.join(thread_words, rows.id == _FTS.c.rowid))
            .where(text("thread_words_fts MATCH :wanted").bindparams(wanted=wanted), is_wanted(rows.session))
            .order_by(_FTS.c.rowid.desc())
        )
    if connection.dialect.name == "mysql":
        wanted = " ".join(f"+{term}{'*' * is_prefix}" for term, is_prefix in terms)
        return (
            select(rows.session, rows.id)
            .where(rows.words.match(wanted), is_wanted(rows.session))
            .order_by(rows.id.desc())
        )
    wanted = " & ".join(f"'{term}'{':*' * is_prefix}" for term, is_prefix in terms)
    matches = text("array_to_tsvector(string_to_array(words, ' ')) @@ CAST(:wanted AS tsquery)")
    # PostgreSQL cannot tell how rare a prefix is. The settings and MATERIALIZED make it use the text index, and OFFSET
    # makes it sort before it looks up sessions, so that it can stop at the limit.
    connection.execute(select(func.set_config("enable_seqscan", "off", True), func.set_config("jit", "off", True)))
    found = select(rows.id, rows.session).where(matches.bindparams(wanted=wanted)).cte().prefix_with("MATERIALIZED")
    newest = select(found).order_by(found.c.id.desc()).offset(literal_column("0")).subquery()
    return select(newest.c.session, newest.c.id).where(is_wanted(newest.c.session)).order_by(newest.c.id.desc())
