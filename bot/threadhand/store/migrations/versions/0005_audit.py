"""Administration, projects and pushes in the ledger, and a table for channels' names."""

from alembic import op
from sqlalchemy import Column, MetaData, Table, inspect

from threadhand.store.database.columns import NAME, AnyText

revision = "0005"
down_revision = "0004"

channel_names = Table(
    "channel_names",
    MetaData(),
    Column("platform", NAME, primary_key=True),
    Column("channel", NAME, primary_key=True),
    Column("name", AnyText, nullable=False),
)


def upgrade() -> None:
    # MySQL commits each statement by itself, so a start that was cut short may have left some of this.
    channel_names.create(op.get_bind(), checkfirst=True)
    existing = {column["name"] for column in inspect(op.get_bind()).get_columns("ledger")}
    for name in ("project", "detail", "repository", "branch", "commit"):
        if name not in existing:
            op.add_column("ledger", Column(name, AnyText))
