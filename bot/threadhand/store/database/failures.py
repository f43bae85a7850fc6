"""Says what went wrong with a database, and what to do about it."""

from sqlalchemy import exc

from threadhand.errors import Problem


class StoreError(Problem):
    """The database failed. A write is stored whole or not at all."""


_CURES = {
    ("is full", "no space left", "disk full", "quota"): "Free some disk space, then try again.",
    ("disk i/o",): "Check that the disk has free space and is healthy, then try again.",
    ("locked", "lock timeout", "lock wait"): "Another program holds a lock on it. Close that program, then try again.",
    ("not a database", "malformed"): "The file is damaged. Move it away, and restore a backup in its place.",
    ("max_allowed_packet",): "Raise max_allowed_packet on the server.",
    # The server hangs up on an oversized statement, often before the driver has read why.
    ("packet sequence", "lost connection", "gone away"): (
        "Check that the server is running, and that its max_allowed_packet holds the largest message."
    ),
    ("certificate", "[ssl", "ssl upgrade"): "Check the server's TLS settings, and the ssl options in database_url.",
    ("authentication", "access denied"): "Check the user, the password and the database's name in database_url.",
    ("does not exist", "unknown database"): "Create it on the server, or correct database_url.",
    ("readonly", "read-only", "permission denied", "unable to open"): "Let Threadhand's user read and write it.",
}
_FILE_CURE = "Check the file, its folder and the disk, then try again."
_SERVER_CURE = "Check that the server is running and that database_url is right, then try again."


def explain(error: Exception, place: str, *, is_server: bool) -> StoreError:
    if isinstance(error, exc.TimeoutError):
        cause = "it has been busy or locked for too long"
    else:
        # Only the driver's first line is shown, because the rest may quote the statement and its values.
        original = error.orig if isinstance(error, exc.StatementError) else error
        cause = str(original).partition("\n")[0].rstrip(".") or "it did not answer"
    cures = (cure for signs, cure in _CURES.items() if any(sign in cause.lower() for sign in signs))
    cure = next(cures, _SERVER_CURE if is_server else _FILE_CURE)
    return StoreError(f"Cannot use the database {place}: {cause}. {cure}")
