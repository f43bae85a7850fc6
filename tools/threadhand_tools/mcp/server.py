"""One server of mcp.json: its tools, its state, and its connections (one in all, or one for each thread)."""

import asyncio
import math
import os
import re
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from threadhand_tools.backoff import Backoff
from threadhand_tools.folders import Folders
from threadhand_tools.mcp.calls import not_made_after_reload, output_of, prepare, risk_of
from threadhand_tools.mcp.config import WORKSPACE, ServerEntry
from threadhand_tools.mcp.connection import Launch, McpConnection
from threadhand_tools.mcp.listing import Listed, difference
from threadhand_tools.mcp.names import server_prefix
from threadhand_tools.mcp.results import hide
from threadhand_tools.mcp.tokens import TokenFile
from threadhand_tools.sandbox.sandbox import ProcessSpec, Sandbox
from threadhand_tools.tool import CallContext, Json, Output, Plan, Tool, ToolError

if TYPE_CHECKING:
    import httpx

INHERITED = (
    *("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG", "LC_ALL", "TZ", "TMPDIR"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
MAX_PAUSE = 60
PAUSE_WHILE_AWAITED = 1
"""Seconds between attempts to connect while a call is waiting for the server."""
_MISSING_FILE = re.compile("No such file|Cannot find module|No module named|ENOENT")


@dataclass(frozen=True)
class ServerContext:
    """What all the servers of a registry share."""

    home: Path
    idle_seconds: float
    scratch_sandbox: Callable[[Folders], Sandbox]
    on_change: Callable[[str], None]
    secrets: set[str]


@dataclass(frozen=True)
class ThreadScope:
    """Where one instance of a per-thread server runs."""

    session: str | None
    """None for the scratch instance, which is started in folders of its own only to list the tools."""
    folders: Folders
    sandbox: Sandbox


class Server:
    def __init__(self, entry: ServerEntry, environ: Mapping[str, str], context: ServerContext) -> None:
        self.entry = entry
        self.listed: tuple[Listed, ...] = ()
        self.has_listed = False
        """Whether the server has given its tools at least once since this process started."""
        self.cause = ""
        self.tried = asyncio.Event()
        """Set once an attempt to connect has ended, whether or not it succeeded."""
        self._context = context
        self._folder = context.home / "mcp-servers" / server_prefix(entry.name)
        self._environ = {name: value for name, value in environ.items() if name.upper() in INHERITED}
        self._tokens = TokenFile(context.home, entry, context.secrets)
        self._current: dict[str | None, McpConnection] = {}
        """The connection that new calls use, by session. The key of the shared or scratch instance is None."""
        self._connections: dict[McpConnection, str | None] = {}
        """Every connection with its session, including those that are still closing."""
        self._retry = asyncio.Event()
        self._retired = False
        self._created = time.monotonic()
        self.task = asyncio.create_task(self._keep_available())

    @property
    def state(self) -> Literal["connecting", "ready", "failed"]:
        if self.cause:
            return "failed"
        return "ready" if self.tried.is_set() else "connecting"

    def tools(self, thread: ThreadScope) -> list[Tool]:
        return [
            Tool(
                tool.name,
                tool.description,
                tool.parameters,
                risk_of(self.entry, tool),
                partial(self._plan, tool, thread),
                source=self.entry.name,
                local=self.entry.scope == "thread",
            )
            for tool in self.listed
        ]

    def retry_now(self) -> None:
        if self.cause:
            self.tried.clear()
            self._retry.set()

    async def wait_until_listed(self) -> None:
        """Raises ToolError if the server's tools are still unknown after `startup_timeout`.

        A refused connection is tried again, since a remote server may be restarting together with the bot. A server
        that has been failing for longer than `startup_timeout` gets only one more attempt.
        """
        timeout = self.entry.startup_timeout
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not self.has_listed and not self._retired:
                    self.retry_now()
                    await self.tried.wait()
                    if self.has_listed or time.monotonic() - self._created > timeout:
                        break
                    await asyncio.sleep(PAUSE_WHILE_AWAITED)
        if not self.has_listed:
            cause = self.cause or f'It did not start within {timeout:g} s ("startup_timeout" in mcp.json).'
            raise ToolError(f"The MCP server {self.entry.name} is unavailable. {cause}\nThe call was not made.")

    async def release(self, session: str) -> None:
        await self._close(
            [connection for connection, owner in self._connections.items() if owner == session], drain=False
        )

    async def retire(self, *, drain: bool) -> None:
        self._retired = True
        self._retry.set()
        await self._close(list(self._connections), drain=drain)
        await asyncio.wait([self.task])

    async def _close(self, connections: list[McpConnection], *, drain: bool) -> None:
        for connection in connections:
            connection.close(drain=drain)
        if connections:
            await asyncio.wait([connection.task for connection in connections])

    async def _plan(self, tool: Listed, thread: ThreadScope, given: Mapping[str, Any], context: CallContext) -> Plan:
        arguments, preview = await prepare(self.entry, tool, given)
        return Plan(preview, partial(self._run, tool, thread, arguments, context))

    async def _run(self, tool: Listed, thread: ThreadScope, arguments: Json, context: CallContext) -> Output:
        if self._retired:
            return not_made_after_reload(self.entry)
        connection = self._connection_for(thread if self.entry.scope == "thread" else None)
        return await output_of(connection.call(tool.own_name, arguments, context), tool, context, self._context.secrets)

    def _auth(self) -> "httpx.Auth | None":
        from threadhand_tools.mcp import sdk

        return sdk.stored_login(self.entry, self._tokens)

    def _connection_for(self, thread: ThreadScope | None) -> McpConnection:
        """The open connection for this thread, or a new one."""
        owner = thread.session if thread else None
        if (connection := self._current.get(owner)) and not connection.closing:
            return connection
        connection = self._current[owner] = McpConnection(
            self.entry,
            partial(self._command, thread),
            self._auth,
            on_tools=partial(self._take_tools, owner),
            on_failure=partial(self._take_failure, owner),
            idle_seconds=self._context.idle_seconds if owner else math.inf,
        )
        self._connections[connection] = owner
        connection.task.add_done_callback(lambda _: self._forget(connection))
        return connection

    def _forget(self, connection: McpConnection) -> None:
        owner = self._connections.pop(connection)
        if self._current.get(owner) is connection:
            del self._current[owner]

    def _command(self, thread: ThreadScope | None) -> Launch:
        entry = self.entry
        if thread is None:
            return self._shared_command()

        def fill(text: str) -> str:
            return text.replace(WORKSPACE, str(thread.folders.root))

        return thread.sandbox.server_command(
            [os.path.expanduser(fill(entry.command)), *map(fill, entry.args)],
            cwd=thread.folders.root / fill(entry.cwd),
            env={name: fill(value) for name, value in entry.env.items()},
        )

    def _shared_command(self) -> ProcessSpec:
        """A server may expose the folder that it starts in, so that is not the home unless `cwd` says so."""
        entry, home = self.entry, self._context.home
        base, program = home / os.path.expanduser(entry.cwd), os.path.expanduser(entry.command)
        located, env = str(base / program) if "/" in program else program, self._environ | entry.env
        if not shutil.which(located, path=env.get("PATH")):
            cure = 'Put its arguments in "args".' if " " in program else "Install it, or give its full path."
            raise ToolError(f"The program {program} was not found. {cure}")
        if entry.cwd:
            return ProcessSpec([located, *entry.args], env, base)
        self._folder.parent.mkdir(mode=0o700, exist_ok=True)
        (folder := self._folder / "work").mkdir(parents=True, exist_ok=True)
        return ProcessSpec([located, *entry.args], env, folder)

    def _take_tools(self, owner: str | None, tools: tuple[Listed, ...]) -> None:
        # Commands in a thread can tamper with its instance, so only the shared or scratch instance's list is used.
        if owner is None and not self._retired:
            change = difference(self.listed, tools)
            self.listed, self.has_listed, self.cause = tools, True, ""
            if change and self.tried.is_set():
                self._context.on_change(f"The tools of {self.entry.name} changed. {change}")

    def _take_failure(self, owner: str | None, cause: str, stderr: str) -> str:
        cause, stderr = hide(cause, self._context.secrets), hide(stderr, self._context.secrets)
        if _MISSING_FILE.search(stderr):
            if self.entry.scope == "thread":
                cause += " Install the program where the sandbox sees it, or add its folder to sandbox_read."
            elif not self.entry.cwd:
                cause += ' It starts in an empty folder: give full paths in "args", or set "cwd".'
        if stderr.strip():
            cause += f" Its last output: {stderr.strip()[-600:]}"
        # Every thread can see `self.cause`, so it never holds the output of one thread's instance.
        if owner is None:
            self.cause = cause
        return cause

    async def _keep_available(self) -> None:
        """Reconnects a shared server whenever it ends. Lists a per-thread server's tools until that has worked once."""
        backoff = Backoff(first=2, longest=MAX_PAUSE, steady=MAX_PAUSE)
        while not self._retired:
            self._retry.clear()
            if self.entry.scope == "thread":
                await self._list_from_scratch()
                self.tried.set()
            else:
                connection = self._connection_for(None)
                await connection.opened()
                self.tried.set()
                await asyncio.wait([connection.task])
            needs_no_retry = self.entry.scope == "thread" and not self.cause
            with suppress(TimeoutError):
                async with asyncio.timeout(None if needs_no_retry else backoff.next_delay()):
                    await self._retry.wait()
        self.tried.set()

    async def _list_from_scratch(self) -> None:
        folders = Folders.under(self._folder.resolve() / "listing")
        sandbox = self._context.scratch_sandbox(folders)
        connection = self._connection_for(ThreadScope(None, folders, sandbox))
        await connection.opened()
        await self._close([connection], drain=False)
        if sandbox.private_network:
            await sandbox.private_network.close()
