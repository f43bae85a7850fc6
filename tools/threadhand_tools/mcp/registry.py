"""Starts, reloads and stops all the servers in a home's mcp.json, and gives their tools to each thread."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from threadhand_tools.folders import Folders
from threadhand_tools.mcp.config import Config, Readers, ServerEntry, read_config
from threadhand_tools.mcp.listing import Listed, difference
from threadhand_tools.mcp.names import server_prefix
from threadhand_tools.mcp.personal import PersonalServer
from threadhand_tools.mcp.server import Server, ServerContext, ThreadScope
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.tool import Tool, ToolError

RELOAD_WAIT_SECONDS = 30


@dataclass(frozen=True)
class ServerStatus:
    name: str
    scope: Literal["shared", "thread", "personal"]
    state: Literal["connecting", "ready", "failed", "disabled"]
    tools: int = 0
    cause: str = ""
    """Why the server failed and what to do about it. Any key in the text is hidden."""


def tool_prefix(server: str) -> str:
    return f"{server_prefix(server)}__"


class McpRegistry:
    def __init__(
        self,
        home: Path,
        environ: Mapping[str, str],
        *,
        idle_seconds: float,
        scratch_sandbox: Callable[[Folders], Sandbox],
        on_change: Callable[[str], None],
    ) -> None:
        self._environ = environ
        self._context = ServerContext(home, idle_seconds, scratch_sandbox, on_change, set())
        self._servers: dict[str, Server] = {}
        self._personal: dict[str, PersonalServer] = {}
        self._retiring: dict[Server, asyncio.Task[None]] = {}
        self._disabled: list[str] = []
        self._reloading = asyncio.Lock()
        self.problems: tuple[str, ...] = ()
        """What is wrong with mcp.json."""

    @property
    def secrets(self) -> tuple[str, ...]:
        """The keys to mask. Each reload and each refreshed token adds to them, so do not keep a copy."""
        return tuple(sorted(self._context.secrets))

    async def start(self) -> None:
        """Reads mcp.json and returns. The servers connect in the background."""
        await self._load()

    async def settled(self, seconds: float) -> None:
        """Waits until each server has connected or failed once, or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for server in list(self._servers.values()):
                    await server.tried.wait()

    async def wait_for_tool(self, name: str) -> None:
        """If `name` belongs to a server that has not listed its tools yet, waits up to that server's `startup_timeout`.

        A card can outlive a restart, so its call may come before the server is up. Raises ToolError if the server
        does not come up. For any other name it returns at once.
        """
        for server in list(self._servers.values()):
            if name.startswith(tool_prefix(server.entry.name)):
                await server.wait_until_listed()

    def still_starting(self) -> list[str]:
        """One sentence for each server that a request would go on without, if it began now."""
        return [
            f"MCP server {status.name} is still starting. Going on without its tools until it is up."
            for status in self.servers()
            if status.state == "connecting"
        ]

    def tool_names(self) -> list[str]:
        return [tool.name for tool in self._listed()]

    def unlisted_prefixes(self) -> list[str]:
        """How the tools' names begin, for each server whose tools are unknown: starting, failed, off or personal."""
        unlisted = [name for name, server in self._servers.items() if not server.has_listed]
        return [tool_prefix(name) for name in (*unlisted, *self._disabled, *self._personal)]

    def tools(self, session: str, folders: Folders, sandbox: Sandbox, readers: Readers) -> list[Tool]:
        thread = ThreadScope(session, folders, sandbox)
        servers = [server for server in self._servers.values() if server.entry.is_open_to(readers)]
        return [tool for server in servers for tool in server.tools(thread)]

    def personal_servers(self, readers: Readers) -> list[PersonalServer]:
        """Their tools depend on who asks, so `tools` has none of them."""
        return [server for server in self._personal.values() if server.entry.is_open_to(readers)]

    def personal_entries(self) -> list[ServerEntry]:
        return [server.entry for server in self._personal.values()]

    def withheld(self, readers: Readers) -> list[str]:
        """The names of the servers that a thread with these readers does not get."""
        entries = [*(server.entry for server in self._servers.values()), *self.personal_entries()]
        return [entry.name for entry in entries if not entry.is_open_to(readers)]

    def servers(self) -> list[ServerStatus]:
        running = [
            ServerStatus(name, server.entry.scope, server.state, len(server.listed), server.cause)
            for name, server in self._servers.items()
        ]
        running += [ServerStatus(name, "personal", "ready") for name in self._personal]
        return running + [ServerStatus(name, "shared", "disabled") for name in self._disabled]

    async def reload(self, environ: Mapping[str, str]) -> str:
        """Applies mcp.json as it is now, tries failed servers again, and says what came and went."""
        async with self._reloading:
            self._environ = environ
            before = self._listed()
            if not await self._load():
                return f"{self.problems[0]} The servers run on as they were."
            await self.settled(RELOAD_WAIT_SECONDS)
            troubles = [
                f"{status.name}: {status.cause or 'still connecting.'}"
                for status in self.servers()
                if status.state in ("failed", "connecting")
            ]
            change = difference(before, self._listed()) or "No MCP tool changed."
            return "\n".join([change, *troubles, *self.problems])

    async def release(self, session: str) -> None:
        """Stops the thread's own servers. Each starts again when one of its tools is next called."""
        await asyncio.gather(*(server.release(session) for server in (*self._servers.values(), *self._retiring)))

    async def aclose(self) -> None:
        servers, self._servers = (*self._servers.values(), *self._retiring), {}
        await asyncio.gather(*(server.retire(drain=False) for server in servers), *self._retiring.values())

    def _listed(self) -> list[Listed]:
        return [tool for server in self._servers.values() for tool in server.listed]

    async def _load(self) -> bool:
        """False if mcp.json is unusable as a whole. The running servers are then left alone."""
        try:
            config = await asyncio.to_thread(read_config, self._context.home, self._environ)
        except ToolError as error:
            self.problems = (str(error),)
            return False
        self._apply(config)
        return True

    def _apply(self, config: Config) -> None:
        """Keeps the servers whose entry is unchanged. Another is stopped once its calls in flight have ended."""
        self.problems, self._disabled = tuple(config.problems), config.disabled
        self._context.secrets.update(config.secrets)
        kept = {}
        for name, server in self._servers.items():
            if config.entries.get(name) == server.entry:
                kept[name] = server
                server.retry_now()
            else:
                self._retiring[server] = asyncio.create_task(self._retire(server))
        self._servers = {
            name: kept.get(name) or Server(entry, self._environ, self._context)
            for name, entry in sorted(config.entries.items())
            if entry.identity == "shared"
        }
        for name, personal in self._personal.items():
            personal.is_retired = config.entries.get(name) != personal.entry
            personal.listings.clear()
        unchanged = {name: personal for name, personal in self._personal.items() if not personal.is_retired}
        self._personal = {
            name: unchanged.get(name) or PersonalServer(entry, self._context.secrets)
            for name, entry in sorted(config.entries.items())
            if entry.identity == "personal"
        }

    async def _retire(self, server: Server) -> None:
        await server.retire(drain=True)
        del self._retiring[server]
