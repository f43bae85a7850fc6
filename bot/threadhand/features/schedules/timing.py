"""Cron lines and dates: checking them, and finding the times that they stand for."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from threadhand_tools.tool import ToolError

LEAST_GAP_MINUTES = 15
FURTHEST_YEARS = 5
MAX_CRON = 200
GAPS_CHECKED = 200
"""More than two days of the densest schedule that is allowed."""
SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
CRON_FORM = "It has five fields: minute, hour, day, month and weekday, such as 0 9 * * 1-5."


def checked_cron(given: str, now: float) -> str:
    if len(given) > MAX_CRON:
        raise ToolError(f"A cron line has at most {MAX_CRON} characters. Use ranges and steps, such as 9-17 or */2.")
    cron = SHORTHANDS.get(given.strip().lower(), " ".join(given.split()))
    if len(cron.split()) != 5:
        raise ToolError(f"That is not a cron line. {CRON_FORM}")
    try:
        # In UTC, so that the one short gap at a change of the clocks does not count.
        times = list(islice(times_after(cron, "UTC", now), GAPS_CHECKED))
    except (CronSimError, ValueError) as error:
        raise ToolError(f"That is not a cron line: {error}. {CRON_FORM}") from None
    if not times:
        raise ToolError("That cron line names no day that will ever come.")
    if any(later - earlier < LEAST_GAP_MINUTES * 60 for earlier, later in pairwise(times)):
        raise ToolError(f"Runs must be at least {LEAST_GAP_MINUTES} minutes apart.")
    return cron


def checked_time(given: str, zone: str, now: float) -> float:
    """A time with no offset is one in `zone`."""
    try:
        moment = datetime.fromisoformat(given.strip().upper())
        at = (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone))).timestamp()
    except (ValueError, OverflowError):
        raise ToolError("`at` is not an ISO 8601 date and time, such as 2030-01-31T09:00.") from None
    if at < now:
        raise ToolError(f"That time has passed. It is now {in_words(now, zone)} in {zone}.")
    if at > now + FURTHEST_YEARS * 366 * 86_400:
        raise ToolError(f"That is more than {FURTHEST_YEARS} years away. It is now {in_words(now, zone)} in {zone}.")
    return at


def times_after(cron: str, zone: str, after: float) -> Iterator[float]:
    """A time of day that the clocks skip comes right after the change, and one that they repeat comes once."""
    times = (moment.timestamp() for moment in CronSim(cron, datetime.fromtimestamp(after, ZoneInfo(zone))))
    # In the second pass of a repeated hour, cronsim may give a time of the first pass.
    return (at for at in times if at > after)


def next_time(cron: str, zone: str, after: float) -> float:
    """0 for a one-off."""
    return next(times_after(cron, zone, after), 0) if cron else 0


def cron_in_words(cron: str) -> str:
    return CronSim(cron, datetime.now(UTC)).explain()


def in_words(at: float, zone: str) -> str:
    moment = datetime.fromtimestamp(at, ZoneInfo(zone))
    return f"{moment:%a} {moment.day} {moment:%b %Y %H:%M}"
