"""Which ports a command's processes hold. These functions block, so call them in a thread."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_LISTEN = "0A"
_LOOPBACK_FOR_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def ports_in_private_network(leader: int) -> set[int]:
    """psutil reads only the socket table of the bot's own network, so this reads each process's."""
    return {port for port, state in _ports_held(leader, "tcp") if state == _LISTEN}


def proxy_of_command_at(port: int, protocol: str, proxies: Collection[str]) -> str:
    """Finds the command whose socket has this local port. A command is known by the proxy that it was started with."""
    for leader in psutil.Process().children():
        with suppress(psutil.Error):
            proxy = leader.environ().get("http_proxy", "")
            if proxy in proxies and any(held == port for held, _ in _ports_held(leader.pid, protocol)):
                return proxy
    return ""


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


def _ports_held(leader: int, protocol: str) -> Iterator[tuple[int, str]]:
    """The local port and the state of each socket that the command's processes have open."""
    for process in _processes_of(leader):
        folder = Path("/proc", str(process.pid))
        with suppress(OSError):
            held = set(_open_files(folder))
            for table in filter(Path.exists, (folder / "net" / protocol, folder / "net" / f"{protocol}6")):
                for row in table.read_text().splitlines()[1:]:
                    _, local, _, state, _, _, _, _, _, inode, *_ = row.split()
                    if f"socket:[{inode}]" in held:
                        yield int(local.rpartition(":")[2], 16), state
