"""Commands that set something for one thread."""

import re
from typing import Literal

from bot.agent.events import Announced, Chose, Event, Ordered
from bot.agent.workbench import DEFAULT_PROJECT, project_of
from bot.chat.commands.history import require_rest
from bot.chat.display import Message, Mono, say
from bot.chat.office import Refusal, Visit
from bot.chat.views.text import brief, escaped
from tools.secrets import mask

LONGEST_TITLE = 100
REF = re.compile(r"\w[\w./+-]*")


async def choose(
    visit: Visit, key: Literal["model", "mode", "tools_off", "muted", "title", "pinned"], value: str, news: str
) -> None:
    """Everybody in the thread is told, since it changes what they get."""
    announcement = Announced(escaped(f"{brief(visit.person.name, 40)} {news}"))
    await visit.record(lambda: [Chose(key, value, visit.person), announcement])


def model_names(visit: Visit) -> list[str]:
    return list(visit.services.models.names())


def current_model(visit: Visit) -> str:
    return visit.state.choice("model") or visit.settings.model or "none set"


async def model(visit: Visit, name: str) -> Message | None:
    names = model_names(visit)
    if not name:
        return say("This thread uses ", Mono(current_model(visit)), f". Listed: {brief(', '.join(names), 900)}.")
    if not (listed := next((each for each in names if each.lower() == name.lower()), None)):
        raise Refusal(f"There is no model {brief(name)}. The operator has listed: {brief(', '.join(names), 700)}.")
    # Choosing the default means following it, also when the operator changes it.
    await choose(visit, "model", "" if listed == visit.settings.model else listed, f"switched the model to {listed}.")
    return None


def project_names(visit: Visit) -> list[str]:
    return list(dict.fromkeys([DEFAULT_PROJECT, *visit.settings.projects]))


async def project(visit: Visit, argument: str) -> Message | None:
    names = project_names(visit)
    listing = brief(", ".join(names), 700)
    if not visit.platform:
        raise Refusal("The terminal works in the current folder. Start it in another one instead.")
    if not argument:
        return say(
            "This thread works on ", Mono(visit.state.choice("project") or DEFAULT_PROJECT), f". Listed: {listing}."
        )
    typed, *ref = argument.split()
    name = next((each for each in names if each.lower() == typed.lower()), "")
    choice = " ".join([name, *ref])
    if not name or not project_of(visit.settings, choice):
        raise Refusal(f"There is no project {brief(typed)}. The operator has listed: {listing}.")
    if ref and not REF.fullmatch(ref[0]):
        raise Refusal(f"{brief(ref[0])} is not the name of a branch, tag or commit.")

    def events() -> list[Event]:
        require_rest(visit)
        return [Ordered("project", visit.person, choice)]

    await visit.record(events)
    return None


async def rename(visit: Visit, title: str) -> None:
    title = brief(mask(title, visit.services.toolbox.secrets), LONGEST_TITLE)
    if not title:
        raise Refusal("Give the new title after rename.")
    await choose(visit, "title", title, f"renamed this thread: {title}")


async def pin(visit: Visit, argument: str) -> None:
    await choose(visit, "pinned", "true", "pinned this thread, so it comes first in sessions.")


async def unpin(visit: Visit, argument: str) -> None:
    await choose(visit, "pinned", "", "unpinned this thread.")


async def mute(visit: Visit, argument: str) -> None:
    await choose(visit, "muted", "true", "muted me here: I now answer only a mention.")


async def unmute(visit: Visit, argument: str) -> None:
    await choose(visit, "muted", "", "unmuted me here.")
