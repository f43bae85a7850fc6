"""The first schema."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table

from threadhand.store.database.columns import BYTES, NAME, SERIAL, AnyText

revision = "0001"
down_revision = None

metadata = MetaData()

Table(
    "sessions",
    metadata,
    Column("id", NAME, primary_key=True),
    Column("platform", NAME, nullable=False),
    Column("channel", AnyText, nullable=False),
    Column("thread", AnyText, nullable=False),
    Column("starter", NAME, nullable=False),
    Column("starter_name", AnyText, nullable=False),
    Column("title", AnyText),
    Column("pinned", Boolean, nullable=False),
    Column("seq", Integer, nullable=False),
    Column("updated", Double, nullable=False),
    Column("last_sent", Double, nullable=False),
    Column("erased", Boolean, nullable=False),
    Column("runnable", Boolean, nullable=False),
    Column("unpublished", Boolean, nullable=False),
    Index("sessions_runnable", "platform", "runnable"),
    Index("sessions_unpublished", "platform", "unpublished"),
    Index("sessions_recent", "platform", "updated"),
)

Table(
    "entries",
    metadata,
    Column("session", NAME, primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    Column("at", Double, nullable=False),
    Column("tag", NAME, nullable=False),
    Column("body", BYTES, nullable=False),
)

Table(
    "message_keys",
    metadata,
    Column("session", NAME, primary_key=True),
    Column("digest", NAME, primary_key=True),
    sqlite_with_rowid=False,
)

Table(
    "participants",
    metadata,
    Column("session", NAME, primary_key=True),
    Column("person", NAME, primary_key=True),
    Index("participants_person", "person"),
    sqlite_with_rowid=False,
)

Table(
    "waits",
    metadata,
    Column("session", NAME, primary_key=True),
    Column("person", NAME, primary_key=True),
    Index("waits_person", "person"),
    sqlite_with_rowid=False,
)

Table(
    "deliveries",
    metadata,
    Column("session", NAME, primary_key=True),
    Column("key", NAME, primary_key=True),
    Column("message_id", AnyText, nullable=False),
    Column("digest", AnyText, nullable=False),
    Column("since", Double, nullable=False),
    sqlite_with_rowid=False,
)

Table(
    "ledger",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("session", NAME, nullable=False),
    Column("kind", NAME, nullable=False),
    Column("seq", Integer, nullable=False),
    Column("at", Double, nullable=False),
    Column("asker", NAME, nullable=False),
    Column("asker_name", AnyText, nullable=False),
    Column("decider", NAME, nullable=False),
    Column("decider_name", AnyText, nullable=False),
    Column("call", AnyText, nullable=False),
    Column("tool", AnyText, nullable=False),
    Column("arguments", AnyText, nullable=False),
    Column("final_arguments", AnyText, nullable=False),
    Column("outcome", AnyText, nullable=False),
    Column("basis", AnyText, nullable=False),
    Column("model", AnyText, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cost", Double),
    Index("ledger_time", "at", "id"),
    Index("ledger_session", "session"),
    Index("ledger_asker", "asker", "at"),
)


def upgrade() -> None:
    # MySQL commits each statement by itself, so a start that was cut short may have left some of this.
    for table in metadata.sorted_tables:
        table.create(op.get_bind(), checkfirst=True)
        for index in table.indexes:
            index.create(op.get_bind(), checkfirst=True)
