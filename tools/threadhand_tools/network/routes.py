"""From an allowed host to what the bot dials: addresses that were checked, or the company's proxy."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import psutil

from threadhand_tools.network.addresses import Address, AddressRange, address_problem
from threadhand_tools.network.hosts import host_label, join_host
from threadhand_tools.tool import ToolError

LOOKUP_SECONDS = 10
# Behind a company proxy, outside names often do not resolve at all, and each connection would wait for that.
PROXIED_LOOKUP_SECONDS = 2

Lookup = Callable[[str], Awaitable[Sequence[str]]]

# A look-up cannot be cancelled. In asyncio's own few threads, a silent resolver would hold up every file tool.
_lookup_threads = ThreadPoolExecutor(16, "lookup")
_lookups_under_way: dict[str, Future[list[str]]] = {}


class AddressRefused(ToolError):
    """A host lies at an address that only `private_networks` can open."""


class HostUnreachable(ToolError):
    """A host may be reached, but cannot be."""


@dataclass(frozen=True)
class Route:
    name: str
    port: int
    addresses: tuple[str, ...]
    """All checked. Dial these in order and never the name, whose next look-up may give another answer."""
    proxy: str = field(default="", repr=False)
    """The company proxy's URL, with any password. When it is set, ask that proxy for the name instead."""


async def system_lookup(name: str) -> list[str]:
    """Empty if the name does not resolve. Connections that want one name at the same time share a look-up."""
    lookup = _lookups_under_way.get(name)
    if lookup is None:
        lookup = _lookups_under_way[name] = _lookup_threads.submit(_ask_resolver, name)
        lookup.add_done_callback(lambda _: _lookups_under_way.pop(name))
    return await asyncio.shield(asyncio.wrap_future(lookup))


def _ask_resolver(name: str) -> list[str]:
    try:
        return [str(address[0]) for *_, address in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []


async def find_route(
    name: str,
    port: int,
    *,
    scheme: str,
    private_networks: Collection[AddressRange],
    environ: Mapping[str, str],
    lookup: Lookup = system_lookup,
) -> Route:
    """Resolves once and checks every answer. Check that `name` is allowed first: a look-up can carry data out."""
    proxy = company_proxy(name, port, scheme, environ)
    addresses = await _resolve(name, lookup, PROXIED_LOOKUP_SECONDS if proxy else LOOKUP_SECONDS)
    if not addresses and not proxy:
        raise HostUnreachable(f"The name {name} could not be resolved. Check its spelling.")
    own = await asyncio.to_thread(own_addresses)
    for address in addresses:
        if problem := address_problem(address, private_networks, own):
            raise AddressRefused(
                f"{host_label(name, port)} is at {address}, {problem}. An approval cannot open it: "
                "only the operator can, by adding its range to private_networks."
            )
    if any(address.is_loopback for address in addresses):
        proxy = ""  # The company proxy would dial its own loopback, not this machine's.
    return Route(name, port, tuple(map(str, addresses)), proxy)


def company_proxy(name: str, port: int, scheme: str, environ: Mapping[str, str]) -> str:
    """The URL of the proxy that the usual variables give for this host, or empty."""

    def variable(prefix: str) -> str:
        return (environ.get(f"{prefix}_proxy") or environ.get(f"{prefix.upper()}_PROXY", "")).strip()

    proxy = variable(scheme) or variable("all")
    if not proxy or proxy_bypass_environment(join_host(name, port), {"no": variable("no")}):
        return ""
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    try:
        parts = urlsplit(proxy)
        usable = parts.scheme == "http" and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise HostUnreachable(
            f"The bot's proxy for {scheme} cannot be used. "
            f"Ask the operator to set {scheme.upper()}_PROXY in the form http://host:port."
        )
    return proxy


def own_addresses() -> set[Address]:
    """Read each time, because a machine's addresses change."""
    return {
        ip_address(entry.address.partition("%")[0])
        for interface in psutil.net_if_addrs().values()
        for entry in interface
        if entry.family in (socket.AF_INET, socket.AF_INET6)
    }


async def _resolve(name: str, lookup: Lookup, seconds: float) -> list[Address]:
    try:
        return [ip_address(name)]
    except ValueError:
        pass
    try:
        async with asyncio.timeout(seconds):
            answers = await lookup(name)
    except OSError:
        return []
    return [ip_address(answer) for answer in dict.fromkeys(answers)]
