"""A table for the web console's one-time links and sign-ins."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, MetaData, Table

from threadhand.store.database.columns import NAME, AnyText

revision = "0007"
down_revision = "0006"

sign_ins = Table(
    "sign_ins",
    MetaData(),
    Column("digest", NAME, primary_key=True),
    Column("is_link", Boolean, nullable=False),
    Column("platform", NAME, nullable=False),
    Column("person", NAME, nullable=False),
    Column("name", AnyText, nullable=False),
    Column("landing", NAME, nullable=False),
    Column("expires", Double, nullable=False),
    sqlite_with_rowid=False,
)


def upgrade() -> None:
    # MySQL commits each statement by itself, so a start that was cut short may have left this.
    sign_ins.create(op.get_bind(), checkfirst=True)
