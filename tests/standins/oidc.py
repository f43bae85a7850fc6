"""The real oidc-provider, a person's browser for it, and an MCP server of private notes that takes its tokens.

async with OidcProvider() as oidc, NotesServer(oidc) as notes:
    (home / "mcp.json").write_text(json.dumps({"mcpServers": {"notes": notes.entry()}}))
    address = await oidc.consent(link, "dana")  # Where the browser ends.
"""

import asyncio
import json
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

import httpx
import pytest
from aiohttp import web
from bs4 import BeautifulSoup

from tests.tools.mcp.servers import NODE, NODE_TOOLS
from threadhand_tools.network.http_server import http_server


class OidcProvider:
    """Refresh tokens rotate, and one that is used twice ends its whole grant. Any name can log in."""

    def __init__(self, *, seconds=3600, refuse_redirects=False):
        self._options = json.dumps({"seconds": seconds, "refuse_redirects": refuse_redirects})
        self.events = []
        """`registration`, and the type of each grant that succeeded."""

    async def __aenter__(self):
        if not (NODE_TOOLS / "oidc/installed").exists():
            pytest.skip("needs oidc-provider: run .ci/node-tools")
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        script = Path(__file__).with_suffix(".mjs")
        self._node = await asyncio.create_subprocess_exec(NODE, script, self._options, cwd=NODE_TOOLS / "oidc", **pipes)
        self.url = (await self._node.stdout.readline()).decode().strip()
        assert self.url, "oidc-provider did not start"
        self._reading = asyncio.create_task(self._read_events())
        self._client = httpx.AsyncClient(base_url=self.url, verify=False, timeout=60)
        return self

    async def __aexit__(self, *_):
        await self._client.aclose()
        await self.stop()

    async def stop(self):
        self._node.stdin.close()
        await self._node.wait()
        await self._reading

    async def _read_events(self):
        async for line in self._node.stdout:
            self.events.append(line.decode().strip())

    async def introspect(self, token):
        answer = await self._client.post("/token/introspection", data={"token": token}, auth=("notes", "notes-secret"))
        return answer.json()

    async def consent(self, link, name, *, user_code="", refuse=False):
        """Opens the link in a new browser, logs in and agrees. Returns the address that it is sent on to, if any."""
        async with httpx.AsyncClient(verify=False, timeout=60) as browser:
            page = await browser.get(link)
            while True:
                if page.next_request:
                    if not (address := str(page.next_request.url)).startswith(f"{self.url}/"):
                        return address
                    page = await browser.get(address)
                    continue
                assert page.status_code == 200, page.text
                if not (form := BeautifulSoup(page.text, "lxml").form):
                    return ""
                if refuse and "/interaction/" in page.url.path:
                    page = await browser.get(f"{page.url}/abort")
                    continue
                typed = {"login": name, "password": "any", "user_code": user_code}
                names = {each["name"]: each.get("value") for each in form("input")}
                fields = {key: value or typed[key] for key, value in names.items()}
                page = await browser.post(page.url.join(form["action"]), data=fields)
                assert 'class="red"' not in page.text, page.text


_TOOLS = [
    {"name": "my_notes", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    {"name": "add_note", "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}}},
]


class NotesServer:
    """Every request needs a token for this server, or one of `keys`. `add_note` also needs the scope `write`."""

    def __init__(self, oidc):
        self._oidc, self._stack = oidc, AsyncExitStack()
        self.issuer = oidc.url
        self.notes = defaultdict(list)
        """By login."""
        self.keys = {}
        """The login of each personal key."""
        self.refused = set()
        """Tokens that get a 401 whatever the provider says."""
        self.before_refusal = lambda: asyncio.sleep(0)
        """Awaited before each 401."""
        self.calls = []
        """The login, the tool and the token of each call."""

    async def __aenter__(self):
        routes = [web.route("*", "/mcp", self._mcp), web.get("/resource", self._describe)]
        self._origin = f"http://127.0.0.1:{await self._stack.enter_async_context(http_server(routes, '127.0.0.1', 0))}"
        self.url = f"{self._origin}/mcp"
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    def entry(self, **more):
        return {"url": self.url, "identity": "personal", **more}

    async def _describe(self, request):
        return web.json_response({"resource": self.url, "authorization_servers": [self.issuer]})

    def _challenge(self, status, fields):
        challenge = f'Bearer {fields}, resource_metadata="{self._origin}/resource"'
        return web.Response(status=status, headers={"WWW-Authenticate": challenge})

    async def _mcp(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token in self.keys:
            found = {"sub": self.keys[token], "aud": self.url, "scope": "read write"}
        else:
            found = await self._oidc.introspect(token) if token else {}
        if found.get("aud") != self.url or token in self.refused:
            await self.before_refusal()
            return self._challenge(401, 'error="invalid_token", scope="read"')
        if request.method != "POST":
            return web.Response(status=405)
        message, login = await request.json(), found["sub"]
        match message:
            case {"method": "initialize", "params": {"protocolVersion": version}}:
                about = {"name": "notes", "version": "1"}
                result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}
            case {"method": "tools/list"}:
                result = {"tools": _TOOLS}
            case {"method": "tools/call", "params": {"name": name} as call}:
                if name == "add_note":
                    if "write" not in found["scope"].split():
                        return self._challenge(403, 'error="insufficient_scope", scope="write"')
                    self.notes[login].append(call["arguments"]["text"])
                self.calls.append((login, name, token))
                result = {"content": [{"type": "text", "text": f"Notes of {login}: {'; '.join(self.notes[login])}"}]}
            case {"id": _}:
                result = {}
            case _:
                return web.Response(status=202)
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})
