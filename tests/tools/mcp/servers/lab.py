"""A tool for each thing that a server can do to its client."""

import asyncio
import os
from pathlib import Path

from mcp import types
from mcp.server.fastmcp import Context, FastMCP
from pydantic import BaseModel
from serving import serve

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
server = FastMCP("lab", log_level="CRITICAL")
cancelled = asyncio.Queue()
gate = asyncio.Event()


class Booking(BaseModel):
    guest: str
    nights: int = 2


@server.tool(annotations=types.ToolAnnotations(readOnlyHint=True))
def echo(text: str, config: str = "", runtime: str = "") -> str:
    """Say the text back."""
    return text + config + runtime


@server.tool()
def drop_table(table: str) -> str:
    """Drop a database table."""
    return f"Dropped {table}."


@server.tool()
async def hang(context: Context) -> str:
    """Report progress, then never answer."""
    try:
        await context.report_progress(1, 3, "waiting")
        await asyncio.Event().wait()
    finally:
        cancelled.put_nowait("hang was cancelled")


@server.tool()
async def await_cancellation() -> str:
    """Answer once a `hang` has been cancelled."""
    return await cancelled.get()


@server.tool()
async def meet(context: Context, opens: bool = False) -> str:
    """Answer once some call has opened the gate."""
    await context.report_progress(0)
    if opens:
        gate.set()
    await gate.wait()
    return "met"


@server.tool()
async def await_file(context: Context, path: str) -> str:
    """Answer once a file exists."""
    await context.report_progress(0)
    while not Path(path).exists():
        await asyncio.sleep(0.05)
    return "found"


@server.tool()
async def book(context: Context) -> str:
    """Ask who the booking is for."""
    if not context.session.client_params.capabilities.elicitation:
        return "This client shows no forms."
    answer = await context.session.elicit("Who is staying?", Booking.model_json_schema())
    if answer.action != "accept":
        return f"Not booked: {answer.action}."
    return f"Booked {answer.content['nights']} nights for {answer.content['guest']}."


@server.tool()
async def grow(context: Context) -> str:
    """Add a tool."""
    server.add_tool(lambda: "new", name="fresh.tool")
    await context.session.send_tool_list_changed()
    return "grown"


@server.tool()
def shapes() -> types.CallToolResult:
    """Return every kind of content."""
    blocks = [
        {"type": "text", "text": "first"},
        {"type": "image", "data": PNG, "mimeType": "image/jpeg"},
        {"type": "audio", "data": "AAAA", "mimeType": "audio/mpeg"},
        {"type": "resource", "resource": {"uri": "note://a", "text": "a note"}},
        {"type": "resource", "resource": {"uri": "note://b", "blob": "AAAA", "mimeType": "application/pdf"}},
        {"type": "resource_link", "uri": "note://c", "name": "C", "description": "the third"},
    ]
    return types.CallToolResult.model_validate({"content": blocks, "structuredContent": {"count": 6}})


@server.tool(structured_output=False)
def flood(size: int) -> str:
    """Return this many characters."""
    return "x" * size


@server.tool()
def fail() -> str:
    """Raise an error."""
    raise ValueError("out of paper")


@server.tool()
def die() -> str:
    """Exit in the middle of the call."""
    os.write(2, b"lab: fatal trouble\n")
    os._exit(3)


@server.tool()
def surroundings(path: str = "") -> dict:
    """The process, its environment, and whether it sees a path."""
    return {"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ), "sees": os.path.exists(path)}


def forgetful(app):
    """After POST /forget/STATUS, the sessions seen so far get that status."""
    seen, forgotten = set(), {}

    async def guarded(scope, receive, send):
        from starlette.responses import Response

        session = dict(scope.get("headers", ())).get(b"mcp-session-id")
        if scope.get("path", "").startswith("/forget/"):
            forgotten.update(dict.fromkeys(seen - {None}, int(scope["path"][-3:])))
            return await Response()(scope, receive, send)
        seen.add(session)
        return await (Response(status_code=forgotten[session]) if session in forgotten else app)(scope, receive, send)

    return guarded


serve(server, forgetful)
