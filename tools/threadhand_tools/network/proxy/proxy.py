"""The one way out of a thread's network. It checks the name, then the request, and then the address."""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import NoReturn

from threadhand_tools.network.exchange import (
    HEAD_SECONDS,
    AnswerEdit,
    BadAnswer,
    Exchange,
    Headers,
    Peer,
    join,
    without,
)
from threadhand_tools.network.hosts import LOOPBACK_NAMES, host_allowed
from threadhand_tools.network.permissions import Credential, HostPermissions, PermissionSource
from threadhand_tools.network.proxy import credentials, downloads
from threadhand_tools.network.proxy.upstream import BadRequest, Origin, Server, Trust, Upstream, origin_of
from threadhand_tools.network.record import HostRecord
from threadhand_tools.network.routes import AddressRefused, HostUnreachable
from threadhand_tools.network.streams import Stream, TlsStream

RECHECK_SECONDS = 1
"""How long one connection relies on the bot's last answer, which may have cost a read of the database."""
_TLS_HANDSHAKE = b"\x16"


class _Refused(Exception):
    """The request is not allowed, and the record says so already. The text is for the client."""


_STATUSES: dict[type[Exception], HTTPStatus] = {
    BadRequest: HTTPStatus.BAD_REQUEST,
    _Refused: HTTPStatus.FORBIDDEN,
    AddressRefused: HTTPStatus.FORBIDDEN,
    HostUnreachable: HTTPStatus.BAD_GATEWAY,
}


@dataclass(frozen=True)
class Caller:
    """The command that a connection belongs to."""

    approved: Sequence[str]
    """The hosts that a person approved for this command."""
    record: HostRecord
    trust: Trust
    only_downloads: bool
    """It gets no credential and may send to no host, whatever the thread's other commands may."""


@dataclass(frozen=True)
class _Rights:
    """What a command may do at one host, beyond downloading."""

    may_send: bool
    credentials: Sequence[Credential] = ()

    @property
    def is_plain_tunnel(self) -> bool:
        return self.may_send and not self.credentials


@dataclass(frozen=True)
class Proxy:
    upstream: Upstream
    permissions: PermissionSource
    connect_inside: Callable[[int], Awaitable[socket.socket]]
    """Connects to a port of the thread's own network."""

    async def handle(self, client: socket.socket, caller: Caller, origin: Origin | None) -> None:
        """Serves one connection. `origin` is set where the client takes the proxy for that server itself."""
        connection = _Connection(self, caller)
        try:
            with suppress(OSError, *_STATUSES):
                if origin:
                    await connection.carry(origin, Stream(client))
                else:
                    await connection.serve_requests(Peer(Stream(client), is_client=True), None)
        finally:
            connection.close_server()


class _Connection:
    """One client's connection, with the one to a server that its requests share."""

    def __init__(self, proxy: Proxy, caller: Caller) -> None:
        self._proxy = proxy
        self._caller = caller
        self._record = caller.record
        self._server: Server | None = None
        self._permissions = HostPermissions()
        self._permissions_expire = 0.0

    async def serve_requests(self, client: Peer, opened: Origin | None) -> None:
        """Checks each request by itself. `opened` is the host of the tunnel that the requests arrive in, if any."""
        while exchange := await Exchange.read(client):
            try:
                origin, path = _destination(exchange, opened)
                if exchange.method == "CONNECT":
                    await self.carry(origin, exchange)
                    return
                await self._pass_on(exchange, origin, path)
            except tuple(_STATUSES) as error:
                await exchange.answer(_STATUSES[type(error)], str(error))
                return
            if not client.start_next():
                await exchange.finish()
                return

    async def carry(self, origin: Origin, client: Exchange | Stream) -> None:
        """Joins the client to the server, or else opens the tunnel and serves the requests inside it."""
        server = await self._own_server(origin)
        if server is None and (await self._rights(origin)).is_plain_tunnel:
            with self._record.watching(origin.label):
                server = await self._proxy.upstream.tunnel(origin)
            self._record.reached(origin.label)
        if server is None:
            await self._open(origin, await _accepted(client))
            return
        with server.socket:
            await join(await _accepted(client), server)

    def close_server(self) -> None:
        if self._server:
            self._server.peer.stream.socket.close()
        self._server = None

    async def _open(self, origin: Origin, stream: Stream) -> None:
        from threadhand_tools.network.proxy.authority import authority  # `cryptography` is slow to import.

        self._record.opened(origin.label)
        async with asyncio.timeout(HEAD_SECONDS):
            stream.unread = await stream.receive()
        if stream.unread.startswith(_TLS_HANDSHAKE):
            stream = TlsStream(stream, authority().context_for(origin.name), server_name=None)
            await stream.shake_hands()
        else:
            origin = replace(origin, scheme="http")
        await self.serve_requests(Peer(stream, is_client=True), origin)

    async def _pass_on(self, exchange: Exchange, origin: Origin, path: bytes) -> None:
        # The Host header is replaced, since a server with several sites would otherwise serve one that was not checked.
        headers: Headers = [(b"Host", origin.authority), *without(exchange.headers, b"host")]
        if origin.scheme == "http" and (own := await self._own_server(origin)):
            with own.socket, self._record.watching(origin.label):
                await exchange.forward(Peer(own, is_client=False), path, headers, AnswerEdit())
            return
        rights = await self._rights(origin)
        is_download = not rights.is_plain_tunnel and await self._is_download(exchange, origin, path)
        credential = self._credential_for(rights, exchange.method, origin, path, is_download=is_download)
        if not (is_download or credential or rights.may_send):
            self._refuse_upload(exchange, origin, path)
        if not rights.is_plain_tunnel:
            headers = without(headers, *downloads.REROUTING_HEADERS)
        edit = AnswerEdit()
        if credential:
            headers = credentials.with_credential(headers, credential)
            edit = credentials.EchoMask(credential, has_body=exchange.method != "HEAD")
        try:
            with self._record.watching(origin.label):
                await self._forward(exchange, origin, path, headers, edit, may_repeat=is_download)
        finally:
            if credential and exchange.status:
                request = f"{exchange.method} {path.partition(b'?')[0].decode()}"
                self._record.spent(credential.name, origin.label, request, exchange.status)

    async def _is_download(self, exchange: Exchange, origin: Origin, path: bytes) -> bool:
        if not (check := downloads.question_check(exchange, path)):
            return downloads.is_plain_read(exchange, path)
        if (body := await exchange.read_body(downloads.MAX_QUESTION_BYTES)) is None:
            self._refuse_upload(exchange, origin, path)
        return await asyncio.to_thread(check, body)

    def _refuse_upload(self, exchange: Exchange, origin: Origin, path: bytes) -> NoReturn:
        self._record.upload_refused(origin.label, exchange.method, is_push=downloads.is_push(path))
        raise _Refused(f"The sandbox may only download from {origin.label}.")

    async def _forward(
        self, exchange: Exchange, origin: Origin, path: bytes, headers: Headers, edit: AnswerEdit, *, may_repeat: bool
    ) -> None:
        # A server may have closed a kept connection meanwhile, so only a request that may be sent twice uses one.
        if (kept := self._server) and may_repeat and kept.origin == origin and kept.peer.start_next():
            self._record.reached(origin.label)
            with suppress(BadAnswer):
                await exchange.forward(kept.peer, kept.target(path), headers, edit, kept.sign_in)
                return
        self.close_server()
        server = self._server = await self._proxy.upstream.server(origin, self._caller.trust)
        self._record.reached(origin.label)
        await exchange.forward(server.peer, server.target(path), headers, edit, server.sign_in)

    async def _rights(self, origin: Origin) -> _Rights:
        """Raises `_Refused` for a host that is not allowed, before its name is looked up."""
        if time.monotonic() >= self._permissions_expire:
            self._permissions = await self._proxy.permissions()
            self._permissions_expire = time.monotonic() + RECHECK_SECONDS
        permissions = self._permissions
        for_host = [each for each in permissions.credentials if host_allowed(origin.host, [each.host])]
        if host_allowed(origin.host, self._caller.approved):
            for credential in for_host:
                self._record.failed(f"{origin.label} was in hosts, so credentials.{credential.name} was not added.")
            return _Rights(may_send=True)
        if not host_allowed(origin.host, permissions.hosts):
            self._record.not_allowed(origin.label)
            raise _Refused(f"The sandbox may not reach {origin.label}.")
        if self._caller.only_downloads:
            for credential in for_host:
                self._record.failed(f"This ran unasked, so credentials.{credential.name} was not added.")
            return _Rights(may_send=False)
        return _Rights(host_allowed(origin.host, permissions.uploads), for_host)

    def _credential_for(
        self, rights: _Rights, method: str, origin: Origin, path: bytes, *, is_download: bool
    ) -> Credential | None:
        """The first credential that covers the request. If none does, the model is told why."""
        reasons = []
        for credential in rights.credentials:
            if origin.scheme != "https":
                reasons.append(f"credentials.{credential.name} is added only over HTTPS.")
            elif not credentials.covers(credential, method, path, is_download=is_download):
                scope = f"{', '.join(credential.methods)} on {', '.join(credential.paths) or 'any path'}"
                reasons.append(f"credentials.{credential.name} is only for {scope}, so it was not added.")
            elif problem := credentials.secret_problem(credential.name, credential.secret):
                reasons.append(problem)
            else:
                return credential
        for reason in reasons:
            self._record.failed(reason)
        return None

    async def _own_server(self, origin: Origin) -> Stream | None:
        """Some clients send the thread's own `localhost` here, as all do where a port of the host's is allowed."""
        if origin.name in LOOPBACK_NAMES:
            with suppress(OSError):
                return Stream(await self._proxy.connect_inside(origin.port))
        return None


def _destination(exchange: Exchange, opened: Origin | None) -> tuple[Origin, bytes]:
    if exchange.method == "TRACE":
        # The answer would echo the request, with a credential or the company proxy's password in it.
        raise BadRequest("This proxy does not pass TRACE on. Use another method.")
    if opened is None:
        return origin_of(exchange.method, exchange.target.decode())
    if exchange.method == "CONNECT" or not exchange.target.startswith(b"/"):
        raise BadRequest("Inside a tunnel, a request must name a path.")
    return opened, exchange.target


async def _accepted(client: Exchange | Stream) -> Stream:
    return await client.accept_tunnel() if isinstance(client, Exchange) else client
