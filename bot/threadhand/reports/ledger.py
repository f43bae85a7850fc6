"""The audit trail and usage totals, for the command line and for chat. Days are in UTC unless a zone is given."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, tzinfo
from typing import Literal, TypeVar, get_args

from threadhand.errors import UsageProblem
from threadhand.session.log import Administration, LedgerLine
from threadhand.store.ledger import Ledger, PlacedLine, SpendTotal

_PLACE = ("time", "kind", "session", "platform", "channel")
_DETAILS = (
    *("seq", "call", "tool", "asker", "asker_name", "decider", "decider_name"),
    *("arguments", "final_arguments", "outcome", "basis", "hosts_reached", "hosts_refused"),
    *("project", "detail", "repository", "branch", "commit"),
)
AUDIT_COLUMNS = _PLACE + _DETAILS
AUDIT_KINDS = ("call", "decision", *get_args(Administration))
USAGE_GROUPS = {
    "person": ("person", "person_name"),
    "channel": ("platform", "channel", "channel_name"),
    "model": ("model",),
    "project": ("project",),
    "day": ("day",),
}
"""What usage can be added up by, with each one's columns in CSV."""
NO_PROJECT = "(none)"
_FIGURES = ("replies", "input_tokens", "output_tokens", "cost_usd", "unpriced_replies", "estimated_replies")

Key = TypeVar("Key")


@dataclass(frozen=True)
class Period:
    since: float = 0
    until: float | None = None


ALL_TIME = Period()


def parse_period(since: str | None, until: str | None, zone: tzinfo = UTC) -> Period:
    """Takes ISO dates or times. A last day counts whole."""
    start = _moment(since, time.min, zone) if since else 0
    end = _moment(until, time.max, zone) if until else None
    if end is not None and end < start:
        raise UsageProblem(f"The period ends ({until}) before it starts ({since or 1970}). Swap the two.")
    return Period(start, end)


def _moment(text: str, time_of_day: time, zone: tzinfo) -> float:
    typed = text.strip().upper()
    try:
        if len(typed) <= len("2025-01-31"):
            return datetime.combine(date.fromisoformat(typed), time_of_day, zone).timestamp()
        moment = datetime.fromisoformat(typed)
    except ValueError:
        raise UsageProblem(f"{text!r} is not a date. Write it like 2025-01-31 or 2025-01-31T14:00.") from None
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()


async def audit(
    ledger: Ledger,
    format: Literal["jsonl", "csv"] = "jsonl",
    *,
    period: Period = ALL_TIME,
    person: str = "",
    tool: str = "",
    kinds: Collection[str] = AUDIT_KINDS,
) -> AsyncIterator[str]:
    """Every call, click and act of administration, oldest first: one record at a time, with its line end."""
    if format == "csv":
        yield _csv_line(AUDIT_COLUMNS)
    async for placed in ledger.lines(since=period.since, until=period.until, person=person, tool=tool, kinds=kinds):
        record = _audit_record(placed)
        yield _csv_line(record.values()) if format == "csv" else json.dumps(record) + "\n"


def _audit_record(placed: PlacedLine) -> dict[str, object]:
    line = placed.line
    when = datetime.fromtimestamp(line.at, UTC).isoformat(timespec="milliseconds")
    place = (when, line.kind, placed.session, placed.platform, placed.channel)
    record: dict[str, object] = dict(zip(_PLACE, place, strict=True))
    record |= {name: getattr(line, name) for name in _DETAILS}
    return record | {"final_arguments": line.final_arguments or line.arguments}


def _csv_line(cells: Iterable[object]) -> str:
    buffer = io.StringIO()
    # Quoted, so that a spreadsheet which splits at semicolons finds no new cell inside one.
    csv.writer(buffer, quoting=csv.QUOTE_ALL).writerow(_inert(str(cell)) for cell in cells)
    return buffer.getvalue()


# Control characters, and those that reverse text, hide it or break a line: U+202E, U+200B, U+2028 and their kin.
_UNSEEN = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff\U000e0000-\U000e007f]"
)


def _inert(cell: str) -> str:
    """Escapes a cell, so that a spreadsheet sees no formula in it and a terminal no control sequence."""
    text = _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", cell).encode(errors="backslashreplace").decode()
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text


@dataclass
class Total:
    replies: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    known_cost: float = 0
    unpriced: int = 0
    """How many of the replies have no known cost."""
    estimated: int = 0
    """How many of the replies have estimated tokens and cost, because the service reported none."""

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else self.known_cost

    @property
    def cost_text(self) -> str:
        if self.unpriced and not self.known_cost:
            return "unknown"
        dollars = "<$0.01" if 0 < self.known_cost < 0.01 else f"${self.known_cost:,.2f}"
        if self.estimated:
            dollars += " (estimated)" if self.estimated == self.replies else " (partly estimated)"
        return f"{dollars} + unknown" if self.unpriced else dollars

    def add(self, line: LedgerLine) -> None:
        self.replies += 1
        self.input_tokens += line.input_tokens
        self.output_tokens += line.output_tokens
        self.known_cost += line.cost or 0
        if line.cost is None:
            self.unpriced += 1
        if line.estimated:
            self.estimated += 1

    def add_total(self, spend: SpendTotal) -> None:
        self.replies += spend.replies
        self.input_tokens += spend.input_tokens
        self.output_tokens += spend.output_tokens
        self.known_cost += spend.known_cost
        self.unpriced += spend.unpriced
        self.estimated += spend.estimated


@dataclass
class UsageReport:
    total: Total = field(default_factory=Total)
    by_person: dict[str, Total] = field(default_factory=lambda: defaultdict(Total))
    """By id."""
    by_channel: dict[tuple[str, str], Total] = field(default_factory=lambda: defaultdict(Total))
    """By platform and channel."""
    by_day: dict[date, Total] = field(default_factory=lambda: defaultdict(Total))
    names: dict[str, str] = field(default_factory=dict)
    """Each person's latest name."""
    by_model: dict[str, Total] = field(default_factory=lambda: defaultdict(Total))
    by_project: dict[str, Total] = field(default_factory=lambda: defaultdict(Total))
    channel_names: dict[tuple[str, str], str] = field(default_factory=dict)

    def tables(self) -> dict[str, list[tuple[str, Total]]]:
        """Labelled rows under each heading: days in order, and the rest dearest first. Labels are plain text."""
        people = [(f"{self.names[id]} ({id})", total) for id, total in self.by_person.items()]
        return {
            "Person": dearest_first(people),
            "Channel": dearest_first((self._channel_label(*place), total) for place, total in self.by_channel.items()),
            "Model": dearest_first(self.by_model.items()),
            "Project": dearest_first(self.by_project.items()),
            "Day": [(day.isoformat(), total) for day, total in self.by_day.items()],
        }

    def _channel_label(self, platform: str, channel: str) -> str:
        name = self.channel_names.get((platform, channel))
        return f"{name} ({platform} {channel})" if name else f"{platform} {channel}"


def dearest_first(rows: Iterable[tuple[Key, Total]]) -> list[tuple[Key, Total]]:
    return sorted(rows, key=lambda row: -row[1].known_cost)


def _project_label(spend: SpendTotal) -> str:
    return "(not recorded)" if spend.project is None else spend.project or NO_PROJECT


async def usage(ledger: Ledger, *, period: Period = ALL_TIME, person: str = "", zone: tzinfo = UTC) -> UsageReport:
    return usage_report(await spends_in(ledger, period, person, zone))


async def spends_in(ledger: Ledger, period: Period, person: str, zone: tzinfo) -> list[SpendTotal]:
    totals = ledger.spend_totals(since=period.since, until=period.until, person=person, zone=zone)
    return [spend async for spend in totals]


def usage_report(spends: Iterable[SpendTotal]) -> UsageReport:
    report = UsageReport()
    for spend in spends:
        report.names[spend.asker] = spend.asker_name
        report.total.add_total(spend)
        report.by_person[spend.asker].add_total(spend)
        report.by_channel[spend.platform, spend.channel].add_total(spend)
        report.by_model[spend.model].add_total(spend)
        report.by_project[_project_label(spend)].add_total(spend)
        report.by_day[spend.day].add_total(spend)
    return report


def usage_csv(
    spends: Sequence[SpendTotal], by: Sequence[str], channel_names: Mapping[tuple[str, str], str]
) -> list[str]:
    """A header, then a line for each combination of the `USAGE_GROUPS` in `by`. Totals are plain numbers."""
    totals: dict[tuple[str, ...], Total] = defaultdict(Total)
    # Somebody who changed their name must still have one line.
    names = {spend.asker: spend.asker_name for spend in spends}
    for spend in spends:
        cells = {
            "person": (spend.asker, names[spend.asker]),
            "channel": (spend.platform, spend.channel, channel_names.get((spend.platform, spend.channel), "")),
            "model": (spend.model,),
            "project": (_project_label(spend),),
            "day": (spend.day.isoformat(),),
        }
        totals[tuple(cell for group in by for cell in cells[group])].add_total(spend)
    lines = [_csv_line([*(column for group in by for column in USAGE_GROUPS[group]), *_FIGURES])]
    for labels, total in sorted(totals.items()):
        cost = "" if total.unpriced == total.replies else f"{total.known_cost:.6f}"
        figures = (total.replies, total.input_tokens, total.output_tokens, cost, total.unpriced, total.estimated)
        lines.append(_csv_line([*labels, *figures]))
    return lines
