"""What a thread's private network costs, against the same sandbox on the host's network."""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from ipaddress import ip_network
from pathlib import Path

import psutil

from tests.bench.machine import resident_mib
from tests.bench.report import Report, Target
from tests.bench.sizes import FULL
from tests.tools.contexts import call_context
from threadhand_tools.folders import Folders
from threadhand_tools.network.thread_network import ThreadNetwork
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.shell.shell import Shell

BEAT_SECONDS = 0.005
FILE_SERVER = """
import socket, sys
listener = socket.create_server(("127.0.0.2", 0))
print(listener.getsockname()[1], flush=True)
while True:
    with listener.accept()[0] as client, open(sys.argv[1], "rb") as file:
        client.recv(65536)
        client.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: %s\\r\\n\\r\\n" % sys.argv[2].encode())
        client.sendfile(file)
"""


async def network(sizes):
    """A thread's private network"""
    size, commands, downloads = (200_000_000, 60, 7) if sizes == FULL else (2_000_000, 2, 1)
    report = Report(table=[("Median", "Host's network", "Private network")])
    with tempfile.TemporaryDirectory() as scratch:
        async with _file_server(Path(scratch), size) as host:
            others = set(psutil.Process().children(recursive=True))
            private = ThreadNetwork(allowed_hosts=[host], private_networks=[ip_network("127.0.0.2")])
            shells = _shell(Path(scratch, "open"), None), _shell(Path(scratch, "private"), private)

            async def compare(what, line, times):
                direct, proxied = await _medians(shells, line, times)
                report.table.append((what, f"{direct * 1000:.1f} ms", f"{proxied * 1000:.1f} ms"))
                return direct, proxied

            await compare("The first command", "true", 1)
            direct, proxied = await compare("A later command", "true", commands)
            report.under_ms("Added to a command after the first", proxied - direct, 15)

            async with _watch() as worst:
                for name, flag in (("CONNECT", "--proxytunnel"), ("plain HTTP", "")):
                    line = f"curl -fsS {flag} -o got http://{host} && [ $(stat -c %s got) = {size} ] && rm got"
                    direct, proxied = await compare(f"{size // 10**6} MB to a file, by {name}", line, downloads)
                    report.at_most(f"That download by {name}: at most 1.5 times direct", proxied / direct, 1.5, "×")
            report.under_ms("The event loop's longest stall meanwhile", worst["stall"], 100)
            report.at_most("Memory gained meanwhile: at most 10 MiB", worst["memory"], 10, " MiB")

            await asyncio.sleep(0.5)
            held = len(set(psutil.Process().children(recursive=True)) - others)
            report.targets.append(Target("Processes of an idle thread: none", str(held), held == 0))
            await private.close()
    return report


def _shell(base, private_network):
    folders = Folders.under(base)
    sandbox = Sandbox(
        folders,
        enabled=True,
        network=True,
        hide=(),
        private_network=private_network,
        environ={"PATH": os.environ["PATH"]},
    )
    return Shell(folders, sandbox, max_processes=1, idle_seconds=600)


async def _medians(shells, line, times):
    """The shells take turns, so that a change in the machine's load meets both."""
    seconds = {shell: [] for shell in shells}
    for shell in shells * times:
        began = time.monotonic()
        plan = await shell.tools()[0].plan({"command": line, "timeout": 120}, call_context())
        output = await plan.run()
        seconds[shell].append(time.monotonic() - began)
        assert not output.failed, output.text
        assert bool(output.hosts_reached) == ("curl" in line and shell is shells[1])
    return [statistics.median(each) for each in seconds.values()]


@asynccontextmanager
async def _file_server(folder, size):
    with open(folder / "large", "wb") as file:
        block = os.urandom(1_000_000)
        file.writelines(block for _ in range(size // len(block)))
    arguments = ("-c", FILE_SERVER, folder / "large", str(size))
    server = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=asyncio.subprocess.PIPE)
    try:
        yield f"127.0.0.2:{int(await server.stdout.readline())}"
    finally:
        server.kill()
        await server.wait()


@asynccontextmanager
async def _watch():
    worst, before = {"stall": 0, "memory": 0}, resident_mib(os.getpid())

    async def beat():
        while True:
            began = time.monotonic()
            await asyncio.sleep(BEAT_SECONDS)
            worst["stall"] = max(worst["stall"], time.monotonic() - began - BEAT_SECONDS)
            worst["memory"] = max(worst["memory"], resident_mib(os.getpid()) - before)

    heart = asyncio.create_task(beat())
    try:
        yield worst
    finally:
        heart.cancel()
