"""`threadhand mcp login`: the OAuth flow that needs a person and a browser."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urljoin

import httpx
from aiohttp import web
from mcp.client.auth import OAuthClientProvider, OAuthFlowError, OAuthRegistrationError, OAuthTokenError
from mcp.shared.auth import OAuthClientInformationFull, OAuthClientMetadata, OAuthToken
from pydantic import AnyUrl, Field, ValidationError, field_serializer

from threadhand_tools.mcp import sdk
from threadhand_tools.mcp.config import ServerEntry, read_config
from threadhand_tools.mcp.oauth import with_token
from threadhand_tools.mcp.results import hide
from threadhand_tools.mcp.tokens import Login, TokenFile
from threadhand_tools.network.http_server import CannotListen, http_server
from threadhand_tools.tool import ToolError

WAIT_SECONDS = 300


async def login(
    home: Path,
    environ: Mapping[str, str],
    server: str,
    show: Callable[[str], None],
    *,
    typed_lines: AsyncIterator[str],
) -> None:
    """`show` gets the text with the link to open. An earlier login stays until this one has succeeded.

    A browser cannot reach the callback's port inside a container or on another machine. The person then pastes the
    address that the browser ended on, which arrives through `typed_lines`.
    """
    config = await asyncio.to_thread(read_config, home, environ)
    if not (entry := config.entries.get(server)):
        known = ", ".join(config.entries) or "none"
        raise ToolError(" ".join([f"mcp.json has no usable server {server}. It has: {known}.", *config.problems]))
    if entry.identity == "personal":
        raise ToolError(
            f"{server} is personal, so it has no shared login. Each person types !connect {server} in chat."
        )
    if entry.transport not in ("http", "sse"):
        raise ToolError(f'OAuth is for HTTP servers. Give {server} its key in mcp.json, in "env" or in the URL.')
    tokens = TokenFile(home, entry, config.secrets)
    flow = _Flow(entry, (await tokens.read()).wanted_scope, show)
    routes = [web.get("/callback", flow.on_callback)]
    try:
        async with http_server(routes, "127.0.0.1", entry.oauth.callback_port) as port:
            running = asyncio.ensure_future(flow.run(port))
            pasting = asyncio.create_task(flow.take_pasted(typed_lines))
            running.add_done_callback(lambda _: pasting.cancel())
            (outcome,) = await asyncio.gather(asyncio.wait_for(running, WAIT_SECONDS), return_exceptions=True)
    except CannotListen as error:
        raise ToolError(f'Cannot wait for the browser. {error} Change "callback_port".') from None
    if isinstance(outcome, BaseException):
        raise ToolError(f"The login to {server} failed. {_explain(outcome, entry, config.secrets)}")
    async with tokens.changing():
        await tokens.write(outcome)


def _explain(error: BaseException, entry: ServerEntry, secrets: set[str]) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    match error:
        case TimeoutError():
            return f"It was not finished within {WAIT_SECONDS // 60} minutes. Run the command again."
        case OAuthRegistrationError():
            return 'It does not register clients. Register one with it, and put its id in "oauth": {"client_id": ...}.'
        case OAuthTokenError() if isinstance(error.__context__, ValidationError):
            # The SDK's message quotes the answer, which may hold a token.
            return "Its token endpoint did not answer with a bearer token in JSON. Tell the server's operator."
        case OAuthFlowError() | OAuthTokenError():
            return f'{hide(str(error), secrets)[:300]}. Check "url" and "oauth" in mcp.json.'
    return hide(sdk.explain(error, entry), secrets)


class _Registration(OAuthClientMetadata):
    application_type: str = "native"
    """Without it, an OpenID provider takes the client for a web application, and refuses a redirect to 127.0.0.1."""
    more_scopes: list[str] = Field([], exclude=True)
    """Asked for beside `scope`, which the SDK sets to what the server names."""

    @field_serializer("scope")
    def all_scopes(self, scope: str | None) -> str:
        return " ".join(dict.fromkeys([*(scope or "").split(), *self.more_scopes]))


class _Flow:
    """One login. The SDK also uses this object as its token storage, which stays empty so that the flow always runs."""

    def __init__(self, entry: ServerEntry, wanted_scope: str, show: Callable[[str], None]) -> None:
        self._entry = entry
        self._wanted_scope = wanted_scope
        self._show = show
        self._state = ""
        self._promises_issuer = False
        self._answers: asyncio.Queue[Mapping[str, str]] = asyncio.Queue()
        self._redirects: list[AnyUrl] = []

    async def run(self, port: int) -> Login:
        self._redirects = [AnyUrl(f"http://127.0.0.1:{port}/callback")]
        entry = self._entry
        self._registration = _Registration(
            client_name="Threadhand", redirect_uris=self._redirects, more_scopes=self._wanted_scope.split()
        )
        provider = OAuthClientProvider(
            entry.url,
            self._registration,
            self,
            self._show_link,
            self._await_code,
            client_metadata_url=entry.oauth.client_metadata_url or None,
        )
        self._context = context = provider.context
        address = await sdk.remote(entry, provider, on_flood=lambda: None)
        make_client = address["httpx_client_factory"]

        def observed_client(**options: Any) -> httpx.AsyncClient:
            client: httpx.AsyncClient = make_client(**options)
            client.event_hooks["response"].append(self._observe)
            return client

        async with sdk.connect(entry, address | {"httpx_client_factory": observed_client}) as session:
            await session.list_tools()
        if not context.current_tokens or not context.client_info:
            raise ToolError("It did not ask for a login, so it should work as it is.")
        found = context.oauth_metadata
        names_resource = context.should_include_resource_param(context.protocol_version)
        login = Login(
            token_endpoint=str(found.token_endpoint) if found else urljoin(entry.url, "/token"),
            resource=context.get_resource_url() if names_resource else "",
            client_id=context.client_info.client_id or "",
            client_secret=context.client_info.client_secret or "",
            auth_method=context.client_info.token_endpoint_auth_method or "",
            wanted_scope=self._wanted_scope,
        )
        return with_token(login, context.current_tokens)

    async def _observe(self, response: httpx.Response) -> None:
        """Reads from the authorization server's answers what the SDK passes over."""
        request = response.request
        is_token = request.method == "POST" and request.headers.get("Content-Type", "").endswith("urlencoded")
        if response.status_code != 200 or not (is_token or "/.well-known/" in request.url.path):
            return
        await response.aread()
        try:
            document = response.json()
        except ValueError:
            return
        match document:
            case {"error": str(error)} if is_token:  # GitHub refuses with status 200.
                raise OAuthTokenError(f"It gave no token ({error})")
            case {"issuer": _}:
                self._promises_issuer = document.get("authorization_response_iss_parameter_supported") is True
                # An OpenID provider gives no refresh token without this scope.
                if "offline_access" in (document.get("scopes_supported") or ()):
                    self._registration.more_scopes.append("offline_access")

    def _choose_client_authentication(self) -> None:
        """For a client with a secret: Basic, which is OAuth's default, unless the server takes only a form."""
        client, found = self._context.client_info, self._context.oauth_metadata
        if client and client.client_secret and not client.token_endpoint_auth_method:
            methods = (found and found.token_endpoint_auth_methods_supported) or ()
            only_form = "client_secret_post" in methods and "client_secret_basic" not in methods
            client.token_endpoint_auth_method = "client_secret_post" if only_form else "client_secret_basic"

    async def _show_link(self, address: str) -> None:
        self._choose_client_authentication()
        link = httpx.URL(address)
        self._state = link.params["state"]
        if scopes := self._registration.all_scopes(link.params.get("scope")):
            link = link.copy_set_param("scope", scopes)
        if "offline_access" in scopes.split():
            link = link.copy_set_param("prompt", "consent")  # OpenID Connect drops that scope otherwise.
        self._show(
            f"Open this link to log in to {self._entry.name}:\n{link}\n"
            "If the browser then fails to open a page on 127.0.0.1 (Threadhand is in a container, or on another "
            "machine), copy that page's whole address, paste it here and press Enter."
        )

    async def on_callback(self, request: web.Request) -> web.Response:
        if not self._accept(request.query):
            return web.Response(status=400, text="This is not the login that Threadhand is waiting for.")
        return web.Response(text="You can close this tab and go back to the terminal.")

    async def take_pasted(self, lines: AsyncIterator[str]) -> None:
        async for line in lines:
            address = line.strip().strip("\"'<>")
            query = address.rpartition("?")[2].partition("#")[0]
            if address and not self._accept(dict(parse_qsl(query))):
                self._show(f"That is not this login's answer. Paste the address that starts with {self._redirects[0]}?")

    def _accept(self, query: Mapping[str, str]) -> bool:
        """Takes the authorization server's answer, if it belongs to this login."""
        if not self._state or query.get("state") != self._state or not ("code" in query or "error" in query):
            return False
        self._answers.put_nowait(query)
        return True

    async def _await_code(self) -> tuple[str, str]:
        answer = await self._answers.get()
        if "code" not in answer:
            raise ToolError(f"Access was not granted ({answer.get('error', 'no code')}). Run the command again.")
        found = self._context.oauth_metadata
        if self._promises_issuer and "iss" not in answer:
            raise ToolError("The answer does not name its issuer, as the server said it would. Tell its operator.")
        if found and "iss" in answer and answer["iss"].rstrip("/") != str(found.issuer).rstrip("/"):
            raise ToolError("The answer came from another issuer than the one asked. Tell the server's operator.")
        return answer["code"], answer["state"]

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        client = self._entry.oauth
        if not client.client_id:
            return None
        return OAuthClientInformationFull(
            client_id=client.client_id,
            client_secret=client.client_secret or None,
            token_endpoint_auth_method=None if client.client_secret else "none",
            redirect_uris=self._redirects,
        )

    async def get_tokens(self) -> None:
        return None

    async def set_tokens(self, tokens: OAuthToken) -> None:
        """`run` takes the tokens and the client from the provider once the server has accepted them."""

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        """See `set_tokens`."""
