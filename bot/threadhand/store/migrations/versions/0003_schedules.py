"""Tables for schedules and triggers."""

from alembic import op
from sqlalchemy import Column, Double, Index, Integer, MetaData, Table

from threadhand.store.database.columns import NAME, AnyText

revision = "0003"
down_revision = "0002"

metadata = MetaData()

Table(
    "opened_threads",
    metadata,
    Column("place", NAME, primary_key=True),
    Column("session", NAME, nullable=False),
    sqlite_with_rowid=False,
)

Table(
    "schedules",
    metadata,
    Column("id", NAME, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("owner", NAME, nullable=False),
    Column("channel", NAME, nullable=False),
    Column("session", NAME, nullable=False),
    Column("wake", Double),
    Column("schedule", AnyText, nullable=False),
    Index("schedules_wake", "wake"),
    Index("schedules_owner", "owner"),
    Index("schedules_channel", "channel"),
    Index("schedules_session", "session"),
)

Table(
    "trigger_events",
    metadata,
    Column("digest", NAME, primary_key=True),
    Column("name", NAME, nullable=False),
    Column("at", Double, nullable=False),
    Column("fingerprint", NAME, nullable=False),
    Column("outcome", NAME, nullable=False),
    Column("run", NAME, nullable=False),
    Index("trigger_events_recent", "name", "outcome", "at"),
)


def upgrade() -> None:
    # MySQL commits each statement by itself, so a start that was cut short may have left some of this.
    for table in metadata.sorted_tables:
        table.create(op.get_bind(), checkfirst=True)
        for index in table.indexes:
            index.create(op.get_bind(), checkfirst=True)
