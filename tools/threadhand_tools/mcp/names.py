"""Names for MCP tools that every model service accepts. Each holds `__`, which no built-in tool's name does."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection

MAX_NAME = 64


def server_prefix(server: str) -> str:
    """The prefix never holds `__` or ends in `_`, so tools of two servers cannot get the same name."""
    prefix = re.sub(r"[^A-Za-z0-9-]+", "_", server)[:32].strip("_-")
    return f"mcp_{prefix}" if prefix[:1].isdigit() else prefix


def legal_names(server: str, tools: Collection[str]) -> dict[str, str]:
    """By each tool's own name, the name that the model sees. One that is too long or not unique ends in a hash."""
    prefix = server_prefix(server) + "__"
    names = {tool: prefix + re.sub(r"[^A-Za-z0-9_-]", "_", tool) for tool in tools}
    uses = Counter(names.values())
    for tool, name in names.items():
        if len(name) > MAX_NAME or (uses[name] > 1 and name != prefix + tool):
            names[tool] = f"{name[: MAX_NAME - 9]}_{hashlib.sha256(tool.encode()).hexdigest()[:8]}"
    return names
