"""A server behind OAuth, on the SDK's own authorization server. Everyone who asks is let in."""

import secrets
import socket
import sys
import time

from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.fastmcp import FastMCP
from mcp.shared.auth import OAuthToken
from serving import serve

known = {}


class Provider:
    async def get_client(self, client_id):
        return known.get(client_id)

    async def register_client(self, client):
        known[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        fields = params.model_dump() | {"scopes": [], "expires_at": time.time() + 600}
        known[code] = AuthorizationCode(code=code, client_id=client.client_id, **fields)
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return known.pop(code, None)

    async def exchange_authorization_code(self, client, *_):
        access, refresh = "access-" + secrets.token_hex(), "refresh-" + secrets.token_hex()
        known[access] = AccessToken(token=access, client_id=client.client_id, scopes=[], resource=f"{ORIGIN}/mcp")
        known[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def load_access_token(self, token):
        return known.get(token)

    load_refresh_token = load_authorization_code
    exchange_refresh_token = exchange_authorization_code


with socket.fromfd(int(sys.argv[2]), socket.AF_INET, socket.SOCK_STREAM) as listener:
    ORIGIN = f"http://127.0.0.1:{listener.getsockname()[1]}"
settings = AuthSettings(
    issuer_url=ORIGIN,
    resource_server_url=f"{ORIGIN}/mcp",
    client_registration_options=ClientRegistrationOptions(enabled=True),
)
server = FastMCP("guarded", log_level="CRITICAL", auth=settings, auth_server_provider=Provider())


@server.tool()
def revoke(prefixes: list[str]) -> str:
    """Forget the tokens that start with one of these."""
    for token in [token for token in known if token.startswith(tuple(prefixes))]:
        del known[token]
    return "revoked"


serve(server)
