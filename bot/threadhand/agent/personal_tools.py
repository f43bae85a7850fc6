"""The tools of personal MCP servers, as the asker of the request under way has them.

A server lists its tools only to somebody who has connected. Until then the model is offered one tool in their place,
which leads to the Connect card. The real tools then come with a new `ContextSet`, like those that `find_tools` loads.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Any, TypeVar

from threadhand.accounts.accounts import MustConnect
from threadhand.accounts.provider import Provider, mcp_provider
from threadhand.agent.calls.accounts import account_owner, require_account_owner
from threadhand.agent.environment.environment import is_named
from threadhand.agent.session import Session
from threadhand.errors import Problem
from threadhand.policy.projects import mcp_readers
from threadhand.session.events import Person
from threadhand_tools.mcp.calls import prepare, risk_of
from threadhand_tools.mcp.listing import Listed
from threadhand_tools.mcp.personal import Listing, PersonalServer, TokenRefused
from threadhand_tools.mcp.registry import tool_prefix
from threadhand_tools.tool import CallContext, Output, Plan, Preview, Risk, Tool, ToolError

log = logging.getLogger(__name__)

T = TypeVar("T")

FRESH_SECONDS = 600
RETRY_SECONDS = 60
MAX_WAIT_SECONDS = 10
"""For a list of tools, before a request goes on without it."""
NO_ARGUMENTS = {"type": "object", "properties": {}}


def personal_tools(session: Session) -> list[Tool]:
    return [tool for each in _servers(session) for tool in each.tools()]


async def list_personal_tools(session: Session) -> None:
    """Call this before the model is asked, so that somebody who has connected needs no round for their tools."""
    await asyncio.gather(*(each.list_ahead() for each in _servers(session)))


def _servers(session: Session) -> list["_AskersServer"]:
    mcp = session.services.shared_tools.mcp
    servers = mcp.personal_servers(mcp_readers(session.thread, session.holdings)) if mcp.personal_entries() else []
    return [_AskersServer(session, server, mcp_provider(server.entry)) for server in servers]


@dataclass(frozen=True)
class _AskersServer:
    session: Session
    server: PersonalServer
    provider: Provider

    @property
    def name(self) -> str:
        return self.server.entry.name

    def tools(self) -> list[Tool]:
        owner, request = account_owner(self.session, self.name), self.session.state.active
        listing = self.server.listings.get(owner.id) if owner else None
        listed = listing.tools if listing else None
        tools = {
            each.name: self._tool(each.name, each.description, each.parameters, risk_of(self.server.entry, each))
            for each in listed or ()
        }
        loader = self._loader()
        called = [call.name for call in request.open_calls] if request else []
        if listed is None or loader.name in called:
            tools[loader.name] = loader
        # A call can come before this process has the list: after a restart, on another worker, or from the history.
        for name in called:
            if name.startswith(tool_prefix(self.name)) and name not in tools:
                tools[name] = self._tool(name, "", NO_ARGUMENTS, Risk.ACTS)
        return list(tools.values())

    async def list_ahead(self) -> None:
        session, owner = self.session, account_owner(self.session, self.name)
        off = [*session.settings.tools_off, *session.state.choice("tools_off").splitlines()]
        if not owner or is_named(self._loader(), off):
            return
        known = self.server.listings.get(owner.id)
        # A new list in the middle of a request would cost its prompt cache.
        if known and session.state.active and session.state.active.rounds:
            return
        try:
            async with asyncio.timeout(MAX_WAIT_SECONDS):
                await self._listing(owner, needs_tools=False)
        except MustConnect:
            self.server.listings.pop(owner.id, None)
        except (ToolError, TimeoutError) as error:
            log.warning("%s did not list the tools of %s: %s", self.name, owner.id, str(error) or "no answer")
            with suppress(Problem):
                token = await session.services.accounts.token(owner.id, self.provider)
                tools = known.tools if known and known.token_digest == _digest(token) else None
                self.server.listings[owner.id] = Listing(tools, _digest(token), time.monotonic() + RETRY_SECONDS)

    def _tool(self, name: str, description: str, parameters: Mapping[str, Any], risk: Risk) -> Tool:
        return Tool(name, description, dict(parameters), risk, partial(self._plan, name), self.name, local=False)

    def _loader(self) -> Tool:
        about = (
            f"Call this to get the tools of {self.name}, which works with each person's own account. "
            "Whoever asked is shown how to connect theirs, if need be."
        )
        tool = self._tool(f"{tool_prefix(self.name)}load_tools", about, NO_ARGUMENTS, Risk.READS)
        return replace(tool, plan=self._plan_loading)

    async def _plan_loading(self, given: Mapping[str, Any], context: CallContext) -> Plan:
        owner = require_account_owner(self.session, self.name)
        tools = await self._listing(owner, needs_tools=True)

        async def run() -> Output:
            hint = "Call them as usual, or search with find_tools if you do not see them."
            return Output(f"{owner.name} is connected, and has {len(tools)} tool(s) at {self.name}. {hint}")

        return Plan(await self._with_account(owner, Preview("")), run)

    async def _plan(self, name: str, given: Mapping[str, Any], context: CallContext) -> Plan:
        owner = require_account_owner(self.session, self.name)
        tools = await self._listing(owner, needs_tools=True)
        if not (tool := next((each for each in tools if each.name == name), None)):
            raise ToolError(f"The {self.name} account of {owner.name} has no tool named {name!r}.")
        arguments, preview = await prepare(self.server.entry, tool, given)

        async def run() -> Output:
            output = await self._as(owner, lambda token: self.server.call(token, tool, arguments, context))
            return replace(output, quotes=(owner.id,))  # So `forget` finds it in other people's threads.

        return Plan(await self._with_account(owner, preview), run, risk_of(self.server.entry, tool), needs_owner=True)

    async def _with_account(self, owner: Person, preview: Preview) -> Preview:
        """An approval then lapses if its owner connects another account."""
        if not (account := await self.session.services.accounts.account(owner.id, self.provider)):
            raise MustConnect(self.provider, "none")
        return replace(preview, account=account.label, fingerprint=f"{preview.fingerprint} {account.identity.id}")

    async def _listing(self, owner: Person, *, needs_tools: bool) -> tuple[Listed, ...]:
        """A list is kept only for the token that it was made with, as the next may be another account's."""

        async def with_token(token: str) -> tuple[Listed, ...]:
            known = self.server.listings.get(owner.id)
            if known and known.token_digest == _digest(token):
                if needs_tools and known.tools is not None:
                    return known.tools
                if not needs_tools and time.monotonic() < known.stale_at:
                    return known.tools or ()
            tools = await self.server.list_tools(token)
            self.server.listings[owner.id] = Listing(tools, _digest(token), time.monotonic() + FRESH_SECONDS)
            return tools

        return await self._as(owner, with_token)

    async def _as(self, owner: Person, work: Callable[[str], Awaitable[T]]) -> T:
        """Does the work with the owner's token, and once more with a fresh one if the server refuses that."""
        accounts, refused = self.session.services.accounts, ""
        try:
            for _ in range(2):
                token = await accounts.token(owner.id, self.provider, refused=refused)
                try:
                    return await work(token)
                except TokenRefused as refusal:
                    if refusal.missing_scope is not None:
                        await accounts.widen(owner.id, self.provider, refusal.missing_scope)
                        raise MustConnect(self.provider, "narrow") from None
                    refused = token
            await accounts.expire(owner.id, self.provider, refused)
            raise MustConnect(self.provider, "expired")
        except MustConnect:
            raise
        except Problem as problem:
            raise ToolError(f"Not run. {problem}") from None


def _digest(token: str) -> str:
    return sha256(token.encode()).hexdigest()
