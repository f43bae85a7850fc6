"""HTTP through the provider's SDK, with bodies as bytes and events as plain dicts.

The SDKs' typed methods walk the whole history for each request and build a model for each chunk. That would be
most of a round's cost.
"""

import asyncio
import json
import sys
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from threadhand.models.endpoint import Endpoint
from threadhand.models.failures import ServiceRefusal, Unavailable, Unreachable, one_line, wrong_address
from threadhand.models.services import ANTHROPIC, OPENAI

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI

CONNECT_SECONDS = 10
MAX_EVENT = 32 * 2**20


def _finish_importing_httpx() -> None:
    """The SDK looks into httpx if it is in `sys.modules`, and fails if another thread is still importing it for MCP."""
    # Makes httpx skip its command-line client, which would load rich and delay the first request.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    import httpx  # noqa: F401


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
        _finish_importing_httpx()
        import httpx2

        options: dict[str, Any] = {
            # Given no key, an SDK would send the one in its own variable to this address.
            "api_key": self.endpoint.key or "none",
            "base_url": self.endpoint.base_url,
            "max_retries": 0,
            "timeout": httpx2.Timeout(self._stall_seconds, connect=CONNECT_SECONDS, pool=None),
        }
        client: AsyncOpenAI | AsyncAnthropic
        if self.endpoint.provider == "anthropic":
            import anthropic

            self._sdk, maker, client = anthropic, ANTHROPIC, anthropic.AsyncAnthropic(**options)
        else:
            import openai

            self._sdk, maker, client = openai, OPENAI, openai.AsyncOpenAI(**options)
            if self.endpoint.service != maker:
                client.organization = client.project = None
        if self.endpoint.service != maker:
            # An SDK takes headers from its *_CUSTOM_HEADERS variable for any address, and no option stops that.
            client._custom_headers = {}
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

    async def stream(self, path: str, body: bytes) -> AsyncGenerator[str, None]:
        """The data of each server-sent event."""
        client = await self.open()
        import httpx2

        with self._translated():
            response: Any = await client.post(path, cast_to=httpx2.Response, content=body, stream=True)
            async with aclosing(response):
                kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
                if kind != "text/event-stream":
                    with suppress(ValueError):
                        if isinstance(sent := json.loads(await response.aread()), dict) and sent.get("error"):
                            raise ServiceRefusal(sent["error"], 404 if "endpoint" in str(sent["error"]) else None)
                    raise wrong_address(self.endpoint, f"it sent {one_line(kind, self.endpoint)}, not a stream")
                async for event in httpx2.EventSource(response, MAX_EVENT):
                    if event.data:
                        yield event.data

    @contextmanager
    def _translated(self) -> Iterator[None]:
        import httpx2

        try:
            yield
        except self._sdk.APIStatusError as error:
            raise ServiceRefusal(error.body or "", error.status_code, _retry_after(error.response.headers)) from error
        except (self._sdk.APIConnectionError, httpx2.RequestError) as error:
            cause = error if isinstance(error, httpx2.RequestError) else error.__cause__
            if isinstance(cause, httpx2.ReadTimeout):
                cure = "Try again, or raise model_stall_seconds for a slow model."
                raise Unavailable(f"The model was silent for {self._stall_seconds:g} s", cure) from error
            reason = one_line(_root_cause(error), self.endpoint)
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                cure = "Check base_url, any proxy, and that the server is running."
                if "CERTIFICATE" in reason:
                    cure = "Point SSL_CERT_FILE at the certificate of its authority."
                raise Unreachable(f"Cannot reach {self.endpoint.address} ({reason})", cure) from error
            raise Unavailable(f"The connection to the model broke ({reason})") from error


def _root_cause(error: BaseException) -> str:
    chain = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner.exceptions[0] if isinstance(inner, BaseExceptionGroup) else inner)
    if any(isinstance(link, ConnectionRefusedError) for link in chain):
        return "connection refused"
    if any(isinstance(link, TimeoutError) for link in chain):
        return "timed out"
    return next((str(link) for link in reversed(chain) if str(link)), type(error).__name__)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    return None
