"""Who has which role. Roles are worked out afresh for each message and each click."""

import hmac
import re
import secrets
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from threadhand.agent.session import Services
from threadhand.conversations.actor import Actor, FrontEnd, Member, Roles
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.policy.holdings import Holdings, holdings_of
from threadhand.policy.permissions import WHOLE, admins_of, approver_lists, has_named_approvers
from threadhand.policy.projects import settings_for
from threadhand.session.events import Event, RoleSet, Via
from threadhand.session.journal import TEAM
from threadhand.session.log import Thread
from threadhand.session.state import State
from threadhand.session.team import TeamState
from threadhand.settings.schema import Settings
from threadhand.views.blocks import Message, Mono, say
from threadhand.views.text import brief

MAX_NAMED = 8
CODE_FILE = "admin-code"
CODE_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"
CODE = re.compile(r"\W*([a-z0-9]{4})[- ]?([a-z0-9]{4})[- ]?([a-z0-9]{4})\W*", re.IGNORECASE)


class NotAnApprover(Refusal):
    """Raised where nothing can be awaited. The answer to a click adds who may approve."""


class NoAccess(Refusal):
    def __init__(self, context: ActionContext) -> None:
        super().__init__(f"{context.person.name} does not have access to this bot.")
        self.message = how_to_get_access(context.member, context.settings, context.team.state)


async def actor_in(services: Services, thread: Thread, member: Member, front_end: FrontEnd, *, via: Via) -> Actor:
    """A front end's member, with the roles that the settings and the team's log give them in this thread."""
    team = await services.journals.open(TEAM)
    has_own_approvers = any(each.approvers is not None for each in services.settings.projects.values())
    holdings = holdings_of((await services.journals.open(thread.session)).state if has_own_approvers else State())
    settings = settings_for(services.settings, thread, holdings)
    return Actor(member, await roles_of(member, thread, settings, team.state, front_end, holdings), via, front_end)


async def roles_of(
    member: Member, where: Thread, settings: Settings, team: TeamState, platform: FrontEnd, holdings: Holdings
) -> Roles:
    """`settings` are the thread's."""
    if member.is_app or member.has_left:
        return Roles()
    if member.is_operator:
        return Roles(user=True, approver=True, admin=True)
    id, admins = member.person.id, set(admins_of(settings, team.admitted))
    users = {*settings.users, *admins, *(id for id, role in team.admitted.items() if role)}
    approvers = [set(ids) for ids in approver_lists(settings, where.channel, holdings, team.admitted)]
    covering = await _ids_covering(member, where, platform, [users, admins, *approvers])
    own_ids = _unless_shut_out(covering, id, settings, team)
    # Without a list every user approves, but a guest must be named as an approver.
    is_named = has_named_approvers(settings, holdings) or team.admitted.get(id) == "approver"
    return Roles(
        user=bool(own_ids & users),
        approver=all(own_ids & ids for ids in approvers) and (is_named or not member.guest),
        admin=bool(own_ids & admins),
    )


async def has_role_anywhere(
    member: Member, where: Thread, settings: Settings, team: TeamState, platform: FrontEnd
) -> bool:
    """Whether the member is a user, approver or admin in any channel or on any project."""
    ids = {*settings.users, *settings.admins, *(settings.approvers or ())}
    ids.update(id for id, role in team.admitted.items() if role)
    ids.update(id for channel in settings.channels.values() for id in channel.approvers or ())
    ids.update(id for project in settings.projects.values() for id in project.approvers or ())
    if member.is_app or member.has_left:
        return False
    covering = await _ids_covering(member, where, platform, [ids, set(settings.admins)])
    return bool(ids & _unless_shut_out(covering, member.person.id, settings, team))


def _unless_shut_out(covering: set[str], id: str, settings: Settings, team: TeamState) -> set[str]:
    """After `allow none`, neither `*` nor a group covers a person, unless it makes them one of the settings' admins."""
    return {id} if team.admitted.get(id) == "" and covering.isdisjoint(settings.admins) else covering


async def _ids_covering(member: Member, where: Thread, platform: FrontEnd, lists: Sequence[set[str]]) -> set[str]:
    """The member's own id, `*` if that covers them, and their groups on these lists."""
    own_ids = {member.person.id}
    if member.guest:
        return own_ids
    if member.at_home:
        own_ids.add("*")
    # Groups cost a call to the platform, so they are looked up only for the lists that have not matched yet.
    if unmatched := {id for ids in lists if own_ids.isdisjoint(ids) for id in ids} - {"*"}:
        groups = await platform.groups(member, where, {id.removeprefix(WHOLE) for id in unmatched})
        own_ids |= {id for id in unmatched if id.removeprefix(WHOLE) in groups}
    return own_ids


def how_to_get_access(member: Member, settings: Settings, team: TeamState) -> Message:
    id = member.person.id
    if needs_first_admin(settings, team.admitted.values()):
        return say(
            "You do not have access to this bot, and it has no admin yet. If you run it, send me the one-time code ",
            "that it printed at its start. Otherwise, ask its operator to add ",
            Mono(id),
            " to the users setting.",
        )
    return say(
        "You do not have access to this bot yet. An admin can let you in with ",
        Mono(f"!allow {id}"),
        ", or its operator can add ",
        Mono(id),
        " to the users setting.",
    )


def needs_first_admin(settings: Settings, admitted: Collection[str]) -> bool:
    """`admitted` holds the roles given from chat."""
    return not settings.admins and "admin" not in admitted


def lacks_admin(settings: Settings, admitted: Mapping[str, str], platform: FrontEnd) -> bool:
    """A role belongs to an id, so an admin on one platform is nobody on another."""
    return not any(id == "*" or platform.is_own_id(id) for id in admins_of(settings, admitted))


def _code_file(home: Path, platform: str) -> Path:
    return home / (f"{CODE_FILE}-{platform}" if platform else CODE_FILE)


def admin_code(home: Path, platform: str = "") -> str:
    """The one-time code that makes its sender a platform's first admin. It stays the same until it is used.

    A code with no platform, as the first release gave out, works anywhere while there is no admin at all.
    """
    file = _code_file(home, platform)
    # A full disk can leave the file empty.
    if not file.exists() or not file.stat().st_size:
        file.touch(mode=0o600)
        file.write_text("-".join("".join(secrets.choice(CODE_LETTERS) for _ in range(4)) for _ in range(3)))
    return file.read_text().strip()


def open_admin_codes(settings: Settings, team: TeamState, platforms: Mapping[str, FrontEnd]) -> dict[str, str]:
    """A code for each platform that has no admin. The others' codes end, so that an old one never works again."""
    if not needs_first_admin(settings, team.admitted.values()):
        _code_file(settings.home, "").unlink(missing_ok=True)
    codes = {}
    for name, platform in platforms.items():
        if lacks_admin(settings, team.admitted, platform):
            codes[name] = admin_code(settings.home, name)
        else:
            _code_file(settings.home, name).unlink(missing_ok=True)
    return codes


def is_admin_code(home: Path, text: str, platform: str = "") -> bool:
    file = _code_file(home, platform)
    if len(text) > 40 or not (typed := CODE.fullmatch(text)) or not file.exists():
        return False
    return hmac.compare_digest("-".join(typed.groups()).upper().encode(), file.read_bytes().strip())


async def claim_platform(context: ActionContext, text: str) -> bool:
    """True if the text is a one-time code, and has made this person the platform's first admin."""
    settings, team, person = context.settings, context.team, context.person
    is_own_code = is_admin_code(settings.home, text, context.thread.platform)
    if not (is_own_code or is_admin_code(settings.home, text)):
        return False

    def admission() -> list[Event]:
        if is_own_code:
            is_first = lacks_admin(settings, team.state.admitted, context.actor.front_end)
        else:
            is_first = needs_first_admin(settings, team.state.admitted.values())
        return [RoleSet(person.id, "admin", person)] if is_first else []

    admitted = await team.record(admission)
    for platform in (context.thread.platform, "") if admitted or is_own_code else ("",):
        _code_file(settings.home, platform).unlink(missing_ok=True)
    return admitted


async def name_of(id: str, front_end: FrontEnd) -> str:
    return "every full member" if id.startswith(WHOLE) else brief(await front_end.name_of(id), 40)


async def who_may_approve(context: ActionContext) -> str:
    """A sentence for a refusal. It gives names, and notifies nobody."""
    front_end, holdings = context.actor.front_end, holdings_of(context.state)
    if context.member.guest and not has_named_approvers(context.settings, holdings):
        return "A guest approves only if the operator lists them in approvers, or an admin gives them that role."
    lists = approver_lists(context.settings, context.thread.channel, holdings, context.team.state.admitted)

    async def names(ids: Sequence[str]) -> str:
        own = [id for id in ids if id == "*" or front_end.is_own_id(id.removeprefix(WHOLE))]
        named = [await name_of(id, front_end) for id in own[:MAX_NAMED]]
        return ", ".join(named) + (f" and {len(own) - MAX_NAMED} more" if len(own) > MAX_NAMED else "")

    *others, last = named = [await names(ids) for ids in lists]
    if not all(named):
        return "Nobody may approve here. The bot's operator can change that."
    if others:
        return f"An approver here must be on each list of the channel and its projects: {'; '.join(named)}."
    return f"Who may approve here: {last}."
