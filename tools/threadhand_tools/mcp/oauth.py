"""Signs requests with a stored OAuth login, and refreshes its token.

The SDK's OAuth provider is used only by `mcp login`, for two reasons. After a restart, the provider knows neither the
token's expiry nor the token endpoint. And it holds a lock during each request, so one slow call would hold up the
other calls, and even the notice that cancels it.
"""

import time
from collections.abc import AsyncGenerator
from urllib.parse import quote

import httpx
from mcp.client.auth.utils import extract_field_from_www_auth, extract_scope_from_www_auth
from mcp.shared.auth import OAuthToken
from pydantic import ValidationError

from threadhand_tools.mcp.tokens import Login, TokenFile


class StoredLogin(httpx.Auth):
    def __init__(self, tokens: TokenFile) -> None:
        self._tokens = tokens

    async def async_auth_flow(self, request: httpx.Request) -> AsyncGenerator[httpx.Request, httpx.Response]:
        login = await self._tokens.read()
        expired = login.refresh_token and login.expires_at is not None and login.expires_at < time.time()
        if not expired:
            response = yield _signed(request, login)
        if expired or (response.status_code == 401 and login.refresh_token):
            async with self._tokens.changing():
                used, login = login, await self._tokens.read()
                if login.access_token == used.access_token:  # If they differ, another request has refreshed it.
                    answer = yield _refresh_request(login)
                    try:
                        login = with_token(login, OAuthToken.model_validate_json(await answer.aread()))
                    except ValidationError:
                        pass  # The server will refuse the old token, and the error for that says to log in again.
                    else:
                        await self._tokens.write(login)
            response = yield _signed(request, login)
        if response.status_code == 403 and extract_field_from_www_auth(response, "error") == "insufficient_scope":
            async with self._tokens.changing():
                login = await self._tokens.read()
                login.wanted_scope = extract_scope_from_www_auth(response) or ""
                await self._tokens.write(login)


def with_token(login: Login, token: OAuthToken) -> Login:
    return login.model_copy(
        update={
            "access_token": token.access_token,
            "refresh_token": token.refresh_token or login.refresh_token,
            "expires_at": None if token.expires_in is None else time.time() + token.expires_in,
        }
    )


def _signed(request: httpx.Request, login: Login) -> httpx.Request:
    if login.access_token:
        request.headers["Authorization"] = f"Bearer {login.access_token}"
    return request


def _refresh_request(login: Login) -> httpx.Request:
    form = {"grant_type": "refresh_token", "refresh_token": login.refresh_token, "client_id": login.client_id}
    if login.resource:
        form["resource"] = login.resource
    if login.auth_method == "client_secret_post":
        form["client_secret"] = login.client_secret
    timeouts = {"timeout": httpx.Timeout(30).as_dict()}
    request = httpx.Request("POST", login.token_endpoint, data=form, extensions=timeouts)
    if login.auth_method == "client_secret_basic":
        basic = httpx.BasicAuth(quote(login.client_id, safe=""), quote(login.client_secret, safe=""))
        return next(basic.auth_flow(request))
    return request
