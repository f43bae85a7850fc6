"""Runs a FastMCP server as its arguments say: none for stdio, or a transport and a listening descriptor."""

import socket
import sys
import warnings

import uvicorn


def serve(server, wrap=lambda app: app):
    if len(sys.argv) < 3:
        return server.run()

    async def over_websocket(scope, receive, send):
        from mcp.server.websocket import websocket_server

        if scope["type"] == "websocket":
            core = server._mcp_server
            async with websocket_server(scope, receive, send) as streams:
                await core.run(*streams, core.create_initialization_options())

    warnings.simplefilter("ignore", DeprecationWarning)
    app = {"http": server.streamable_http_app, "sse": server.sse_app, "websocket": lambda: over_websocket}[sys.argv[1]]
    runner = uvicorn.Server(uvicorn.Config(wrap(app()), log_level="critical"))
    return runner.run([socket.socket(fileno=int(sys.argv[2]))])
