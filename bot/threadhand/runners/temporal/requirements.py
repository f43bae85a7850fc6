"""What a cluster requires. This module loads without Temporal's SDK."""

from importlib.util import find_spec

from threadhand.errors import UsageProblem
from threadhand.extras import install_command
from threadhand.settings.schema import Settings
from threadhand.store.database.engines import locate


def require_cluster(settings: Settings) -> None:
    if not settings.temporal_address:
        raise UsageProblem("Workers need temporal_address. Set it, or run threadhand serve alone: it needs no worker.")
    if not database_url(settings).strip().lower().startswith("postgres"):
        raise UsageProblem(
            "With temporal_address, the database must be PostgreSQL. "
            "Set database_url to postgresql://user:password@host/name, or unset temporal_address."
        )
    if not (find_spec("temporalio") and find_spec("asyncpg")):
        raise UsageProblem(f"temporal_address needs the cluster extra. Run: {install_command('temporalio asyncpg')}")


def database_url(settings: Settings) -> str:
    return settings.database_url.get_secret_value() if settings.database_url else ""


def queue_of(settings: Settings) -> str:
    """Named for the database, so that staging and production can share a namespace."""
    return f"threadhand-{locate(settings.home, database_url(settings)).database}"
