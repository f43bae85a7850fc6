"""Has the server end a transaction whose process has frozen or been cut off, so that its locks are freed."""

from sqlalchemy import Connection

from threadhand.store.database import limits

APPLICATION_NAME = "threadhand"
"""On PostgreSQL, marks the connections that `Unblocker` may end."""


def postgres_statements() -> str:
    return (
        f"SET idle_in_transaction_session_timeout = '{limits.ABANDONED_SECONDS}s'; "
        f"SET application_name = '{APPLICATION_NAME}'"
    )


def mysql_statement(other_settings: str) -> str:
    # Only MariaDB has this setting, and only MariaDB reads a comment of this form.
    # idle_write_transaction_timeout would miss an update that locks a row and changes nothing.
    return f"SET {other_settings} /*M! , idle_transaction_timeout = {limits.ABANDONED_SECONDS} */"


def allow_pauses(connection: Connection) -> None:
    """Exempts the transaction of an upgrade, a copy or a backup, which waits for other work between its statements."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        connection.exec_driver_sql(f"SET LOCAL application_name = '{APPLICATION_NAME} long transaction'")
    elif getattr(connection.dialect, "is_mariadb", False):
        connection.exec_driver_sql("SET idle_transaction_timeout = 0")
        # MariaDB's setting outlasts the transaction, so the pool must replace the connection before its next use.
        connection.connection.invalidate(soft=True)
