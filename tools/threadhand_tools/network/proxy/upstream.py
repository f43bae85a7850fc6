"""The proxy's connections to real servers: direct or through the company's proxy, and always verified."""

import asyncio
import base64
import os
import re
import socket
import ssl
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import unquote_to_bytes, urlsplit

import h11

from threadhand_tools.network.addresses import AddressRange
from threadhand_tools.network.exchange import HEAD_SECONDS, Headers, Peer
from threadhand_tools.network.hosts import host_label, join_host, split_host
from threadhand_tools.network.routes import HostUnreachable, Lookup, Route, find_route
from threadhand_tools.network.sockets import dial
from threadhand_tools.network.streams import Stream, TlsStream

Trust = Callable[[], ssl.SSLContext]
"""Gives the settings with which real servers are verified. It may block."""

_PORTS = {"http": 80, "https": 443}
_ABSOLUTE_URL = re.compile(r"(https?)://([^/?#]*)/?([^#]*).*", re.IGNORECASE)


class BadRequest(Exception):
    """A request is not one for a proxy. The text names the cause and the cure."""


@dataclass(frozen=True)
class Origin:
    scheme: str
    name: str
    port: int

    @property
    def host(self) -> str:
        """The name with its port, to match against patterns."""
        return join_host(self.name, self.port)

    @property
    def label(self) -> str:
        return host_label(self.name, self.port)

    @property
    def authority(self) -> bytes:
        return join_host(self.name, None if self.port == _PORTS[self.scheme] else self.port).encode()


def origin_of(method: str, target: str) -> tuple[Origin, bytes]:
    """Where a request to a proxy is going, and its path."""
    if method == "CONNECT":
        scheme, authority, path = "https", target, ""
    elif url := _ABSOLUTE_URL.fullmatch(target):
        scheme, authority, path = url[1].lower(), url[2], f"/{url[3]}"
    else:
        raise BadRequest("This is a proxy. Send it an absolute URL, or CONNECT for anything else.")
    try:
        name, port = split_host(authority)
    except ValueError as error:
        raise BadRequest(str(error)) from None
    if name.startswith("*") or (port is None and not path):
        raise BadRequest("Name one host and, with CONNECT, its port, such as example.com:443.")
    return Origin(scheme, name, port or _PORTS[scheme]), path.encode()


@dataclass(frozen=True)
class Server:
    """An open HTTP connection for requests to `origin`."""

    origin: Origin
    peer: Peer
    company_proxy: str = ""
    """Set where the peer is the company's proxy, which takes whole URLs."""

    def target(self, path: bytes) -> bytes:
        return b"http://" + self.origin.authority + path if self.company_proxy else path

    @property
    def sign_in(self) -> Headers:
        return _sign_in(self.company_proxy)


@dataclass(frozen=True)
class Upstream:
    """Methods raise `AddressRefused` or `HostUnreachable`. The caller closes the socket."""

    private_networks: Collection[AddressRange]
    environ: Mapping[str, str]
    lookup: Lookup

    async def tunnel(self, origin: Origin) -> Stream:
        route, connection = await self._dial(origin)
        with ExitStack() as on_failure:
            on_failure.enter_context(connection)
            stream = await _through_company_proxy(connection, route) if route.proxy else Stream(connection)
            on_failure.pop_all()
        return stream

    async def server(self, origin: Origin, trust: Trust) -> Server:
        if origin.scheme == "http":
            route, connection = await self._dial(origin)
            return Server(origin, Peer(Stream(connection), is_client=False), route.proxy)
        context = await asyncio.to_thread(trust)
        plain = await self.tunnel(origin)
        with ExitStack() as on_failure:
            on_failure.enter_context(plain.socket)
            stream = TlsStream(plain, context, server_name=origin.name)
            try:
                await stream.shake_hands()
            except ssl.SSLCertVerificationError as error:
                raise HostUnreachable(
                    f"The certificate of {origin.label} is not trusted ({error.verify_message.rstrip('.')}). "
                    "For a company's own authority, the operator can set SSL_CERT_FILE."
                ) from None
            except OSError:
                raise HostUnreachable(f"No TLS connection to {origin.label} could be made. Check its port.") from None
            on_failure.pop_all()
        return Server(origin, Peer(stream, is_client=False))

    async def _dial(self, origin: Origin) -> tuple[Route, socket.socket]:
        route = await find_route(
            origin.name,
            origin.port,
            scheme=origin.scheme,
            private_networks=self.private_networks,
            environ=self.environ,
            lookup=self.lookup,
        )
        try:
            if not route.proxy:
                return route, await dial(route.addresses, route.port)
            proxy = urlsplit(route.proxy)
            if addresses := await self.lookup(proxy.hostname or ""):
                return route, await dial(addresses, proxy.port or 80)
            raise OSError("its name does not resolve")
        except OSError as error:
            what = "The company proxy" if route.proxy else origin.label
            raise HostUnreachable(f"{what} could not be reached: {_cause(error)}.") from None


async def _through_company_proxy(connection: socket.socket, route: Route) -> Stream:
    host, authority = host_label(route.name, route.port), join_host(route.name, route.port).encode()
    proxy = Peer(Stream(connection), is_client=False)
    try:
        headers = [(b"Host", authority), *_sign_in(route.proxy)]
        await proxy.send(h11.Request(method="CONNECT", target=authority, headers=headers))
        async with asyncio.timeout(HEAD_SECONDS):
            status = (await proxy.response()).status_code
    except OSError as error:
        raise HostUnreachable(f"The company proxy did not connect to {host}: {_cause(error)}.") from None
    if not HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
        raise HostUnreachable(f"The company proxy answered {status} for {host}. Only the operator can change that.")
    return proxy.after_http()


def _sign_in(proxy: str) -> Headers:
    parts = urlsplit(proxy)
    if parts.username is None:
        return []
    credentials = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(credentials))]


def _cause(error: OSError) -> str:
    return os.strerror(error.errno).lower() if error.errno else str(error) or "it did not answer in time"
