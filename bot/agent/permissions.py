"""The policy in force for a request, from the settings and the logs."""

from collections.abc import Collection, Mapping

from bot.agent.events import Granted
from bot.agent.policy.ruling import Policy
from bot.agent.state import State
from bot.settings.schema import Mode, Settings


def approvers_of(settings: Settings, channel: str, admitted: Mapping[str, str]) -> list[str]:
    """Ids of people, groups and roles. `settings` are the channel's, and `admitted` the roles given from chat."""
    if settings.approvers is None:
        return list(dict.fromkeys([*settings.users, *settings.admins, *(id for id, role in admitted.items() if role)]))
    # A channel's own list is the operator's word on who approves there, which chat does not widen.
    is_own = channel in settings.channels and settings.channels[channel].approvers is not None
    return [*settings.approvers, *(id for id, role in admitted.items() if role == "approver" and not is_own)]


def mode_of(settings: Settings, state: State, distrusted: Collection[str] = ()) -> Mode:
    chosen = state.choices.get("mode")
    if chosen and chosen.value == "manual":
        return "manual"
    return "auto" if chosen and chosen.by.id not in distrusted else settings.approval_mode


def channel_grants(team: State, channel: str) -> dict[int, Granted]:
    return {seq: grant for seq, grant in team.grants.items() if grant.channel == channel}


def _distrusted(settings: Settings, state: State) -> Collection[str]:
    """Where a second person is needed, nobody's own earlier word may stand in for one."""
    return state.active.requesters if state.active and not settings.self_approval else ()


def grants_in_force(settings: Settings, state: State, shared: Collection[Granted]) -> list[Granted]:
    return [grant for grant in (*state.grants.values(), *shared) if grant.by.id not in _distrusted(settings, state)]


def policy_for(settings: Settings, state: State, shared: Collection[Granted], sandbox_problem: str) -> Policy:
    grants = grants_in_force(settings, state, shared)
    return Policy(
        mode=mode_of(settings, state, _distrusted(settings, state)),
        rules=settings.rules,
        grants=tuple(grant.rule for grant in grants if grant.rule),
        blanket=any(grant.rule is None for grant in grants),
        sandbox_problem=sandbox_problem,
    )
