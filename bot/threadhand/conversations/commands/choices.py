"""Commands that set something for one thread."""

import re
from typing import Literal

from threadhand.agent.environment.environment import project_of, projects_in
from threadhand.conversations.cards.approvers import NOBODY_COULD, Approvers
from threadhand.conversations.cards.readers import note_readers
from threadhand.conversations.commands.history import require_rest
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.policy.holdings import authors_of, holdings_of
from threadhand.policy.projects import project_label, why_withheld
from threadhand.session.events import CommandQueued, Event, SettingChanged, ThreadNotice
from threadhand.views.blocks import Message, Mono, say
from threadhand.views.text import brief, escaped
from threadhand_tools.text.secrets import mask

MAX_TITLE = 100
REF = re.compile(r"\w[\w./+-]*")


async def choose(
    context: ActionContext,
    key: Literal["model", "mode", "tools_off", "muted", "title", "pinned"],
    value: str,
    news: str,
) -> None:
    """Changes one of the thread's settings. Everybody there is told, since the change affects them all."""
    announcement = ThreadNotice(escaped(f"{brief(context.person.name, 40)} {news}"))
    await context.record(lambda: [SettingChanged(key, value, context.person), announcement])


def model_names(context: ActionContext) -> list[str]:
    return list(context.services.models.names())


def current_model(context: ActionContext) -> str:
    return context.state.choice("model") or context.settings.model or "none set"


async def model(context: ActionContext, name: str) -> Message | None:
    names = model_names(context)
    if not name:
        return say("This thread uses ", Mono(current_model(context)), f". Listed: {brief(', '.join(names), 900)}.")
    if not (listed := next((each for each in names if each.lower() == name.lower()), None)):
        raise Refusal(f"There is no model {brief(name)}. The operator has listed: {brief(', '.join(names), 700)}.")
    # Choosing the default means following it, also when the operator changes it.
    await choose(
        context, "model", "" if listed == context.settings.model else listed, f"switched the model to {listed}."
    )
    return None


def current_project(context: ActionContext) -> str:
    return project_label(context.settings, context.state.choice("project")) or "none"


def project_names(context: ActionContext) -> list[str]:
    return projects_in(context.settings, context.thread.channel)


async def project(context: ActionContext, argument: str) -> Message | None:
    await note_readers(context)
    names = project_names(context)
    listing, withheld = brief(", ".join(names), 700), why_withheld(context.thread, holdings_of(context.state))
    if context.thread.folder:
        raise Refusal("The terminal works in the current folder. Start it in another one instead.")
    if not argument:
        return say("This thread works on ", Mono(current_project(context)), f". Listed: {listing}. {withheld}".rstrip())
    typed, *ref = argument.split()
    name = next((each for each in names if each.lower() == typed.lower()), "")
    choice = " ".join([name, *ref])
    if not name or not project_of(context.settings, choice):
        raise Refusal(f"There is no project {brief(typed)}. The operator has listed: {listing}. {withheld}".rstrip())
    if ref and not REF.fullmatch(ref[0]):
        raise Refusal(f"{brief(ref[0])} is not the name of a branch, tag or commit.")

    # Typing the command only ever adds rules, and grants no host, so it needs no card.
    approvers = Approvers(context.actor.front_end, context.thread, context.services.settings, context.team.state)
    warnings = (await approvers.opening(context.state, choice)).warnings
    if NOBODY_COULD in warnings and authors_of(context.state):
        raise Refusal(f"{NOBODY_COULD} Its changes could never be published. Open {name} in a new thread.")

    def events() -> list[Event]:
        require_rest(context)
        notices = [ThreadNotice(escaped(" ".join(warnings)))] if warnings else []
        return [*notices, CommandQueued("project", context.person, choice)]

    await context.record(events)
    return None


async def rename(context: ActionContext, title: str) -> None:
    title = brief(mask(title, context.secrets), MAX_TITLE)
    if not title:
        raise Refusal("Give the new title after rename.")
    await choose(context, "title", title, f"renamed this thread: {title}")


async def pin(context: ActionContext, argument: str) -> None:
    await choose(context, "pinned", "true", "pinned this thread, so it comes first in sessions.")


async def unpin(context: ActionContext, argument: str) -> None:
    await choose(context, "pinned", "", "unpinned this thread.")


async def mute(context: ActionContext, argument: str) -> None:
    await choose(context, "muted", "true", "muted me here: I now answer only a mention.")


async def unmute(context: ActionContext, argument: str) -> None:
    await choose(context, "muted", "", "unmuted me here.")
