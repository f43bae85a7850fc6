"""One GET request, to addresses that have been checked. It has no cookies and follows no redirect."""

import aiohttp

from threadhand.features.fetch_url.address import WebAddress
from threadhand.features.fetch_url.response import WebResponse
from threadhand_tools.http import read_body
from threadhand_tools.network.client import cause_of, connector_for
from threadhand_tools.network.routes import Route
from threadhand_tools.tool import ToolError

MAX_BYTES = 25_000_000
"""Counted after decompression."""
MAX_HEADER_BYTES = 256_000
"""Browsers take about this much. aiohttp's own 8 kB is less than some sites' content security policy."""
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Threadhand)",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    "Accept-Encoding": "gzip, deflate",
}


async def get(address: WebAddress, route: Route, authorities_file: str) -> WebResponse:
    connector = await connector_for(route, authorities_file)
    try:
        async with (
            aiohttp.ClientSession(
                connector=connector, headers=_HEADERS, max_field_size=MAX_HEADER_BYTES, max_line_size=MAX_HEADER_BYTES
            ) as client,
            client.get(address.url, allow_redirects=False, proxy=route.proxy or None) as response,
        ):
            if response.status in _REDIRECTS and "Location" in response.headers:
                return WebResponse(address, response.status, location=response.headers["Location"])
            too_large = ToolError(f"The answer is over {MAX_BYTES:,} bytes. Download it with curl in run_shell.")
            body = await read_body(response.content.iter_chunked(1 << 16), MAX_BYTES, too_large)
            return WebResponse(address, response.status, response.content_type, response.charset, body)
    except aiohttp.ClientError as error:
        raise ToolError(f"{address.host} could not be fetched: {cause_of(error, route)}") from None
