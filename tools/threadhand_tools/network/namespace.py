"""A Linux network namespace that holds only a loopback interface. Two open descriptors keep it, not a process."""

import asyncio
import fcntl
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from subprocess import DEVNULL, PIPE

from threadhand_tools.sandbox.system import program

START_SECONDS = 30
NS_GET_USERNS = 0xB701

# A socket belongs to the namespace that it was made in, whichever process then uses it. The bot has threads, so it
# cannot enter a namespace itself. This program makes each socket that is asked for, and ends with the bot.
_SOCKET_MAKER = """
import os, socket
channel = socket.socket(fileno=0)
namespace = os.open("/proc/self/ns/net", os.O_RDONLY)
while kind := channel.recv(2):
    try:
        with socket.socket(*kind) as made:
            socket.send_fds(channel, [b"y"], [made.fileno(), namespace])
    except OSError:
        channel.send(b"n")
"""


def _installed(name: str, package: str) -> str:
    if found := program(name):
        return found
    raise OSError(f"{name} is not installed; install the package {package}")


class SocketMaker:
    """A small process that makes sockets inside a namespace. Methods raise `OSError`."""

    def __init__(self, process: asyncio.subprocess.Process, channel: socket.socket) -> None:
        self._process = process
        self._channel = channel
        self._turn = asyncio.Lock()

    @classmethod
    async def start(cls, wrapper: Sequence[str]) -> "SocketMaker":
        ours, theirs = socket.socketpair()
        ours.settimeout(START_SECONDS)
        with theirs, ExitStack() as on_failure:
            on_failure.enter_context(ours)
            process = await asyncio.create_subprocess_exec(
                *(*wrapper, sys.executable, "-I", "-S", "-c", _SOCKET_MAKER),
                env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                cwd="/",
                stdin=theirs.fileno(),
                stdout=DEVNULL,
                stderr=PIPE,
                start_new_session=True,
            )
            on_failure.pop_all()
        return cls(process, ours)

    @property
    def running(self) -> bool:
        return self._process.returncode is None

    async def make(self, family: socket.AddressFamily, kind: socket.SocketKind) -> socket.socket:
        made, namespace = await self.make_with_namespace(family, kind)
        os.close(namespace)
        return made

    async def make_with_namespace(
        self, family: socket.AddressFamily, kind: socket.SocketKind
    ) -> tuple[socket.socket, int]:
        # A caller that is cancelled must not leave its answer in the channel for the next one.
        request = asyncio.create_task(self._request(family, kind))
        try:
            return await asyncio.shield(request)
        except asyncio.CancelledError:
            request.add_done_callback(_discard)
            raise

    async def stop(self) -> None:
        async with self._turn:
            self._channel.close()
            await self._process.communicate()

    async def _request(self, family: socket.AddressFamily, kind: socket.SocketKind) -> tuple[socket.socket, int]:
        async with self._turn:
            try:
                self._channel.send(bytes([family, kind]))
                answer, descriptors, _, _ = await asyncio.to_thread(socket.recv_fds, self._channel, 1, 2)
            except ConnectionError:
                answer, descriptors = b"", []
            if not answer:
                _, complaint = await self._process.communicate()
                raise OSError(complaint.decode(errors="replace").strip().rpartition("\n")[2] or "its helper ended")
        if len(descriptors) != 2:
            for descriptor in descriptors:
                os.close(descriptor)
            raise OSError(f"no {family.name} socket could be made")
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        made = socket.socket(fileno=descriptors[0])
        made.setblocking(False)
        return made, descriptors[1]


def _discard(request: asyncio.Task[tuple[socket.socket, int]]) -> None:
    if not request.cancelled() and not request.exception():
        made, namespace = request.result()
        made.close()
        os.close(namespace)


@dataclass(frozen=True)
class Namespace:
    network: int
    user: int
    """The user namespace that owns the network. A process without root must enter both."""

    @classmethod
    async def create(cls) -> tuple["Namespace", socket.socket, socket.socket]:
        """Also returns a TCP and a UDP socket of the namespace, both unbound. Raises `OSError`."""
        _installed("nsenter", "util-linux")
        bwrap = _installed("bwrap", "bubblewrap")
        maker = await SocketMaker.start([bwrap, "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "--"])
        with ExitStack() as on_failure:
            try:
                tcp, network = await maker.make_with_namespace(socket.AF_INET, socket.SOCK_STREAM)
                on_failure.enter_context(tcp)
                on_failure.callback(os.close, network)
                udp = on_failure.enter_context(await maker.make(socket.AF_INET, socket.SOCK_DGRAM))
            finally:
                await maker.stop()
            namespace = cls(network, fcntl.ioctl(network, NS_GET_USERNS))
            on_failure.pop_all()
        return namespace, tcp, udp

    async def try_entering(self) -> None:
        """Raises `OSError` where a security profile lets the bot make a namespace, but not run a command in it."""
        trial = [_installed("bwrap", "bubblewrap"), "--unshare-all", "--ro-bind", "/", "/", program("true") or "true"]
        process = await asyncio.create_subprocess_exec(*self.wrap(trial), env={}, stdin=DEVNULL, stderr=PIPE)
        _, complaint = await process.communicate()
        if process.returncode:
            raise OSError(complaint.decode(errors="replace").strip().partition("\n")[0] or "it could not be entered")

    def wrap(self, bwrap_argv: Sequence[str]) -> list[str]:
        """Makes a bubblewrap command line that has `--unshare-all` run in this network."""
        bwrap, *arguments = bwrap_argv
        # In a user namespace of its own, the command has no right to change the network.
        identity = ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid())]
        # bubblewrap takes the last of --unshare-all and --share-net.
        after = arguments.index("--unshare-all") + 1
        return [*self.enter(), bwrap, *arguments[:after], "--share-net", *identity, *arguments[after:]]

    def enter(self) -> list[str]:
        """The start of a command line that runs inside. It is valid until `close`."""
        descriptors = f"/proc/{os.getpid()}/fd"
        return [
            _installed("nsenter", "util-linux"),
            f"--user={descriptors}/{self.user}",
            f"--net={descriptors}/{self.network}",
            "--preserve-credentials",
            "--",
        ]

    def duplicate(self) -> "Namespace":
        return Namespace(os.dup(self.network), os.dup(self.user))

    def close(self) -> None:
        os.close(self.network)
        os.close(self.user)
