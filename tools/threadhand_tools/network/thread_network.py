"""The private network that one thread's commands share, and each command's way out of it."""

import asyncio
import os
import resource
import secrets
import socket
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from http import HTTPStatus
from ipaddress import IPv4Address
from typing import Any, ClassVar, Self

from threadhand_tools.network.addresses import AddressRange, literal_problem
from threadhand_tools.network.exchange import answer_at_once
from threadhand_tools.network.hosts import LOOPBACK_NAMES, normalize_host, split_host
from threadhand_tools.network.namespace import Namespace, SocketMaker
from threadhand_tools.network.permissions import PermissionSource
from threadhand_tools.network.proxy import HostSource, Proxy
from threadhand_tools.network.record import HostRecord, HostReport
from threadhand_tools.network.routes import Lookup, system_lookup
from threadhand_tools.network.sockets import CONNECT_SECONDS, send_at_once, serve
from threadhand_tools.tool import ToolError

PROXY_PORT = 3128
MAX_CONNECTIONS = 128
UNUSED_SECONDS = 600


class NetworkAccess:
    """One command's place in its thread's network. Close it once the command's last process has ended."""

    def __init__(
        self,
        namespace: Namespace,
        address: str,
        record: HostRecord,
        *,
        hosts: Sequence[str],
        direct: Sequence[str],
        on_close: Callable[[], None],
    ) -> None:
        """`address` is where this command finds the proxy, and `direct` the names that it reaches without the proxy."""
        self.hosts = tuple(hosts)
        self.record = record
        self.connections: set[asyncio.Task[Any]] = set()
        proxy = f"http://{address}:{PROXY_PORT}"
        variables = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": ",".join(direct)}
        # curl reads only the lower-case http_proxy, some clients only the upper case, and Node's fetch needs a switch.
        self.env = variables | {name.upper(): value for name, value in variables.items()} | {"NODE_USE_ENV_PROXY": "1"}
        # With descriptors of its own, a command that starts late cannot find another thread's under the same numbers.
        self._namespace: Namespace | None = namespace.duplicate()
        self._on_close = on_close

    def wrap(self, bwrap_argv: Sequence[str]) -> list[str]:
        """Makes a bubblewrap command line that has `--unshare-all` run in the thread's network."""
        if self._namespace is None:
            raise ToolError("The command was stopped before it started.")
        bwrap, *arguments = bwrap_argv
        # In a user namespace of its own, the command has no right to change the network.
        identity = ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid())]
        # bubblewrap takes the last of --unshare-all and --share-net.
        after = arguments.index("--unshare-all") + 1
        return [*self._namespace.enter(), bwrap, *arguments[:after], "--share-net", *identity, *arguments[after:]]

    def take(self) -> HostReport:
        """The hosts since the last call. It still works after `close`."""
        return self.record.take()

    def close(self) -> None:
        if self._namespace is None:
            return
        self._namespace.close()
        self._namespace = None
        for connection in self.connections:
            connection.cancel()
        self._on_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class ThreadNetwork:
    """Starts with the first command, and lets go of its descriptors when it has had none for a while.

    The proxy listens on every loopback address, and each command is told of a different one. So the address that a
    connection arrives at tells which command made it. A password would do too, but not every client supports one.
    """

    _connections_of_all_threads: ClassVar[set[asyncio.Task[Any]]] = set()

    def __init__(
        self,
        session: str = "",
        *,
        allowed_hosts: Sequence[str] = (),
        private_networks: Collection[AddressRange] = (),
        environ: Mapping[str, str] = {},
        lookup: Lookup = system_lookup,
    ) -> None:
        self._session = session
        self.allowed_hosts = allowed_hosts
        self.host_source: HostSource | None = None
        """Where it is set, it gives the patterns in place of `allowed_hosts`. It is asked at each connection."""
        self.permission_source: PermissionSource | None = None
        self._proxy = Proxy(self.connect, private_networks, environ, lookup)
        self._commands: dict[str, NetworkAccess] = {}
        self._namespace: Namespace | None = None
        self._serving: asyncio.Task[None] | None = None
        self._socket_maker: SocketMaker | None = None
        self._expiry: asyncio.TimerHandle | None = None
        self._cleanups: set[asyncio.Task[None]] = set()
        self._changing = asyncio.Lock()

    def hosts_to_ask_for(self, wanted: Sequence[str]) -> tuple[str, ...]:
        """`wanted` in the one spelling, less the thread's own `localhost`. Refuses what no approval could open."""
        try:
            normalized = dict.fromkeys(map(normalize_host, wanted))
        except ValueError as error:
            raise ToolError(str(error)) from None
        hosts = []
        for host in normalized:
            name, _ = split_host(host)
            if not (problem := literal_problem(name, self._proxy.private_networks)):
                hosts.append(host)
            elif name not in LOOPBACK_NAMES:
                raise ToolError(f"{host} is {problem}, which only the operator can open, in private_networks.")
        return tuple(hosts)

    async def join(self, hosts: Sequence[str] = ()) -> NetworkAccess:
        """`hosts` are allowed for this command as well."""
        direct = _reached_directly(await self._allowed(hosts))
        async with self._changing:
            address = self._unused_address()
            record, leave = HostRecord(self._session), partial(self._leave, address)
            try:
                namespace = self._namespace or await self._start()
                access = NetworkAccess(namespace, address, record, hosts=hosts, direct=direct, on_close=leave)
            except OSError as error:
                raise ToolError(
                    f"The thread's private network could not start ({error}). Ask the operator to run doctor."
                ) from error
            self._commands[address] = access
            if self._expiry:
                self._expiry.cancel()
            return access

    async def connect(self, port: int) -> socket.socket:
        """A non-blocking connection to a server of the thread's. Raises `OSError`."""
        async with self._changing:
            if not (self._namespace and self._commands):
                raise ConnectionRefusedError("the thread has no process")
            if not (self._socket_maker and self._socket_maker.running):
                self._stop_socket_maker()
                self._socket_maker = await SocketMaker.start(self._namespace.enter())
            maker = self._socket_maker
        try:
            return await _connect(await maker.make(socket.AF_INET), "127.0.0.1", port)
        except ConnectionRefusedError:
            # A server that is told to listen on `localhost` may take the IPv6 address alone.
            return await _connect(await maker.make(socket.AF_INET6), "::1", port)

    async def close(self) -> None:
        """Ends every connection. A later `join` starts a new network."""
        async with self._changing:
            for access in list(self._commands.values()):
                access.close()
            self._release()
            await asyncio.gather(*self._cleanups, return_exceptions=True)

    async def _start(self) -> Namespace:
        self._namespace, listener = await Namespace.create(PROXY_PORT)
        self._serving = asyncio.create_task(
            serve(listener, self._handle, has_room=self._has_room, turn_away=self._turn_away)
        )
        self._serving.add_done_callback(lambda _: listener.close())
        return self._namespace

    def _release(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        if self._namespace and self._serving:
            self._namespace.close()
            self._serving.cancel()
            self._keep_until_done(self._serving)
        self._namespace = self._serving = None
        self._stop_socket_maker()

    def _leave(self, address: str) -> None:
        del self._commands[address]
        if not self._commands:
            self._stop_socket_maker()
            self._expiry = asyncio.get_running_loop().call_later(UNUSED_SECONDS, self._release)

    def _stop_socket_maker(self) -> None:
        if self._socket_maker:
            self._keep_until_done(asyncio.create_task(self._socket_maker.stop()))
            self._socket_maker = None

    def _keep_until_done(self, task: asyncio.Task[None]) -> None:
        self._cleanups.add(task)
        task.add_done_callback(self._cleanups.discard)

    async def _allowed(self, commands_hosts: Sequence[str]) -> Sequence[str]:
        if self.permission_source:
            return (*(await self.permission_source()).hosts, *commands_hosts)
        standing = await self.host_source() if self.host_source else self.allowed_hosts
        return (*standing, *commands_hosts)

    def _unused_address(self) -> str:
        while True:
            address = str(IPv4Address("127.1.0.0") + secrets.randbelow(1 << 23))
            if address not in self._commands:
                return address

    def _command_of(self, client: socket.socket) -> tuple[NetworkAccess | None, Sequence[str]]:
        """The command whose record a connection goes into, and the hosts that it may reach beyond the thread's."""
        if access := self._commands.get(client.getsockname()[0]):
            return access, access.hosts
        # The client was set up by hand, or kept an earlier command's address. The audit must still show its hosts.
        return next(reversed(self._commands.values()), None), ()

    async def _handle(self, client: socket.socket) -> None:
        access, hosts = self._command_of(client)
        task = asyncio.current_task()
        if access is None or task is None:
            return
        for connections in (access.connections, self._connections_of_all_threads):
            connections.add(task)
            task.add_done_callback(connections.discard)
        await self._proxy.handle(client, lambda: self._allowed(hosts), access.record)

    def _has_room(self, open_connections: int) -> bool:
        # A connection takes two descriptors, and half of the bot's must stay free for the database and the chat.
        most_in_all = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4
        return open_connections < MAX_CONNECTIONS and len(self._connections_of_all_threads) < most_in_all

    def _turn_away(self, client: socket.socket) -> None:
        reason = f"Too many connections were open at once (a thread may have {MAX_CONNECTIONS}). Use fewer."
        access, _ = self._command_of(client)
        if access:
            access.record.failed(reason)
        answer_at_once(client, HTTPStatus.SERVICE_UNAVAILABLE, reason)


def _reached_directly(patterns: Sequence[str]) -> list[str]:
    """The loopback names for NO_PROXY. One that is an allowed host must go to the proxy, to reach the bot's machine."""
    allowed = set()
    for pattern in patterns:
        with suppress(ValueError):
            allowed.add(split_host(pattern)[0])
    return [name for name in LOOPBACK_NAMES if name not in allowed]


async def _connect(connection: socket.socket, address: str, port: int) -> socket.socket:
    with ExitStack() as on_failure:
        on_failure.enter_context(connection)
        async with asyncio.timeout(CONNECT_SECONDS):
            await asyncio.get_running_loop().sock_connect(connection, (address, port))
        on_failure.pop_all()
    send_at_once(connection)
    return connection
