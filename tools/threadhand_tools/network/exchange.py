"""One HTTP/1 request and its answer, as the proxy and previews pass them on.

Both are parsed and written anew, so no second request can hide in one that was checked.
"""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus

import h11

from threadhand_tools.network.sockets import relay
from threadhand_tools.network.streams import Stream

HEAD_SECONDS = 30
MAX_HEAD_BYTES = 1 << 16
LINGER_SECONDS = 2

Headers = Sequence[tuple[bytes, bytes]]

CLOSE = (b"Connection", b"close")
_HOP_BY_HOP = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te", b"upgrade")
_WEBSOCKET = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]


class BadAnswer(OSError):
    """A server closed the connection, or sent something other than HTTP, before its answer began."""


def header(headers: Headers, name: bytes) -> bytes:
    return next((value for key, value in headers if key.lower() == name), b"")


def without(headers: Headers, *names: bytes) -> Headers:
    return [(key, value) for key, value in headers if key.lower() not in names]


def answer_at_once(client: socket.socket, status: HTTPStatus, text: str) -> None:
    """Answers without reading a request, for a connection that there is no room for."""
    with suppress(OSError):
        client.send(_own_answer(status, text, ()))


class AnswerEdit:
    """Changes a server's answer on its way to the client. This one changes nothing."""

    def head(self, reason: bytes, headers: Headers) -> tuple[bytes, Headers]:
        return reason, headers

    def body(self, data: bytes) -> bytes:
        return data

    def end(self) -> bytes:
        return b""


class Peer:
    """The client or the server at the other end of a stream."""

    def __init__(self, stream: Stream, *, is_client: bool) -> None:
        self.stream = stream
        self.parser = h11.Connection(h11.SERVER if is_client else h11.CLIENT, MAX_HEAD_BYTES)

    async def next_event(self) -> object:
        while (event := self.parser.next_event()) is h11.NEED_DATA:
            self.parser.receive_data(await self.stream.receive())
        return event

    async def send(self, *events: h11.Event) -> None:
        if data := b"".join(self.parser.send(event) or b"" for event in events):
            await self.stream.send(data)

    async def response(self) -> h11.Response | h11.InformationalResponse:
        with suppress(h11.RemoteProtocolError, OSError):
            if isinstance(event := await self.next_event(), h11.Response | h11.InformationalResponse):
                return event
        raise BadAnswer("it sent no HTTP answer")

    def start_next(self) -> bool:
        """Whether the connection can carry another request."""
        if is_whole := self.parser.our_state is h11.DONE and self.parser.their_state is h11.DONE:
            self.parser.start_next_cycle()
        return is_whole

    def after_http(self) -> Stream:
        """The rest of a plain connection, once it has become a tunnel."""
        return Stream(self.stream.socket, self.parser.trailing_data[0])


async def join(one: Stream, other: Stream) -> None:
    """Copies both ways between two plain streams, until both have ended."""
    await other.send(one.unread)
    await one.send(other.unread)
    await relay(one.socket, other.socket)


class Exchange:
    """Methods raise `OSError` when either side goes away."""

    def __init__(self, client: Peer, request: h11.Request) -> None:
        self.method = request.method.decode()
        self.target = request.target
        self.headers: Headers = request.headers.raw_items()
        self.has_body = bool(
            header(self.headers, b"transfer-encoding") or header(self.headers, b"content-length").strip(b"0")
        )
        self.status = 0
        """The status of the server's answer, once it has come."""
        self._client = client
        self._body: bytes | None = None

    @classmethod
    async def read(cls, client: Peer) -> "Exchange | None":
        """None if the client sent no request, or a broken one, which has then been answered."""
        try:
            async with asyncio.timeout(HEAD_SECONDS):
                event = await client.next_event()
        except h11.RemoteProtocolError:
            text = "This is not an HTTP/1 request, or its head is too long."
            await client.stream.send(_own_answer(HTTPStatus.BAD_REQUEST, text, ()))
            return None
        return cls(client, event) if isinstance(event, h11.Request) else None

    async def read_body(self, most: int) -> bytes | None:
        """None if the body is longer than `most` bytes, or broken. The request can then only be answered."""
        body = bytearray()
        with suppress(h11.RemoteProtocolError):
            if self._client.parser.they_are_waiting_for_100_continue:
                await self._client.send(h11.InformationalResponse(status_code=HTTPStatus.CONTINUE, headers=[]))
            async with asyncio.timeout(HEAD_SECONDS):
                while len(body) <= most and isinstance(event := await self._client.next_event(), h11.Data):
                    body += event.data
            if len(body) <= most:
                self._body = bytes(body)
        return self._body

    async def answer(self, status: HTTPStatus, text: str, headers: Headers = ()) -> None:
        """Answers in the server's place, and ends the connection."""
        await self._client.stream.send(_own_answer(status, text, headers))
        await self.finish()

    async def finish(self) -> None:
        await self._client.stream.finish()
        # Closing with a body unread would reset the connection, and the client could lose the answer.
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_SECONDS):
                while await Stream(self._client.stream.socket).receive():
                    pass

    async def accept_tunnel(self) -> Stream:
        """Answers a CONNECT request. Returns what the client goes on to send."""
        await self._client.stream.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
        return self._client.after_http()

    async def forward(
        self, server: Peer, target: bytes, headers: Headers, edit: AnswerEdit, extra: Headers = ()
    ) -> None:
        """Sends the request on with this target and these headers, and the answer back. `extra` is for the next hop."""
        headers = [*without(headers, *_HOP_BY_HOP), *extra]
        if header(headers, b"transfer-encoding"):
            # Given both, the next hop might see the body end elsewhere, and take the rest for another request.
            headers = without(headers, b"content-length")
        if not self.has_body and self._body is None:
            await self.read_body(0)
        whole = [] if self._body is None else [*filter(_is_not_empty, [h11.Data(self._body), h11.EndOfMessage()])]
        try:
            await server.send(h11.Request(method=self.method, target=target, headers=list(headers)), *whole)
        except OSError:
            raise BadAnswer("it closed the connection") from None
        upload = asyncio.create_task(self._upload(server))
        try:
            has_switched = await self._send_back(server, edit)
        except h11.ProtocolError as error:
            raise ConnectionAbortedError(str(error)) from None
        finally:
            upload.cancel()
            await asyncio.wait([upload])
        if has_switched:
            await join(self._client.after_http(), server.after_http())

    async def forward_websocket_too(self, server: Peer, headers: Headers, edit: AnswerEdit) -> None:
        is_websocket = header(headers, b"upgrade").lower() == b"websocket"
        await self.forward(server, self.target, headers, edit, _WEBSOCKET if is_websocket else [CLOSE])

    async def _send_back(self, server: Peer, edit: AnswerEdit) -> bool:
        """True if the server has switched to another protocol."""
        client = self._client
        while isinstance(response := await server.response(), h11.InformationalResponse):
            if response.status_code == HTTPStatus.SWITCHING_PROTOCOLS:
                reason, headers = edit.head(response.reason, response.headers.raw_items())
                await client.stream.send(_head(response.status_code, reason, headers))
                return True
            if response.status_code == HTTPStatus.CONTINUE and self._body is None:
                await client.stream.send(_head(HTTPStatus.CONTINUE, b"Continue", ()))
        self.status = response.status_code
        reason, headers = edit.head(response.reason, without(response.headers.raw_items(), *_HOP_BY_HOP))
        if header(headers, b"transfer-encoding"):
            headers = without(headers, b"content-length")
        ready: list[h11.Event] = [h11.Response(status_code=self.status, reason=reason, headers=list(headers))]
        # Whatever has arrived goes out in one write, which for a small answer is all of it.
        while not isinstance(event := server.parser.next_event(), h11.EndOfMessage):
            if isinstance(event, h11.Data):
                ready.append(h11.Data(edit.body(event.data)))
            else:
                await client.send(*filter(_is_not_empty, ready))
                ready.clear()
                server.parser.receive_data(await server.stream.receive())
        await client.send(*filter(_is_not_empty, [*ready, h11.Data(edit.end()), h11.EndOfMessage()]))
        return False

    async def _upload(self, server: Peer) -> None:
        """Sends a body that was not read beforehand, and later tells the server if the client has gone."""
        # A server may answer, and stop reading, before the body ends. Its answer must still reach the client.
        with suppress(OSError, h11.ProtocolError):
            if self._body is None:
                while isinstance(event := await self._client.next_event(), h11.Data):
                    await server.send(event)
                await server.send(h11.EndOfMessage())
            if early := await self._client.stream.receive():
                self._client.parser.receive_data(early)
                return
        with suppress(OSError):
            server.stream.socket.shutdown(socket.SHUT_WR)


def _is_not_empty(event: h11.Event) -> bool:
    """An empty chunk would end a chunked body."""
    return not isinstance(event, h11.Data) or bool(event.data)


def _own_answer(status: HTTPStatus, text: str, headers: Headers) -> bytes:
    body = f"{text}\n".encode()
    standard = [
        (b"Content-Type", b"text/plain; charset=utf-8"),
        (b"Content-Length", b"%d" % len(body)),
        (b"X-Content-Type-Options", b"nosniff"),
        (b"Cache-Control", b"no-store"),
    ]
    return _head(status, status.phrase.encode(), [*standard, *headers, CLOSE]) + body


def _head(status: int, reason: bytes, headers: Headers) -> bytes:
    lines = [b"HTTP/1.1 %d %s" % (status, reason), *(b"%s: %s" % pair for pair in headers)]
    return b"\r\n".join(lines) + b"\r\n\r\n"
