"""What a thread's private network costs, against the same sandbox on the host's network."""

import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from ipaddress import ip_network
from pathlib import Path

import certifi
import psutil

from tests.bench.machine import resident_mib
from tests.bench.report import Report, Target
from tests.bench.sizes import FULL
from tests.tools.contexts import call_context
from tests.tools.mcp.servers import NODE_TOOLS
from tests.tools.network.servers import certificate
from threadhand_tools.folders import Folders
from threadhand_tools.network.thread_network import ThreadNetwork
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.shell.shell import Shell

BEAT_SECONDS = 0.005
INSTALL = "rm -rf node_modules pnpm-lock.yaml ~/.cache/pnpm* && pnpm install --ignore-scripts --reporter silent"


async def network(sizes):
    """A thread's private network"""
    size, commands, connections, runs = (200_000_000, 40, 10, 3) if sizes == FULL else (2_000_000, 2, 1, 1)
    package = NODE_TOOLS / "node_modules" / ("@modelcontextprotocol/server-filesystem" if sizes == FULL else "debug")
    report = Report(table=[("Median", "Host's network", "Private network")])
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        _, authority = certificate(scratch, "docs.test")
        async with _registry(scratch, package) as (host, packages):
            others = set(psutil.Process().children(recursive=True))
            environ = {"PATH": os.environ["PATH"], "HOME": folder, "npm_config_registry": f"https://{host}/"}
            # curl parses its authorities for each connection, and in a private network it has the public ones too.
            (bundle := scratch / "bundle.pem").write_text(authority.read_text() + certifi.contents())
            environ |= {"CURL_CA_BUNDLE": str(bundle), "NODE_EXTRA_CA_CERTS": str(authority)}
            # A `cafile` of the machine's would replace the authority above.
            environ["npm_config_cafile"] = ""
            private = ThreadNetwork(allowed_hosts=[host], private_networks=[ip_network("127.0.0.2")])
            shells = _shell(scratch / "open", None, environ), _shell(scratch / "private", private, environ)

            async def compare(what, line, times, hosts=()):
                direct, proxied = await _medians(shells, line, times, hosts)
                report.table.append((what, f"{direct * 1000:.1f} ms", f"{proxied * 1000:.1f} ms"))
                return direct, proxied

            await compare("The first command", "true", 1)
            direct, proxied = await compare("A later command", "true", commands)
            report.under_ms("Added to a command after the first", proxied - direct, 15)

            line = f"curl -fsS -o got https://{host}/large?size={size} && [ $(stat -c %s got) = {size} ] && rm got"
            async with _watch() as worst:
                for name, hosts, most in (("opened TLS", [], 2), ("a plain tunnel", [host], 1.5)):
                    direct, proxied = await compare(f"{size // 10**6} MB to a file, by {name}", line, runs, hosts)
                    report.at_most(f"That download by {name}: at most {most} times direct", proxied / direct, most, "×")
            report.under_ms("The event loop's longest stall meanwhile", worst["stall"], 100)
            report.at_most("Memory gained meanwhile: at most 10 MiB", worst["memory"], 10, " MiB")

            for count in (connections, 10 * connections):
                line = f"curl -fsS -H 'Connection: close' 'https://{host}/large?size=0&number=[1-{count}]'"
                await compare(f"{count} requests by opened TLS, each on a new connection", line, 1)

            manifest = json.loads((package / "package.json").read_text())
            wanted = json.dumps({"dependencies": {manifest["name"]: manifest["version"]}})
            line = f"echo '{wanted}' > package.json && {INSTALL}"
            direct, proxied = await compare(f"pnpm install of {packages} packages, with no cache", line, runs)
            report.at_most("That install: at most 1.3 times direct", proxied / direct, 1.3, "×")

            await asyncio.sleep(0.5)
            held = len(set(psutil.Process().children(recursive=True)) - others)
            report.targets.append(Target("Processes of an idle thread: none", str(held), held == 0))
            await private.close()
    return report


def _shell(base, private_network, environ):
    folders = Folders.under(base)
    sandbox = Sandbox(folders, enabled=True, network=True, hide=(), private_network=private_network, environ=environ)
    return Shell(folders, sandbox, max_processes=1, idle_seconds=600)


async def _medians(shells, line, times, hosts):
    """The shells take turns, so that a change in the machine's load meets both."""
    seconds = {shell: [] for shell in shells}
    for shell in shells * times:
        began = time.monotonic()
        plan = await shell.tools()[0].plan({"command": line, "timeout": 120, "hosts": list(hosts)}, call_context())
        output = await plan.run()
        seconds[shell].append(time.monotonic() - began)
        assert not output.failed, output.text
        assert bool(output.hosts_reached) == (line != "true" and shell is shells[1])
    return [statistics.median(each) for each in seconds.values()]


@asynccontextmanager
async def _registry(certificates, package):
    """Yields the server's host, and how many packages it has."""
    arguments = ("-m", "tests.bench.registry", certificates, package)
    server = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, cwd=Path(__file__).parents[2], stdout=asyncio.subprocess.PIPE
    )
    try:
        yield (await server.stdout.readline()).decode().split()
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
