"""Signs one connection's requests with one person's token, and notes how the server takes it."""

import json
from collections.abc import Callable, Generator

import httpx
from mcp.client.auth.utils import extract_field_from_www_auth, extract_scope_from_www_auth


class Bearer(httpx.Auth):
    def __init__(self, token: str, on_refusal: Callable[[int, str | None], None]) -> None:
        """`on_refusal` gets a 401 or 403, with the missing scope if that was the cause. It is not called once the
        server may be carrying out a tool's call, since whoever hears of a refusal makes that call again."""
        self._token, self._on_refusal = token, on_refusal
        self._has_called = False

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers["Authorization"] = f"Bearer {self._token}"
        is_call = request.method == "POST" and json.loads(request.content).get("method") == "tools/call"
        self._has_called |= is_call
        response = yield request
        # Streamable HTTP opens a GET stream beside its session, which a server is free to refuse.
        is_optional = request.method != "POST" and "mcp-protocol-version" in request.headers
        if response.status_code in (401, 403) and not is_optional and (is_call or not self._has_called):
            is_narrow = extract_field_from_www_auth(response, "error") == "insufficient_scope"
            self._on_refusal(response.status_code, (extract_scope_from_www_auth(response) or "") if is_narrow else None)
