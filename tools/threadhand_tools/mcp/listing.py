"""A server's tools, as they are offered to the model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from threadhand_tools.mcp.names import legal_names
from threadhand_tools.tool import Json


@dataclass(frozen=True)
class Listed:
    name: str
    description: str
    parameters: Json
    own_name: str
    """With `own_schema`, what the server gave. The fields above are what the model is shown."""
    own_schema: Json
    claims_read_only: bool


def describe(server: str, tools: Mapping[str, tuple[str, Json, Json]]) -> tuple[Listed, ...]:
    """`tools` holds each tool's description, schema and annotations.

    The result is sorted, because a server's order may vary, and a changed order would break the prompt cache.
    """
    from threadhand_tools.mcp.schemas import offered

    names = legal_names(server, tools)
    return tuple(
        Listed(names[name], *offered(description or name, schema), name, schema, hints.get("readOnlyHint") is True)
        for name, (description, schema, hints) in sorted(tools.items())
    )


def difference(before: Iterable[Listed], after: Iterable[Listed]) -> str:
    """Such as `Added: a. Removed: b.` Empty if nothing changed."""
    old, new = ({tool.name: tool for tool in tools} for tools in (before, after))
    groups = {
        "Added": new.keys() - old.keys(),
        "Removed": old.keys() - new.keys(),
        "Changed": {name for name in old.keys() & new.keys() if old[name] != new[name]},
    }
    return " ".join(f"{label}: {', '.join(sorted(names))}." for label, names in groups.items() if names)
