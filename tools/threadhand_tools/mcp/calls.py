"""One call of an MCP tool, on any kind of server: its risk, its checked arguments and preview, and its output."""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Mapping
from dataclasses import replace
from typing import Any

from threadhand_tools.arguments import check_characters
from threadhand_tools.mcp.config import ServerEntry
from threadhand_tools.mcp.listing import Listed
from threadhand_tools.mcp.results import hide, to_output
from threadhand_tools.tool import CallContext, Json, Output, Preview, Risk, ToolError


def risk_of(entry: ServerEntry, tool: Listed) -> Risk:
    return Risk.READS if entry.trusted and tool.claims_read_only else Risk.ACTS


async def prepare(entry: ServerEntry, tool: Listed, given: Mapping[str, Any]) -> tuple[Json, Preview]:
    from threadhand_tools.mcp.schemas import check_arguments

    try:
        # The SDK cannot encode a lone surrogate, and its failure would end the connection for every thread.
        check_characters(given)
    except ValueError as error:
        raise ToolError(f"Invalid arguments: {error}.") from None
    body = json.dumps(dict(given), indent=2, ensure_ascii=False)
    arguments = json.loads(body)
    await asyncio.to_thread(check_arguments, tool.own_schema, arguments)
    line = json.dumps(arguments, ensure_ascii=False)[1:-1]
    # The fingerprint keeps an approval from applying to a different server that a reload gave the same name.
    target = repr((entry.command, entry.args, entry.env, entry.url, entry.headers))
    return arguments, Preview(line, body, "json", fingerprint=hashlib.sha256(target.encode()).hexdigest()[:16])


async def output_of(call: Awaitable[Json], tool: Listed, context: CallContext, secrets: set[str]) -> Output:
    try:
        result = await call
    except ToolError as error:
        output = Output(str(error), failed=True)
    else:
        output = await asyncio.to_thread(to_output, result, tool.name, context.limits.upload_bytes)
    return replace(output, text=hide(output.text, secrets)) if output.failed else output


def not_made_after_reload(entry: ServerEntry) -> Output:
    return Output(f"The MCP server {entry.name} was changed or removed. The call was not made.", failed=True)
