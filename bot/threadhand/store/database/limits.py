"""How long each wait on the database may last."""

LOCK_SECONDS = 10
"""For a lock that another transaction or program holds."""
CONNECT_SECONDS = 10
CHECKPOINT_SECONDS = 0.5
"""For readers to leave SQLite's write-ahead file, so that it can be emptied."""
QUEUE_SECONDS = 30
"""For a connection, while other transactions use them all."""
SILENT_SECONDS = 15
"""For a server to finish a transaction. Longer than LOCK_SECONDS, so that a lock is reported as a lock."""
ABANDONED_SECONDS = 8
"""A transaction whose process is silent for this long is ended. Under LOCK_SECONDS, so the next in line goes on."""
TOTAL_SECONDS = 60
"""For one read or write, with all the waits above and its second try."""
HOLD_SECONDS = 3_600
"""For an upgrade, a copy or a backup."""
