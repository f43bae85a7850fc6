"""Brings a database to this program's schema."""

from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table

from threadhand.store.database.failures import StoreError

HEAD = "0008"
"""The newest migration. It is written here so that an ordinary start need not import Alembic."""

MIGRATIONS = Path(__file__).parents[1] / "migrations"
VERSION = table("threadhand_version", column("version_num"))

# Each lock lasts until the transaction or, on MySQL, the connection ends.
_LOCKS = {
    "sqlite": "BEGIN IMMEDIATE",
    "postgresql": "SELECT pg_advisory_xact_lock(hashtext('threadhand schema'))",
    "mysql": "SELECT GET_LOCK(MD5(CONCAT('threadhand schema ', DATABASE())), 3600)",
}


def is_current(connection: Connection) -> bool:
    if not inspect(connection).has_table(VERSION.name):
        return False
    stored: str = connection.scalar(select(VERSION.c.version_num)) or ""
    if stored > HEAD:
        raise StoreError(
            f"The database was written by a newer Threadhand (schema {stored}; this one knows up to {HEAD}). "
            "Upgrade Threadhand, or restore a backup from before the upgrade."
        )
    return stored == HEAD


def upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    connection.exec_driver_sql(_LOCKS[connection.dialect.name])
    if not is_current(connection):
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, HEAD)
    connection.commit()
    if connection.dialect.name == "mysql":
        # Closing the connection frees MySQL's lock.
        connection.invalidate()
