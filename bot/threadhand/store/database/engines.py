"""Turns `database_url` into connections. What differs between databases is set here."""

import logging
import sqlite3
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sqlalchemy import URL, StaticPool, event, exc, make_url
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from threadhand.errors import UsageProblem
from threadhand.extras import install_command
from threadhand.store.database import abandoned
from threadhand.store.database.failures import StoreError
from threadhand.store.database.limits import CONNECT_SECONDS, QUEUE_SECONDS
from threadhand.store.database.sqlite_cursor import ExecutionContext

FILE_NAME = "threadhand.db"
SERVER_CONNECTIONS = 10

# Scheme: dialect, driver, and the options that its URL may carry.
_POSTGRES = ("postgresql", "asyncpg", ("host", "port", "sslmode"))
_MYSQL = ("mysql", "asyncmy", ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "charset"))
_SERVERS = {"postgres": _POSTGRES, "postgresql": _POSTGRES, "mysql": _MYSQL, "mariadb": _MYSQL}

_SQLITE_SETTINGS = """
    PRAGMA page_size = 8192;  -- With the default, two results of 2 KB do not share a page.
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;  -- After a power cut too, a call that started is known to have started.
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 8388608;
"""


def file_url(path: Path) -> URL:
    return URL.create("sqlite+aiosqlite", database=str(path.absolute()))


def locate(home: Path, url: str | None) -> URL:
    text = (url or "").strip()
    if not text:
        return file_url(home / FILE_NAME)
    if text.lower() == "memory":
        return URL.create("sqlite+aiosqlite")
    try:
        parsed = make_url(text)
        dialect, driver, options = _SERVERS[parsed.get_backend_name().lower()]
    except (exc.ArgumentError, ValueError, KeyError):
        raise UsageProblem(
            "The database URL must be `memory`, or like postgresql://user:password@host/name or "
            "mysql://user:password@host/name. Leave database_url unset for SQLite."
        ) from None
    if "@" in f"{parsed.host}{parsed.database}":
        raise UsageProblem("The database URL has more than one @. Write an @ in the password as %40.")
    if not parsed.database:
        raise UsageProblem("The database URL names no database. Add its name after the host, as in /threadhand.")
    if unknown := sorted(set(parsed.query) - set(options)):
        raise UsageProblem(f"The database URL has the option {unknown[0]}. It can take only {', '.join(options)}.")
    _check_values(parsed)
    if not find_spec(driver):
        raise StoreError(f"This database needs the {driver} driver. Run: {install_command(driver)}")
    return parsed.set(drivername=f"{dialect}+{driver}")


def _check_values(url: URL) -> None:
    port = url.query.get("port", str(url.port or 0))
    for name, value in url.query.items():
        if not isinstance(value, str):
            raise UsageProblem(f"The database URL has the option {name} more than once. Keep one.")
        if name.startswith("ssl_") and not Path(value).is_file():
            raise UsageProblem(f"The database URL's {name}, {value}, is not a file. Give the file's full path.")
        if name == "host" and ":" in value:
            raise UsageProblem("The database URL's host option takes no port. Give that as port=5432.")
    if not (str(port).isdecimal() and int(str(port)) <= 65535):
        raise UsageProblem("The database URL's port must be a number between 1 and 65535.")


def sqlite_engine(url: URL, lock_seconds: float) -> AsyncEngine:
    """An engine with one connection."""
    engine = create_async_engine(
        url, poolclass=StaticPool, hide_parameters=True, connect_args={"timeout": lock_seconds}
    )
    engine.dialect.execution_ctx_cls = ExecutionContext

    @event.listens_for(engine.sync_engine, "connect")
    def configure(connection: Any, record: object) -> None:
        try:
            connection.run_async(lambda driver: driver.executescript(_SQLITE_SETTINGS))
        except sqlite3.Error:
            # The pool would drop the connection without closing it, and leave its thread running.
            connection.close()
            raise

    return engine


def server_engine(url: URL, lock_seconds: float) -> AsyncEngine:
    if url.get_backend_name() == "postgresql":
        return _postgres_engine(url, lock_seconds)
    return _mysql_engine(url, lock_seconds)


def _postgres_engine(url: URL, lock_seconds: float) -> AsyncEngine:
    arguments = {"timeout": CONNECT_SECONDS, "ssl": url.query.get("sslmode")}
    engine = _pooled_engine(url.difference_update_query(["sslmode"]), arguments)
    # As statements, because PgBouncer refuses these as parameters of the connection.
    statements = f"SET lock_timeout = '{lock_seconds}s'; {abandoned.postgres_statements()}"

    @event.listens_for(engine.sync_engine, "connect")
    def set_limits(connection: Any, record: object) -> None:
        connection.run_async(lambda driver: driver.execute(statements, timeout=CONNECT_SECONDS))

    return engine


def _mysql_engine(url: URL, lock_seconds: float) -> AsyncEngine:
    # The driver would log a warning for each row that `insert_new` finds already there.
    logging.getLogger("asyncmy").setLevel(logging.ERROR)
    wait = max(1, round(lock_seconds))
    arguments = {
        "connect_timeout": CONNECT_SECONDS,
        "charset": "utf8mb4",
        # The driver would send a `str` password in Latin-1.
        "password": (url.password or "").encode(),
        # MySQL 8's default login needs this where there is no TLS.
        "allow_public_key_retrieval": True,
        "init_command": abandoned.mysql_statement(f"innodb_lock_wait_timeout = {wait}, lock_wait_timeout = {wait}"),
    }
    return _pooled_engine(url, arguments)


def _pooled_engine(url: URL, arguments: dict[str, Any]) -> AsyncEngine:
    return create_async_engine(
        url,
        pool_size=SERVER_CONNECTIONS,
        max_overflow=0,
        pool_timeout=QUEUE_SECONDS,
        # MySQL's default also locks the gaps between rows, so that unrelated sessions deadlock.
        isolation_level="READ COMMITTED",
        hide_parameters=True,
        connect_args=arguments,
    )
