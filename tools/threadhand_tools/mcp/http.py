"""An HTTP client that limits the size of a server's messages. The SDK's own client has no limit."""

import ssl
from collections.abc import AsyncIterator, Callable
from functools import cache
from typing import Any

import httpx

from threadhand_tools.mcp.stdio_supervisor import MAX_MESSAGE_BYTES


@cache
def trust() -> ssl.SSLContext:
    """Reading the certificates takes a while, so make the first call in a thread."""
    return httpx.create_ssl_context()


class _Bounded(httpx.AsyncByteStream):
    def __init__(self, response: httpx.Response, on_flood: Callable[[], None]) -> None:
        assert isinstance(response.stream, httpx.AsyncByteStream)
        self._stream = response.stream
        self._events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
        self._on_flood = on_flood

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            event_ended = self._events and (b"\n\n" in chunk or b"\n\r\n" in chunk)
            size = len(chunk) + (0 if event_ended else size)
            if size > MAX_MESSAGE_BYTES:
                # The SDK swallows the error below, so without this the call would wait until its timeout.
                self._on_flood()
                raise httpx.ReadError("the message is too large")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def bounded_client(on_flood: Callable[[], None], **options: Any) -> httpx.AsyncClient:
    async def bound(response: httpx.Response) -> None:
        response.stream = _Bounded(response, on_flood)
        if response.status_code == httpx.codes.BAD_REQUEST:
            await response.aread()  # The SDK raises without reading the body, which holds the cause.

    async def ask_for_json(request: httpx.Request) -> None:
        # The requests of an OAuth flow name no type, and GitHub's token endpoint then answers in form encoding.
        request.headers.setdefault("Accept", "application/json")

    client = httpx.AsyncClient(**options, verify=trust(), event_hooks={"request": [ask_for_json], "response": [bound]})
    client.headers["Accept-Encoding"] = "identity"  # Compression would let a huge message pass as a small one.
    return client
