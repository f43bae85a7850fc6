"""Finds out how to sign in to an MCP server (RFC 9728 and 8414), and registers the bot there (RFC 7591)."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from threadhand.accounts.http import Answer, Http
from threadhand.accounts.oauth import Client, Denied
from threadhand.accounts.provider import Endpoints, Provider
from threadhand.errors import Problem

_HELLO = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "threadhand", "version": "1"},
    },
}
_OPENID_SCOPES = ("openid", "email", "offline_access")
"""They make an OpenID provider say whose account it is, and give a refresh token."""


@dataclass(frozen=True)
class Discovered:
    client: Client
    """Without an id, if the bot has yet to register."""
    scope: str
    issuer: str = ""
    promises_issuer: bool = False
    register: str = ""


async def knock(http: Http, provider: Provider, token: str = "") -> Answer:
    """An MCP server's answer to a first request, without its body."""
    url, headers = provider.url, {**provider.headers, "Accept": "application/json, text/event-stream"}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    answer = await http.ask("POST", url, headers=headers, json=_HELLO, read=False)
    # A server of the older transport, SSE, is opened with a GET.
    return await http.ask("GET", url, headers=headers, read=False) if answer.status in (404, 405) else answer


async def discover(http: Http, provider: Provider) -> Discovered:
    url = urlsplit(provider.url)
    origin, challenge = f"{url.scheme}://{url.netloc}", (await knock(http, provider)).challenge
    well_known = f"{origin}/.well-known/oauth-protected-resource"
    places = (_field(challenge, "resource_metadata"), well_known + url.path.rstrip("/"), well_known)
    about = await _first(http, places, "authorization_servers")
    resource = about.text("resource")
    # Otherwise a server could have people fetch tokens that are meant for another.
    if resource and not _covers(http, resource, provider.url):
        raise Problem(f"{provider.name} says that it has another address than mcp.json gives. Tell the operator.")

    issuer = next(iter(about.words("authorization_servers")), origin)
    found = await _first(http, _metadata_places(http, issuer), "token_endpoint")
    if not found.body:
        raise Problem(f"{provider.name} offers no sign-in that I can find. Use Enter a key.")
    if about.body and found.text("issuer").rstrip("/") != issuer.rstrip("/"):
        raise Problem(f"The sign-in service of {provider.name} gives another name than expected. Tell its operator.")
    # No device codes: nothing here says which account is whose, so a forwarded code could not be told apart.
    endpoints = Endpoints(
        token=found.text("token_endpoint"),
        authorize=found.text("authorization_endpoint"),
        revoke=found.text("revocation_endpoint"),
    )
    if not (endpoints.authorize and "S256" in found.words("code_challenge_methods_supported")):
        raise Problem(f"The sign-in of {provider.name} lacks PKCE, without which it is unsafe. Use Enter a key.")

    methods = found.words("token_endpoint_auth_methods_supported")
    takes_document = found.body.get("client_id_metadata_document_supported") is True
    client = Client(
        endpoints=endpoints,
        configured=http.configured,
        id=provider.client_id or (provider.client_metadata_url if takes_document else ""),
        secret=provider.client_secret,
        uses_basic="client_secret_basic" in methods or "client_secret_post" not in methods,
        resource=resource or origin + url.path,
    )
    scopes = _field(challenge, "scope").split() or about.words("scopes_supported")
    scopes += [each for each in _OPENID_SCOPES if each in found.words("scopes_supported")]
    promises_issuer = found.body.get("authorization_response_iss_parameter_supported") is True
    return Discovered(
        client, " ".join(scopes), found.text("issuer"), promises_issuer, found.text("registration_endpoint")
    )


async def register(http: Http, found: Discovered, redirect: str) -> Client:
    about = {
        "client_name": "Threadhand",
        # An OpenID provider lets only a native application redirect to loopback.
        "application_type": "web" if redirect.startswith("https:") else "native",
        "token_endpoint_auth_method": "none",
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "redirect_uris": [redirect],
    }
    # Some providers grant only the scopes that were registered. Others refuse to register a resource's scopes.
    tries = [about | {"scope": found.scope}, about] if found.scope else [about]
    refusal = "no_registration"
    for wanted in tries if found.register else ():
        answer = await http.ask("POST", found.register, json=wanted)
        if answer.status < 300 and (id := answer.text("client_id")):
            uses_basic = answer.text("token_endpoint_auth_method") != "client_secret_post"
            return replace(found.client, id=id, secret=answer.text("client_secret"), uses_basic=uses_basic)
        refusal = answer.text("error") or str(answer.status)
        if answer.status != 400:
            break
    raise _unregistered(refusal, redirect)


def _unregistered(why: str, redirect: str) -> Problem:
    return Problem(
        f"The provider does not let me register ({Denied(why).error}). Use Enter a key, or have the operator "
        f'register a client for {redirect} and put it in mcp.json, as "oauth": {{"client_id": ...}}.'
    )


def _covers(http: Http, resource: str, address: str) -> bool:
    named, own = http.parse(resource), http.parse(address)
    is_above = f"{own.path}/".startswith(f"{named.path.rstrip('/')}/")
    return is_above and (named.scheme, named.host, named.port) == (own.scheme, own.host, own.port)


def _metadata_places(http: Http, issuer: str) -> list[str]:
    url = http.parse(issuer)
    known, path = f"{url.origin()}/.well-known", url.raw_path.rstrip("/")
    appended = f"{url.origin()}{path}/.well-known/openid-configuration"
    return [f"{known}/oauth-authorization-server{path}", f"{known}/openid-configuration{path}", appended]


async def _first(http: Http, places: Iterable[str], needed: str) -> Answer:
    for place in dict.fromkeys(filter(None, places)):
        answer = await http.ask("GET", place)
        if answer.status == 200 and answer.body.get(needed):
            return answer
        if answer.status >= 500:
            raise Problem(f"{http.parse(place).host} answered HTTP {answer.status}. Try again later.")
    return Answer(404, {})


def _field(challenge: str, name: str) -> str:
    match = re.search(rf'\b{name}=(?:"([^"]*)"|([^\s,]+))', challenge)
    return (match[1] or match[2] or "") if match else ""
