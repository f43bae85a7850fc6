"""Checks the tool names in the settings against the tools that exist. A misspelt rule would guard nothing."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase

from threadhand.declarations import declarations
from threadhand.settings.schema import ChannelSettings, Settings
from threadhand_tools.aliases import BUILT_IN_ARGUMENTS
from threadhand_tools.mcp.registry import McpRegistry
from threadhand_tools.silence import STAY_SILENT
from threadhand_tools.tool import Tool

_FEATURE_TOOLS = [name for each in declarations().values() for name in each.tools]
BUILT_IN_TOOLS = frozenset({*BUILT_IN_ARGUMENTS, "find_tools", STAY_SILENT, *_FEATURE_TOOLS})


def unknown_tool_names(settings: Settings, operator_tools: Iterable[Tool], mcp: McpRegistry) -> list[str]:
    """One sentence for each rule, and each entry of `tools`, that matches no tool.

    A server that has not listed its tools yet may turn out to have any, so names under its prefix pass.
    """
    tool_names = {*BUILT_IN_TOOLS, *(tool.name for tool in operator_tools), *mcp.tool_names()}
    tools = {name.lower() for name in tool_names}
    sources = {"built-in", "operator", *(server.name.lower() for server in mcp.servers())}
    unlisted = [prefix.lower() for prefix in mcp.unlisted_prefixes()]

    problems = []
    for place, written in _names_in(settings):
        wanted = written.lower()
        if wanted in sources or any(fnmatchcase(name, wanted) for name in tools):
            continue
        if any(_could_start_with(wanted, prefix) for prefix in unlisted):
            continue
        close = get_close_matches(wanted, sorted(tools | sources), 1)
        cure = f"Did you mean {close[0]}?" if close else "`threadhand tools` lists the tools."
        problems.append(f'{place} names "{written}", which matches no tool, so it has no effect. {cure}')
    return problems


def replaced_built_ins(operator_tools: Iterable[Tool]) -> list[str]:
    """The names under which an operator's own tool is offered in place of a built-in one."""
    return sorted(tool.name for tool in operator_tools if tool.name in BUILT_IN_TOOLS)


def _could_start_with(glob: str, prefix: str) -> bool:
    before_star, star, _ = glob.partition("*")
    return glob.startswith(prefix) or (bool(star) and prefix.startswith(before_star))


def _names_in(settings: Settings) -> Iterator[tuple[str, str]]:
    """Each tool name or glob, with the setting that holds it."""
    yield from _names_in_table("", settings)
    for channel, own in settings.channels.items():
        yield from _names_in_table(f"channels.{channel}.", own)


def _names_in_table(table: str, own: Settings | ChannelSettings) -> Iterator[tuple[str, str]]:
    for number, rule in enumerate(own.rules, 1):
        if rule.tool:
            yield f"{table}rules[{number}]", rule.tool
    for name in own.tools or ():
        yield f"{table}tools", name
    for name in own.tools_off:
        yield f"{table}tools_off", name
