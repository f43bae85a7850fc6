"""Sessions on the MCP SDK and its LangChain adapter. This module is slow to import: see `connection.load_sdk`."""

import asyncio
import json
import logging
import os
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit

import anyio
import httpx
from langchain_mcp_adapters.sessions import Connection, create_session
from langchain_mcp_adapters.tools import load_mcp_tools
from mcp import ClientSession, McpError, types
from pydantic import ValidationError

from threadhand_tools.mcp import stdio_supervisor
from threadhand_tools.mcp.config import ServerEntry
from threadhand_tools.mcp.http import bounded_client, trust
from threadhand_tools.mcp.listing import Listed, describe
from threadhand_tools.mcp.oauth import StoredLogin
from threadhand_tools.mcp.tokens import TokenFile
from threadhand_tools.sandbox.sandbox import ProcessSpec
from threadhand_tools.tool import Json, ToolError

Elicit = Callable[[str, Json], Awaitable[Json | None]]
CLOSED = (anyio.ClosedResourceError, anyio.BrokenResourceError)
CLIENT = types.Implementation(name="threadhand", version=version("threadhand"))

NEWER_REVISION_CODES = (-32020, -32022)
"""Missing routing headers, and an unsupported revision. Only servers of 2026-07-28 or later use these codes."""
TOO_NEW = (
    "It speaks only MCP 2026-07-28 or later, and Threadhand speaks up to 2025-11-25. "
    "Switch on the server's support for older clients, or use an earlier version of it."
)


class McpSession:
    """The methods raise ConnectionError once the connection is lost."""

    def __init__(self, sdk: ClientSession, entry: ServerEntry) -> None:
        self._sdk = sdk
        self._entry = entry

    async def list_tools(self) -> tuple[Listed, ...]:
        capabilities = self._sdk.get_server_capabilities()
        try:
            tools = await load_mcp_tools(self._sdk)
        except McpError:
            if capabilities and capabilities.tools:
                raise
            return ()
        found = {t.name: (t.description, cast(Json, t.args_schema), t.metadata or {}) for t in tools}
        return await asyncio.to_thread(describe, self._entry.name, found)

    async def call(self, name: str, arguments: Json, progress: Callable[[str], None]) -> Json:
        async def report(done: float, total: float | None, message: str | None) -> None:
            progress(f"{done:g}{f'/{total:g}' if total else ''} {message or ''}".strip())

        # The request is sent by hand. The adapter's call drops some arguments and result shapes, and the SDK's
        # `call_tool` throws a finished call's result away if it does not match the tool's output schema.
        request = types.CallToolRequest(params=types.CallToolRequestParams(name=name, arguments=arguments))
        request_id = self._sdk._request_id  # Needed to cancel the call. The SDK has no public way to learn it.
        try:
            result = await self._sdk.send_request(
                types.ClientRequest(request), types.CallToolResult, progress_callback=cast(Any, report)
            )
        except asyncio.CancelledError:
            notice = types.CancelledNotification(params=types.CancelledNotificationParams(requestId=request_id))
            with suppress(*CLOSED), anyio.move_on_after(2):
                await self._sdk.send_notification(types.ClientNotification(notice))
            raise
        except (McpError, *CLOSED) as error:
            _raise_if_lost(error)
            raise ToolError(f"The server refused the call: {error}") from None
        except ValidationError:
            raise ToolError("The server's answer is not a valid MCP result. The call may have taken effect.") from None
        return result.model_dump(mode="json", exclude_none=True)

    async def probe(self) -> None:
        """Pings, since only a request reveals that an HTTP server has died. No answer is fine: it may be busy."""
        try:
            with anyio.move_on_after(5):
                await self._sdk.send_ping()
        except (McpError, *CLOSED) as error:
            _raise_if_lost(error)


def _raise_if_lost(error: Exception) -> None:
    if not isinstance(error, McpError) or str(error) == "Connection closed":
        raise ConnectionError("the connection closed")
    if str(error) == "Session terminated":
        raise ConnectionError("the server has forgotten the session")


def local(command: ProcessSpec, report: Path) -> Json:
    """The adapter's settings for a stdio server, which runs under `stdio_supervisor`. `report` gets its stderr."""
    launch = {"argv": command.argv, "env": dict(command.env), "cwd": command.cwd, "report": report, "bot": os.getpid()}
    # `$` is escaped, or the adapter would expand ${NAME} a second time, from the bot's own environment.
    encoded = json.dumps(launch, default=str).replace("$", "\\u0024")
    return {
        "command": sys.executable,
        "args": ["-I", "-S", stdio_supervisor.__file__],
        "env": {stdio_supervisor.VARIABLE: encoded},
        "encoding_error_handler": "replace",
    }


def stored_login(entry: ServerEntry, tokens: TokenFile) -> httpx.Auth | None:
    """None if the entry brings credentials of its own."""
    has_own = "authorization" in map(str.lower, entry.headers) or urlsplit(entry.url).username
    return None if has_own else StoredLogin(tokens)


async def remote(entry: ServerEntry, auth: httpx.Auth | None, *, on_flood: Callable[[], None]) -> Json:
    if entry.transport == "websocket":
        return {"url": entry.url}
    await asyncio.to_thread(trust)
    return {
        "url": entry.url,
        "headers": entry.headers,
        "auth": auth,
        "httpx_client_factory": partial(bounded_client, on_flood),
        "timeout": 30,
        "sse_read_timeout": None,  # Each call has its own deadline, and an idle stream may stay silent for ever.
    }


@asynccontextmanager
async def connect(
    entry: ServerEntry, address: Json, tools_changed: Callable[[], None] = lambda: None, elicit: Elicit | None = None
) -> AsyncIterator[McpSession]:
    """The task that enters this context must also be the one that leaves it."""

    async def on_message(message: object) -> None:
        if isinstance(getattr(message, "root", None), types.ToolListChangedNotification):
            tools_changed()

    async def on_elicit(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        if not elicit or not isinstance(params, types.ElicitRequestFormParams):
            return types.ElicitResult(action="decline")
        try:
            answer = await elicit(params.message, params.requestedSchema)
        except TimeoutError:
            return types.ElicitResult(action="cancel")
        return types.ElicitResult(action="decline" if answer is None else "accept", content=answer)

    _silence_libraries()
    options = {"message_handler": on_message, "client_info": CLIENT, "elicitation_callback": elicit and on_elicit}
    connection = cast(Connection, address | {"transport": entry.transport, "session_kwargs": options})
    async with create_session(connection) as sdk:
        await _initialize(sdk)
        yield McpSession(sdk, entry)


async def _initialize(session: ClientSession) -> None:
    try:
        await session.initialize()
    except McpError as error:
        # The 2026-07-28 revision has no `initialize`, so a server may not even know the method.
        if error.error.code in (*NEWER_REVISION_CODES, types.METHOD_NOT_FOUND):
            raise ToolError(TOO_NEW) from None
        raise
    except RuntimeError as error:
        offered = re.search(r"Unsupported protocol version.{0,200}(\d{4}-\d\d-\d\d)", str(error))
        if offered and offered[1] > types.LATEST_PROTOCOL_VERSION:
            raise ToolError(TOO_NEW) from None
        raise


def _asks_for_newer_revision(response: httpx.Response) -> bool:
    try:
        return response.json()["error"]["code"] in NEWER_REVISION_CODES
    except (httpx.StreamError, ValueError, LookupError, TypeError):
        return False


def _silence_libraries() -> None:
    """These libraries log whole URLs and headers, which may hold keys. `explain` reports failures instead."""
    for name in ("mcp", "httpx", "httpcore", "websockets.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    logging.getLogger().addFilter(_not_from_sdk)


def _not_from_sdk(record: logging.LogRecord) -> bool:
    return not record.pathname.endswith("mcp/shared/session.py")  # That file logs on the root logger.


def explain(error: BaseException, entry: ServerEntry) -> str:
    """The cause of a failure and its cure. A URL may hold a key, so only its host is shown."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    host = urlsplit(entry.url).netloc.rpartition("@")[2]
    match error:
        case ToolError():
            return str(error)
        case TimeoutError():
            return f'No answer in {entry.startup_timeout:g} s. Check that it speaks MCP, or raise "startup_timeout".'
        case httpx.HTTPStatusError(response=response) if response.status_code in (401, 403):
            if entry.identity == "personal":
                return f"{host} no longer takes this person's token (HTTP {response.status_code})."
            return (
                f"{host} refused the credentials (HTTP {response.status_code}). "
                f"Check the key in mcp.json or, for OAuth, run `threadhand mcp login {entry.name}`. "
                'Everybody then shares that account: for each person\'s own, set "identity": "personal" instead.'
            )
        case httpx.HTTPStatusError(response=response) if _asks_for_newer_revision(response):
            return TOO_NEW
        case httpx.HTTPStatusError(response=response):
            return f'{host} answered HTTP {response.status_code}. Check "url" and "type" in mcp.json.'
        case McpError() if str(error) == "Session terminated":
            return f'{host} answered HTTP 404. Check "url" and "type" in mcp.json.'
        case McpError() | ConnectionError() | anyio.ClosedResourceError() | anyio.BrokenResourceError() if not host:
            return f'It stopped: {str(error).lower() or "the connection closed"}. Check "command", "args" and "env".'
    if "message too big" in str(error):
        return 'It sent a message of over 1 MiB, the limit of a websocket. Ask it for less, or use an HTTP "url".'
    detail = (str(error).splitlines() or [type(error).__name__])[0]
    if not host:
        return f"It does not speak MCP as expected: {detail}"
    return f"No session with {host}: {detail.replace(entry.url, host)}. Check that the server is running."
