"""A service at which each person can connect an account of their own."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256

from threadhand_tools.mcp.config import Readers, ServerEntry

CONNECT = "connect"
"""The command, and the verb of its buttons."""


@dataclass(frozen=True)
class Identity:
    """Whose account it is, as the provider says. Empty if the provider does not say."""

    id: str = ""
    """Never changes, and never passes to somebody else."""
    login: str = ""
    details: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Endpoints:
    token: str
    authorize: str = ""
    device: str = ""
    """Anybody can enter a device code (RFC 8628, 5.4), so it serves only the people in `Provider.logins`."""
    revoke: str = ""


@dataclass(frozen=True, kw_only=True)
class Provider:
    name: str
    url: str = field(repr=False)
    endpoints: Endpoints | None = None
    """None for an MCP server, whose endpoints are discovered. Otherwise a sign-in needs `client_id` too."""
    client_id: str = ""
    client_secret: str = field(default="", repr=False)
    client_metadata_url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For requests to `url`."""
    scopes: tuple[str, ...] = ()
    identify: Callable[[str], Awaitable[Identity]] | None = None
    """Given a token or a key. Raises `Problem` to refuse it."""
    revoke: Callable[[str], Awaitable[None]] | None = None
    """Given an access token, for a provider that does not follow RFC 7009."""
    logins: Mapping[str, str] = field(default_factory=dict)
    """The operator's list of people's logins, by their id. A device code binds no other account than the listed one."""
    is_open_to: Callable[[Readers], bool] = lambda readers: not readers.has_outsiders
    """Whether `connect` names it to somebody who has no account there yet."""

    @property
    def key(self) -> str:
        """Accounts are kept under this, so a provider that is pointed at another address gets no earlier token."""
        return sha256(f"{self.name}\n{self.url}".encode(errors="replace")).hexdigest()[:16]

    @property
    def has_sign_in(self) -> bool:
        return not self.endpoints or bool(self.client_id)


def mcp_provider(entry: ServerEntry) -> Provider:
    return Provider(
        name=entry.name,
        url=entry.url,
        client_id=entry.oauth.client_id,
        client_secret=entry.oauth.client_secret,
        client_metadata_url=entry.oauth.client_metadata_url,
        headers=entry.headers,
        is_open_to=entry.is_open_to,
    )


def typed_name(name: str) -> str:
    """A provider's name as one word, for a command."""
    return "-".join(name.split())


def connect_action(session: str, provider_key: str, step: str = "offer") -> str:
    """For a button. It acts for whoever presses it, and answers only them."""
    return f"{CONNECT}:{session}:{step}:{provider_key}"
