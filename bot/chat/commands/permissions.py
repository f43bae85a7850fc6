"""Commands on who and what is allowed."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Literal

from bot.agent.events import Admitted, Announced, Event, Granted, Revoked
from bot.agent.permissions import channel_grants, mode_of
from bot.agent.policy.ruling import describe_rule
from bot.chat.commands.choices import choose
from bot.chat.decisions import require_second_person
from bot.chat.display import Message, Mono, line, say
from bot.chat.office import Refusal, Visit
from bot.chat.views.text import brief, escaped

MODES = {"manual": "reads run, and the rest asks", "auto": "all runs, except what a rule or a risky target stops"}
ROLES: dict[str, Literal["user", "approver", "admin"] | None] = {
    "user": "user",
    "approver": "approver",
    "admin": "admin",
    "none": None,
}
MEANT_AS_ROLE = (*ROLES, "remove", "revoke")
ID = re.compile(r"(?<![\w|])[A-Z0-9]*\d[A-Z0-9]*(?!\w)")


async def mode(visit: Visit, argument: str) -> Message | None:
    current, wanted = mode_of(visit.settings, visit.state), argument.lower()
    if not wanted:
        return say("This thread is in ", Mono(current), f" mode: {MODES[current]}.")
    if wanted not in MODES:
        raise Refusal("The modes are manual and auto.")
    if wanted == "auto":
        if not visit.roles.admin:
            raise Refusal("Only an admin may loosen the mode.")
        require_second_person(visit, visit.state.active)
    await choose(visit, "mode", wanted, f"set the mode to {wanted}: {MODES[wanted]}.")
    return None


def grants_of(visit: Visit) -> dict[str, str]:
    """Each grant in force here, in words, by the value that revokes it."""

    def words(grant: Granted, scope: str) -> str:
        what = describe_rule(grant.rule) if grant.rule else "allow all sandboxed edits and commands"
        return f"{what} in this {scope if grant.rule else 'request'}, by {grant.by.name}"

    shared = channel_grants(visit.team.state, visit.thread.channel)
    return {
        **{f"t{seq}": words(grant, "thread") for seq, grant in visit.state.grants.items()},
        **{f"c{seq}": words(grant, "channel") for seq, grant in shared.items()},
    }


async def revoke(visit: Visit, picked: Sequence[str]) -> None:
    grants = grants_of(visit)
    if not (chosen := [value for value in picked if value in grants]):
        raise Refusal("That grant has already ended.")
    revoked: dict[str, list[Event]] = {"t": [], "c": []}
    for value in chosen:
        revoked[value[0]].append(Revoked(int(value[1:]), visit.person))
    await visit.team.append(*revoked["c"])
    news = escaped(f"{visit.person.name} revoked: {'; '.join(grants[value] for value in chosen)}.")
    await visit.record(lambda: [*revoked["t"], Announced(news)])


async def allow(visit: Visit, argument: str) -> Message:
    if not argument:
        admitted = [f"{id}: {role}" for id, role in visit.team.state.admitted.items() if role]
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
    if not (ids := list(visit.mentioned) or ID.findall(argument)):
        raise Refusal("Mention who to let in, or give their id. Add approver, admin or none to set another role.")
    await visit.team.append(*(Admitted(id, role, visit.person) for id in ids))
    who = brief(argument[: -len(word)] if word in ROLES else argument, 300)
    if role:
        return say(f"{who} now has the role {role}.")
    settings = visit.settings
    listed = {*ids, "*"} & {*settings.users, *(settings.approvers or ()), *settings.admins}
    return say(f"{who} no longer has a role from chat.", " What the settings give them still holds." if listed else "")


async def reload(visit: Visit, argument: str) -> Message:
    changes = await visit.office.reload()
    return Message((line("Reloaded."), *(line(brief(change, 500)) for change in changes)))
