"""Who may approve, and the policy in force for a request. Both follow from the settings and the logs."""

import shutil
from collections.abc import Collection, Mapping

from threadhand.policy.holdings import Holdings, authors_of, authors_of_request, holdings_of
from threadhand.policy.hosts import host_permissions
from threadhand.policy.projects import rules_of, settings_for
from threadhand.policy.ruling import Policy
from threadhand.session.events import EVERY_CHANNEL, Ended, Granted, HostsGranted
from threadhand.session.log import Thread
from threadhand.session.request import Call, Request
from threadhand.session.state import State
from threadhand.session.team import TeamState
from threadhand.settings.schema import Mode, Settings
from threadhand_tools.network.permissions import HostPermissions

MODES: dict[str, Mode] = {"manual": "manual", "contained": "contained", "auto": "auto"}
"""By their stored name, from the strictest to the loosest."""
WHOLE = "*"
"""Stands before the id of a workspace or server that was let in from chat, so that it is never notified."""
NO_HOSTS = HostPermissions()
TEAM_BUDGET = "team"
"""`Ended.budget` is this word and the day when the team's budget ran out."""


def thread_settings(settings: Settings, thread: Thread, state: State) -> Settings:
    """The settings with those of the thread's channel, readers and projects applied."""
    return settings_for(settings, thread, holdings_of(state))


def admins_of(settings: Settings, admitted: Mapping[str, str]) -> list[str]:
    return list(dict.fromkeys([*settings.admins, *(id for id, role in admitted.items() if role == "admin")]))


def approvers_of(settings: Settings, channel: str, admitted: Mapping[str, str]) -> list[str]:
    """Ids of people, groups and roles. `settings` are the channel's, and `admitted` the roles given from chat."""
    if settings.approvers is None:
        let_in = [id for id, role in admitted.items() if role]
        return list(dict.fromkeys([*settings.users, *settings.admins, *let_in]))
    # The operator has said who approves in this channel, and nobody may widen that from chat.
    if _has_own_approvers(settings, channel):
        return list(settings.approvers)
    return [*settings.approvers, *(id for id, role in admitted.items() if role == "approver")]


def approver_lists(
    settings: Settings, channel: str, holdings: Holdings, admitted: Mapping[str, str]
) -> list[list[str]]:
    """An approver is somebody who is on every one of these lists. `settings` are the thread's."""
    own = [each.approvers for each in rules_of(settings, holdings).values()]
    named = [list(ids) for ids in dict.fromkeys(own) if ids is not None]
    # A project's list replaces the global one, but neither a channel's nor that of the thread's other projects.
    if named and None not in own and not _has_own_approvers(settings, channel):
        return named
    # Where the usual list is all the users, it is no rule that somebody has set.
    if named and settings.approvers is None:
        return named
    return [approvers_of(settings, channel, admitted), *named]


def approvers_to_notify(settings: Settings, channel: str, state: State, admitted: Mapping[str, str]) -> list[str]:
    """Those who are on every list by name or, since a list may hold groups, else the last list."""
    *others, ids = approver_lists(settings, channel, holdings_of(state), admitted)
    ids = [id for id in ids if all(id in other for other in others)] or ids
    return ["*" if id.startswith(WHOLE) else id for id in ids]


def _has_own_approvers(settings: Settings, channel: str) -> bool:
    return channel in settings.channels and settings.channels[channel].approvers is not None


def has_named_approvers(settings: Settings, holdings: Holdings) -> bool:
    """False where every user may approve."""
    rules = rules_of(settings, holdings).values()
    return settings.approvers is not None or any(each.approvers is not None for each in rules)


def only_admins_extend(ended: Ended) -> bool:
    """Where every user approves, anybody could otherwise lift the cap on the whole team."""
    return ended.budget.startswith(f"{TEAM_BUDGET} ")


def authors_by_id(state: State, request: Request | None) -> dict[str, str]:
    """Who is no second person for the request, with what each did."""
    authors = {person.id: "asked for this thread's unpublished changes" for person in authors_of(state)}
    if not request:
        return authors
    steered = {person.id: "wrote something that the model read before this" for person in authors_of_request(request)}
    return authors | steered | dict.fromkeys(request.requesters, "asked for this")


def barred_from(settings: Settings, state: State, request: Request | None, call: Call | None = None) -> dict[str, str]:
    """The second-person rule: who may not approve, by id, with what each did to be barred."""
    if settings.self_approval:
        return {}
    editors = {editor.id: "edited this call" for editor in call.editors} if call else {}
    return editors | authors_by_id(state, request)


def is_looser(mode: Mode, than: Mode) -> bool:
    order = list(MODES)
    return order.index(mode) > order.index(than)


def mode_of(settings: Settings, state: State, distrusted: Collection[str] = ()) -> Mode:
    """The thread's own mode, unless it is a loosening by one of the `distrusted`."""
    chosen = state.choices.get("mode")
    if not chosen:
        return settings.approval_mode
    mode = MODES[chosen.value]
    if chosen.by.id in distrusted and is_looser(mode, settings.approval_mode):
        return settings.approval_mode
    return mode


def containment_problem(settings: Settings, sandbox_problem: str, *, in_place: bool = False) -> str:
    """Why `contained` must act as `manual` here, or nothing."""
    if in_place:
        return "the workspace is your own folder, not a copy"
    if settings.sandbox == "off" or sandbox_problem:
        return "there is no sandbox"
    if settings.sandbox_network is True:
        return 'the sandbox has an open network. Set sandbox_network = "allowlist"'
    return ""


def channel_grants(team: TeamState, channel: str) -> dict[int, Granted]:
    return {seq: grant for seq, grant in team.grants.items() if grant.channel == channel}


def shared_host_grants(team: TeamState, channel: str) -> dict[int, HostsGranted]:
    """Those for this channel and those for everybody."""
    return {seq: grant for seq, grant in team.host_grants.items() if grant.channel in (channel, EVERY_CHANNEL)}


def grants_in_force(settings: Settings, state: State, shared: Collection[Granted]) -> list[Granted]:
    """Where a second person is needed, a requester's own earlier grant does not stand in for one."""
    barred = barred_from(settings, state, state.active)
    return [grant for grant in (*state.grants.values(), *shared) if grant.by.id not in barred]


def hosts_in_force(
    settings: Settings, channel: str, state: State, holdings: Holdings, shared: Collection[HostsGranted]
) -> HostPermissions:
    """A run with outside text has only the hosts that were granted on its cards since that text came."""
    # A background process outlives its request, so the newest request's people stay barred after it has ended.
    barred = barred_from(settings, state, state.latest)
    grants = [grant for seq, grant in state.host_grants.items() if seq > holdings.outside_text]
    grants += [] if holdings.outside_text else shared
    granted = [host for grant in grants if grant.by.id not in barred for host in grant.hosts]
    if holdings.outside_text:
        return HostPermissions(tuple(granted))
    return host_permissions(settings, channel, holdings, granted)


def policy_for(
    settings: Settings,
    state: State,
    shared: Collection[Granted],
    sandbox_problem: str,
    *,
    hosts: HostPermissions = NO_HOSTS,
    in_place: bool = False,
) -> Policy:
    grants = grants_in_force(settings, state, shared)
    return Policy(
        mode=mode_of(settings, state, barred_from(settings, state, state.active)),
        rules=settings.rules,
        grants=tuple(grant.rule for grant in grants if grant.rule),
        blanket=any(grant.rule is None for grant in grants),
        sandbox_problem=sandbox_problem,
        containment_problem=containment_problem(settings, sandbox_problem, in_place=in_place),
        has_outside_text=bool(holdings_of(state).outside_text),
        hosts=hosts.hosts,
        upload_hosts=hosts.uploads,
        open_network=settings.sandbox_network is True,
        is_system_program=lambda name: shutil.which(name) is not None,
    )
