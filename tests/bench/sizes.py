from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    repeats: int = 3
    platforms: tuple[str, ...] = ("Slack", "Discord")
    """For the parts that can use either."""
    rounds: int = 300
    sessions_at_once: int = 100
    rounds_at_once: int = 10
    threads: int = 7
    """Timed for each median of the latency part."""
    real_sessions: int = 20
    stored_sessions: int = 100_000
    requests: int = 5_000
    earlier_requests: int = 5_000
    timed_requests: int = 20
    waiting_threads: int = 300
    waiting_seconds: float = 50
    """One whole turn of the progress edits of 300 threads."""
    diff_bytes: int = 9_900_000
    """Just inside the default `max_edit_mb`."""
    project_files: int = 1_000
    home_threads: int = 300
    """These two are the usual sizes, which are then taken ten times."""
    runs: int = 20
    run_seconds: float = 30


FULL = Sizes()
SMALL = Sizes(
    repeats=1,
    platforms=("Slack",),
    rounds=5,
    sessions_at_once=3,
    rounds_at_once=2,
    threads=1,
    real_sessions=10,
    stored_sessions=50,
    requests=20,
    earlier_requests=20,
    timed_requests=2,
    waiting_threads=3,
    waiting_seconds=0.5,
    diff_bytes=50_000,
    project_files=50,
    home_threads=9,
    runs=2,
    run_seconds=1,
)
