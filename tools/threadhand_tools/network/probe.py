"""Tries the private network from end to end, as the user that the bot runs as."""

import asyncio
import socket
import ssl
import sys
from contextlib import suppress
from ipaddress import ip_network
from subprocess import PIPE, STDOUT

from threadhand_tools.network.record import PROBE
from threadhand_tools.network.sockets import CHUNK_BYTES
from threadhand_tools.network.thread_network import CURE, ThreadNetwork
from threadhand_tools.sandbox.system import program

PROBE_SECONDS = 30

# $1 is the port of a server on the host's loopback, and $2 the same server as an allowed host.
_TRIAL = r"""
(: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null && { echo "a command reached the host directly"; exit 1; }
proxy=${http_proxy#http://}
ask() { exec 3<>"/dev/tcp/${proxy/://}" && printf 'CONNECT %s HTTP/1.0\r\n\r\n' "$1" >&3 && read -r _ status _ <&3; }
ask "unlisted.invalid:443" && [ "$status" = 403 ] || { echo "the proxy did not refuse an unlisted host"; exit 1; }
ask "$2" && [ "$status" = 200 ] || { echo "the proxy did not connect to an allowed host"; exit 1; }
echo ping >&3; read -r _ <&3; read -r answer <&3
[ "$answer" = ping ] || { echo "no data came back through the proxy"; exit 1; }
"""


async def probe_network() -> str:
    """Empty if `sandbox_network = "allowlist"` works here, or else the cause and the cure."""
    if sys.platform != "linux":
        return "A private network needs Linux. Run the bot there, or change sandbox_network."
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            cause = await _try_chain()
    except OSError as error:
        cause = str(error) or "it did not answer in time"
    return cause and f"A thread's private network does not work here ({cause}). {CURE}"


async def _try_chain() -> str:
    async def lookup(name: str) -> list[str]:
        return ["127.0.0.1"]

    network = ThreadNetwork(PROBE, private_networks=[ip_network("127.0.0.1")], environ={}, lookup=lookup)
    async with await asyncio.start_server(_echo, "127.0.0.1", 0, family=socket.AF_INET) as server:
        port = server.sockets[0].getsockname()[1]
        host = f"probe.invalid:{port}"
        try:
            access = await network.join([host], ssl.create_default_context, only_downloads=False)
            if network.problem:
                return network.problem
            isolation = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
            mounts = ("--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev")
            trial = (program("bash") or "bash", "--norc", "-c", _TRIAL, "probe", str(port), host)
            argv = access.wrap([program("bwrap") or "bwrap", *isolation, *mounts, "--", *trial])
            process = await asyncio.create_subprocess_exec(*argv, env=access.env, cwd="/", stdout=PIPE, stderr=STDOUT)
            try:
                printed, _ = await process.communicate()
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
        finally:
            await network.close()
    if process.returncode == 0:
        return ""
    return printed.decode(errors="replace").strip().partition("\n")[0] or f"exit code {process.returncode}"


async def _echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        writer.write(await reader.read(CHUNK_BYTES))
    writer.close()
