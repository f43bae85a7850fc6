"""A server that each person calls with their own token.

Each call and each listing opens a connection and closes it. So no connection can serve a second person or outlast a
token, and none is open while the bot is idle.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from cachetools import LRUCache

from threadhand_tools.mcp.calls import not_made_after_reload, output_of
from threadhand_tools.mcp.config import ServerEntry
from threadhand_tools.mcp.connection import McpConnection
from threadhand_tools.mcp.listing import Listed
from threadhand_tools.mcp.results import hide
from threadhand_tools.tool import CallContext, Json, Output, ToolError

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")

CLOSE_SECONDS = 2
MAX_LISTINGS = 200


@dataclass(frozen=True)
class Listing:
    tools: tuple[Listed, ...] | None
    """None if the server has not given them yet."""
    token_digest: str
    stale_at: float
    """When to ask the server again, by the monotonic clock."""


class TokenRefused(Exception):
    """The server has done nothing, so the same may be tried with another token."""

    def __init__(self, missing_scope: str | None) -> None:
        """`missing_scope` is None unless the token is valid and too narrow."""
        self.missing_scope = missing_scope


class PersonalServer:
    def __init__(self, entry: ServerEntry, secrets: set[str]) -> None:
        self.entry, self._secrets = entry, secrets
        self.listings: LRUCache[str, Listing] = LRUCache(MAX_LISTINGS)
        """By the person's id, since a server may show each account other tools."""
        self.is_retired = False

    async def list_tools(self, token: str) -> tuple[Listed, ...]:
        """Raises `TokenRefused` or `ToolError`."""
        lists: list[tuple[Listed, ...]] = []

        async def work(connection: McpConnection) -> tuple[Listed, ...]:
            await connection.opened()
            if not lists:
                raise ToolError(f"The MCP server {self.entry.name} is unavailable. {connection.cause}")
            return lists[-1]

        return await self._connected(token, work, lists.append)

    async def call(self, token: str, tool: Listed, arguments: Json, context: CallContext) -> Output:
        """Raises `TokenRefused`."""
        if self.is_retired:
            return not_made_after_reload(self.entry)
        call = self._connected(token, lambda connection: connection.call(tool.own_name, arguments, context), None)
        return await output_of(call, tool, context, self._secrets)

    async def _connected(
        self,
        token: str,
        work: Callable[[McpConnection], Awaitable[T]],
        on_tools: Callable[[tuple[Listed, ...]], None] | None,
    ) -> T:
        refusals: list[Exception] = []

        def on_refusal(status: int, missing_scope: str | None) -> None:
            is_forbidden = status == 403 and missing_scope is None
            forbidden = ToolError(f"{self.entry.name} does not let this account do that (HTTP 403). Nothing was done.")
            refusals.append(forbidden if is_forbidden else TokenRefused(missing_scope))
            connection.close(drain=False)  # Over SSE, the SDK would leave the request waiting for its timeout.

        def auth() -> "httpx.Auth":
            from threadhand_tools.mcp.bearer import Bearer

            return Bearer(token, on_refusal)

        connection = McpConnection(
            self.entry,
            None,
            auth,
            on_tools=on_tools,
            on_failure=lambda cause, stderr: hide(cause, {*self._secrets, token}),
            idle_seconds=self.entry.startup_timeout,
        )
        try:
            return await work(connection)
        except ToolError:
            if refusals:
                raise refusals[0] from None
            raise
        finally:
            connection.close(drain=True)
            # A server that is slow to end its session must not hold up the result, or Stop.
            await asyncio.wait([connection.task], timeout=CLOSE_SECONDS)
            connection.task.cancel()
