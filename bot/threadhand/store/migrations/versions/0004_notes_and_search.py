"""Tables for notes and for searching threads. The threads that are already stored are indexed."""

from itertools import groupby

from alembic import op
from sqlalchemy import Boolean, Column, Connection, Double, Index, MetaData, Table, column, select, table

from threadhand.features.search_threads.store import ROW_CHARACTERS, searchable_text
from threadhand.features.search_threads.words import indexed, words_of
from threadhand.store import codec
from threadhand.store.database.columns import BYTES, NAME, SERIAL, WORDS, AnyText
from threadhand.store.database.failures import StoreError

revision = "0004"
down_revision = "0003"

SESSIONS_AT_ONCE = 200

metadata = MetaData()

Table(
    "notes",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("scope", NAME, nullable=False),
    Column("subject", AnyText, nullable=False),
    Column("text", AnyText, nullable=False),
    Column("author", NAME, nullable=False),
    Column("author_name", AnyText, nullable=False),
    Column("platform", NAME, nullable=False),
    Column("channel", AnyText, nullable=False),
    Column("thread", AnyText, nullable=False),
    Column("in_private_thread", Boolean, nullable=False),
    Column("at", Double, nullable=False),
    sqlite_autoincrement=True,
)

thread_words = Table(
    "thread_words",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("session", NAME, nullable=False),
    Column("words", WORDS, nullable=False),
    Index("thread_words_session", "session"),
)

TEXT_INDEX = {
    "sqlite": (
        """CREATE VIRTUAL TABLE IF NOT EXISTS thread_words_fts USING fts5(
            words, content=thread_words, content_rowid=id, detail=none, columnsize=0, tokenize="ascii tokenchars '_'"
        )""",
        """CREATE TRIGGER IF NOT EXISTS thread_words_added AFTER INSERT ON thread_words BEGIN
            INSERT INTO thread_words_fts (rowid, words) VALUES (new.id, new.words);
        END""",
        """CREATE TRIGGER IF NOT EXISTS thread_words_deleted AFTER DELETE ON thread_words BEGIN
            INSERT INTO thread_words_fts (thread_words_fts, rowid, words) VALUES ('delete', old.id, old.words);
        END""",
    ),
    "postgresql": (
        "CREATE INDEX IF NOT EXISTS thread_words_fts ON thread_words "
        "USING gin (array_to_tsvector(string_to_array(words, ' ')))",
    ),
    "mysql": ("CREATE FULLTEXT INDEX thread_words_fts ON thread_words (words)",),
}

sessions = table("sessions", column("id"), column("updated"))
entries = table("entries", column("session"), column("seq"), column("tag"), column("body", BYTES))


def upgrade() -> None:
    connection = op.get_bind()
    # MySQL commits each statement by itself, so a start that was cut short may have left some of this.
    if connection.dialect.name == "mysql":
        thread_words.drop(connection, checkfirst=True)
    metadata.create_all(connection)
    for statement in TEXT_INDEX[connection.dialect.name]:
        connection.exec_driver_sql(statement)
    connection.execute(thread_words.delete())
    ids = connection.scalars(select(sessions.c.id).order_by(sessions.c.updated)).all()
    for start in range(0, len(ids), SESSIONS_AT_ONCE):
        _index(connection, list(ids[start : start + SESSIONS_AT_ONCE]))


def _index(connection: Connection, ids: list[str]) -> None:
    query = select(entries).where(entries.c.session.in_(ids), entries.c.tag.in_(("Said", "Replied", "Chose")))
    stored = connection.execute(query.order_by(entries.c.session, entries.c.seq))
    texts = {id: [_text(row.tag, row.body) for row in rows] for id, rows in groupby(stored, lambda row: row.session)}
    if rows := [{"session": id, "words": words} for id in ids for words in _rows(texts.get(id, []))]:
        connection.execute(thread_words.insert(), rows)


def _text(tag: str, body: bytes) -> str:
    try:
        return searchable_text(codec.decode(tag, body))
    except StoreError:
        return ""  # One damaged event must not keep the bot from starting.


def _rows(texts: list[str]) -> list[str]:
    rows = [""]
    for text in texts:
        if len(rows[-1]) >= ROW_CHARACTERS:
            rows.append("")
        rows[-1] = " ".join(dict.fromkeys([*rows[-1].split(), *map(indexed, words_of(text))]))
    return [row for row in rows if row]
