"""`channel`: shows a channel's settings, and lets admins change them."""

from difflib import get_close_matches
from typing import get_args

from threadhand.agent.channel_settings import obstacle
from threadhand.agent.environment.environment import is_named
from threadhand.conversations.commands.command import MANY_LINES
from threadhand.conversations.commands.toolset import known_tools
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.policy.permissions import MODES
from threadhand.session.events import ChannelKey, ChannelSet
from threadhand.session.log import Thread
from threadhand.views.blocks import Bold, Message, Mono, line
from threadhand.views.text import brief
from threadhand_tools.text.secrets import mask
from threadhand_tools.workspace.source import repository_name

KEYS: tuple[ChannelKey, ...] = get_args(ChannelKey)
SYNTAX = rf"(({'|'.join(KEYS)})(\s{MANY_LINES})?)?"
RESET = "default"
MAX_INSTRUCTIONS = 4_000
HOW_TO_SET = line(
    "Admins change one with ", Mono("channel KEY VALUE"), ", and go back with ", Mono("channel KEY default"), "."
)


async def channel(context: ActionContext, argument: str) -> Message:
    if context.thread.folder or not context.thread.channel:
        raise Refusal("Use this in the channel that you mean.")
    typed, text = [*argument.split(maxsplit=1), "", ""][:2]
    if not text:
        return Message((*_listing(context).blocks, HOW_TO_SET))
    if not context.roles.admin:
        raise Refusal("Only an admin may change a channel's settings.")
    key = next(key for key in KEYS if key == typed.lower())
    value = "" if text.lower() == RESET else await _checked(context, key, mask(text, context.secrets))
    if value and (reason := obstacle(context.services.configured, context.thread.channel, key, value)):
        raise Refusal(f"Nothing has changed. {brief(reason, 300)}")
    if key == "project" and value:
        await _require_open_to_readers(context, value)
    await context.team.append(ChannelSet(context.thread.channel, key, value, context.person))
    return Message(
        (line("Saved. It holds in every thread here that has not chosen its own."), *_listing(context).blocks)
    )


async def _require_open_to_readers(context: ActionContext, project: str) -> None:
    thread = context.thread
    if thread.channel in (context.services.configured.projects[project].channels or ()):
        return
    if await context.actor.front_end.readers(Thread(thread.platform, thread.channel)) in ("guests", "outsiders"):
        raise Refusal(
            "Nothing has changed. Guests or another organisation can read this channel, so only the operator can "
            f"open a project here, by adding {thread.channel} to its channels."
        )


async def _checked(context: ActionContext, key: ChannelKey, text: str) -> str:
    settings = context.services.configured
    if key == "instructions":
        if len(text) > MAX_INSTRUCTIONS:
            raise Refusal(
                f"Instructions may have {MAX_INSTRUCTIONS:,} characters. Put more in the project's AGENTS.md."
            )
        return text
    if key == "tools_off":
        names, tools = text.replace(",", " ").split(), await known_tools(context)
        for name in names:
            if not any(is_named(tool, [name]) for tool in tools):
                close = get_close_matches(name[:100], [tool.name for tool in tools], 1)
                cure = f"Did you mean {close[0]}?" if close else "The tools command lists them."
                raise Refusal(f"There is no tool or server {brief(name)}. {cure}")
        return " ".join(names)
    listed = {"mode": list(MODES), "model": list(context.services.models.names()), "project": list(settings.projects)}[
        key
    ]
    if not (name := next((each for each in listed if each.lower() == text.lower()), "")):
        raise Refusal(f"There is no {key} {brief(text)}. Listed: {brief(', '.join(listed), 700) or 'none'}.")
    return name


def _listing(context: ActionContext) -> Message:
    id = context.thread.channel
    settings, chosen = context.services.settings.for_channel(id), context.team.state.channels.get(id, {})
    project = settings.project if settings.project in settings.projects else repository_name(settings.project)
    values = (project, settings.model, settings.approval_mode, settings.instructions, ", ".join(settings.tools_off))
    lines = []
    for key, value in zip(KEYS, values, strict=True):
        is_chosen = chosen.get(key) and not obstacle(context.services.configured, id, key, chosen[key])
        shown = brief(mask(value, context.secrets), 500) or "none"
        lines.append(line(Bold(key), f" {shown}", " (set from chat)" if is_chosen else ""))
    return Message(tuple(lines))
