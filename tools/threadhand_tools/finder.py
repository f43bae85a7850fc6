"""`find_tools`: lets the model search for tools instead of reading every schema on every round."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from threadhand_tools.tool import CallContext, Output, Plan, Preview, Risk, Tool, ToolError

MAX_FOUND = 8
PARAMETERS = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "A few words on what to do, or exact tool names."}},
    "required": ["query"],
}


def finder_tool(tools: Sequence[Tool]) -> Tool:
    sources = ", ".join(sorted({tool.source for tool in tools}))

    async def plan(arguments: Mapping[str, Any], context: CallContext) -> Plan:
        query = arguments.get("query")
        if not isinstance(query, str) or not query.strip():
            raise ToolError("Give `query`: a few words on what the tool should do.")

        async def run() -> Output:
            best = _search(tools, query)
            if not best:
                return Output(f"No further tool matches. Try other words, or the name of a source: {sources}.")
            lines = [f"- {tool.name}: {' '.join(tool.description.split())[:160]}" for tool in best[:MAX_FOUND]]
            if others := best[MAX_FOUND : MAX_FOUND + 50]:
                lines.append(f"Also matching, to load by name: {', '.join(tool.name for tool in others)}")
            return Output(
                "\n".join(["Loaded, and ready to call:", *lines]), loads=tuple(t.name for t in best[:MAX_FOUND])
            )

        return Plan(Preview(query), run)

    description = f"Search for more tools and load the best matches, which you can then call. Sources: {sources}."
    return Tool("find_tools", description, PARAMETERS, Risk.READS, plan, local=False)


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", spaced.casefold())}


def _search(tools: Sequence[Tool], query: str) -> list[Tool]:
    """Best first. A rare word counts for more than a common one, and a word of the name counts threefold."""
    mentioned = set(re.findall(r"[\w-]+", query))
    if named := [tool for tool in tools if tool.name in mentioned]:
        return named
    wanted = _words(query)
    matches = [(tool, wanted & _words(f"{tool.name} {tool.source} {tool.description}")) for tool in tools]
    uses = Counter(word for _, words in matches for word in words)

    def score(match: tuple[Tool, set[str]]) -> float:
        in_name = _words(match[0].name)
        return math.fsum(math.log(1 + len(tools) / uses[word]) * (3 if word in in_name else 1) for word in match[1])

    return [tool for tool, words in sorted(matches, key=score, reverse=True) if words]
