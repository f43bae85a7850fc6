"""Commands on who and what is allowed."""

import asyncio
import re
import time
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Literal

from threadhand.conversations.access import lacks_admin, name_of
from threadhand.conversations.cards.decisions import require_second_person
from threadhand.conversations.commands.choices import choose
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.policy.permissions import MODES as MODES_BY_NAME
from threadhand.policy.permissions import (
    WHOLE,
    barred_from,
    channel_grants,
    containment_problem,
    is_looser,
    mode_of,
    shared_host_grants,
)
from threadhand.policy.rules import describe_rule
from threadhand.session.events import EVERY_CHANNEL, Event, Granted, HostsGranted, Revoked, RoleSet, ThreadNotice
from threadhand.session.journal import TEAM
from threadhand.session.ledger import administration_line
from threadhand.views.blocks import Message, Mono, line, say
from threadhand.views.text import brief, count, escaped
from threadhand_tools.text.secrets import mask

MODES = {
    "manual": "reads run, and the rest asks",
    "contained": "edits and commands run, and what leaves the sandbox asks",
    "auto": "all runs, except what a rule or a risky target stops",
}
ROLES: dict[str, Literal["user", "approver", "admin"] | None] = {
    "user": "user",
    "approver": "approver",
    "admin": "admin",
    "none": None,
}
MEANT_AS_ROLE = (*ROLES, "remove", "revoke")
EVERYBODY = re.compile(r"@?every(body|one)|\*", re.IGNORECASE)
ID = re.compile(r"(?<![\w|])[A-Z0-9]*\d[A-Z0-9]*(?!\w)")


def mode_caveat(context: ActionContext, mode: str = "") -> str:
    """Says why `contained` acts as `manual` here, if it does."""
    sandbox_problem, in_place = context.services.shared_tools.sandbox_problem, context.thread.folder is not None
    problem = containment_problem(context.settings, sandbox_problem, in_place=in_place)
    is_contained = (mode or mode_of(context.settings, context.state)) == "contained"
    return f"Here contained acts as manual, because {problem}." if is_contained and problem else ""


async def mode(context: ActionContext, argument: str) -> Message | None:
    settings, state = context.settings, context.state
    if not argument:
        current = mode_of(settings, state)
        return say("This thread is in ", Mono(current), f" mode: {MODES[current]}. {mode_caveat(context)}".rstrip())
    wanted = MODES_BY_NAME.get(argument.lower())
    if not wanted:
        raise Refusal("The modes are manual, contained and auto.")
    # Against the mode in force: one that a requester chose does not count, and repeating it must not make it count.
    in_force = mode_of(settings, state, barred_from(settings, state, state.latest))
    if wanted == "auto" or is_looser(wanted, in_force):
        if not context.roles.admin:
            raise Refusal("Only an admin may loosen the mode.")
        require_second_person(context, state.active)
    news = f"set the mode to {wanted}: {MODES[wanted]}. {mode_caveat(context, wanted)}".rstrip()
    await choose(context, "mode", wanted, news)
    return None


def grants_of(context: ActionContext) -> dict[str, str]:
    """Each grant in force here, in words. The key revokes it: `t` and a place in the thread's log, or `c` and one
    in the team's."""

    def words(grant: Granted, scope: str) -> str:
        if grant.rule:
            return f"{describe_rule(grant.rule)} in this {scope}, by {grant.by.name}"
        return f"allow all sandboxed edits and commands in this request, by {grant.by.name}"

    shared = channel_grants(context.team.state, context.thread.channel)
    return {
        **{f"t{seq}": words(grant, "thread") for seq, grant in context.state.grants.items()},
        **{f"c{seq}": words(grant, "channel") for seq, grant in shared.items()},
        **host_grants_of(context),
    }


def host_grants_of(context: ActionContext) -> dict[str, str]:
    def words(grant: HostsGranted) -> str:
        scope = {"": "in this thread", EVERY_CHANNEL: "for everybody"}.get(grant.channel, "in this channel")
        return f"allow {', '.join(grant.hosts)} {scope}, by {grant.by.name}"

    shared = shared_host_grants(context.team.state, context.thread.channel)
    return {
        **{f"t{seq}": words(grant) for seq, grant in context.state.host_grants.items()},
        **{f"c{seq}": words(grant) for seq, grant in shared.items()},
    }


async def revoke(context: ActionContext, picked: Sequence[str]) -> None:
    grants = grants_of(context)
    chosen = [value for value in picked if value in grants]
    if not chosen:
        raise Refusal("That grant has already ended.")
    in_thread = [Revoked(int(value[1:]), context.person) for value in chosen if value.startswith("t")]
    in_team = [Revoked(int(value[1:]), context.person) for value in chosen if value.startswith("c")]
    shared_hosts = context.team.state.host_grants
    for_everybody = {seq for seq, grant in shared_hosts.items() if grant.channel == EVERY_CHANNEL}
    if not context.roles.admin and any(revoked.grant in for_everybody for revoked in in_team):
        raise Refusal("Only an admin may revoke a grant for everybody.")
    await context.team.append(*in_team)
    news = escaped(f"{context.person.name} revoked: {'; '.join(grants[value] for value in chosen)}.")
    await context.record(lambda: [*in_thread, ThreadNotice(news)])


async def allow(context: ActionContext, argument: str) -> Message:
    if not argument:
        roles = {id: role for id, role in context.team.state.admitted.items() if role}
        names = await asyncio.gather(*(name_of(id, context.actor.front_end) for id in roles))
        admitted = [
            f"{id}: {role}" if name == id else f"{name} ({id}): {role}"
            for name, (id, role) in zip(names, roles.items(), strict=True)
        ]
        return Message(
            (line("Let in from chat:" if admitted else "Nobody was let in from chat."), *map(line, admitted))
        )
    *others, last = argument.split()
    word = last.lower()
    # Names have spaces, so only a word that could hardly be part of one is refused.
    if (
        others
        and word not in ROLES
        and last.isalpha()
        and (last.islower() or get_close_matches(word, MEANT_AS_ROLE, 1, 0.8))
    ):
        raise Refusal(f"{brief(last, 30)} is not a role. End with user, approver, admin or none.")
    role = ROLES.get(word, "user")
    if EVERYBODY.fullmatch(" ".join(others) if word in ROLES else argument):
        return await _allow_everybody(context, role)
    if not (ids := list(context.mentioned) or ID.findall(argument)):
        raise Refusal("Mention who to let in, or give their id. Add approver, admin or none to set another role.")

    def events() -> list[Event]:
        before = context.team.state.admitted
        after = before | dict.fromkeys(ids, role or "")
        settings, front_end = context.settings, context.actor.front_end
        if lacks_admin(settings, after, front_end) and not lacks_admin(settings, before, front_end):
            raise Refusal("That would leave the bot with no admin here. Make somebody else an admin first.")
        return [RoleSet(id, role, context.person) for id in ids]

    await context.team.record(events)
    who = brief(argument[: -len(word)] if word in ROLES else argument, 300)
    if role:
        return say(f"{who} now has the role {role}.", _approval_caveat(context) if role == "approver" else "")
    settings = context.settings
    if set(ids) & {*settings.users, *(settings.approvers or ()), *settings.admins}:
        return say(f"{who} no longer has a role from chat. What the settings give them by id still holds.")
    return say(f"{who} no longer has a role from chat. A person is also shut out where * or a group would let them in.")


async def _allow_everybody(context: ActionContext, role: Literal["user", "approver", "admin"] | None) -> Message:
    if role not in ("user", None):
        raise Refusal(f"Everybody can only be a user. Give the role {role} to people or groups.")
    if not (id := await context.actor.front_end.everybody(context.thread)):
        raise Refusal("I cannot tell from here who everybody is. Send that in a channel of the server that you mean.")
    await context.team.append(RoleSet(WHOLE + id, role, context.person))
    settings = context.services.settings
    if not role:
        still = " The users setting still has *." if "*" in settings.users else ""
        return say("Only those with a role of their own or of their group may use me now.", still)
    can_approve = " They may also approve, their own requests included, until the operator sets approvers."
    if not settings.self_approval:
        can_approve = " They may also approve each other's requests, until the operator sets approvers."
    return say("Every full member may now use me. Guests may not.", can_approve if settings.approvers is None else "")


def _approval_caveat(context: ActionContext) -> str:
    """Where the settings name their own approvers, a role from chat does not count."""
    settings, here = context.services.settings, context.thread.channel
    channels = [id for id, own in settings.channels.items() if own.approvers is not None]
    places = ["this channel"] if here in channels else []
    if others := [id for id in channels if id != here]:
        places.append(count(len(others), "other channel" if places else "channel"))
    places += [f"the project {name}" for name, own in settings.projects.items() if own.approvers is not None]
    if not places:
        return ""
    return (
        f" It applies everywhere except in {brief(', '.join(places), 400)}. "
        "There the settings name the approvers, and only the operator can add one."
    )


async def reload(context: ActionContext, argument: str) -> Message:
    changes = await context.reload()
    done = administration_line("reload", context.person, mask(" ".join(changes), context.secrets), time.time())
    await context.store.ledger.add(TEAM, done)
    return Message((line("Reloaded."), *(line(brief(change, 500)) for change in changes)))
