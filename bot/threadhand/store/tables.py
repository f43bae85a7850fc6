"""Today's schema. A change here needs a migration."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table, UniqueConstraint

from threadhand.store.database.columns import BYTES, NAME, SERIAL, AnyText

metadata = MetaData()
"""`database copy` and `database backup` take every table that is defined on this, a feature's too."""

ERASED_WITH_SESSION = {"erased with session": True}
"""As a table's `info`: erasing a session deletes its rows, by their `session` column."""

sessions = Table(
    "sessions",
    metadata,
    Column("id", NAME, primary_key=True),
    Column("platform", NAME, nullable=False),
    Column("channel", AnyText, nullable=False),
    Column("thread", AnyText, nullable=False),
    Column("starter", NAME, nullable=False),
    Column("starter_name", AnyText, nullable=False),
    Column("title", AnyText),
    Column("pinned", Boolean, nullable=False, default=False),
    Column("seq", Integer, nullable=False, default=0),
    Column("updated", Double, nullable=False),
    Column("last_sent", Double, nullable=False, default=0),
    Column("erased", Boolean, nullable=False, default=False),
    Column("runnable", Boolean, nullable=False, default=False),
    Column("unpublished", Boolean, nullable=False, default=False),
    Index("sessions_runnable", "platform", "runnable"),
    Index("sessions_unpublished", "platform", "unpublished"),
    Index("sessions_recent", "platform", "updated"),
)

entries = Table(
    "entries",
    metadata,
    Column("session", NAME, primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    Column("at", Double, nullable=False),
    Column("tag", NAME, nullable=False),
    Column("body", BYTES, nullable=False),
)

message_keys = Table(
    "message_keys",
    metadata,
    Column("session", NAME, primary_key=True),
    Column("digest", NAME, primary_key=True),
    sqlite_with_rowid=False,
    info=ERASED_WITH_SESSION,
)

participants = Table(
    "participants",
    metadata,
    Column("session", NAME, primary_key=True),
    Column("person", NAME, primary_key=True),
    Index("participants_person", "person"),
    sqlite_with_rowid=False,
    info=ERASED_WITH_SESSION,
)

waits = Table(
    "waits",
    metadata,
    Column("session", NAME, primary_key=True),
    Column("person", NAME, primary_key=True),
    Index("waits_person", "person"),
    sqlite_with_rowid=False,
    info=ERASED_WITH_SESSION,
)

sources = Table(
    "sources",
    metadata,
    Column("session", NAME, primary_key=True),
    Column("source", NAME, primary_key=True),
    # The source was deleted, and the session has yet to erase its text.
    Column("due", Boolean, nullable=False),
    Index("sources_source", "source"),
    Index("sources_due", "due"),
    sqlite_with_rowid=False,
    info=ERASED_WITH_SESSION,
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("session", NAME, primary_key=True),
    Column("key", NAME, primary_key=True),
    Column("message_id", AnyText, nullable=False),
    Column("digest", AnyText, nullable=False),
    Column("since", Double, nullable=False),
    sqlite_with_rowid=False,
    info=ERASED_WITH_SESSION,
)

ledger = Table(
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
    # Null in the lines of schema 0001.
    Column("hosts_reached", AnyText),
    Column("hosts_refused", AnyText),
    Column("estimated", Boolean),
    Column("project", AnyText),
    Column("detail", AnyText),
    Column("repository", AnyText),
    Column("branch", AnyText),
    Column("commit", AnyText),
    Index("ledger_time", "at", "id"),
    Index("ledger_session", "session"),
    Index("ledger_asker", "asker", "at"),
)

channel_names = Table(
    "channel_names",
    metadata,
    Column("platform", NAME, primary_key=True),
    Column("channel", NAME, primary_key=True),
    Column("name", AnyText, nullable=False),
)

properties = Table(
    "properties",
    metadata,
    Column("name", NAME, primary_key=True),
    Column("value", AnyText, nullable=False),
)
"""Single values about the whole deployment."""

opened_threads = Table(
    "opened_threads",
    metadata,
    Column("place", NAME, primary_key=True),
    Column("session", NAME, nullable=False),
    sqlite_with_rowid=False,
)
"""The sessions that began before their thread did, by `Thread.place`."""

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
"""`owned` is the hash of the id that the provider knows the account by, if it gave one."""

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
