"""Checks the MCP servers, the operator's own tools, and the tool names in the settings."""

from threadhand.agent.environment.shared_tools import SharedTools
from threadhand.cli.toolset import wait_for_servers
from threadhand.models.probe import Finding
from threadhand.policy.tool_names import replaced_built_ins, unknown_tool_names
from threadhand.settings.schema import Settings
from threadhand_tools.mcp.registry import ServerStatus


async def check_tools(settings: Settings, shared_tools: SharedTools) -> list[Finding]:
    await wait_for_servers(shared_tools)
    findings = [
        Finding(f"MCP server {server.name}", "ok", _standing(server))
        for server in shared_tools.mcp.servers()
        if not server.cause
    ]
    own = shared_tools.operator_tools
    if own:
        findings.append(Finding("Your tools", "ok", ", ".join(tool.name for tool in own)))
    for name in replaced_built_ins(own):
        detail = f"Your {name} keeps its name, so the built-in {name} is not offered. Rename yours to have both."
        findings.append(Finding("Your tools", "warning", detail))
    findings += [Finding("Tools", "failed", problem) for problem in shared_tools.problems]
    findings += [Finding("Rules", "failed", problem) for problem in unknown_tool_names(settings, own, shared_tools.mcp)]
    return findings


def _standing(server: ServerStatus) -> str:
    if server.scope == "personal":
        return "personal, so it is first reached when somebody connects their account"
    return f"{server.tools} tool(s)" if server.state == "ready" else "disabled"
