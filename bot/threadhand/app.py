"""The one place where objects are wired together."""

import asyncio
import importlib
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from threadhand.agent.blobs import Blobs
from threadhand.agent.environment.environment import Environments
from threadhand.agent.environment.shared_tools import SharedTools
from threadhand.agent.session import Services
from threadhand.chat.delivery.updater import ThreadUpdater
from threadhand.chat.platform import CommandSpec, Platform
from threadhand.conversations.api import Conversations
from threadhand.conversations.feature import Feature
from threadhand.errors import UsageProblem
from threadhand.models.catalog import Catalog
from threadhand.runners.local import LocalRunner
from threadhand.runners.runner import Runner
from threadhand.session.events import Entry, Person, wakes
from threadhand.session.journal import TEAM, Journal, Journals
from threadhand.session.log import Thread
from threadhand.settings.loading import load_settings
from threadhand.settings.schema import Settings
from threadhand.store.sessions import TEAM_PLATFORM
from threadhand.store.store import Store, open_store

log = logging.getLogger(__name__)

FEATURES = (
    "questions",
    "clock",
    "hosts",
    "projects",
    "plan",
    "delegation",
    "fetch_url",
    "screenshot",
    "preview",
    "pull_requests",
    "read_chat",
    "search_threads",
    "notes",
    "skills",
    "schedules",
    "triggers",
    "inbox",
    "reminders",
)
"""Modules in `threadhand/features`. One that `features_off` names is not even imported."""

SET_AT_START = ("database_url", "temporal_", "health_", "webhook_", "log_format", "max_runs", "features_off")
VARIABLES_SET_AT_START = ("SLACK_", "DISCORD_")


class App:
    def __init__(self, settings: Settings, store: Store, flags: Mapping[str, object]) -> None:
        self._flags = flags
        self._catalogs = [Catalog(settings, settings.home / "blobs")]
        self._platforms: Mapping[str, Platform] = {}
        self.store = store
        shared_tools = SharedTools(settings)
        blobs = Blobs(settings.home / "blobs")
        journals = Journals(store.log)
        self.services = Services(settings, self.catalog, shared_tools, journals, blobs, Environments(shared_tools))
        self.conversations = Conversations(self.services, store, self.reload)
        self.features = _load_features(settings, self.conversations)
        self.services.features = self.conversations.features = self.features
        for feature in self.features:
            self.conversations.commands |= {command.name: command for command in feature.commands}
            shared_tools.git_credentials = feature.git_credentials or shared_tools.git_credentials

    @property
    def catalog(self) -> Catalog:
        return self._catalogs[-1]

    @property
    def command_specs(self) -> tuple[CommandSpec, ...]:
        return tuple(command.spec for command in self.conversations.commands.values())

    def use_platforms(self, platforms: Mapping[str, Platform]) -> None:
        """Lets tools and features ask the platforms about people and channels."""
        self._platforms = platforms
        self.conversations.front_ends |= platforms

    async def attach(self, platforms: Mapping[str, Platform]) -> tuple[ThreadUpdater, Runner]:
        """Makes this process the one that serves chat: each new entry is then shown, and wakes the runner."""
        self.use_platforms(platforms)
        updater = ThreadUpdater(self.conversations, platforms)

        def changed(session: str) -> None:
            updater.touch(session)
            for feature in self.features:
                if feature.changed:
                    feature.changed(session)

        runner = await self._runner(updater, changed)

        def on_entry(journal: Journal, entry: Entry) -> None:
            changed(journal.session)
            if wakes(entry.event):
                runner.wake(journal.session)

        self.services.journals.watchers.append(on_entry)
        return updater, runner

    async def run_background_tasks(self) -> None:
        """Runs the features' tasks until it is cancelled. One that fails does not end the others."""

        async def run(feature: Feature) -> None:
            try:
                if feature.background:
                    await feature.background()
            except Exception:
                log.exception("A feature's background task failed, and stays off until the next start")

        await asyncio.gather(*map(run, self.features))

    async def reload(self) -> list[str]:
        """Reads the settings and tools again, and says what changed. Bad settings raise, and change nothing."""
        before, settings = self.services.settings, await asyncio.to_thread(load_settings, self._flags)
        _check_feature_names(settings)
        catalog = Catalog(settings, self.services.blobs.folder)
        await _check_prices(catalog, settings)
        # Earlier catalogs stay open, because replies that are streaming still use them.
        self._catalogs.append(catalog)
        self.services.settings, self.services.models = settings, self.catalog
        for platform in self._platforms.values():
            platform.reconfigure(settings)
        return _describe_changes(before, settings) + await self.services.shared_tools.reload(settings)

    async def aclose(self) -> None:
        for feature in self.features:
            if feature.aclose:
                await feature.aclose()
        await self.services.environments.aclose()
        await self.services.shared_tools.aclose()
        for catalog in self._catalogs:
            await catalog.aclose()

    async def _runner(self, updater: ThreadUpdater, changed: Callable[[str], None]) -> Runner:
        settings = self.services.settings
        await self.catalog.warm()
        if not settings.temporal_address:
            return LocalRunner(self.services, self.store.sessions, updater.report)
        from threadhand.runners.temporal.client import connect
        from threadhand.runners.temporal.runner import TemporalRunner

        # Lazy, so that messages are taken in while Temporal is down.
        client = await connect(settings, lazy=True)
        runner = TemporalRunner(client, self.services, self.store, changed, updater.report)

        async def reload_everywhere() -> list[str]:
            changes = await self.reload()
            await runner.announce_reload()
            return changes

        self.conversations.reload = reload_everywhere
        return runner


def _load_features(settings: Settings, conversations: Conversations) -> list[Feature]:
    _check_feature_names(settings)
    names = [name for name in FEATURES if name not in settings.features_off]
    return [importlib.import_module(f"threadhand.features.{name}").feature(conversations) for name in names]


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
    settings: Settings, flags: Mapping[str, object] = {}, *, mcp_patience: float = 5
) -> AsyncIterator[App]:
    """`flags` are those that `settings` were loaded with."""
    async with AsyncExitStack() as stack:
        store = await store_of(settings)
        stack.push_async_callback(store.close)
        app = App(settings, store, flags)
        stack.push_async_callback(app.aclose)
        await _check_prices(app.catalog, settings)
        await store.sessions.create(TEAM, Thread(TEAM_PLATFORM, ""), Person("", ""))
        await app.services.shared_tools.start(patience=mcp_patience)
        yield app
