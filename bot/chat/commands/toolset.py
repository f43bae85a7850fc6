"""`tools`: what the model may call here, and switches for it."""

from collections.abc import Sequence
from hashlib import sha256

from bot.agent.permissions import channel_grants, policy_for
from bot.agent.workbench import Workbench, is_named
from bot.chat.commands.choices import choose
from bot.chat.display import Bold, Message, Option, Picker, line
from bot.chat.office import Refusal, Visit
from bot.chat.views.text import brief, count
from tools.tool import Tool

PAGE = 25
MOST_PICKERS = 5


def _bench(visit: Visit) -> Workbench:
    """One of its own, only to look at: the session's may be in use, or on another machine."""
    return Workbench(visit.thread, visit.settings, visit.state, visit.services.toolbox)


def _pages(tools: Sequence[Tool]) -> dict[str, list[str]]:
    """The names in each picker, by a digest that tells whether a picker is still current."""
    sources = sorted({tool.source for tool in tools} - {"built-in"})[:PAGE]
    names = [tool.name for tool in tools]
    pages = [sources, *(names[start : start + PAGE] for start in range(0, len(names), PAGE))]
    return {sha256("\n".join(page).encode()).hexdigest()[:12]: page for page in pages if page}


def _off(visit: Visit) -> list[str]:
    return visit.state.choice("tools_off").splitlines()


def _is_on(name: str, tools: Sequence[Tool], off: Sequence[str]) -> bool:
    return any(not is_named(tool, off) for tool in tools if name in (tool.name, tool.source))


def server_names(visit: Visit) -> list[str]:
    return [f"{switch} {server.name}" for server in visit.services.toolbox.hub.servers() for switch in ("off", "on")]


async def tools(visit: Visit, argument: str) -> Message | None:
    await visit.services.toolbox.settled()
    bench, off = _bench(visit), _off(visit)
    every = bench.permitted(visit.settings)
    if argument:
        switch, _, name = argument.partition(" ")
        if switch.lower() not in ("on", "off") or not any(is_named(tool, [name.strip()]) for tool in every):
            raise Refusal("Write on or off, then a tool or a server that tools lists.")
        await _switch(visit, every, {name.strip(): switch.lower() == "on"})
        return None

    shared = channel_grants(visit.team.state, visit.thread.channel).values()
    policy = policy_for(visit.settings, visit.state, shared, bench.sandbox_problem)
    groups: dict[tuple[str, str], list[str]] = {}
    for tool in every:
        groups.setdefault((tool.source, "off" if is_named(tool, off) else policy.describe(tool)), []).append(tool.name)
    blocks = [line("⚠️ ", brief(problem, 300)) for problem in visit.services.toolbox.problems]
    for (source, treatment), names in groups.items():
        for start in range(0, len(names), PAGE):
            listing = ", ".join(name.removeprefix(f"{source}__") for name in names[start : start + PAGE])
            blocks.append(line(Bold(brief(source, 40)), f" · {treatment}: {listing}"))
    pickers = [
        Picker(
            "Tools that are on" if page[0] in {tool.name for tool in every} else "Servers that are on",
            visit.scene.action("tools", digest),
            tuple(Option(name, str(index), _is_on(name, every, off)) for index, name in enumerate(page)),
            multiple=True,
        )
        for digest, page in _pages(every).items()
    ]
    return Message((line(f"{count(len(every), 'tool')}:"), *blocks), pickers=tuple(pickers[:MOST_PICKERS]))


async def pick(visit: Visit, digest: str, picked: Sequence[str]) -> None:
    every, off = _bench(visit).permitted(visit.settings), _off(visit)
    if not (page := _pages(every).get(digest)):
        raise Refusal("The tools have changed since this list was made. Use tools again.")
    wanted = {name: str(index) in picked for index, name in enumerate(page)}
    if changes := {name: on for name, on in wanted.items() if on != _is_on(name, every, off)}:
        await _switch(visit, every, changes)


async def _switch(visit: Visit, every: Sequence[Tool], changes: dict[str, bool]) -> None:
    off = _off(visit)
    for name, on in changes.items():
        if not on:
            off.append(name)
            continue
        # Turning one tool of a server back on leaves the server's others off.
        lifted = [each for each in off if any(is_named(tool, [each]) and is_named(tool, [name]) for tool in every)]
        off = [each for each in off if each not in lifted]
        off += [tool.name for tool in every if is_named(tool, lifted) and not is_named(tool, [name])]
    news = ", ".join(f"{name} {'on' if on else 'off'}" for name, on in changes.items())
    await choose(visit, "tools_off", "\n".join(dict.fromkeys(off)), f"turned {news} for this thread.")
