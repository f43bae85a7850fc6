"""The one place where objects are wired together."""

import asyncio
import importlib
import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from threadhand.accounts.accounts import Accounts
from threadhand.accounts.provider import Provider, mcp_provider
from threadhand.agent.blobs import Blobs
from threadhand.agent.environment.environment import Environments
from threadhand.agent.environment.shared_tools import SharedTools
from threadhand.agent.progress import Progress
from threadhand.agent.session import Services
from threadhand.chat.delivery.updater import ThreadUpdater
from threadhand.chat.platform import CommandSpec, Platform, PlatformError
from threadhand.conversations.api import Conversations
from threadhand.conversations.cards.connecting import resume_waiting_calls
from threadhand.conversations.cards.readers import note_readers
from threadhand.conversations.commands.table import command_table
from threadhand.declarations import declarations
from threadhand.errors import Problem, Refusal, UsageProblem
from threadhand.feature import Features
from threadhand.features import FEATURES
from threadhand.host import Host
from threadhand.models.catalog import Catalog
from threadhand.runners.local import LocalRunner
from threadhand.runners.runner import Runner
from threadhand.session.events import Entry, Person, Reloaded, wakes
from threadhand.session.journal import TEAM, Journal, Journals
from threadhand.session.log import Thread
from threadhand.settings.loading import load_settings
from threadhand.settings.schema import Settings
from threadhand.settings.secrets import check_secrets
from threadhand.store.sessions import TEAM_PLATFORM
from threadhand.store.store import Store, open_store

log = logging.getLogger(__name__)

SET_AT_START: tuple[str, ...] = ("database_url", "temporal_", "health_", "log_format", "max_runs", "features_off")
SET_AT_START += tuple(key for each in declarations().values() for key in each.set_at_start)
VARIABLES_SET_AT_START = ("SLACK_", "DISCORD_", "OTEL_")


MakePlatforms = Callable[[Sequence[CommandSpec]], Mapping[str, Platform]]
"""A platform registers the commands, so it is made once they are known."""


class App:
    def __init__(
        self, settings: Settings, store: Store, flags: Mapping[str, object], platforms: MakePlatforms = lambda specs: {}
    ) -> None:
        self._flags = flags
        self._catalogs = [Catalog(settings, settings.home / "blobs")]
        self._has_workers = bool(settings.temporal_address)
        self.store = store
        journals = Journals(store.log)
        self._host = Host(store, journals, self)
        self.features = _load_features(settings, self._host)
        shared_tools = SharedTools(settings, self.features)
        blobs, environments = Blobs(settings.home / "blobs"), Environments(shared_tools)
        parts = (shared_tools, journals, blobs, environments, self.features)
        self.services = Services(settings, self.catalog, *parts, store.ledger.add, self._is_own_id)
        self.services.accounts = Accounts(
            store.accounts, lambda: self.services.settings, self._providers, shared_tools.hold_secrets, store.ledger.add
        )
        self.services.accounts.watchers.append(partial(resume_waiting_calls, self.services, store, self.may_ask))
        commands = command_table(command for feature in self.features for command in feature.commands)
        self.conversations = Conversations(self.services, store, commands, self._reload_everywhere)
        self.chat_platforms = platforms([command.spec for command in commands.values()])
        own = {platform.name: platform for feature in self.features for platform in feature.platforms(settings)}
        self.platforms: Mapping[str, Platform] = {**self.chat_platforms, **own}

    @property
    def catalog(self) -> Catalog:
        return self._catalogs[-1]

    async def attach(self) -> tuple[ThreadUpdater, Runner]:
        """Makes this process the one that serves chat: each new entry is then shown, and wakes the runner."""
        updater = ThreadUpdater(self.services, self.store, self.platforms, self.features.page_of)

        def changed(session: str) -> None:
            updater.touch(session)
            self.features.changed(session)

        def report(session: str, progress: Progress) -> None:
            updater.report(session, progress)
            self.features.progress(session, progress)

        runner = await self._runner(report, changed)

        def on_entry(journal: Journal, entry: Entry) -> None:
            changed(journal.session)
            if wakes(entry.event):
                runner.wake(journal.session)

        self.services.journals.watchers.append(on_entry)
        return updater, runner

    async def may_ask(self, person: Person, thread: Thread) -> bool:
        """Whether the end of a process may start a request in this person's name. Notes who would read it."""
        try:
            actor = await self._host.actor_for(person, thread, via="process")
            context = await self.conversations.context(actor, thread)
            await context.enter()
            await note_readers(context)
        except (Refusal, PlatformError):
            return False
        return True

    def _providers(self) -> list[Provider]:
        servers = map(mcp_provider, self.services.shared_tools.mcp.personal_entries())
        return [*servers, *(provider for feature in self.features for provider in feature.providers())]

    def _is_own_id(self, platform: str, id: str) -> bool:
        return platform in self.platforms and self.platforms[platform].is_own_id(id)

    async def reload(self) -> list[str]:
        """Reads the settings and tools again, and says what changed. Bad settings raise, and change nothing."""
        before, settings = self.services.configured, await asyncio.to_thread(load_settings, self._flags)
        _check_feature_names(settings)
        check_secrets(settings)
        catalog = Catalog(settings, self.services.blobs.folder)
        await _check_prices(catalog, settings)
        # Earlier catalogs stay open, because replies that are streaming still use them.
        self._catalogs.append(catalog)
        self.services.configured, self.services.models = settings, self.catalog
        for platform in self.platforms.values():
            platform.reconfigure(settings)
        return _describe_changes(before, settings) + await self.services.shared_tools.reload(settings)

    async def aclose(self) -> None:
        await self.services.accounts.aclose()
        await self.features.aclose()
        await self.services.environments.aclose()
        await self.services.shared_tools.aclose()
        for catalog in self._catalogs:
            await catalog.aclose()

    async def _runner(self, report: Callable[[str, Progress], None], changed: Callable[[str], None]) -> Runner:
        settings = self.services.settings
        await self.catalog.warm()
        if not settings.temporal_address:
            return LocalRunner(self.services, self.store.sessions, report, self.may_ask)
        from threadhand.runners.temporal.client import connect
        from threadhand.runners.temporal.runner import TemporalRunner

        # Lazy, so that messages are taken in while Temporal is down.
        client = await connect(settings, lazy=True)
        return TemporalRunner(client, self.services, self.store, changed, report)

    async def _reload_everywhere(self) -> list[str]:
        """Goes through the team's log, so that a worker which is frozen or cut off finds the reload later."""
        changes = await self.reload()
        if self._has_workers:
            await (await self.services.journals.open(TEAM)).append(Reloaded())
        return changes


def _load_features(settings: Settings, host: Host) -> Features:
    """A feature that is off is not even imported."""
    _check_feature_names(settings)
    names = [name for name in FEATURES if name not in settings.features_off]
    return Features(
        {name: importlib.import_module(f"threadhand.features.{name}.feature").feature(host) for name in names}
    )


def _check_feature_names(settings: Settings) -> None:
    if unknown := [name for name in settings.features_off if name not in FEATURES]:
        raise UsageProblem(f"features_off names {unknown[0]}, which is no feature. They are: {', '.join(FEATURES)}.")


def _describe_changes(before: Settings, after: Settings) -> list[str]:
    changed = [key for key, value in after if key != "environ" and value != getattr(before, key)]
    lines = [f"Changed settings: {', '.join(changed)}."] if changed else []
    waiting = [key for key in changed if key.startswith(SET_AT_START)]
    for name in sorted({*before.environ, *after.environ}):
        if name.startswith(VARIABLES_SET_AT_START) and before.environ.get(name) != after.environ.get(name):
            waiting.append(name)
    if "process_idle_minutes" in changed:
        waiting.append("process_idle_minutes (for MCP servers)")
    if waiting:
        lines.append(f"These take effect at the next start: {', '.join(waiting)}.")
    return lines


async def _check_prices(catalog: Catalog, settings: Settings) -> None:
    if settings.has_budget:
        await catalog.warm()
        catalog.check()


async def store_of(settings: Settings) -> Store:
    return await open_store(settings.home, settings.database_url.get_secret_value() if settings.database_url else None)


@asynccontextmanager
async def open_app(
    settings: Settings,
    flags: Mapping[str, object] = {},
    *,
    platforms: MakePlatforms = lambda specs: {},
    mcp_patience: float = 5,
) -> AsyncIterator[App]:
    """`flags` are those that `settings` were loaded with."""
    check_secrets(settings)
    async with AsyncExitStack() as stack:
        store = await store_of(settings)
        stack.push_async_callback(store.close)
        app = App(settings, store, flags, platforms)
        stack.push_async_callback(app.aclose)
        app.features.start_observer(settings)
        with suppress(Problem):  # A damaged key is reported when it is needed.
            await app.services.accounts.hide_keys()
        await _check_prices(app.catalog, settings)
        await store.sessions.create(TEAM, Thread(TEAM_PLATFORM, ""), Person("", ""))
        await app.services.shared_tools.start(patience=mcp_patience)
        yield app
