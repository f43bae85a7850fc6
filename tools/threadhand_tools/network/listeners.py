"""Which ports a command's processes listen on. These functions block, so call them in a thread."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_LISTEN = "0A"
_LOOPBACK_FOR_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def ports_in_private_network(leader: int) -> set[int]:
    """psutil reads only the socket table of the bot's own network, so this reads each process's."""
    ports = set()
    for process in _processes_of(leader):
        folder = Path("/proc", str(process.pid))
        with suppress(OSError):
            held = set(_open_files(folder))
            ports |= {port for file, port in _listening_sockets(folder) if file in held}
    return ports


def addresses_in_host_network(leader: int) -> dict[int, str]:
    """For each port, the address that leads to this command. Another program may hold the port at another address."""
    addresses = {}
    for process in _processes_of(leader):
        with suppress(psutil.Error):
            for connection in process.net_connections("tcp"):
                if connection.status == psutil.CONN_LISTEN and connection.laddr:
                    address, port = connection.laddr
                    addresses[port] = _LOOPBACK_FOR_WILDCARD.get(address, address)
    return addresses


def _processes_of(leader: int) -> set[psutil.Process]:
    """Without a sandbox, a server whose shell has ended is no longer a descendant, but stays in the session."""
    processes: set[psutil.Process] = set()
    with suppress(psutil.Error):
        processes.update(psutil.Process(leader).children(recursive=True))
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if os.getsid(pid) == leader:
                processes.add(psutil.Process(pid))
    return processes


def _open_files(process: Path) -> Iterator[str]:
    for descriptor in (process / "fd").iterdir():
        with suppress(OSError):
            yield os.readlink(descriptor)


def _listening_sockets(process: Path) -> Iterator[tuple[str, int]]:
    """The listening sockets in the process's network, named as in `_open_files`, with their ports."""
    for table in filter(Path.exists, (process / "net/tcp", process / "net/tcp6")):
        for row in table.read_text().splitlines()[1:]:
            _, local, _, state, _, _, _, _, _, inode, *_ = row.split()
            if state == _LISTEN:
                yield f"socket:[{inode}]", int(local.rpartition(":")[2], 16)
