"""`[credentials.NAME]`: a secret that the proxy adds to commands' requests, so that they use it without seeing it."""

import re
from collections.abc import Collection, Iterable
from typing import Annotated

from pydantic import AfterValidator, Field

from threadhand.settings.table import Table
from threadhand.settings.values import ChannelId, Host
from threadhand_tools.network.hosts import split_host
from threadhand_tools.network.permissions import READ_METHODS
from threadhand_tools.workspace.publishing.address import address_of

_METHODS = (*READ_METHODS, "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_PUBLIC_FORGES = ("github.com", "gitlab.com", "codeberg.org", "bitbucket.org")
_FRAMING_HEADERS = ("host", "connection", "content-length", "transfer-encoding", "proxy-authorization")


def _one_host(host: str) -> str:
    if host.startswith("*"):
        raise ValueError("it must be one host, since a wildcard could give the secret to a stranger's site")
    return host


def _header(text: str) -> str:
    parts = re.fullmatch(r"([\w-]+) *: *([ -~]*)", re.sub(r"\$?\{secret\}", "{secret}", text, flags=re.I), re.ASCII)
    if not parts or "{secret}" not in parts[2] or parts[1].lower() in _FRAMING_HEADERS:
        raise ValueError("it must be a header's name and its value with {secret} in it, such as X-Api-Key: {secret}")
    return f"{parts[1]}: {parts[2]}"


def _variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII):
        raise ValueError("it must be the name of the variable that holds the secret, such as REGISTRY_TOKEN")
    return text


def _method(text: str) -> str:
    if text.upper() not in _METHODS:
        raise ValueError(f"it must be one of {', '.join(_METHODS)}")
    return text.upper()


def _path(text: str) -> str:
    if not text.startswith("/") or "?" in text:
        raise ValueError("it must be a path that starts with /, with no host and no query, such as /api/issues")
    return text


class CredentialSettings(Table):
    host: Annotated[Host, AfterValidator(_one_host)]
    """The proxy adds the secret to HTTPS requests for this host, which is thereby allowed."""
    secret_env: Annotated[str, AfterValidator(_variable)]
    """The variable that holds the secret."""
    header: Annotated[str, AfterValidator(_header)] = "Authorization: Bearer {secret}"
    """How the secret is sent. `Authorization: Basic USER:{secret}` is encoded for you."""
    methods: tuple[Annotated[str, AfterValidator(_method)], ...] = Field(READ_METHODS, min_length=1)
    """The methods that get the secret. A fetch by git counts as `GET`."""
    paths: tuple[Annotated[str, AfterValidator(_path)], ...] | None = Field(None, min_length=1)
    """The paths that get the secret, each with all below it. Unset: all."""
    channels: tuple[ChannelId, ...] | None = None
    """The channels whose threads have the credential. Unset: all, and direct messages."""
    projects: tuple[str, ...] | None = None
    """The projects whose threads have the credential. Unset: all."""

    def problem(
        self,
        *,
        repositories: Iterable[str],
        own_tokens: Collection[str],
        shown: Collection[str],
        projects: Collection[str],
    ) -> str:
        """Why the credential cannot stand beside the other settings, or nothing.

        `repositories` are the addresses that `publish` leads to, `own_tokens` the variables of the bot's own accounts,
        and `shown` the variables that commands get.
        """
        if self.secret_env in shown:
            return "its secret_env is in sandbox_env too, which shows the secret to commands. Remove it there"
        if unknown := set(self.projects or ()) - set(projects):
            return f"there is no project {min(unknown)}. The projects are {', '.join(projects)}"
        name = split_host(self.host)[0]
        forges = {*_PUBLIC_FORGES, *(address_of(address).host for address in repositories)} - {""}
        is_forge = self.secret_env in own_tokens or any(f".{name}".endswith(f".{forge}") for forge in forges)
        if is_forge and not set(self.methods) <= set(READ_METHODS):
            return "it could change a repository without the card of publish. For a forge, methods takes GET and HEAD"
        return ""
