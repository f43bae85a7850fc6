"""The tools and secrets that all sessions share."""

import asyncio
import logging
import math
import time
from collections.abc import Iterable, Mapping
from typing import Protocol

from cachetools import TTLCache

from threadhand.policy.tool_names import unknown_tool_names
from threadhand.settings.schema import Settings
from threadhand.settings.secrets import configured_secrets
from threadhand_tools.folders import Folders
from threadhand_tools.mcp.registry import McpRegistry
from threadhand_tools.network.thread_network import ThreadNetwork
from threadhand_tools.operator import load_operator_tools
from threadhand_tools.sandbox.packages.settings import mirror_secrets, package_settings
from threadhand_tools.sandbox.sandbox import Sandbox, probe
from threadhand_tools.shell.resources.limits import LowDiskAlarm, ResourceLimits
from threadhand_tools.shell.summary import learn_versions
from threadhand_tools.text.secrets import is_distinctive
from threadhand_tools.tool import Tool

log = logging.getLogger(__name__)

TOKEN_SECONDS = 7 * 86_400
"""How long a short-lived token stays masked. By then it has long expired."""
MAX_HELD = 8


def sandbox_for(
    settings: Settings, folders: Folders, *, available: bool, low_disk_alarm: LowDiskAlarm | None = None
) -> Sandbox:
    private_network = None
    if settings.sandbox_network == "allowlist":
        private_network = ThreadNetwork(
            folders.private.parent.name,
            allowed_hosts=settings.allowed_hosts,
            private_networks=settings.private_networks,
            environ=settings.environ,
        )
    return Sandbox(
        folders,
        enabled=available and settings.sandbox == "auto",
        network=settings.sandbox_network is True,
        private_network=private_network,
        read=settings.sandbox_read,
        env={name: settings.environ[name] for name in settings.sandbox_env if name in settings.environ},
        variables=settings.sandbox_vars,
        environ=settings.environ,
        hide=(settings.home,),
        reveal=folders.read_only,
        limits=ResourceLimits(
            memory_mb=settings.sandbox_memory_mb,
            processes=settings.sandbox_processes,
            workspace_mb=settings.workspace_max_mb,
            min_free_disk_mb=settings.min_free_disk_mb,
        ),
        low_disk_alarm=low_disk_alarm,
    )


class EnvironmentHooks(Protocol):
    """What the features add to a thread's environment. `Feature` explains each."""

    def folders(self, settings: Settings, folders: Folders) -> Folders: ...

    async def git_credentials(self, source: str) -> Mapping[str, str]: ...


class SharedTools:
    def __init__(self, settings: Settings, features: EnvironmentHooks) -> None:
        self._settings, self.features = settings, features
        self._configured = configured_secrets(settings)
        self._tokens: TTLCache[str, None] = TTLCache(math.inf, TOKEN_SECONDS)
        self._held: dict[str, list[str]] = {}
        self._patient_until = 0.0
        self._operator_problems: list[str] = []
        self.operator_tools: list[Tool] = []
        self.sandbox_problem = ""
        self.low_disk_alarm = LowDiskAlarm()
        self._learning: asyncio.Task[None] | None = None
        self.mcp = McpRegistry(
            settings.home,
            settings.environ,
            idle_seconds=settings.process_idle_minutes * 60,
            scratch_sandbox=lambda folders: sandbox_for(self._settings, folders, available=not self.sandbox_problem),
            on_change=log.info,
        )

    @property
    def secrets(self) -> tuple[str, ...]:
        held = (value for values in self._held.values() for value in values)
        return (*self._configured, *self._tokens, *held, *mirror_secrets(), *filter(is_distinctive, self.mcp.secrets))

    def hold_secrets(self, owner: str, values: Iterable[str]) -> None:
        """Masks an owner's tokens for as long as the bot runs, until several newer ones have replaced them."""
        new = list(filter(None, values))
        held = self._held.get(owner, [])
        if not set(new) <= set(held):
            self._held[owner] = list(dict.fromkeys([*new, *held]))[:MAX_HELD]

    def add_secret(self, value: str) -> None:
        """Masks a token that was made while the bot runs, and that expires within a day."""
        self._tokens[value] = None

    @property
    def problems(self) -> list[str]:
        failed = [f"MCP server {server.name}: {server.cause}" for server in self.mcp.servers() if server.cause]
        return [*self._operator_problems, *self.mcp.problems, *failed]

    @property
    def unknown_names(self) -> list[str]:
        """A sentence for each rule that matches no tool."""
        return unknown_tool_names(self._settings, self.operator_tools, self.mcp)

    async def start(self, *, patience: float) -> None:
        """For `patience` seconds, requests wait for MCP servers that are still connecting."""
        await self._load()
        await self.mcp.start()
        self._learning = asyncio.create_task(learn_versions())
        self._patient_until = time.monotonic() + patience

    async def settled(self) -> None:
        if (seconds := self._patient_until - time.monotonic()) > 0:
            await self.mcp.settled(seconds)

    async def reload(self, settings: Settings) -> list[str]:
        """Says what came and went."""
        self._settings = settings
        # A key that was replaced may still work, so it stays masked.
        self._configured = tuple({*self._configured, *configured_secrets(settings)})
        before = {tool.name for tool in self.operator_tools}
        await self._load()
        after = {tool.name for tool in self.operator_tools}
        changes = {"Added": after - before, "Removed": before - after}
        return [
            *(f"{change}: {', '.join(sorted(names))}." for change, names in changes.items() if names),
            *self._operator_problems,
            *(await self.mcp.reload(settings.environ)).splitlines(),
            *self.unknown_names,
        ]

    async def aclose(self) -> None:
        if self._learning:
            self._learning.cancel()
            await asyncio.wait([self._learning])
        await self.mcp.aclose()

    async def _load(self) -> None:
        # A token in a mirror's address must be masked from the first command on.
        await asyncio.to_thread(package_settings, self._settings.environ, proxies=False)
        loading = asyncio.to_thread(load_operator_tools, self._settings.home / "tools")
        self.sandbox_problem, (self.operator_tools, self._operator_problems) = await asyncio.gather(probe(), loading)
