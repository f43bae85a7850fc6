"""`threadhand tools` and `threadhand mcp login`."""

import json
import math
from contextlib import aclosing

from threadhand.agent.environment.shared_tools import SharedTools
from threadhand.app import App
from threadhand.cli.output import complain, say, table, typed_lines
from threadhand.errors import Problem
from threadhand.policy.permissions import policy_for
from threadhand.policy.tool_names import unknown_tool_names
from threadhand.session.log import Thread
from threadhand.settings.loading import load_settings
from threadhand.store.store import open_store
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import ToolError


async def wait_for_servers(shared_tools: SharedTools) -> None:
    """Needs no time limit of its own, since each server gives up after its `startup_timeout`."""
    await shared_tools.mcp.settled(math.inf)


async def list_tools(*, as_json: bool) -> None:
    settings = load_settings()
    # The tools are those of a new chat thread. That thread exists only in memory, and nothing is made on disk for it.
    store = await open_store(settings.home, "memory")
    try:
        async with aclosing(App(settings, store, {})) as app:
            shared_tools = app.services.shared_tools
            await shared_tools.start(patience=0)
            await wait_for_servers(shared_tools)
            session = await app.services.session(Thread("chat", ""), lambda progress: None)
            sandbox_problem = session.environment.sandbox_problem
            tools = session.environment.permitted(settings, session.feature_tools())
            problems = [
                *shared_tools.problems,
                *unknown_tool_names(settings, shared_tools.operator_tools, shared_tools.mcp),
            ]
            secrets = shared_tools.secrets
    finally:
        await store.close()
    if sandbox_problem:
        problems.append(sandbox_problem)
    policy = policy_for(settings, session.state, (), sandbox_problem)
    if as_json:
        described = [
            {"name": tool.name, "source": tool.source, "risk": tool.risk, "policy": policy.describe(tool)}
            | {"description": tool.description, "parameters": tool.parameters}
            for tool in tools
        ]
        say(mask(json.dumps(described, indent=2), secrets))
    else:
        table([("Tool", "Source", "Policy"), *((tool.name, tool.source, policy.describe(tool)) for tool in tools)])
    complain(*(mask(problem, secrets) for problem in problems))


async def log_in(server: str) -> None:
    from threadhand_tools.mcp.login import login

    settings = load_settings()
    try:
        await login(settings.home, settings.environ, server, say, typed_lines=typed_lines())
    except ToolError as error:
        raise Problem(str(error)) from None
    say(f"Logged in to {server}. If the bot is running, send it `reload`.")
