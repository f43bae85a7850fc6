"""Tables for people's own accounts, their sign-ins under way, and the clients that the bot has registered."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, MetaData, Table, UniqueConstraint

from threadhand.store.database.columns import BYTES, NAME, AnyText

revision = "0008"
down_revision = "0007"

metadata = MetaData()

accounts = Table(
    "accounts",
    metadata,
    Column("person", NAME, primary_key=True),
    Column("provider_key", NAME, primary_key=True),
    Column("name", AnyText, nullable=False),
    Column("platform", NAME, nullable=False),
    Column("provider", AnyText, nullable=False),
    Column("owned", NAME),
    Column("identity", AnyText, nullable=False),
    Column("connected", Double, nullable=False),
    Column("state", NAME, nullable=False),
    Column("wanted_scope", AnyText, nullable=False),
    Column("sealed", BYTES, nullable=False),
    UniqueConstraint("provider_key", "owned", name="accounts_owned"),
)

account_sign_ins = Table(
    "account_sign_ins",
    metadata,
    Column("id", NAME, primary_key=True),
    Column("person", NAME, nullable=False),
    Column("name", AnyText, nullable=False),
    Column("provider_key", NAME, nullable=False),
    Column("expires", Double, nullable=False),
    Column("by_device", Boolean, nullable=False),
    Column("sealed", BYTES, nullable=False),
)

account_clients = Table(
    "account_clients",
    metadata,
    Column("id", NAME, primary_key=True),
    Column("sealed", BYTES, nullable=False),
)


def upgrade() -> None:
    # MySQL commits each statement by itself, so a start that was cut short may have left some of these.
    metadata.create_all(op.get_bind(), checkfirst=True)
