"""An HTTP client that dials only the addresses of a checked route."""

import asyncio
import socket
import ssl
from functools import lru_cache

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from threadhand_tools.network.routes import Route
from threadhand_tools.tool import ToolError


class _CheckedAddresses(AbstractResolver):
    """Answers with the route's addresses. A second look-up of the name could give an address that nobody checked."""

    def __init__(self, route: Route) -> None:
        self._route = route

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._route.addresses
        ]

    async def close(self) -> None:
        pass


@lru_cache(maxsize=2)
def _trust(authorities_file: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=authorities_file or None)
    except OSError:
        raise ToolError("SSL_CERT_FILE names no file of certificates. Ask the operator to correct it.") from None


async def connector_for(route: Route, authorities_file: str) -> aiohttp.TCPConnector:
    """`authorities_file` holds the certificate authorities to trust. Empty: the system's."""
    trust = await asyncio.to_thread(_trust, authorities_file)
    # With a company proxy, the only name to look up is the proxy's own.
    return aiohttp.TCPConnector(resolver=None if route.proxy else _CheckedAddresses(route), ssl=trust)


def cause_of(error: aiohttp.ClientError, route: Route) -> str:
    """Not the error's own text, which may hold the proxy's password or the server's words."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its certificate is not trusted. For a company's own authority, the operator can set SSL_CERT_FILE."
    if isinstance(error, aiohttp.ClientSSLError):
        return "no secure connection could be made. Check the URL's scheme and port."
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the company's proxy refused it with status {error.status}. Ask the operator."
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"{'the proxy' if route.proxy else 'it'} takes no connections. Check the URL, or try again later."
    return "its answer broke off, or is not valid HTTP. Try again later."
