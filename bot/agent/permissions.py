"""The policy in force for a request, from the settings and the logs."""

from collections.abc import Collection

from bot.agent.events import Granted
from bot.agent.policy.ruling import Policy
from bot.agent.state import State
from bot.settings.schema import Mode, Settings


def mode_of(settings: Settings, state: State, distrusted: Collection[str] = ()) -> Mode:
    chosen = state.choices.get("mode")
    if chosen and chosen.value == "manual":
        return "manual"
    return "auto" if chosen and chosen.by.id not in distrusted else settings.approval_mode


def channel_grants(team: State, channel: str) -> dict[int, Granted]:
    return {seq: grant for seq, grant in team.grants.items() if grant.channel == channel}


def policy_for(settings: Settings, state: State, shared: Collection[Granted], sandbox_problem: str) -> Policy:
    # Where a second person is needed, nobody's own earlier grant may stand in for one.
    distrusted = state.active.requesters if state.active and not settings.self_approval else ()
    grants = [grant for grant in (*state.grants.values(), *shared) if grant.by.id not in distrusted]
    return Policy(
        mode=mode_of(settings, state, distrusted),
        rules=settings.rules,
        grants=tuple(grant.rule for grant in grants if grant.rule),
        blanket=any(grant.rule is None for grant in grants),
        sandbox_problem=sandbox_problem,
    )
