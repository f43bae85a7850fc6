"""Whether anybody could approve in a thread, and what another project would change about that."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from threadhand.conversations.access import roles_of
from threadhand.conversations.actor import FrontEnd, Member
from threadhand.errors import Problem
from threadhand.policy.holdings import Holdings, authors_of, holdings_of
from threadhand.policy.hosts import host_permissions
from threadhand.policy.permissions import WHOLE, approver_lists, has_named_approvers
from threadhand.policy.projects import rules_of, settings_for
from threadhand.session.events import Person
from threadhand.session.log import Thread
from threadhand.session.state import State
from threadhand.session.team import TeamState
from threadhand.settings.schema import Settings
from threadhand_tools.network.hosts import host_allowed

MAX_CHECKED = 20
"""People on one list. Each costs calls to the platform."""
NOBODY_COULD = "Nobody who can see this thread could then approve anything in it."
LOST_CREDENTIALS = (
    "A credential must be for all of a thread's projects, so no command or setup command here gets {}. "
    "A thread with one project would."
)


@dataclass(frozen=True)
class Opening:
    """What opening one more project changes for a thread."""

    warnings: tuple[str, ...]
    hosts: tuple[str, ...]
    """Allowed for some of the thread's projects only. An approver of the thread as it is now may grant them."""


@dataclass(frozen=True)
class Approvers:
    front_end: FrontEnd | None
    """None where this process cannot reach the thread's platform."""
    thread: Thread
    settings: Settings
    """The global ones."""
    team: TeamState

    async def are_absent(self, holdings: Holdings, barred: Collection[str]) -> bool:
        """True only if it is certain that nobody who sees the thread may approve. A group's members are not known."""
        settings = settings_for(self.settings, self.thread, holdings)
        if not (front_end := self.front_end) or not (
            barred or holdings.has_outsiders or has_named_approvers(settings, holdings)
        ):
            return False
        place = self.thread if self.thread.is_opened else Thread(self.thread.platform, self.thread.channel)
        lists = approver_lists(settings, place.channel, holdings, self.team.admitted)
        try:
            for ids in [[holdings.readers.person]] if holdings.readers.person else lists:
                if (members := await _people(front_end, ids, place)) is None:
                    continue
                for member in (each for each in members if each.person.id not in barred):
                    roles = await roles_of(member, place, settings, self.team, front_end, holdings)
                    if roles.approver and await front_end.link(place, member) is not None:
                        return False
                return True
        except Problem:
            pass  # The platform cannot say just now.
        return False

    async def opening(self, state: State, choice: str) -> Opening:
        now = holdings_of(state)
        then = now.on(choice)
        before, after = (settings_for(self.settings, self.thread, each) for each in (now, then))
        warnings = []
        if self._lists(before, now) != self._lists(after, then):
            names = " and ".join(rules_of(after, then))
            warnings.append(f"Who may approve changes: in this thread, it takes an approver of {names}.")
        if before.self_approval != after.self_approval:
            warnings.append(f"Who may approve changes: it {'no longer ' * after.self_approval}takes a second person.")
        barred = [] if after.self_approval else [person.id for person in authors_of(state)]
        if warnings and await self.are_absent(then, barred):
            warnings.insert(0, NOBODY_COULD)
        joins_others = now.earlier and rules_of(after, then).keys() - rules_of(before, now).keys()
        if joins_others and (lost := self._credentials_lost(now, then)):
            warnings.append(LOST_CREDENTIALS.format(", ".join(f"credentials.{name}" for name in lost)))
        return Opening(tuple(warnings), _hosts_to_grant(before, after, choice) if joins_others else ())

    def _credentials_lost(self, now: Holdings, then: Holdings) -> list[str]:
        """Those that the thread has, or that the new project has alone, but that are not for all the projects."""

        def names(holdings: Holdings) -> set[str]:
            settings = settings_for(self.settings, self.thread, holdings)
            return {each.name for each in host_permissions(settings, self.thread.channel, holdings, ()).credentials}

        return sorted((names(now) | names(replace(then, earlier=()))) - names(then))

    def _lists(self, settings: Settings, holdings: Holdings) -> set[frozenset[str]]:
        return set(map(frozenset, approver_lists(settings, self.thread.channel, holdings, self.team.admitted)))


async def _people(front_end: FrontEnd, ids: Sequence[str], place: Thread) -> list[Member] | None:
    """None if the list is long, or may hold a group."""
    own = [id for id in ids if id.startswith(WHOLE) or front_end.is_own_id(id)]
    if len(own) > MAX_CHECKED or any(id.startswith(WHOLE) for id in own):
        return None
    members = [await front_end.member(Person(id, id), place) for id in own]
    for member in members:
        if member.has_left and await front_end.name_of(member.person.id) != member.person.id:
            return None
    return members


def _hosts_to_grant(before: Settings, after: Settings, choice: str) -> tuple[str, ...]:
    """The hosts that the thread had are left out if the new project has its own approvers, who have not seen them."""
    named = after.named_project(choice)
    kept = before.allowed_hosts if not named or named.approvers is None else ()
    wanted = dict.fromkeys([*(named.allowed_hosts if named else ()), *kept])
    return tuple(host for host in wanted if not host_allowed(host, after.allowed_hosts))
