"""`tools`: what the model may call here, and switches for it."""

from collections.abc import Sequence
from hashlib import sha256

from threadhand.agent.environment.environment import Environment, is_named
from threadhand.agent.session import Session
from threadhand.conversations.commands.choices import choose
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.views.blocks import Bold, Message, Option, Picker, line
from threadhand.views.text import brief, count
from threadhand_tools.tool import Tool

PAGE = 25
MAX_PICKERS = 5


def _session(context: ActionContext) -> Session:
    """A session only to look at, with an environment of its own: the real one may be in use, or on another machine."""
    environment = Environment(context.thread, context.settings, context.state, context.services.shared_tools)
    return Session(context.thread, context.journal, context.services, environment, lambda progress: None)


def _permitted(session: Session) -> list[Tool]:
    return session.environment.permitted(session.settings, session.feature_tools())


async def known_tools(context: ActionContext) -> list[Tool]:
    """What the operator offers in this channel, whatever has been turned off from chat."""
    await context.services.shared_tools.settled()
    await context.enter()
    session = _session(context)
    settings = context.services.configured.for_channel(context.thread.channel).model_copy(update={"tools_off": ()})
    return session.environment.permitted(settings, session.feature_tools())


def _pages(tools: Sequence[Tool]) -> dict[str, list[str]]:
    """The names in each picker, by a digest that tells whether a picker is still current."""
    sources = sorted({tool.source for tool in tools} - {"built-in"})[:PAGE]
    names = [tool.name for tool in tools]
    pages = [sources, *(names[start : start + PAGE] for start in range(0, len(names), PAGE))]
    return {sha256("\n".join(page).encode()).hexdigest()[:12]: page for page in pages if page}


def _off(context: ActionContext) -> list[str]:
    return context.state.choice("tools_off").splitlines()


def _is_on(name: str, tools: Sequence[Tool], off: Sequence[str]) -> bool:
    return any(not is_named(tool, off) for tool in tools if name in (tool.name, tool.source))


def server_names(context: ActionContext) -> list[str]:
    return [
        f"{switch} {server.name}" for server in context.services.shared_tools.mcp.servers() for switch in ("off", "on")
    ]


async def tools(context: ActionContext, argument: str) -> Message | None:
    await context.services.shared_tools.settled()
    session, off = _session(context), _off(context)
    every = _permitted(session)
    if argument:
        switch, _, name = argument.partition(" ")
        if switch.lower() not in ("on", "off") or not any(is_named(tool, [name.strip()]) for tool in every):
            raise Refusal("Write on or off, then a tool or a server that tools lists.")
        await _switch(context, every, {name.strip(): switch.lower() == "on"})
        return None

    policy = session.policy()
    groups: dict[tuple[str, str], list[str]] = {}
    for tool in every:
        groups.setdefault((tool.source, "off" if is_named(tool, off) else policy.describe(tool)), []).append(tool.name)
    blocks = [line("⚠️ ", brief(problem, 300)) for problem in context.services.shared_tools.problems]
    for (source, treatment), names in groups.items():
        for start in range(0, len(names), PAGE):
            listing = ", ".join(name.removeprefix(f"{source}__") for name in names[start : start + PAGE])
            blocks.append(line(Bold(brief(source, 40)), f" · {treatment}: {listing}"))
    pickers = [
        Picker(
            "Tools that are on" if page[0] in {tool.name for tool in every} else "Servers that are on",
            context.view_context.action("tools", digest),
            tuple(Option(name, str(index), _is_on(name, every, off)) for index, name in enumerate(page)),
            multiple=True,
        )
        for digest, page in _pages(every).items()
    ]
    return Message((line(f"{count(len(every), 'tool')}:"), *blocks), pickers=tuple(pickers[:MAX_PICKERS]))


async def pick(context: ActionContext, digest: str, picked: Sequence[str]) -> None:
    every, off = _permitted(_session(context)), _off(context)
    if not (page := _pages(every).get(digest)):
        raise Refusal("The tools have changed since this list was made. Use tools again.")
    wanted = {name: str(index) in picked for index, name in enumerate(page)}
    if changes := {name: on for name, on in wanted.items() if on != _is_on(name, every, off)}:
        await _switch(context, every, changes)


async def _switch(context: ActionContext, every: Sequence[Tool], changes: dict[str, bool]) -> None:
    off = _off(context)
    for name, on in changes.items():
        if not on:
            off.append(name)
            continue
        # Turning one tool of a server back on leaves the server's others off.
        lifted = [each for each in off if any(is_named(tool, [each]) and is_named(tool, [name]) for tool in every)]
        off = [each for each in off if each not in lifted]
        off += [tool.name for tool in every if is_named(tool, lifted) and not is_named(tool, [name])]
    news = ", ".join(f"{name} {'on' if on else 'off'}" for name, on in changes.items())
    await choose(context, "tools_off", "\n".join(dict.fromkeys(off)), f"turned {news} for this thread.")
