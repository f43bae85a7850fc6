"""Accepting, opening and joining TCP connections. All sockets here are non-blocking."""

import asyncio
import fcntl
import os
import socket
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, suppress

import aiohappyeyeballs

CHUNK_BYTES = 1 << 16
PIPE_BYTES = 1 << 20
CONNECT_SECONDS = 30
ACCEPT_RETRY_SECONDS = 0.5


async def dial(addresses: Sequence[str], port: int) -> socket.socket:
    """Connects to the first of the numeric addresses that answers. Raises `OSError`."""
    candidates = [
        candidate
        for address in addresses
        for candidate in socket.getaddrinfo(address, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    ]
    async with asyncio.timeout(CONNECT_SECONDS):
        connection = await aiohappyeyeballs.start_connection(candidates, happy_eyeballs_delay=0.25)
    send_at_once(connection)
    return connection


async def connect_unconnected(connection: socket.socket, address: str, port: int) -> socket.socket:
    """Connects a socket that was made elsewhere, and closes it on failure. Raises `OSError`."""
    with ExitStack() as on_failure:
        on_failure.enter_context(connection)
        async with asyncio.timeout(CONNECT_SECONDS):
            await asyncio.get_running_loop().sock_connect(connection, (address, port))
        on_failure.pop_all()
    send_at_once(connection)
    return connection


def send_at_once(connection: socket.socket) -> None:
    """Turns off Nagle's algorithm, which would hold a relayed message back for up to 40 ms."""
    with suppress(OSError):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


async def serve(
    listener: socket.socket,
    handle: Callable[[socket.socket], Awaitable[None]],
    *,
    has_room: Callable[[int], bool],
    turn_away: Callable[[socket.socket], None],
) -> None:
    """Runs until it is cancelled, and then closes every connection. `has_room` is given how many are open."""
    loop = asyncio.get_running_loop()
    handlers: dict[asyncio.Future[None], socket.socket] = {}
    try:
        while True:
            try:
                client, _ = await loop.sock_accept(listener)
            except OSError:
                # The process has no descriptor to spare, or the client has already gone.
                await asyncio.sleep(ACCEPT_RETRY_SECONDS)
                continue
            if has_room(len(handlers)):
                send_at_once(client)
                handler = asyncio.ensure_future(handle(client))
                handlers[handler] = client
                handler.add_done_callback(lambda ended: handlers.pop(ended).close())
            else:
                with client:
                    turn_away(client)
            # While connections queue up, accepting never waits, and nothing else would get to run.
            await asyncio.sleep(0)
    finally:
        for unfinished in handlers:
            unfinished.cancel()
        await asyncio.gather(*handlers, return_exceptions=True)


async def relay(one: socket.socket, other: socket.socket) -> None:
    """Copies both ways until both sides have finished, or one fails."""
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(copy(one, other))
            group.create_task(copy(other, one))
    except* OSError:
        pass


async def copy(source: socket.socket, target: socket.socket) -> None:
    """Copies until `source` ends, and passes that end on. Nothing is read faster than `target` takes it."""
    loop = asyncio.get_running_loop()
    while data := await loop.sock_recv(source, CHUNK_BYTES):
        await loop.sock_sendall(target, data)
        if len(data) == CHUNK_BYTES:
            await _splice_burst(source, target)
        # Neither call waits while the sockets are ready, so a fast download would stall every other thread.
        await asyncio.sleep(0)
    target.shutdown(socket.SHUT_WR)


async def _splice_burst(source: socket.socket, target: socket.socket) -> None:
    """Moves what `source` has ready inside the kernel, which spares a large download two copies."""
    if sys.platform != "linux":
        return
    pipe_out, pipe_in = os.pipe()
    try:
        with suppress(PermissionError):  # A user's pipes have a total size. The default size is only slower.
            fcntl.fcntl(pipe_in, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        while in_pipe := _splice(source.fileno(), pipe_in, PIPE_BYTES):
            while in_pipe := in_pipe - _splice(pipe_out, target.fileno(), in_pipe):
                await until_ready(target, to_write=True)
            await asyncio.sleep(0)
    finally:
        os.close(pipe_out)
        os.close(pipe_in)


def _splice(source: int, target: int, size: int) -> int:
    try:
        return os.splice(source, target, size, flags=os.SPLICE_F_NONBLOCK)
    except BlockingIOError:
        return 0


async def until_ready(connection: socket.socket, *, to_write: bool) -> None:
    loop, ready, descriptor = asyncio.get_running_loop(), asyncio.Event(), connection.fileno()
    watch, stop_watching = (loop.add_writer, loop.remove_writer) if to_write else (loop.add_reader, loop.remove_reader)
    watch(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        stop_watching(descriptor)
