"""get_datetime: the current date and time in any time zone."""

import asyncio
import difflib
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field

from threadhand_tools.arguments import Arguments, define
from threadhand_tools.tool import CallContext, Output, Plan, Preview, Risk, Tool, ToolError


class ClockArguments(Arguments):
    timezone: str = Field("UTC", description="e.g. Europe/Paris")


def clock_tool() -> Tool:
    return define("get_datetime", "The current date and time.", ClockArguments, Risk.READS, _plan, local=False)


async def _plan(arguments: ClockArguments, context: CallContext) -> Plan:
    zone = await asyncio.to_thread(zone_named, arguments.timezone[:100])

    async def run() -> Output:
        now = datetime.now(zone)
        return Output(f"{now:%A} {now.isoformat(timespec='seconds')} ({zone})")

    return Plan(Preview(str(zone)), run)


def zone_named(given: str) -> tzinfo:
    name = given.strip().lower().replace(" ", "_")
    if name in ("", "utc"):
        return UTC
    if offset := re.fullmatch(r"(?:utc|gmt)?([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?", name):
        sign, hours, minutes = offset.groups()
        distance = timedelta(hours=int(hours), minutes=int(minutes or 0))
        return timezone(-distance if sign == "-" else distance)
    zones = sorted(available_timezones())
    by_city = {zone.rpartition("/")[2].lower(): zone for zone in zones}
    known = by_city | {zone.lower(): zone for zone in zones}
    if name in known:
        return ZoneInfo(known[name])
    similar = dict.fromkeys(known[match] for match in difflib.get_close_matches(name, known)) or ["Europe/Paris"]
    raise ToolError(f"There is no time zone {given!r}. Use an IANA name, such as {' or '.join(similar)}.")
