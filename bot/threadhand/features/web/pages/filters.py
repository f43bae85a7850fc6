"""The period and the person that the usage and audit pages are about."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from aiohttp import web

from threadhand.errors import UsageProblem
from threadhand.features.web.platform import WEB
from threadhand.features.web.viewer import Viewer
from threadhand.reports.ledger import Period, parse_period
from threadhand.session.log import Thread

DEFAULT_DAYS = 30
MAX_DAYS = 732


@dataclass(frozen=True)
class Filter:
    first: date
    last: date
    zone: ZoneInfo
    period: Period
    person: str
    """An id. Empty, for an admin only: everybody."""


def filter_of(viewer: Viewer, request: web.Request) -> Filter:
    zone, query = ZoneInfo(viewer.host.settings.timezone), request.query
    try:
        last = date.fromisoformat(query["until"]) if query.get("until") else datetime.now(zone).date()
        first = date.fromisoformat(query["since"]) if query.get("since") else last - timedelta(DEFAULT_DAYS - 1)
        period = parse_period(first.isoformat(), last.isoformat(), zone)
    except (ValueError, OverflowError):
        raise UsageProblem("Write a date like 2025-01-31.") from None
    if (last - first).days >= MAX_DAYS:
        raise UsageProblem("A page covers two years at most. For more, the operator has threadhand usage and audit.")
    return Filter(first, last, zone, period, query.get("person", "") if viewer.roles.admin else viewer.person.id)


async def people_to_choose(viewer: Viewer) -> dict[str, str]:
    people = await viewer.host.store.ledger.people() if viewer.roles.admin else ()
    return {each.id: each.name for each in sorted(people, key=lambda each: each.name.casefold())}


async def channel_label(viewer: Viewer, platform: str, channel: str) -> str:
    """A private channel's name is private too, even from the bot's admin."""
    if platform == WEB:
        return "Browser"
    place = Thread(platform, channel)
    return await viewer.place_name(place) if await viewer.actor_in(place) else f"{platform.title()} {channel}"


def csv_headers(name: str) -> dict[str, str]:
    return {"Content-Type": "text/csv; charset=utf-8", "Content-Disposition": f'attachment; filename="{name}.csv"'}
