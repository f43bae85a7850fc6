"""Hosts and estimates in the ledger, and tables for properties and pull requests."""

from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column, Index, Integer, MetaData, Table, inspect

from threadhand.store.database.columns import NAME, AnyText

revision = "0002"
down_revision = "0001"

metadata = MetaData()

Table(
    "properties",
    metadata,
    Column("name", NAME, primary_key=True),
    Column("value", AnyText, nullable=False),
)

Table(
    "pull_requests",
    metadata,
    Column("session", NAME, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("open", Boolean, nullable=False),
    Column("watch", AnyText, nullable=False),
    Index("pull_requests_open", "open"),
)

Table(
    "pull_request_comments",
    metadata,
    Column("digest", NAME, primary_key=True),
    sqlite_with_rowid=False,
)


def upgrade() -> None:
    # MySQL commits each statement by itself, so a start that was cut short may have left some of this.
    for table in metadata.sorted_tables:
        table.create(op.get_bind(), checkfirst=True)
        for index in table.indexes:
            index.create(op.get_bind(), checkfirst=True)
    _add_column("ledger", Column("hosts_reached", AnyText))
    _add_column("ledger", Column("hosts_refused", AnyText))
    _add_column("ledger", Column("estimated", Boolean))


def _add_column(table: str, column: Column[Any]) -> None:
    existing = {each["name"] for each in inspect(op.get_bind()).get_columns(table)}
    if column.name not in existing:
        op.add_column(table, column)
