"""`audit`, `usage` and `database`."""

import asyncio
import os
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from zoneinfo import ZoneInfo

from threadhand.cli.output import say, table
from threadhand.errors import Problem, UsageProblem
from threadhand.locks import sole_use
from threadhand.reports import ledger
from threadhand.settings.loading import load_settings
from threadhand.settings.schema import Settings
from threadhand.settings.secrets import configured_secrets
from threadhand.store.database import transfer
from threadhand.store.database.engines import locate
from threadhand.store.store import Store, open_store
from threadhand_tools.text.secrets import mask

LOOKUP_SECONDS = 15


@asynccontextmanager
async def opened(settings: Settings, url: str = "") -> AsyncIterator[Store]:
    """The configured database, or the one at `url`."""
    own = settings.database_url.get_secret_value() if settings.database_url else None
    store = await open_store(settings.home, url or own)
    try:
        yield store
    finally:
        await store.close()


def _listed(option: str, text: str, choices: Collection[str]) -> list[str]:
    """The choices that an option names, separated by commas. All of them if it names none."""
    words = list(dict.fromkeys(text.lower().replace(",", " ").split()))
    if not set(words) <= set(choices):
        raise UsageProblem(f"{option} takes one or more of these, separated by commas: {', '.join(choices)}.")
    return words or list(choices)


async def audit(form: str, since: str | None, until: str | None, person: str, tool: str, kind: str = "") -> None:
    form = form.strip().lower()
    if form not in ("jsonl", "json", "csv"):
        raise UsageProblem("--format takes jsonl or csv.")
    settings, kinds = load_settings(), _listed("--kind", kind, ledger.AUDIT_KINDS)
    period = ledger.parse_period(since, until, ZoneInfo(settings.timezone))
    secrets = configured_secrets(settings)
    async with opened(settings) as store:
        records = ledger.audit(
            store.ledger, "csv" if form == "csv" else "jsonl", period=period, person=person, tool=tool, kinds=kinds
        )
        async for record in records:
            # A record has its control characters escaped already.
            print(mask(record, secrets), end="")
    say()


async def usage(since: str | None, until: str | None, person: str, form: str = "table", by: str = "") -> None:
    form, groups = form.strip().lower(), _listed("--by", by, ledger.USAGE_GROUPS)
    if form not in ("table", "csv"):
        raise UsageProblem("--format takes table or csv.")
    settings = load_settings()
    zone = ZoneInfo(settings.timezone)
    period = ledger.parse_period(since, until, zone)
    async with opened(settings) as store:
        spends = await ledger.spends_in(store.ledger, period, person, zone)
        channels = {(spend.platform, spend.channel) for spend in spends}
        names = await _channel_names(settings, store, channels) if "channel" in groups else {}
    if form == "csv":
        print(*ledger.usage_csv(spends, groups, names), sep="", end="", flush=True)
        return
    report = ledger.usage_report(spends)
    report.channel_names = names
    if not report.total.replies:
        say(f"No use of a model is recorded{' that matches' if since or until or person else ' yet'}.")
        return

    def row(label: str, total: ledger.Total) -> tuple[str, ...]:
        return label, f"{total.replies:,}", f"{total.input_tokens:,}", f"{total.output_tokens:,}", total.cost_text

    rows: list[tuple[str, ...]] = []
    tables = report.tables()
    for heading in map(str.title, groups):
        totals = tables[heading]
        rows += [(heading, "Replies", "Tokens in", "Tokens out", "Cost"), *(row(*each) for each in totals), ("",) * 5]
    table([*rows, row("Total", report.total)])


async def _channel_names(
    settings: Settings, store: Store, channels: Collection[tuple[str, str]]
) -> dict[tuple[str, str], str]:
    """Asks the platforms, and keeps the answers for when a channel is gone or a platform cannot be reached."""
    from threadhand.adapters.configured import platforms_without_events

    names = await store.ledger.channel_names()
    with suppress(TimeoutError, Problem):
        async with asyncio.timeout(LOOKUP_SECONDS), platforms_without_events(settings) as platforms:
            # Those with no name yet come first, in case the time or a rate limit runs out.
            for platform, channel in sorted(channels, key=lambda place: place in names):
                name = await platforms[platform].channel_name(channel) if platform in platforms else ""
                if name and name != names.get((platform, channel)):
                    names[platform, channel] = name
                    await store.ledger.name_channel(platform, channel, name)
    return names


async def copy(url: str) -> None:
    settings = load_settings()
    if locate(settings.home, url).get_backend_name() == "sqlite":
        raise UsageProblem("A copy goes to a server. Give a postgresql:// or mysql:// URL.")
    in_use = f"The bot is running on {settings.home}, and what it stores next would stay behind. Stop it first."
    async with opened(settings) as source, opened(settings, url) as target:
        with sole_use(settings.home / "serve.lock", in_use):
            counts = await transfer.copy_database(source, target)
    say(f"Copied {_size(counts)} to {target.database.place}.", "To use it: threadhand config set database_url URL")


async def backup(file: Path) -> None:
    async with opened(load_settings()) as store:
        counts = await transfer.backup(store, Path(os.path.expanduser(file)))
    say(
        f"Wrote {_size(counts)} to {file}.",
        "Workspaces and attachments are not in it. `threadhand backup` takes those too.",
    )


def _size(counts: dict[str, int]) -> str:
    return f"{counts['entries']:,} event(s) and {counts['ledger']:,} ledger line(s)"
