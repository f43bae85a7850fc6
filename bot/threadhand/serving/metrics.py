"""`GET /metrics`, in Prometheus's format. No label names a thread or a person.

The gateway reads its figures from the database, so they cover a whole cluster and survive a restart.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from threadhand.session.events import Ended, Ending, Entry
from threadhand.session.journal import Journal
from threadhand.store import statistics
from threadhand.store.statistics import Backlog, LedgerCount
from threadhand.store.store import Store

SETTLED_SECONDS = 600
"""Every ledger line that is older than this has been committed, so its counts need not be read again."""

Totals = dict[tuple[str, ...], float]
"""By a counter's name and the values of its labels."""

_COUNTERS = {
    "model_replies": ("Replies and summaries that a model service may bill.", ["model"]),
    "tokens": ("Tokens sent to and received from a model.", ["model", "direction"]),
    "cost_dollars": ("What those tokens cost, where the price is known.", ["model"]),
    "calls": ("Tool calls that have ended.", ["outcome"]),
    "decisions": ("Decisions on cards.", ["verdict"]),
}


@dataclass(eq=False)
class _Fixed(Collector):
    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


class Metrics:
    def __init__(self, store: Store, platforms: Collection[str]) -> None:
        """A worker has no platforms, and reports only on its own process."""
        self._database, self._platforms = store.database, list(platforms)
        self._endings = Counter(dict.fromkeys(get_args(Ending), 0))
        self._settled: Totals = {}
        self._settled_until = 0.0
        self._reading = asyncio.Lock()

    def watch(self, journal: Journal, entry: Entry) -> None:
        if isinstance(entry.event, Ended):
            self._endings[entry.event.reason] += 1

    async def render(self) -> bytes:
        ended = CounterMetricFamily("threadhand_runs_ended", "Runs that this process has ended.", labels=["reason"])
        for reason, count in self._endings.items():
            ended.add_metric([reason], count)
        metrics: list[Metric] = [ended]
        if self._platforms:
            metrics += _gauges(await statistics.backlog(self._database, self._platforms))
            metrics += _counters(await self._ledger_totals())
        registry = CollectorRegistry()
        registry.register(_Fixed(metrics))
        ProcessCollector(registry=registry)
        return generate_latest(registry)

    async def _ledger_totals(self) -> Totals:
        async with self._reading:
            until = time.time() - SETTLED_SECONDS
            if until > self._settled_until:
                counts = await statistics.ledger_counts(self._database, self._settled_until, until)
                self._settled, self._settled_until = _added(self._settled, counts), until
            return _added(self._settled, await statistics.ledger_counts(self._database, self._settled_until))


def _added(before: Totals, counts: Iterable[LedgerCount]) -> Totals:
    totals = dict(before)

    def add(amount: float, *key: str) -> None:
        totals[key] = totals.get(key, 0) + amount

    for count in counts:
        if count.kind == "spend":
            add(count.lines, "model_replies", count.model)
            add(count.input_tokens, "tokens", count.model, "input")
            add(count.output_tokens, "tokens", count.model, "output")
            add(count.cost, "cost_dollars", count.model)
        elif count.kind == "call":
            add(count.lines, "calls", count.outcome)
        elif count.kind == "decision":
            add(count.lines, "decisions", count.outcome)
    return totals


def _counters(totals: Totals) -> Iterable[Metric]:
    counters = {
        name: CounterMetricFamily(f"threadhand_{name}", description, labels=labels)
        for name, (description, labels) in _COUNTERS.items()
    }
    for (name, *labels), value in sorted(totals.items()):
        counters[name].add_metric(labels, value)
    return counters.values()


def _gauges(backlog: Backlog) -> Iterator[Metric]:
    runs = GaugeMetricFamily("threadhand_runs", "Threads with a run under way.", labels=["state"])
    runs.add_metric(["working"], backlog.runnable)
    runs.add_metric(["waiting"], backlog.waiting)
    yield runs
    waited = 0 if backlog.waiting_since is None else time.time() - backlog.waiting_since
    yield GaugeMetricFamily("threadhand_oldest_card_seconds", "How long the oldest open card has waited.", waited)
    yield GaugeMetricFamily("threadhand_delivery_backlog", "Threads with something left to post.", backlog.undelivered)
