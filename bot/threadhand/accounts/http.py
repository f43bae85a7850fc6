"""Requests to a provider. An address that only the provider named is checked as the proxy checks hosts."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import TYPE_CHECKING, Any

from threadhand.errors import Problem
from threadhand.settings.schema import Settings
from threadhand_tools.http import read_body
from threadhand_tools.network.routes import Route, find_route
from threadhand_tools.tool import Json, ToolError

if TYPE_CHECKING:
    from yarl import URL

MAX_SECONDS = 20
MAX_BYTES = 1_000_000
MAX_URL = 1_000
_ANYWHERE = (ip_network("0.0.0.0/0"), ip_network("::/0"))


@dataclass(frozen=True)
class Answer:
    status: int
    body: Json = field(repr=False)
    """Empty unless it is a JSON object."""
    challenge: str = ""
    location: str = field(default="", repr=False)

    def text(self, name: str) -> str:
        value = self.body.get(name)
        return value if isinstance(value, str) else ""

    def words(self, name: str) -> list[str]:
        value = self.body.get(name)
        return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []

    def number(self, name: str) -> int:
        """Some providers write a number as text."""
        value = str(self.body.get(name)).partition(".")[0]
        return int(value) if value.isdecimal() and len(value) < 12 else 0


@dataclass(frozen=True)
class Http:
    settings: Settings
    configured: tuple[str, ...]
    """The addresses that the operator gave. Their hosts may lie anywhere."""

    def parse(self, address: str, *, base: "URL | None" = None) -> "URL":
        """Raises `Problem` unless the address is fit to be asked, or to be shown as a link."""
        from yarl import URL

        schemes = {"https", *(URL(each).scheme for each in self.configured)}
        try:
            url = (base or URL()).join(URL(address))
            if url.scheme in schemes and url.host and url.port and len(address) <= MAX_URL:
                return url
        except ValueError:
            pass
        raise Problem("The provider named an address that is not a valid https:// address. Tell its operator.")

    async def ask(
        self, method: str, address: str, *, headers: Mapping[str, str] = {}, read: bool = True, **body: Any
    ) -> Answer:
        """`body` is `data` for a form, or `json`. A redirect is followed once, and only within the same origin."""
        url = self.parse(address)
        answer = await self._ask(method, url, headers, read, body)
        if answer.location and (answer.status in (307, 308) or (method == "GET" and 300 < answer.status < 304)):
            moved = self.parse(answer.location, base=url)
            if moved.origin() == url.origin():
                return await self._ask(method, moved, headers, read, body)
        return answer

    async def _ask(self, method: str, url: "URL", headers: Mapping[str, str], read: bool, body: Json) -> Answer:
        import aiohttp

        from threadhand_tools.network.client import cause_of, connector_for

        # GitHub's token endpoint answers in form encoding unless it is asked for JSON.
        headers = {"Accept": "application/json", "User-Agent": "Threadhand", **headers}
        try:
            async with asyncio.timeout(MAX_SECONDS):
                route = await self._route(url)
                connector = await connector_for(route, self.settings.environ.get("SSL_CERT_FILE", ""))
                async with (
                    aiohttp.ClientSession(connector=connector, proxy=route.proxy or None) as client,
                    client.request(method, url, headers=headers, allow_redirects=False, **body) as response,
                ):
                    too_large = ToolError(f"{url.host} answered with over {MAX_BYTES:,} bytes.")
                    data = await read_body(response.content.iter_any(), MAX_BYTES, too_large) if read else b""
                    named = (response.headers.get(name, "") for name in ("WWW-Authenticate", "Location"))
                    return Answer(response.status, _object_in(data), *named)
        except aiohttp.ClientError as error:
            raise Problem(f"{url.host} could not be asked: {cause_of(error, route)}") from None
        except TimeoutError:
            raise Problem(f"{url.host} did not answer within {MAX_SECONDS} s. Try again later.") from None
        except ToolError as error:
            raise Problem(str(error)) from None

    async def _route(self, url: "URL") -> Route:
        is_configured = url.host in (self.parse(each).host for each in self.configured)
        return await find_route(
            url.raw_host or "",
            url.port or 0,
            scheme=url.scheme,
            private_networks=_ANYWHERE if is_configured else self.settings.private_networks,
            environ=self.settings.environ,
        )


def _object_in(data: bytes) -> Json:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}
