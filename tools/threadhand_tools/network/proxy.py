"""The one way out of a thread's network: an HTTP proxy that checks the name, and then the address."""

import base64
import os
import re
import socket
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import unquote_to_bytes, urlsplit

from threadhand_tools.network.addresses import AddressRange
from threadhand_tools.network.exchange import BadAnswer, Exchange, Headers, open_tunnel, without
from threadhand_tools.network.hosts import LOOPBACK_NAMES, host_allowed, host_label, join_host, split_host
from threadhand_tools.network.record import HostRecord
from threadhand_tools.network.routes import AddressRefused, HostUnreachable, Lookup, Route, find_route, system_lookup
from threadhand_tools.network.sockets import dial

HostSource = Callable[[], Awaitable[Sequence[str]]]

_ABSOLUTE_URL = re.compile(r"http://([^/?#]*)/?([^#]*).*", re.IGNORECASE)


@dataclass(frozen=True)
class Destination:
    name: str
    port: int
    path: str | None
    """The path is None for a tunnel."""

    @property
    def label(self) -> str:
        return host_label(self.name, self.port)


def destination_of(method: str, target: str) -> Destination:
    """Raises `ValueError` with the cause and the cure."""
    if method == "TRACE":
        # A company proxy would echo the request, and with it the password that the bot signs in with.
        raise ValueError("This proxy does not pass TRACE on. Use another method.")
    if method == "CONNECT":
        authority, path = target, None
    elif url := _ABSOLUTE_URL.fullmatch(target):
        authority, path = url[1], f"/{url[2]}"
    else:
        raise ValueError("This is a proxy. Send it an absolute http:// URL, or CONNECT for anything else.")
    name, port = split_host(authority)
    if name.startswith("*") or (port is None and path is None):
        raise ValueError("Name one host and, with CONNECT, its port, such as example.com:443.")
    return Destination(name, port or 80, path)


@dataclass(frozen=True)
class Proxy:
    connect_inside: Callable[[int], Awaitable[socket.socket]]
    """Connects to a port of the thread's own network."""
    private_networks: Collection[AddressRange]
    environ: Mapping[str, str]
    lookup: Lookup = system_lookup

    async def handle(self, client: socket.socket, allowed: HostSource, record: HostRecord) -> None:
        """Serves one connection. `allowed` gives the host patterns as they are once the request has arrived."""
        with suppress(OSError):
            if exchange := await Exchange.read(client):
                await self._answer(exchange, await allowed(), record)

    async def _answer(self, exchange: Exchange, allowed: Sequence[str], record: HostRecord) -> None:
        try:
            destination = destination_of(exchange.method.decode(), exchange.target.decode())
        except ValueError as error:
            await exchange.answer(HTTPStatus.BAD_REQUEST, str(error))
            return
        try:
            if own_server := await self._own_server(destination):
                with own_server:
                    await _pass_on(exchange, destination, own_server)
            elif host_allowed(join_host(destination.name, destination.port), allowed):
                await self._go_out(exchange, destination, record)
            else:
                record.not_allowed(destination.label)
                await exchange.answer(HTTPStatus.FORBIDDEN, f"The sandbox may not reach {destination.label}.")
        except AddressRefused as error:
            record.refused(destination.label, str(error))
            await exchange.answer(HTTPStatus.FORBIDDEN, str(error))
        except (HostUnreachable, BadAnswer) as error:
            reason = f"{destination.label} sent no HTTP answer." if isinstance(error, BadAnswer) else str(error)
            record.failed(reason)
            await exchange.answer(HTTPStatus.BAD_GATEWAY, reason)

    async def _own_server(self, destination: Destination) -> socket.socket | None:
        """Where a port of the host's `localhost` is allowed, clients send the thread's own `localhost` here too."""
        if destination.name in LOOPBACK_NAMES:
            with suppress(OSError):
                return await self.connect_inside(destination.port)
        return None

    async def _go_out(self, exchange: Exchange, destination: Destination, record: HostRecord) -> None:
        route = await find_route(
            destination.name,
            destination.port,
            scheme="https" if destination.path is None else "http",
            private_networks=self.private_networks,
            environ=self.environ,
            lookup=self.lookup,
        )
        with await self._dial(route) as server:
            if route.proxy and destination.path is None:
                from_server = await _tunnel_through_company_proxy(server, route)
                record.reached(destination.label)
                await exchange.tunnel(server, from_server)
            else:
                record.reached(destination.label)
                await _pass_on(exchange, destination, server, route.proxy)

    async def _dial(self, route: Route) -> socket.socket:
        try:
            if not route.proxy:
                return await dial(route.addresses, route.port)
            proxy = urlsplit(route.proxy)
            if addresses := await self.lookup(proxy.hostname or ""):
                return await dial(addresses, proxy.port or 80)
            raise OSError("its name does not resolve")
        except OSError as error:
            what = "The company proxy" if route.proxy else host_label(route.name, route.port)
            raise HostUnreachable(f"{what} could not be reached: {_cause(error)}.") from None


async def _pass_on(exchange: Exchange, destination: Destination, server: socket.socket, proxy: str = "") -> None:
    if destination.path is None:
        await exchange.tunnel(server)
        return
    # The Host header is replaced, since a server with several sites would otherwise serve one that was not checked.
    authority = join_host(destination.name, None if destination.port == 80 else destination.port)
    headers = [(b"Host", authority.encode()), *without(exchange.headers, b"host")]
    target = f"http://{authority}{destination.path}" if proxy else destination.path
    await exchange.forward(server, target.encode(), headers, proxy_headers=_sign_in(proxy))


async def _tunnel_through_company_proxy(proxy: socket.socket, route: Route) -> bytes:
    host = host_label(route.name, route.port)
    try:
        status, from_server = await open_tunnel(
            proxy, join_host(route.name, route.port).encode(), _sign_in(route.proxy)
        )
    except OSError as error:
        raise HostUnreachable(f"The company proxy did not connect to {host}: {_cause(error)}.") from None
    if not HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
        raise HostUnreachable(f"The company proxy answered {status} for {host}. Only the operator can change that.")
    return from_server


def _sign_in(proxy: str) -> Headers:
    parts = urlsplit(proxy)
    if parts.username is None:
        return []
    credentials = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(credentials))]


def _cause(error: OSError) -> str:
    return os.strerror(error.errno).lower() if error.errno else str(error) or "it did not answer in time"
