"""What a running session is made of."""

import json
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol
from weakref import ref

from threadhand.accounts.accounts import Accounts
from threadhand.agent.blobs import Blobs
from threadhand.agent.channel_settings import with_chat_choices
from threadhand.agent.environment.environment import Environment, Environments
from threadhand.agent.environment.shared_tools import SharedTools
from threadhand.agent.model import Model, Models
from threadhand.agent.progress import Report
from threadhand.agent.steps import Step
from threadhand.errors import Problem, UsageProblem
from threadhand.policy.holdings import HeldProject, Holdings, holdings_of
from threadhand.policy.hosts import host_permissions
from threadhand.policy.permissions import (
    NO_HOSTS,
    channel_grants,
    hosts_in_force,
    policy_for,
    shared_host_grants,
    thread_settings,
)
from threadhand.policy.projects import mcp_readers, reason_closed, settings_for
from threadhand.policy.ruling import Policy
from threadhand.session.events import NOBODY, PromptPartSet, ReadersSet
from threadhand.session.journal import TEAM, Journal, Journals
from threadhand.session.log import LedgerLine, Thread
from threadhand.session.state import State
from threadhand.settings.schema import Settings
from threadhand_tools.network.permissions import HostPermissions
from threadhand_tools.network.record import HostReport
from threadhand_tools.silence import silence_tool
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import Tool
from threadhand_tools.workspace.overview import Overview

log = logging.getLogger(__name__)

UNKNOWN_READERS = (
    "I cannot tell just now whether guests can read this conversation, so I have done nothing. Retry in a minute. "
    "If this goes on, the operator can run threadhand doctor."
)


class SessionHooks(Protocol):
    """What the features add to a running session. `Feature` explains each."""

    def tools(self, session: "Session") -> list[Tool]: ...

    def prompt(self, session: "Session") -> list[str]: ...

    async def before_prompt(self, session: "Session", overview: Overview) -> None: ...

    async def before_request(self, session: "Session") -> list[str]: ...

    def observe(self, session: "Session", step: Step) -> AbstractContextManager[None]: ...


@dataclass
class Services:
    """Shared by all sessions. `reload` replaces parts, so read them when they are needed."""

    configured: Settings
    models: Models
    shared_tools: SharedTools
    journals: Journals
    blobs: Blobs
    environments: Environments
    features: SessionHooks
    audit: Callable[[str, LedgerLine], Awaitable[None]]
    """Adds a line to a session's ledger, for what no entry of its log says."""
    is_own_id: Callable[[str, str], bool]
    """Whether the platform of this name can have somebody with this id."""
    accounts: Accounts = field(init=False)
    """Made after the rest, since it reads the settings from here."""
    _overlaid: tuple[Settings, int, Settings] | None = field(default=None, init=False)

    @property
    def settings(self) -> Settings:
        """The operator's, with what admins had set from chat at the last opening of the team's journal."""
        team = self.journals.team.state
        if not self._overlaid or self._overlaid[0] is not self.configured or self._overlaid[1] != team.seq:
            self._overlaid = (self.configured, team.seq, with_chat_choices(self.configured, team.channels))
        return self._overlaid[2]

    async def session(self, thread: Thread, report: Report) -> "Session":
        journal = await self.journals.open(thread.session)
        await self.journals.open(TEAM)  # It has the channel's settings, and hosts that the setup command may need.
        settings = thread_settings(self.settings, thread, journal.state)
        environment = await self.environments.get(thread, settings, journal.state)
        session = Session(thread, journal, self, environment, report)
        session.connect_network()
        return session


@dataclass
class Session:
    thread: Thread
    journal: Journal
    services: Services
    environment: Environment
    report: Report
    newest_output: dict[str, str] = field(default_factory=dict)
    """The newest output of each running call, which becomes its result if the call is cut short."""
    summary_failed: bool = False
    """After a failed summary, this run tries again only at an overflow, since each try costs money."""
    _holdings: tuple[int, Holdings] | None = field(default=None, init=False)
    _settings: tuple[Settings, Holdings, Settings] | None = field(default=None, init=False)

    @property
    def root(self) -> "Session":
        """The thread's own session. A helper's session gives its parent here, whose rules and budget it shares."""
        return self

    @property
    def id(self) -> str:
        return self.journal.session

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def settings(self) -> Settings:
        shared, holdings = self.services.settings, self.holdings
        if not self._settings or self._settings[0] is not shared or self._settings[1] is not holdings:
            self._settings = (shared, holdings, settings_for(shared, self.thread, holdings))
        return self._settings[2]

    @property
    def holdings(self) -> Holdings:
        """A round asks for these and for the settings dozens of times, and only a new entry changes them."""
        state = self.root.state
        if not self._holdings or self._holdings[0] != state.seq:
            self._holdings = (state.seq, holdings_of(state))
        return self._holdings[1]

    @property
    def model(self) -> Model:
        return self.services.models.get(self.state.choice("model") or self.settings.model)

    @property
    def window(self) -> int | None:
        """The model's context window in tokens, if that is known."""
        try:
            model = self.model
        except UsageProblem:
            return None  # The model was removed from the settings. Stop and Reject must work all the same.
        return self.state.windows.get(model.name) or model.context_window

    @property
    def secrets(self) -> tuple[str, ...]:
        return self.services.shared_tools.secrets

    def observed(self, step: Step) -> AbstractContextManager[None]:
        return self.services.features.observe(self, step)

    def reason_closed(self) -> str:
        """Why nothing may be done in this thread just now, or nothing."""
        holdings, thread = self.holdings, self.thread
        if holdings.readers.readers == "unknown":
            worst = replace(holdings, readers=ReadersSet("outsiders", holdings.readers.person))
            is_same = settings_for(self.services.settings, thread, worst) == self.settings
            if not is_same or self.services.shared_tools.mcp.withheld(mcp_readers(thread, worst)):
                return UNKNOWN_READERS
        # The log of an earlier release does not say where the thread's files came from.
        is_unlogged = not (thread.folder or self.root.state.opened) and bool(self.root.state.calls)
        if is_unlogged and (source := self.environment.workspace.source):
            holdings = replace(holdings, earlier=(*holdings.earlier, HeldProject(holdings.choice, source)))
        return reason_closed(self.settings, thread, holdings)

    def policy(self) -> Policy:
        """The policy as of now. Grants beyond this thread are as fresh as the last opening of the team's journal."""
        team, channel = self.services.journals.team.state, self.thread.channel
        settings, state = self.settings, self.root.state
        return policy_for(
            settings,
            state,
            channel_grants(team, channel).values(),
            self.environment.sandbox_problem,
            hosts=hosts_in_force(settings, channel, state, self.holdings, shared_host_grants(team, channel).values()),
            in_place=self.thread.folder is not None,
        )

    def prompt_part(self, name: str) -> str:
        return self.root.state.prompt_parts.get(name, "")

    async def set_prompt_part(self, name: str, text: str, quotes: tuple[str, ...] = ()) -> None:
        """Kept in the log, so that it is the same after a restart and on another worker."""
        part = PromptPartSet(name, mask(text, self.secrets), quotes)
        await self.journal.record(lambda: [] if part.text == self.prompt_part(name) else [part])

    def feature_tools(self) -> list[Tool]:
        is_unattended = self.state.active and self.state.active.is_unattended
        return [*self.services.features.tools(self), *([silence_tool()] if is_unattended else [])]

    def usable_tools(self) -> dict[str, Tool]:
        return self.environment.usable(self.settings, self.state, self.feature_tools())

    async def refresh_environment(self) -> None:
        """Takes up a changed project or changed sandbox settings. Call it only while no tool runs."""
        self.environment = await self.services.environments.get(self.thread, self.settings, self.state)
        self.connect_network()

    def connect_network(self) -> None:
        """Has the proxy ask the policy at each connection, so a revoked grant also ends for running processes."""
        if network := self.environment.sandbox.private_network:
            network.permission_source = partial(
                _hosts_allowed_now, self.services, self.thread, self.journal, ref(self.environment)
            )
            network.audit = partial(_audit_hosts, self.services, self.root.journal)


async def _audit_hosts(
    services: Services, journal: Journal, setting: str, command: str, has_succeeded: bool, hosts: HostReport
) -> None:
    state, hide = journal.state, partial(mask, secrets=services.shared_tools.secrets)
    asker = state.latest.asker if state.latest else NOBODY
    line = LedgerLine(
        "call",
        state.seq,
        time.time(),
        asker.id,
        asker.name,
        tool=setting,
        arguments=json.dumps({"command": hide(command)}, ensure_ascii=False),
        outcome="ok" if has_succeeded else "failed",
        basis="the settings",
        hosts_reached=hide(" ".join(hosts.reached)),
        hosts_refused=hide(" ".join(hosts.refused)),
        project=state.context.project if state.context else "",
    )
    try:
        await services.audit(journal.session, line)
    except Problem as problem:
        log.warning("The hosts of %s are missing from the audit: %s", setting, problem)


async def _hosts_allowed_now(
    services: Services, thread: Thread, journal: Journal, environment: "ref[Environment]"
) -> HostPermissions:
    """Takes no session, because the network would then keep its own unused environment alive."""

    def in_force(*, with_grants: bool) -> HostPermissions:
        holdings, alive = holdings_of(journal.state), environment()
        if not (alive and alive.workspace.setting_up and not alive.shell.busy):
            return allowed(holdings, with_grants=with_grants)
        # The operator's setup command gets its own project's downloads, while no command of the model's runs.
        # It sees the other projects and a home that the model could write, so a credential must be for them all.
        holdings = replace(holdings, outside_text=0)
        own = allowed(replace(holdings, earlier=()), with_grants=with_grants)
        return replace(own, credentials=allowed(holdings, with_grants=False).credentials)

    def allowed(holdings: Holdings, *, with_grants: bool) -> HostPermissions:
        settings = settings_for(services.settings, thread, holdings)
        if not with_grants:
            return NO_HOSTS if holdings.outside_text else host_permissions(settings, thread.channel, holdings, ())
        shared = shared_host_grants(services.journals.team.state, thread.channel).values()
        return hosts_in_force(settings, thread.channel, journal.state, holdings, shared)

    if in_force(with_grants=True) != in_force(with_grants=False):
        # Another process may have revoked a grant, and nothing wakes a worker for that.
        try:
            await journal.refresh()
            await services.journals.open(TEAM)
        except Problem:
            return in_force(with_grants=False)
    return in_force(with_grants=True)
