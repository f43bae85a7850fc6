"""`audit`, `usage` and `database`."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from bot.cli.output import say, table
from bot.errors import UsageProblem
from bot.reports import ledger
from bot.settings.loading import load_settings
from bot.settings.schema import Settings
from bot.settings.secrets import configured_secrets
from bot.store import transfer
from bot.store.engines import locate
from bot.store.store import Store, open_store
from tools.secrets import mask


@asynccontextmanager
async def opened(settings: Settings, url: str = "") -> AsyncIterator[Store]:
    """The configured database, or the one at `url`."""
    own = settings.database_url.get_secret_value() if settings.database_url else None
    store = await open_store(settings.home, url or own)
    try:
        yield store
    finally:
        await store.close()


async def audit(form: str, since: str | None, until: str | None, person: str, tool: str) -> None:
    form = form.strip().lower()
    if form not in ("jsonl", "json", "csv"):
        raise UsageProblem("--format takes jsonl or csv.")
    settings, period = load_settings(), ledger.parse_period(since, until)
    secrets = configured_secrets(settings)
    async with opened(settings) as store:
        records = ledger.audit(
            store.ledger, "csv" if form == "csv" else "jsonl", period=period, person=person, tool=tool
        )
        async for record in records:
            # A record has its control characters escaped already.
            print(mask(record, secrets), end="")
    say()


async def usage(since: str | None, until: str | None, person: str) -> None:
    period = ledger.parse_period(since, until)
    async with opened(load_settings()) as store:
        report = await ledger.usage(store.ledger, period=period, person=person)
    if not report.total.replies:
        say(f"No use of a model is recorded{' that matches' if since or until or person else ' yet'}.")
        return

    def row(label: str, total: ledger.Total) -> tuple[str, ...]:
        return label, f"{total.replies:,}", f"{total.input_tokens:,}", f"{total.output_tokens:,}", total.cost_text

    rows: list[tuple[str, ...]] = []
    for heading, totals in report.tables().items():
        rows += [(heading, "Replies", "Tokens in", "Tokens out", "Cost"), *(row(*each) for each in totals), ("",) * 5]
    table([*rows, row("Total", report.total)])


async def copy(url: str) -> None:
    settings = load_settings()
    if locate(settings.home, url).get_backend_name() == "sqlite":
        raise UsageProblem("A copy goes to a server. Give a postgresql:// or mysql:// URL.")
    async with opened(settings) as source, opened(settings, url) as target:
        counts = await transfer.copy_database(source, target)
    say(f"Copied {_size(counts)} to {target.database.place}.", "To use it: threadhand config set database_url URL")


async def backup(file: Path) -> None:
    async with opened(load_settings()) as store:
        counts = await transfer.backup(store, Path(os.path.expanduser(file)))
    say(f"Wrote {_size(counts)} to {file}.", "Workspaces and attachments are not in it: they are files in the home.")


def _size(counts: dict[str, int]) -> str:
    return f"{counts['entries']:,} event(s) and {counts['ledger']:,} ledger line(s)"
