"""Names, for programs that ignore the proxy variables.

An allowed name gets a loopback address of its own, at which the proxy listens on the allowed ports. Any other name does
not exist. Nothing is looked up outside, so a question carries no data out.
"""

import asyncio
import socket
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress
from ipaddress import IPv4Address

from threadhand_tools.network.hosts import split_host
from threadhand_tools.network.sockets import ACCEPT_RETRY_SECONDS

ADDRESS = "127.0.0.53"
PORT = 53
MAX_QUESTION_BYTES = 512

# From RFC 1035, section 4.1.
_HEADER = struct.Struct("!2sHHHHH")
_ANSWER_FLAGS, _NO_SUCH_NAME = 0x8580, 3
_TYPE_A = b"\x00\x01"
_A_RECORD = b"\xc0\x0c" + _TYPE_A + struct.pack("!HIH", 1, 0, 4)

Resolve = Callable[[str, int], Awaitable[str | None]]
"""Is given a name and the port that the question came from. Gives the name's IPv4 address, if it has one."""


async def serve_names(listener: socket.socket, resolve: Resolve) -> None:
    """Runs until it is cancelled."""
    loop = asyncio.get_running_loop()
    while True:
        try:
            message, asker = await loop.sock_recvfrom(listener, MAX_QUESTION_BYTES)
        except OSError:
            await asyncio.sleep(ACCEPT_RETRY_SECONDS)
            continue
        with suppress(ValueError, IndexError, OSError):
            name, question = _question_in(message)
            listener.sendto(_answer(message[:2], question, await resolve(name, asker[1]) if name else None), asker)
        await asyncio.sleep(0)


def _question_in(message: bytes) -> tuple[str, bytes]:
    """The name, which is empty if no host can have it, and the question as it was written."""
    labels, at = [], _HEADER.size
    while length := message[at]:
        labels.append(message[at + 1 : at + 1 + length].decode("latin-1"))
        at += 1 + length
    question = message[_HEADER.size : at + 5]
    try:
        name, port = split_host(".".join(labels))
    except ValueError:
        return "", question
    return "" if port or "*" in name else name, question


def _answer(identifier: bytes, question: bytes, address: str | None) -> bytes:
    record = _A_RECORD + IPv4Address(address).packed if address and question[-4:-2] == _TYPE_A else b""
    flags = _ANSWER_FLAGS | (0 if address else _NO_SUCH_NAME)
    return _HEADER.pack(identifier, flags, 1, bool(record), 0, 0) + question + record
