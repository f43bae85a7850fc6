"""Authorization servers that are stricter than the SDK's own, each in a way that a real one is."""

import json
from contextlib import asynccontextmanager
from urllib.parse import urlencode

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.tools.mcp.conformance_client import log_in
from threadhand_tools.tool import ToolError

TOKEN = "gho_first-half-and-second-half"
CLIENT = {"client_id": "ours", "client_secret": "the-secret-of-the-client"}


class Provider:
    """An MCP server with its authorization server, which answers in form encoding unless it is asked for JSON."""

    def __init__(self, *, names_issuer=True, answer=None, **metadata):
        self.names_issuer, self.answer, self.metadata = names_issuer, answer, metadata
        self.registered_scopes, self.is_offline, self.grants = None, False, []

    async def describe(self, request):
        origin = str(request.url.origin())
        if "protected-resource" in request.path:
            resource = {"resource": f"{origin}/mcp", "authorization_servers": [origin], "scopes_supported": ["read"]}
            return web.json_response(resource)
        endpoints = {f"{name}_endpoint": f"{origin}/{name}" for name in ("authorization", "token", "registration")}
        return web.json_response({"issuer": origin, **endpoints, **self.metadata})

    async def register(self, request):
        client = await request.json()
        if client.get("application_type") != "native":
            return web.json_response({"error": "invalid_redirect_uri"}, status=400)
        self.registered_scopes = set(client["scope"].split())
        return web.json_response(client | CLIENT, status=201)

    async def authorize(self, request):
        query = request.query
        scopes, answer = set(query["scope"].split()), {"code": "c", "state": query["state"]}
        if not scopes <= (self.registered_scopes or scopes) & {"read", *self.metadata.get("scopes_supported", ())}:
            answer = {"error": "invalid_scope", "state": query["state"]}
        self.is_offline = "offline_access" in scopes and query.get("prompt") == "consent"
        if self.names_issuer:
            answer["iss"] = str(request.url.origin())
        raise web.HTTPFound(f"{query['redirect_uri']}?{urlencode(answer)}")

    async def token(self, request):
        form = await request.post()
        method = "client_secret_post" if "client_secret" in form else "none"
        method = "client_secret_basic" if "Authorization" in request.headers else method
        if method not in self.metadata.get("token_endpoint_auth_methods_supported", ["client_secret_basic"]):
            return web.json_response({"error": "invalid_client"}, status=401)
        self.grants.append(form["grant_type"])
        token = {"access_token": TOKEN, "token_type": "bearer", **({"refresh_token": "r"} if self.is_offline else {})}
        if self.answer:
            return web.Response(text=self.answer)
        if request.headers.get("Accept") != "application/json":
            return web.Response(text=urlencode(token), content_type="application/x-www-form-urlencoded")
        return web.json_response(token)

    async def mcp(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return web.Response(status=401)
        message = await request.json()
        if "id" not in message:
            return web.Response(status=202)
        info = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "crm", "version": "1"}}
        result = info if message["method"] == "initialize" else {"tools": []}
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})


@asynccontextmanager
async def serving(rig, provider, **oauth):
    app = web.Application()
    app.router.add_get("/.well-known/{rest:.*}", provider.describe)
    app.router.add_get("/authorization", provider.authorize)
    for path, handler in {"/registration": provider.register, "/token": provider.token, "/mcp": provider.mcp}.items():
        app.router.add_post(path, handler)
    async with TestServer(app) as server:
        entry = {"url": str(server.make_url("/mcp")), "oauth": oauth}
        rig.write(crm=entry)
        yield entry


@pytest.mark.parametrize("oauth", [{}, CLIENT], ids=["registers", "registered"])
@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
async def test_a_login_gets_a_token_that_it_can_refresh(rig, oauth, method):
    provider = Provider(
        scopes_supported=["read", "offline_access"],
        token_endpoint_auth_methods_supported=[method],
        authorization_response_iss_parameter_supported=True,
    )
    async with serving(rig, provider, **oauth) as entry:
        await log_in(rig.home, "crm")
        (file,) = (rig.home / "mcp-tokens").iterdir()
        file.write_text(json.dumps(json.loads(file.read_text()) | {"access_token": "expired", "expires_at": 1}))
        await rig.start(crm=entry)
        assert (rig.status("crm").state, provider.grants) == ("ready", ["authorization_code", "refresh_token"])
        await rig.close()


async def test_neither_offline_access_nor_an_issuer_is_demanded_of_a_server_that_offers_neither(rig):
    async with serving(rig, Provider(names_issuer=False)):
        await log_in(rig.home, "crm")
    assert TOKEN in next((rig.home / "mcp-tokens").iterdir()).read_text()


@pytest.mark.parametrize(
    ("quirks", "cause"),
    [
        ({"names_issuer": False, "authorization_response_iss_parameter_supported": True}, "does not name its issuer"),
        ({"answer": '{"error": "bad_verification_code"}'}, "It gave no token (bad_verification_code)"),
        ({"answer": f"access_token={TOKEN}"}, "did not answer with a bearer token in JSON"),
    ],
)
async def test_a_failed_login_names_the_cause_and_shows_no_part_of_a_token(rig, quirks, cause):
    async with serving(rig, Provider(**quirks)):
        with pytest.raises(ExceptionGroup) as raised:
            await log_in(rig.home, "crm")
    (error,) = raised.value.exceptions
    assert isinstance(error, ToolError)
    assert cause in str(error)
    assert "half" not in str(error)
    assert not (rig.home / "mcp-tokens").exists()
