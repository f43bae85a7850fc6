"""One connection to an MCP server, from its start to its end.

Each connection has a task of its own that opens and closes the SDK's session. The SDK's cancel scopes require that one
task does both. They also cancel that task when the server fails, so it must not be a caller's task.
"""

import asyncio
import importlib
import os
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack, nullcontext, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from threadhand_tools.mcp.config import ServerEntry
from threadhand_tools.mcp.listing import Listed
from threadhand_tools.mcp.stdio_supervisor import FLOOD
from threadhand_tools.sandbox.sandbox import ProcessSpec
from threadhand_tools.tool import CallContext, Json, ToolError

if TYPE_CHECKING:
    import httpx

    from threadhand_tools.mcp.sdk import McpSession

BUSY_PROBE_SECONDS = 2
IDLE_PROBE_SECONDS = 30
FORM_SECONDS = 600

Launch = ProcessSpec | AbstractAsyncContextManager[ProcessSpec]
"""How to start a local server. A context holds what the server needs while it runs, such as a thread's network."""


async def load_sdk() -> None:
    """The SDK and LangChain take a second or more to import, so this imports them off the event loop."""
    await asyncio.to_thread(importlib.import_module, "threadhand_tools.mcp.sdk")


class McpConnection:
    def __init__(
        self,
        entry: ServerEntry,
        command: Callable[[], Launch] | None,
        auth: Callable[[], "httpx.Auth | None"],
        *,
        on_tools: Callable[[tuple[Listed, ...]], None] | None,
        on_failure: Callable[[str, str], str],
        idle_seconds: float,
    ) -> None:
        """`auth` is called once the SDK is loaded. Without `on_tools`, no tools are listed. `on_failure` takes the
        cause and the server's stderr, and returns what callers are told."""
        self._entry = entry
        self._command = command
        self._auth = auth
        self._on_tools = on_tools
        self._on_failure = on_failure
        self._idle_seconds = idle_seconds
        self._session: asyncio.Future[McpSession] = asyncio.get_running_loop().create_future()
        self._wake = asyncio.Event()
        # The SDK's handler only sets this, and `_watch` lists the tools: listing inside the handler would deadlock.
        self._changed = asyncio.Event()
        self._calls = 0
        self._last_used = time.monotonic()
        self._lost: Exception | None = None
        self.cause = "It was shut down."
        # A form does not say which call it belongs to, so a server that may send forms gets one call at a time.
        self._one_at_a_time = asyncio.Lock() if entry.scope == "thread" else nullcontext()
        self._ask: Callable[[str, Json], Awaitable[Json | None]] | None = None
        self._starting: asyncio.Timeout | None = None
        self._stderr: IO[bytes] | None = None
        self.closing = False
        self.task = asyncio.create_task(self._run())

    @property
    def connected(self) -> bool:
        return self._session.done() and not self.closing

    async def opened(self) -> None:
        """Returns when the attempt to connect has succeeded or failed."""
        ends: list[asyncio.Future[Any]] = [self._session, self.task]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)

    def close(self, *, drain: bool) -> None:
        """With `drain`, calls in flight finish first."""
        self.closing = True
        if not drain:
            self._lost = self._lost or ConnectionAbortedError()
        is_awaited = drain and self._calls
        if self._starting and not self._starting.expired() and not is_awaited:
            self._starting.reschedule(0)  # Expires the start-up timeout now, which abandons the attempt to connect.
        self._wake.set()

    def _note_change(self) -> None:
        if self._on_tools:
            self._changed.set()

    def _on_oversized_message(self) -> None:
        self._lost = self._lost or ToolError(FLOOD)
        self.close(drain=False)

    async def call(self, name: str, arguments: Json, context: CallContext) -> Json:
        self._calls += 1
        work = asyncio.create_task(self._call(name, arguments, context))
        try:
            await asyncio.wait([work, self.task], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                try:
                    return work.result()
                except ConnectionError as error:
                    self._lost = self._lost or error
                    self.close(drain=False)
                    await asyncio.wait([self.task])
            outcome = "The call may have taken effect" if self._session.done() else "The call was not made"
            raise ToolError(
                f"The MCP server {self._entry.name} is unavailable. {self.cause}\n{outcome}; the next one reconnects."
            )
        finally:
            try:
                work.cancel()
                await asyncio.gather(work, return_exceptions=True)
            finally:
                self._calls -= 1
                self._last_used = time.monotonic()
                self._wake.set()

    async def _call(self, name: str, arguments: Json, context: CallContext) -> Json:
        session = await asyncio.shield(self._session)
        forms: list[asyncio.Future[Json | None]] = []

        async def ask(message: str, schema: Json) -> Json | None:
            deadline.reschedule(None)  # The time spent filling in a form does not count against `timeout`.
            form = asyncio.ensure_future(context.elicit(message, schema))
            forms.append(form)
            await asyncio.wait([form], timeout=FORM_SECONDS)
            if self._ask is ask:
                deadline.reschedule(asyncio.get_running_loop().time() + self._entry.timeout)
            if form.cancel() or form.cancelled():
                raise TimeoutError
            return form.result()

        try:
            async with self._one_at_a_time, asyncio.timeout(self._entry.timeout) as deadline:
                self._ask = ask
                try:
                    return await session.call(name, arguments, context.progress)
                finally:
                    self._ask = None
                    for form in forms:
                        form.cancel()
        except TimeoutError:
            raise ToolError(
                f"The call timed out after {self._entry.timeout:g} s and {self._entry.name} was told to cancel it. "
                'It may have taken effect. Ask for less at a time, or have "timeout" raised in mcp.json.'
            ) from None

    async def _elicit(self, message: str, schema: Json) -> Json | None:
        answer = await self._ask(message, schema) if self._ask else None
        if answer is None:
            return None
        defaults = {
            name: field["default"] for name, field in schema.get("properties", {}).items() if "default" in field
        }
        return defaults | {name: value for name, value in answer.items() if value is not None}

    async def _run(self) -> None:
        await load_sdk()
        from threadhand_tools.mcp import sdk

        with ExitStack() as files:
            # A faulty server can make the SDK raise anything, CancelledError included. `gather` catches it all.
            (error,) = await asyncio.gather(self._connect(files), return_exceptions=True)
            self.closing = True
            if error and not isinstance(self._lost, ConnectionAbortedError):
                stderr = self._stderr.read().decode(errors="replace") if self._stderr else ""
                if stderr.endswith(FLOOD) or isinstance(self._lost, ToolError):
                    error, stderr = ToolError(FLOOD), ""
                self.cause = self._on_failure(sdk.explain(error, self._entry), stderr)

    async def _connect(self, files: ExitStack) -> None:
        from threadhand_tools.mcp import sdk

        async with AsyncExitStack() as stack:
            if self._command and self._entry.command:
                launch = await asyncio.to_thread(self._command)
                process = launch if isinstance(launch, ProcessSpec) else await stack.enter_async_context(launch)
                # The supervisor removes the file's name as soon as it has opened it, so a killed bot leaves nothing.
                descriptor, report = tempfile.mkstemp(prefix="threadhand-mcp-")
                files.callback(Path(report).unlink, missing_ok=True)
                self._stderr = files.enter_context(os.fdopen(descriptor, "rb"))
                address = sdk.local(process, Path(report))
            else:
                address = await sdk.remote(self._entry, self._auth(), on_flood=self._on_oversized_message)
            await self._open_session(address)

    async def _open_session(self, address: Json) -> None:
        from threadhand_tools.mcp import sdk

        entry = self._entry
        if self.closing and (self._lost or not self._calls):
            return
        try:
            async with (
                asyncio.timeout(entry.startup_timeout) as self._starting,
                sdk.connect(
                    entry, address, self._note_change, self._elicit if entry.scope == "thread" else None
                ) as session,
            ):
                if self._on_tools:
                    self._on_tools(await session.list_tools())
                self._starting.reschedule(None)
                self._starting = None
                self._session.set_result(session)
                await self._hold_open(session)
        finally:
            self._starting = None

    async def _hold_open(self, session: "McpSession") -> None:
        """Holds the session open until it is closed or idle. Raises if the server is lost."""
        watching = asyncio.create_task(self._watch(session))
        watching.add_done_callback(lambda _: self._wake.set())
        try:
            while not self._lost and not watching.done():
                idle_left = self._last_used + self._idle_seconds - time.monotonic()
                if not self._calls and (self.closing or idle_left <= 0):
                    return
                self._wake.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if self._calls else min(idle_left, 3600)):
                        await self._wake.wait()
            if self._lost:
                raise self._lost
            watching.result()
        finally:
            self.closing = True
            watching.cancel()

    async def _watch(self, session: "McpSession") -> None:
        """Lists the tools again when the server says that they changed, and pings it to notice its death."""
        probed = time.monotonic()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(BUSY_PROBE_SECONDS):
                    await self._changed.wait()
            if self._changed.is_set() and self._on_tools:
                self._changed.clear()
                # If the listing fails, the earlier list stays in use and the connection stays open.
                listing = asyncio.wait_for(session.list_tools(), self._entry.startup_timeout)
                (tools,) = await asyncio.gather(listing, return_exceptions=True)
                if not isinstance(tools, BaseException):
                    self._on_tools(tools)
                await asyncio.sleep(0.2)  # A server that announces changes non-stop must not keep this loop busy.
            elif self._calls or time.monotonic() - probed > IDLE_PROBE_SECONDS:
                probed = time.monotonic()
                await session.probe()
