"""One HTTP/1 request and its answer, as the proxy and previews pass them on.

A connection carries a single request and is then closed, so no request can follow one that was checked.
"""

import asyncio
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus

import h11

from threadhand_tools.network.sockets import CHUNK_BYTES, copy, relay

HEAD_SECONDS = 30
MAX_HEAD_BYTES = 1 << 16
LINGER_SECONDS = 2

Headers = Sequence[tuple[bytes, bytes]]

_CLOSE = (b"Connection", b"close")
_HOP_BY_HOP = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te", b"upgrade")


class BadAnswer(OSError):
    """A server closed the connection, or sent something other than HTTP, before its answer began."""


def header(headers: Headers, name: bytes) -> bytes:
    return next((value for key, value in headers if key.lower() == name), b"")


def without(headers: Headers, *names: bytes) -> Headers:
    return [(key, value) for key, value in headers if key.lower() not in names]


def own_answer(status: HTTPStatus, text: str, headers: Headers = ()) -> bytes:
    body = f"{text}\n".encode()
    standard = [
        (b"Content-Type", b"text/plain; charset=utf-8"),
        (b"Content-Length", b"%d" % len(body)),
        (b"X-Content-Type-Options", b"nosniff"),
        (b"Cache-Control", b"no-store"),
    ]
    return _head(status, status.phrase.encode(), [*standard, *headers, _CLOSE]) + body


def answer_at_once(client: socket.socket, status: HTTPStatus, text: str) -> None:
    """Answers without reading a request, for a connection that there is no room for."""
    with suppress(OSError):
        client.send(own_answer(status, text))


async def open_tunnel(proxy: socket.socket, authority: bytes, headers: Headers) -> tuple[int, bytes]:
    """Sends CONNECT to another proxy. Returns its status, and the bytes that came right after its answer."""
    parser = h11.Connection(h11.CLIENT, MAX_HEAD_BYTES)
    request = h11.Request(method="CONNECT", target=authority, headers=[(b"Host", authority), *headers])
    await asyncio.get_running_loop().sock_sendall(proxy, parser.send(request))
    async with asyncio.timeout(HEAD_SECONDS):
        response = await _response_head(parser, proxy)
    return response.status_code, parser.trailing_data[0]


class Exchange:
    """Methods raise `OSError` when either side goes away."""

    def __init__(self, client: socket.socket, parser: h11.Connection, request: h11.Request) -> None:
        self.method = request.method
        self.target = request.target
        self.headers: Headers = request.headers.raw_items()
        self._client = client
        self._parser = parser
        self._send = asyncio.get_running_loop().sock_sendall

    @classmethod
    async def read(cls, client: socket.socket) -> "Exchange | None":
        """None if the client sent no request, or a broken one, which has then been answered."""
        parser = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)
        try:
            async with asyncio.timeout(HEAD_SECONDS):
                event = await _next_event(parser, client)
        except h11.RemoteProtocolError:
            answer_at_once(client, HTTPStatus.BAD_REQUEST, "This is not an HTTP/1 request, or its head is too long.")
            return None
        return cls(client, parser, event) if isinstance(event, h11.Request) else None

    async def answer(self, status: HTTPStatus, text: str, headers: Headers = ()) -> None:
        await self._send(self._client, own_answer(status, text, headers))
        self._client.shutdown(socket.SHUT_WR)
        # Closing with a body unread would reset the connection, and the client could lose the answer.
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_SECONDS):
                await self._discard_input()

    async def tunnel(self, server: socket.socket, from_server: bytes = b"") -> None:
        """Accepts a CONNECT request. `from_server` has already been read from the server."""
        await self._send(self._client, _head(HTTPStatus.OK, b"Connection established", []) + from_server)
        await self._relay(server)

    async def forward(
        self,
        server: socket.socket,
        target: bytes,
        headers: Headers,
        *,
        edit_response: Callable[[Headers], Headers] = lambda headers: headers,
        proxy_headers: Headers = (),
        allow_websocket: bool = False,
    ) -> None:
        """Sends the request on with this target and these headers, and the server's answer back."""
        websocket = allow_websocket and header(headers, b"upgrade").lower() == b"websocket"
        connection = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")] if websocket else [_CLOSE]
        if header(headers, b"transfer-encoding"):
            # Given both, the next hop might see the body end elsewhere, and take the rest for another request.
            headers = without(headers, b"content-length")
        headers = [*without(headers, *_HOP_BY_HOP), *proxy_headers, *connection]
        upstream = h11.Connection(h11.CLIENT, MAX_HEAD_BYTES)
        await self._send(server, upstream.send(h11.Request(method=self.method, target=target, headers=headers)))

        upload = asyncio.create_task(self._upload(upstream, server))
        try:
            response = await _response_head(upstream, server)
            while response.status_code < HTTPStatus.OK and response.status_code != HTTPStatus.SWITCHING_PROTOCOLS:
                await self._send(self._client, _head(response.status_code, response.reason, []))
                response = await _response_head(upstream, server)
            switched = response.status_code == HTTPStatus.SWITCHING_PROTOCOLS
            headers = edit_response(response.headers.raw_items())
            if not switched:
                headers = [*without(headers, *_HOP_BY_HOP), _CLOSE]
            head = _head(response.status_code, response.reason, headers)
            if not switched:
                await self._send(self._client, head + upstream.trailing_data[0])
                await copy(server, self._client)
                return
        finally:
            upload.cancel()
            await asyncio.wait([upload])
        await self._send(self._client, head + upstream.trailing_data[0])
        await self._relay(server)

    async def _upload(self, upstream: h11.Connection, server: socket.socket) -> None:
        """Sends the body, and later tells the server that the client has gone."""
        # A server may answer, and stop reading, before the body ends. Its answer must still reach the client.
        with suppress(OSError, h11.ProtocolError):
            while isinstance(event := await _next_event(self._parser, self._client), h11.Data):
                await self._send(server, upstream.send(event))
                await asyncio.sleep(0)
            await self._send(server, upstream.send(h11.EndOfMessage()))
            await self._discard_input()
        with suppress(OSError):
            server.shutdown(socket.SHUT_WR)

    async def _discard_input(self) -> None:
        while await asyncio.get_running_loop().sock_recv(self._client, CHUNK_BYTES):
            await asyncio.sleep(0)

    async def _relay(self, server: socket.socket) -> None:
        await self._send(server, self._parser.trailing_data[0])
        await relay(self._client, server)


def _head(status: int, reason: bytes, headers: Headers) -> bytes:
    lines = [b"HTTP/1.1 %d %s" % (status, reason), *(b"%s: %s" % pair for pair in headers)]
    return b"\r\n".join(lines) + b"\r\n\r\n"


async def _next_event(parser: h11.Connection, source: socket.socket) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await asyncio.get_running_loop().sock_recv(source, CHUNK_BYTES))
        await asyncio.sleep(0)
    return event


async def _response_head(parser: h11.Connection, server: socket.socket) -> h11.Response | h11.InformationalResponse:
    with suppress(h11.RemoteProtocolError, ConnectionResetError):
        event = await _next_event(parser, server)
        if isinstance(event, h11.Response | h11.InformationalResponse):
            return event
    raise BadAnswer("it sent no HTTP answer")
