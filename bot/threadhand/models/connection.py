"""HTTP through the provider's SDK, with bodies as bytes and events as plain dicts.

The SDKs' typed methods walk the whole history for each request and build a model for each chunk. That would be
most of a round's cost.
"""

import asyncio
import json
import os
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from threadhand.models.endpoint import Endpoint
from threadhand.models.failures import ServiceRefusal, Unavailable, Unreachable, one_line, wrong_address
from threadhand.models.services import ANTHROPIC, OPENAI
from threadhand_tools.http import retry_after

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI

CONNECT_SECONDS = 10
MAX_EVENT = 32 * 2**20


class ModelClient:
    def __init__(self, endpoint: Endpoint, stall_seconds: float) -> None:
        self.endpoint = endpoint
        self._stall_seconds = stall_seconds
        self._client: AsyncOpenAI | AsyncAnthropic | None = None
        self._sdk: Any = None
        self._opening = asyncio.Lock()

    async def open(self) -> "AsyncOpenAI | AsyncAnthropic":
        async with self._opening:
            if self._client is None:
                self._client = await asyncio.to_thread(self._make_client)
            return self._client

    def _make_client(self) -> "AsyncOpenAI | AsyncAnthropic":
        import aiohttp  # noqa: F401 (here, off the event loop)

        # OpenAI's SDK looks into httpx if it is in `sys.modules`, and fails while another thread is still importing it.
        import httpx  # noqa: F401
        import httpx2

        if self.endpoint.provider == "anthropic":
            import anthropic

            self._sdk, maker = anthropic, ANTHROPIC
        else:
            import openai

            self._sdk, maker = openai, OPENAI
        # Given no key, an SDK would send the one in its own variable to this address.
        key, headers = self.endpoint.key or "none", {}
        if self.endpoint.service != maker:
            # An SDK sends the headers from its variables to any address, unless each is omitted by name.
            lines = os.environ.get(maker.variable("CUSTOM_HEADERS"), "").splitlines()
            names = ["OpenAI-Organization", "OpenAI-Project", *(line.partition(":")[0].strip() for line in lines)]
            headers = dict.fromkeys(names, self._sdk.omit) | {"Authorization": f"Bearer {key}"}
        client: AsyncOpenAI | AsyncAnthropic = (self._sdk.AsyncOpenAI if maker is OPENAI else self._sdk.AsyncAnthropic)(
            api_key=key,
            base_url=self.endpoint.base_url,
            default_headers=headers,
            max_retries=0,
            http_client=self._sdk.DefaultAioHttpClient() if _is_direct(self.endpoint) else None,
            timeout=httpx2.Timeout(self._stall_seconds, connect=CONNECT_SECONDS, pool=None),
        )
        return client

    async def aclose(self) -> None:
        if client := self._client:
            self._client = None
            await client.close()

    async def get(self, path: str) -> bytes:
        client = await self.open()
        import httpx2

        with self._translated():
            return (await client.get(path, cast_to=httpx2.Response)).content

    async def stream(self, path: str, body: bytes, headers: Mapping[str, str]) -> AsyncGenerator[str, None]:
        """The data of each server-sent event."""
        client = await self.open()
        import httpx2

        with self._translated():
            # aiohttp times a silence only once the body is sent, and a server may never read it.
            async with asyncio.timeout(CONNECT_SECONDS + 2 * self._stall_seconds):
                response: Any = await client.post(
                    path, cast_to=httpx2.Response, content=body, stream=True, options={"headers": headers}
                )
            async with aclosing(response):
                kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
                if kind != "text/event-stream":
                    with suppress(ValueError):
                        if isinstance(sent := json.loads(await response.aread()), dict) and sent.get("error"):
                            raise ServiceRefusal(sent["error"], 404 if "endpoint" in str(sent["error"]) else None)
                    raise wrong_address(self.endpoint, f"it sent {one_line(kind, self.endpoint)}, not a stream")
                response.encoding = "utf-8"  # Events have no other, whatever the header says.
                async for event in httpx2.EventSource(response, MAX_EVENT):
                    if event.data:
                        yield event.data

    @contextmanager
    def _translated(self) -> Iterator[None]:
        import aiohttp
        import httpx2

        broken = (httpx2.RequestError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError)
        try:
            yield
        except self._sdk.APIStatusError as error:
            raise ServiceRefusal(error.body or "", error.status_code, retry_after(error.response.headers)) from error
        except (self._sdk.APIConnectionError, *broken) as error:
            chain = _causes(error)
            # The SDKs name every aiohttp error of a connection a failure to connect, so aiohttp's own error decides.
            cause = next(
                (link for kinds in (aiohttp.ClientError, broken) for link in chain if isinstance(link, kinds)), error
            )
            reason = one_line(_reason(chain), self.endpoint)
            unconnected = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
            if isinstance(cause, (*unconnected, aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)):
                cure = "Check base_url, any proxy, and that the server is running."
                if "CERTIFICATE" in reason:
                    cure = "Point SSL_CERT_FILE at the certificate of its authority."
                raise Unreachable(f"Cannot reach {self.endpoint.address} ({reason})", cure) from error
            if isinstance(cause, httpx2.ReadTimeout | TimeoutError):
                cure = "Try again, or raise model_stall_seconds for a slow model."
                raise Unavailable(f"The model was silent for {self._stall_seconds:g} s", cure) from error
            raise Unavailable(f"The connection to the model broke ({reason})") from error


def _is_direct(endpoint: Endpoint) -> bool:
    """The SDKs' aiohttp client takes far less CPU, but only their usual one knows every kind of proxy and login."""
    from urllib.request import getproxies

    return getproxies().keys().isdisjoint(("http", "https", "all")) and "@" not in urlsplit(endpoint.base_url).netloc


def _causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner.exceptions[0] if isinstance(inner, BaseExceptionGroup) else inner)
    return chain


def _reason(chain: Sequence[BaseException]) -> str:
    if any(isinstance(link, ConnectionRefusedError) for link in chain):
        return "connection refused"
    if any(isinstance(link, TimeoutError) for link in chain):
        return "timed out"
    return next((str(link) for link in reversed(chain) if str(link)), type(chain[0]).__name__)
