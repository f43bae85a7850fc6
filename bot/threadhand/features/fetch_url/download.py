"""Downloads one URL, checking the host and the addresses of each redirect."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from urllib.parse import urljoin

from threadhand.features.fetch_url.address import WebAddress, web_address
from threadhand.features.fetch_url.response import WebResponse, refresh_target
from threadhand_tools.network.addresses import AddressRange, literal_problem
from threadhand_tools.network.routes import AddressRefused, Lookup, find_route, system_lookup
from threadhand_tools.tool import ToolError

MAX_SECONDS = 30
MAX_REDIRECTS = 5


@dataclass
class HostLog:
    """The hosts of one call, for the audit. It is filled in as the call goes, so a failure keeps it."""

    reached: dict[str, None] = field(default_factory=dict)
    refused: dict[str, None] = field(default_factory=dict)


@dataclass(frozen=True)
class Downloader:
    private_networks: Collection[AddressRange]
    environ: Mapping[str, str] = field(repr=False)
    """Names the company's proxy and certificate authorities, if it has any."""
    lookup: Lookup = system_lookup

    def refuse_closed_address(self, address: WebAddress) -> None:
        if problem := literal_problem(address.name, self.private_networks):
            raise ToolError(
                f"{address.host} is {problem}, which only the operator can open, in private_networks. "
                "For a server that you started, use curl in run_shell."
            )

    async def download(self, address: WebAddress, is_allowed: Callable[[str], bool], hosts: HostLog) -> WebResponse:
        """The caller has checked the host of `address`. `is_allowed` decides about the hosts of redirects."""
        try:
            async with asyncio.timeout(MAX_SECONDS):
                for _ in range(MAX_REDIRECTS + 1):
                    response = await self._get(address, hosts)
                    location = response.location or await asyncio.to_thread(refresh_target, response)
                    if location is None:
                        return response
                    address = _redirect_of(response, location)
                    if response.location is None and address == response.address:
                        return response
                    if not is_allowed(address.host):
                        hosts.refused[address.host] = None
                        raise ToolError(
                            f"The page redirects to a host that is not allowed yet, so it was not followed. "
                            f"To ask for that host, call fetch_url with {address.url}"
                        )
        except TimeoutError:
            raise ToolError(
                f"{address.host} did not finish answering within {MAX_SECONDS} s. Try again later."
            ) from None
        raise ToolError(f"The page redirects more than {MAX_REDIRECTS} times. It may need cookies or a login.")

    async def _get(self, address: WebAddress, hosts: HostLog) -> WebResponse:
        # aiohttp is slow to import, and the terminal may not need it.
        from threadhand.features.fetch_url.request import get

        try:
            route = await find_route(
                address.name,
                address.port,
                scheme=address.url.scheme,
                private_networks=self.private_networks,
                environ=self.environ,
                lookup=self.lookup,
            )
        except AddressRefused:
            hosts.refused[address.host] = None
            raise
        hosts.reached[address.host] = None
        return await get(address, route, self.environ.get("SSL_CERT_FILE", ""))


def _redirect_of(response: WebResponse, location: str) -> WebAddress:
    try:
        return web_address(urljoin(str(response.address.url), location))
    except (ToolError, ValueError) as error:
        raise ToolError(f"The page redirects to an address that cannot be fetched. {error}") from None
