"""The private network that one thread's commands share, with the proxy and the resolver that serve it."""

import asyncio
import logging
import resource
import secrets
import socket
from collections.abc import Collection, Coroutine, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from ipaddress import IPv4Address
from typing import Any, ClassVar

from threadhand_tools.network import resolver
from threadhand_tools.network.access import PROXY_PORT, NetworkAccess
from threadhand_tools.network.addresses import AddressRange, literal_problem
from threadhand_tools.network.exchange import answer_at_once
from threadhand_tools.network.hosts import LOOPBACK_NAMES, allowed_ports, normalize_host, split_host
from threadhand_tools.network.listeners import proxy_of_command_at
from threadhand_tools.network.namespace import Namespace, SocketMaker
from threadhand_tools.network.permissions import HostPermissions, PermissionSource
from threadhand_tools.network.proxy.proxy import Caller, Proxy
from threadhand_tools.network.proxy.upstream import Origin, Trust, Upstream
from threadhand_tools.network.record import HostAudit, HostRecord
from threadhand_tools.network.routes import Lookup, system_lookup
from threadhand_tools.network.sockets import connect_unconnected, serve
from threadhand_tools.tool import ToolError

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 256
MAX_NAMED_LISTENERS = 64
UNUSED_SECONDS = 600
WANTED_OPEN_FILES = 16_384
CURE = "Allow the bot's user to make and enter user namespaces (see docs/network.md), or change sandbox_network."
_COMMAND_ADDRESSES = IPv4Address("127.1.0.0")
_NAME_ADDRESSES = IPv4Address("127.200.0.1")
_NEVER_OUTSIDE = (".arpa", ".invalid", ".localhost", ".localdomain")


class ThreadNetwork:
    """Starts with the first command, and lets go of its descriptors when it has had none for a while.

    The proxy listens on every loopback address, and each command is told of a different one. So the address that a
    connection arrives at tells which command made it. A password would do too, but not every client supports one.
    """

    _connections_of_all_threads: ClassVar[set[asyncio.Task[Any]]] = set()
    _can_be_entered: ClassVar[bool] = False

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
        self.permission_source: PermissionSource | None = None
        """Where it is set, it is asked in place of `allowed_hosts`: when a command starts, and for each connection."""
        self.audit: HostAudit | None = None
        self.problem = ""
        """Why the network could not start for the last command."""
        upstream = Upstream(private_networks, environ, lookup)
        self._proxy = Proxy(upstream, self.permissions, self.connect)
        self._commands: dict[str, NetworkAccess] = {}
        self._namespace: Namespace | None = None
        self._serving: list[asyncio.Task[None]] = []
        self._names: dict[str, str] = {}
        self._named_listeners: dict[Origin, asyncio.Task[None]] = {}
        self._socket_maker: SocketMaker | None = None
        self._expiry: asyncio.TimerHandle | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._changing = asyncio.Lock()

    async def permissions(self) -> HostPermissions:
        return await self.permission_source() if self.permission_source else HostPermissions(self.allowed_hosts)

    def hosts_to_ask_for(self, wanted: Sequence[str]) -> tuple[str, ...]:
        """`wanted` in the one spelling, less the thread's own `localhost`. Refuses what no approval could open."""
        try:
            normalized = dict.fromkeys(map(normalize_host, wanted))
        except ValueError as error:
            raise ToolError(str(error)) from None
        hosts = []
        for host in normalized:
            name, _ = split_host(host)
            if not (problem := literal_problem(name, self._proxy.upstream.private_networks)):
                hosts.append(host)
            elif name not in LOOPBACK_NAMES:
                raise ToolError(f"{host} is {problem}, which only the operator can open, in private_networks.")
        if hosts and self.problem:
            raise ToolError(f"{self._why_no_network()} Leave hosts out.")
        return tuple(hosts)

    async def join(self, hosts: Sequence[str], trust: Trust, *, only_downloads: bool) -> NetworkAccess:
        """`hosts` were approved for this command. Where the network cannot start, the command gets none."""
        direct = _reached_directly([*(await self.permissions()).hosts, *hosts])
        caller = Caller(tuple(hosts), HostRecord(self._session), trust, only_downloads)
        async with self._changing:
            address = self._unused_address()
            access = partial(NetworkAccess, address=address, caller=caller, direct=direct)
            try:
                joined = access(self._namespace or await self._start(), on_close=partial(self._leave, address))
            except OSError as error:
                self._set_problem(str(error) or "it did not answer in time")
                caller.record.failed(f"{self._why_no_network()} Tell the people who asked.")
                return access(None, on_close=lambda: None)
            self.problem = ""
            self._commands[address] = joined
            if self._expiry:
                self._expiry.cancel()
            return joined

    async def connect(self, port: int) -> socket.socket:
        """A non-blocking connection to a server of the thread's. Raises `OSError`."""
        try:
            return await connect_unconnected(await self._new_socket(socket.AF_INET), "127.0.0.1", port)
        except ConnectionRefusedError:
            # A server that is told to listen on `localhost` may take the IPv6 address alone.
            return await connect_unconnected(await self._new_socket(socket.AF_INET6), "::1", port)

    async def close(self) -> None:
        """Ends every connection. A later `join` starts a new network."""
        async with self._changing:
            for access in list(self._commands.values()):
                access.close()
            self._release()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _set_problem(self, cause: str) -> None:
        if cause != self.problem:
            log.warning("Commands have no network, because a private one cannot start (%s). %s", cause, CURE)
        self.problem = cause

    def _why_no_network(self) -> str:
        return f"Commands have no network, because a private one cannot start ({self.problem}). See doctor."

    async def _start(self) -> Namespace:
        _raise_file_limit()
        namespace, tcp, udp = await Namespace.create()
        with ExitStack() as on_failure:
            for resource_ in (namespace, tcp, udp):
                on_failure.callback(resource_.close)
            if not ThreadNetwork._can_be_entered:
                await namespace.try_entering()
                ThreadNetwork._can_be_entered = True
            # Where a security profile forbids the low port, programs that heed the proxy variables still work.
            with suppress(PermissionError):
                udp.bind((resolver.ADDRESS, resolver.PORT))
            self._serving = [self._listen(tcp, "0.0.0.0", PROXY_PORT, None)]
            self._serving.append(self._spawn(resolver.serve_names(udp, self._resolve), closing=udp))
            on_failure.pop_all()
        self._namespace = namespace
        return namespace

    def _listen(self, listener: socket.socket, address: str, port: int, origin: Origin | None) -> asyncio.Task[None]:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
        listener.listen(socket.SOMAXCONN)
        serving = serve(listener, partial(self._handle, origin), has_room=self._has_room, turn_away=self._turn_away)
        return self._spawn(serving, closing=listener)

    def _spawn(self, work: Coroutine[Any, Any, None], closing: socket.socket | None = None) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        if closing:
            task.add_done_callback(lambda _: closing.close())
        return task

    def _leave(self, address: str) -> None:
        del self._commands[address]
        if not self._commands:
            self._rest()
            self._expiry = asyncio.get_running_loop().call_later(UNUSED_SECONDS, self._release)

    def _rest(self) -> None:
        """Lets go of what only a running command needs."""
        for listening in self._named_listeners.values():
            listening.cancel()
        self._named_listeners.clear()
        self._names.clear()
        self._stop_socket_maker()

    def _release(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        if self._namespace:
            self._namespace.close()
        for serving in self._serving:
            serving.cancel()
        self._namespace, self._serving = None, []
        self._rest()

    async def _new_socket(self, family: socket.AddressFamily) -> socket.socket:
        async with self._changing:
            if not (self._namespace and self._commands):
                raise ConnectionRefusedError("the thread has no process")
            if not (self._socket_maker and self._socket_maker.running):
                self._stop_socket_maker()
                self._socket_maker = await SocketMaker.start(self._namespace.enter())
            maker = self._socket_maker
        return await maker.make(family, socket.SOCK_STREAM)

    def _stop_socket_maker(self) -> None:
        if self._socket_maker:
            self._spawn(self._socket_maker.stop())
            self._socket_maker = None

    def _unused_address(self) -> str:
        while True:
            address = str(_COMMAND_ADDRESSES + secrets.randbelow(1 << 23))
            if address not in self._commands:
                return address

    async def _owner_of(self, port: int, protocol: str) -> NetworkAccess | None:
        """The command that holds a local port, for a client that did not use its command's own address."""
        by_proxy = {access.proxy_url: access for access in self._commands.values()}
        if len(by_proxy) == 1:
            return by_proxy.popitem()[1]
        owner = by_proxy.get(await asyncio.to_thread(proxy_of_command_at, port, protocol, by_proxy))
        return owner if owner in self._commands.values() else None

    async def _handle(self, origin: Origin | None, client: socket.socket) -> None:
        task = asyncio.current_task()
        assert task
        self._connections_of_all_threads.add(task)
        task.add_done_callback(self._connections_of_all_threads.discard)
        with suppress(OSError):
            access = self._commands.get(client.getsockname()[0]) or await self._owner_of(client.getpeername()[1], "tcp")
            if access:
                caller = access.caller
            elif access := next(reversed(self._commands.values()), None):
                # With no known owner, the connection gets no command's approval. The audit must still show its hosts.
                only_downloads = any(each.caller.only_downloads for each in self._commands.values())
                caller = replace(access.caller, approved=(), only_downloads=only_downloads)
            else:
                return
            access.connections.add(task)
            task.add_done_callback(access.connections.discard)
            await self._proxy.handle(client, caller, origin)

    async def _resolve(self, name: str, asker_port: int) -> str | None:
        approved = [host for access in self._commands.values() for host in access.caller.approved]
        if not (ports := allowed_ports(name, [*(await self.permissions()).hosts, *approved])):
            if "." in name and not name.endswith(_NEVER_OUTSIDE) and (owner := await self._owner_of(asker_port, "udp")):
                owner.caller.record.not_allowed(name)
            return None
        if name not in self._names and len(self._named_listeners) + len(self._names) >= MAX_NAMED_LISTENERS:
            return None
        address = self._names.setdefault(name, str(_NAME_ADDRESSES + len(self._names)))
        for origin in {Origin("http" if port == 80 else "https", name, port) for port in ports}:
            if origin not in self._named_listeners:
                # Binding fails where a server of the thread's has the port at every address.
                with suppress(OSError), ExitStack() as on_failure:
                    listener = on_failure.enter_context(await self._new_socket(socket.AF_INET))
                    if self._names.get(name) != address:
                        return None  # The thread's last command has ended meanwhile.
                    self._named_listeners[origin] = self._listen(listener, address, origin.port, origin)
                    on_failure.pop_all()
        return address

    def _has_room(self, at_this_listener: int) -> bool:
        own = sum(len(access.connections) for access in self._commands.values())
        # A connection takes two descriptors, and half of the bot's must stay free for the database and the chat.
        most_in_all = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4
        return max(own, at_this_listener) < MAX_CONNECTIONS and len(self._connections_of_all_threads) < most_in_all

    def _turn_away(self, client: socket.socket) -> None:
        reason = f"Too many connections were open at once (a thread may have {MAX_CONNECTIONS}). Use fewer."
        own = self._commands.get(client.getsockname()[0])
        for access in [own] if own else self._commands.values():
            access.caller.record.failed(reason)
        answer_at_once(client, HTTPStatus.SERVICE_UNAVAILABLE, reason)


def _raise_file_limit() -> None:
    """The usual soft limit of 1,024 would leave room for the installs of only a few threads at once."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < (wanted := min(hard, WANTED_OPEN_FILES)):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _reached_directly(patterns: Sequence[str]) -> list[str]:
    """The loopback names for NO_PROXY. One that is an allowed host must go to the proxy, to reach the bot's machine."""
    return [name for name in LOOPBACK_NAMES if not allowed_ports(name, patterns)]
