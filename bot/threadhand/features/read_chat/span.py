"""Reads the `since` and `until` of a call, and writes times for its result."""

from datetime import MAXYEAR, UTC, date, datetime, timedelta, tzinfo

from threadhand_tools.tool import ToolError

_DAYS_AGO = {"TODAY": 0, "YESTERDAY": 1}
_LATEST = datetime(2100, 1, 1, tzinfo=UTC).timestamp()
"""Models write the year 9999 for "no end", which neither Discord's ids nor every time zone can hold."""


def parse_time(name: str, text: str, zone: tzinfo) -> float:
    """0 for no text. A time with no offset is in `zone`. A bare day is its start, or for `until` its end."""
    text = text.strip().upper().replace(" UTC", "Z")
    if text in ("", "NOW"):
        return 0
    if text in _DAYS_AGO:
        text = (datetime.now(zone).date() - timedelta(days=_DAYS_AGO[text])).isoformat()
    try:
        moment = datetime.fromisoformat(text)
        if name == "until" and _is_day(text) and moment.year < MAXYEAR:
            moment += timedelta(days=1)
        # At least 1, because 0 stands for no limit.
        return min(max(1, moment.replace(tzinfo=moment.tzinfo or zone).timestamp()), _LATEST)
    except (ValueError, OverflowError):
        now = datetime.now(zone).isoformat(timespec="minutes")
        raise ToolError(f"Write `{name}` as a day or a time in ISO 8601. It is now {now}.") from None


def _is_day(text: str) -> bool:
    try:
        date.fromisoformat(text)
    except ValueError:
        return False
    return True


def exact(seconds: float) -> str:
    """To the microsecond, so that the next page neither repeats nor skips a message."""
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def shown(seconds: float, zone: tzinfo) -> str:
    return datetime.fromtimestamp(seconds, zone).strftime("%Y-%m-%d %H:%M")
