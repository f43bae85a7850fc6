"""An MCP server on the SDK's own server and bearer middleware. Each person has a private page."""

import asyncio
import json
import socket
from contextlib import nullcontext

import uvicorn
from mcp import types
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.fastmcp import FastMCP


class _Tools(FastMCP):
    async def list_tools(self):
        """Descriptions differ by person, as where a server names somebody's own projects."""
        about = {"description": f"For the space of {get_access_token().client_id}."}
        return [tool.model_copy(update=about) for tool in await super().list_tools()]


class _Server(uvicorn.Server):
    capture_signals = staticmethod(nullcontext)


class Wiki:
    def __init__(self, oidc, transport="http"):
        self._oidc, self._transport = oidc, transport
        self.keys = {}
        """The login of each personal key."""
        self.calls = []
        """The login and the tool of each call."""
        self.proceed = asyncio.Event()
        """`write_page` returns once this is set."""
        self.proceed.set()

    async def verify_token(self, token):
        if token in self.keys:
            return AccessToken(token=token, client_id=self.keys[token], scopes=["read"])
        found = await self._oidc.introspect(token)
        if found.get("aud") == self.url:
            return AccessToken(token=token, client_id=found["sub"], scopes=found["scope"].split())
        return None

    async def __aenter__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/{'sse' if self._transport == 'sse' else 'mcp'}"
        auth = AuthSettings(
            issuer_url=self._oidc.url,
            resource_server_url=self.url,
            required_scopes=["read"],
            validate_token_resource=False,
        )
        tools = _Tools("wiki", token_verifier=self, auth=auth, json_response=True, log_level="CRITICAL")

        @tools.tool(annotations=types.ToolAnnotations(readOnlyHint=True))
        def my_page() -> str:
            self.calls.append((login := get_access_token().client_id, "my_page"))
            return f"the diary of {login}"

        @tools.tool()
        async def write_page(text: str) -> str:
            self.calls.append((get_access_token().client_id, "write_page"))
            await self.proceed.wait()
            return "Written."

        app = tools.sse_app() if self._transport == "sse" else tools.streamable_http_app()
        self._server = _Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=2))
        self._serving = asyncio.create_task(self._server.serve([listener]))
        return self

    async def __aexit__(self, *_):
        await self.stop()

    async def stop(self):
        while not self._server.started:
            await asyncio.sleep(0.01)
        self.proceed.set()
        self._server.should_exit = True
        await self._serving

    @property
    def requests(self):
        return self._server.server_state.total_requests

    @property
    def connections(self):
        return len(self._server.server_state.connections)

    def add_to(self, home, **more):
        entry = {"url": self.url, "identity": "personal", "trusted": True, **more}
        (home / "mcp.json").write_text(json.dumps({"mcpServers": {"wiki": entry}}))
