"""The bytes of one connection, plain or inside TLS. Methods raise `OSError`, and `receive` is safe to cancel.

asyncio's own streams would do, but they copy each byte twice more, which a large download pays for on the event loop.
"""

import asyncio
import socket
import ssl
from contextlib import suppress

from threadhand_tools.network.sockets import until_ready

READ_BYTES = 1 << 18
HANDSHAKE_SECONDS = 30


class Stream:
    def __init__(self, connection: socket.socket, unread: bytes = b"") -> None:
        """`unread` was taken from the socket already, and comes first."""
        self.socket = connection
        self.unread = unread

    async def receive(self) -> bytes:
        """Empty at the end."""
        if self.unread:
            data, self.unread = self.unread, b""
            return data
        # Reading does not wait while the socket has data, so a fast download would stall every other thread.
        await asyncio.sleep(0)
        while True:
            try:
                return self.socket.recv(READ_BYTES)
            except BlockingIOError:
                await until_ready(self.socket, to_write=False)

    async def send(self, data: bytes) -> None:
        await asyncio.get_running_loop().sock_sendall(self.socket, data)

    async def finish(self) -> None:
        """Tells the other side that nothing more will be sent."""
        self.socket.shutdown(socket.SHUT_WR)


class TlsStream(Stream):
    def __init__(self, plain: Stream, context: ssl.SSLContext, *, server_name: str | None) -> None:
        """With `server_name` this side is the client, and checks that name. Call `shake_hands` first."""
        super().__init__(plain.socket)
        self._plain = plain
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)

    async def shake_hands(self) -> None:
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            while True:
                try:
                    self._tls.do_handshake()
                    return await self._flush()
                except ssl.SSLWantReadError:
                    await self._flush()
                    if not await self._fill():
                        raise ConnectionResetError("it closed the connection") from None

    async def receive(self) -> bytes:
        records = []
        while True:
            try:
                while record := self._tls.read(READ_BYTES >> 4):
                    records.append(record)
                return b"".join(records)
            except ssl.SSLZeroReturnError:
                return b"".join(records)
            except ssl.SSLWantReadError:
                if records:
                    return b"".join(records)
            # Many peers end without TLS's own goodbye. HTTP's framing still shows whether a body is whole.
            if not await self._fill():
                return b""

    async def send(self, data: bytes) -> None:
        self._tls.write(data)
        await self._flush()

    async def finish(self) -> None:
        with suppress(ssl.SSLError):
            self._tls.unwrap()
        await self._flush()
        await super().finish()

    async def _fill(self) -> int:
        return self._incoming.write(await self._plain.receive())

    async def _flush(self) -> None:
        if self._outgoing.pending:
            await self._plain.send(self._outgoing.read())
