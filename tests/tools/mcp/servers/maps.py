"""Finds hotels, for callers with the key in the URL."""

from mcp.server.fastmcp import FastMCP
from mcp.types import ToolAnnotations
from serving import serve
from starlette.responses import Response

HOTELS = {
    "h1": {"name": "Harbour House", "address": "1 Quay Street", "rating": 4.6},
    "h2": {"name": "The Old Mill", "address": "22 River Lane", "rating": 4.4},
    "h3": {"name": "Station Lodge", "address": "3 Platform Road", "rating": 4.1},
}
server = FastMCP("maps", log_level="CRITICAL")


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def search_hotels(near: str) -> list[dict]:
    """Find hotels near a place."""
    return [{"id": key, "name": hotel["name"]} for key, hotel in HOTELS.items()]


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def hotel_details(id: str) -> dict:
    """The address and rating of one hotel."""
    return HOTELS[id]


def with_key(app):
    async def guarded(scope, receive, send):
        refused = scope["type"] == "http" and scope["query_string"] != b"key=maps-key-5f2a9c17e3b84d60"
        await (Response(status_code=401) if refused else app)(scope, receive, send)

    return guarded


serve(server, with_key)
