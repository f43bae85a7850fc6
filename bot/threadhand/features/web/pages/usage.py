"""What was spent, and how much was asked for and waited for."""

import asyncio
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import groupby
from typing import Any

from aiohttp import web

from threadhand.features.web import rendering
from threadhand.features.web.pages.filters import Filter, channel_label, csv_headers, filter_of, people_to_choose
from threadhand.features.web.store import countable_entries
from threadhand.features.web.viewer import Viewer
from threadhand.reports import ledger
from threadhand.session.events import Decided, Said, ThreadNotice
from threadhand.store import codec
from threadhand.store.ledger import SpendTotal

Place = tuple[str, str]


@dataclass
class Activity:
    requests: int = 0
    waits: list[float] = field(default_factory=list)
    """For each card that was approved, edited or rejected, the seconds until then."""
    milestones: Counter[str] = field(default_factory=Counter)

    def add(self, rows: Sequence[Any], wanted: Filter, milestone: Callable[[ThreadNotice], str]) -> None:
        for _, of_session in groupby(rows, lambda row: row.session):
            asker, raised_at, keys = "", {}, set()
            for row in of_session:
                if row.body is None:
                    raised_at[row.seq] = row.at
                    continue
                event = codec.decode(row.tag, row.body)
                is_request = isinstance(event, Said) and event.kind == "request"
                asker = event.author.id if isinstance(event, Said) and is_request else asker
                is_first = isinstance(event, ThreadNotice) and event.key not in keys
                keys.add(getattr(event, "key", ""))
                if wanted.person not in ("", asker) or not wanted.period.since <= row.at < (wanted.period.until or 0):
                    continue
                self.requests += is_request
                if isinstance(event, Decided) and event.verdict != "reply" and event.card in raised_at:
                    self.waits.append(row.at - raised_at[event.card])
                elif isinstance(event, ThreadNotice) and is_first and (heading := milestone(event)):
                    self.milestones[heading] += 1

    @property
    def median_wait(self) -> float:
        return statistics.median(self.waits)


async def _spends(viewer: Viewer, wanted: Filter) -> tuple[list[SpendTotal], dict[Place, str]]:
    spends = await ledger.spends_in(viewer.host.store.ledger, wanted.period, wanted.person, wanted.zone)
    places = {(spend.platform, spend.channel) for spend in spends}
    return spends, {place: await channel_label(viewer, *place) for place in places}


def _narrowed(spends: list[SpendTotal], labels: dict[Place, str], request: web.Request) -> list[SpendTotal]:
    channel, model, project = (request.query.get(name, "") for name in ("channel", "model", "project"))
    return [
        spend
        for spend in spends
        if channel in ("", labels[spend.platform, spend.channel])
        and model in ("", spend.model)
        and project in ("", spend.project)
    ]


async def page(viewer: Viewer, request: web.Request) -> web.Response:
    wanted = filter_of(viewer, request)
    every, labels = await _spends(viewer, wanted)
    spends = _narrowed(every, labels, request)
    report = await asyncio.to_thread(ledger.usage_report, spends)
    by_channel: dict[str, ledger.Total] = defaultdict(ledger.Total)
    for spend in spends:
        by_channel[labels[spend.platform, spend.channel]].add_total(spend)

    def milestone(notice: ThreadNotice) -> str:
        return next(filter(None, (feature.milestone(notice) for feature in viewer.host.features)), "")

    activity, channel = Activity(), request.query.get("channel", "")
    # The log does not say which model or project a message or a card was for.
    is_countable = not (request.query.get("model") or request.query.get("project"))
    if is_countable:
        async for rows in countable_entries(viewer.host.store.database, wanted.period.since):
            kept = [row for row in rows if channel in ("", labels.get((row.platform, row.channel)))]
            await asyncio.to_thread(activity.add, kept, wanted, milestone)
    days = [wanted.first + timedelta(number) for number in range((wanted.last - wanted.first).days + 1)]
    tables = {
        "Person": ledger.dearest_first((report.names[id], total) for id, total in report.by_person.items()),
        "Channel": ledger.dearest_first(by_channel.items()),
        "Model": ledger.dearest_first(report.by_model.items()),
        "Project": ledger.dearest_first(report.by_project.items()),
    }
    return await rendering.page(
        viewer,
        "usage.html",
        wanted=wanted,
        query=request.query,
        query_string=request.rel_url.raw_query_string,
        people=await people_to_choose(viewer),
        choices={
            "channel": sorted(set(labels.values())),
            "model": sorted({spend.model for spend in every}),
            "project": sorted({spend.project for spend in every if spend.project}),
        },
        total=report.total,
        days=[(day, report.by_day.get(day) or ledger.Total()) for day in days],
        tables=tables,
        activity=activity if is_countable else None,
    )


async def csv(viewer: Viewer, request: web.Request) -> web.Response:
    spends, labels = await _spends(viewer, filter_of(viewer, request))
    groups = ("day", "person", "channel", "model", "project")
    lines = await asyncio.to_thread(ledger.usage_csv, _narrowed(spends, labels, request), groups, labels)
    return web.Response(body="".join(lines).encode(), headers=csv_headers("usage"))
