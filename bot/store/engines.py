"""Turns `database_url` into connections. What differs between databases is set here."""

import logging
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sqlalchemy import URL, AsyncAdaptedQueuePool, event, exc, make_url
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from bot.errors import UsageProblem
from bot.store import sqlite
from bot.store.failures import StoreError

FILE_NAME = "threadhand.db"
LOCK_SECONDS = 10
CONNECT_SECONDS = 10
QUEUE_SECONDS = 30

# Scheme: dialect, driver, and the options that its URL may carry.
_POSTGRES = ("postgresql", "asyncpg", ("host", "port", "sslmode"))
_MYSQL = ("mysql", "asyncmy", ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "charset"))
_SERVERS = {"postgres": _POSTGRES, "postgresql": _POSTGRES, "mysql": _MYSQL, "mariadb": _MYSQL}

_PRAGMAS = (
    "page_size = 8192",  # With the default, two results of 2 KB do not share a page.
    "journal_mode = WAL",
    "synchronous = FULL",  # After a power cut too, a call that started is known to have started.
    "secure_delete = ON",
    "journal_size_limit = 8388608",
)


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
        raise StoreError(f"This database needs the {driver} driver. Run: {sys.executable} -m pip install {driver}")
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
    """One connection, for which callers queue: SQLite's own wait for a lock polls, and is unfair."""
    engine = create_async_engine(
        url,
        poolclass=AsyncAdaptedQueuePool,
        pool_size=1,
        max_overflow=0,
        pool_timeout=QUEUE_SECONDS,
        # Closing a connection already ends its transaction; this would be one more trip to the driver's thread.
        pool_reset_on_return=None,
        hide_parameters=True,
        async_creator=lambda: sqlite.connect(url.database, lock_seconds),
    )

    @event.listens_for(engine.sync_engine, "connect")
    def configure(connection: Any, record: object) -> None:
        cursor = connection.cursor()
        for pragma in _PRAGMAS:
            cursor.execute(f"PRAGMA {pragma}")

    return engine


def server_engine(url: URL, lock_seconds: float) -> AsyncEngine:
    arguments: dict[str, Any]
    if url.get_backend_name() == "postgresql":
        arguments = {
            "timeout": CONNECT_SECONDS,
            "ssl": url.query.get("sslmode"),
            "server_settings": {
                "lock_timeout": f"{lock_seconds}s",
                # A frozen worker must not hold a session's row against the one that takes over.
                "idle_in_transaction_session_timeout": "20s",
            },
        }
        url = url.difference_update_query(["sslmode"])
    else:
        # It would log a warning for each row that `insert_new` finds already there.
        logging.getLogger("asyncmy").setLevel(logging.ERROR)
        wait = max(1, round(lock_seconds))
        arguments = {
            "connect_timeout": CONNECT_SECONDS,
            "charset": "utf8mb4",
            # As text, the driver would send it in Latin-1.
            "password": (url.password or "").encode(),
            # MySQL 8's default login needs this where there is no TLS.
            "allow_public_key_retrieval": True,
            "init_command": f"SET innodb_lock_wait_timeout = {wait}, lock_wait_timeout = {wait}",
        }
    return create_async_engine(
        url,
        pool_size=10,
        max_overflow=0,
        pool_timeout=QUEUE_SECONDS,
        pool_pre_ping=True,
        # MySQL's default also locks the gaps between rows, so that unrelated sessions deadlock.
        isolation_level="READ COMMITTED",
        hide_parameters=True,
        connect_args=arguments,
    )
