"""A thread's own server shares the private network of that thread's commands."""

import os
import sys
from ipaddress import ip_network

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.tools.mcp.servers import FOLDER, SANDBOX_READ
from threadhand_tools.network.thread_network import ThreadNetwork
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.shell.child import child

pytestmark = pytest.mark.needs("bwrap", "nsenter", "curl")

SCRIPT = """
readlink /proc/self/ns/net > namespace
for port in $ALLOWED $UNLISTED; do curl -s -o /dev/null -w '%{http_code} ' http://127.0.0.1:$port/; done > statuses
curl -s --noproxy '*' -o /dev/null -w '%{http_code}' http://127.0.0.1:$ALLOWED/ >> statuses
exec "$0" "$@"
"""


async def test_a_threads_server_is_in_its_network_and_leaves_only_through_the_proxy(rig):
    async with TestServer(web.Application()) as allowed, TestServer(web.Application()) as unlisted:
        network = ThreadNetwork(allowed_hosts=[f"127.0.0.1:{allowed.port}"], private_networks=[ip_network("127.0.0.1")])
        read = [path for path in SANDBOX_READ if path.exists()]
        sandbox = Sandbox(rig.folders(), enabled=True, network=False, hide=(), read=read, private_network=network)
        rig.sandboxed, scratch = True, rig.sandbox
        rig.sandbox = lambda folders: sandbox if folders == rig.folders() else scratch(folders)
        args = ["-c", SCRIPT, sys.executable, str(FOLDER / "raw.py"), "2025-11-25"]
        env = {"ALLOWED": allowed.port, "UNLISTED": unlisted.port}
        await rig.start(own={"command": "sh", "args": args, "env": env, "scope": "thread"})
        try:
            assert not (await rig.call("own__odd")).failed
            root = rig.folders().root
            # The allowed server has no pages, so its answer is 404.
            assert (root / "statuses").read_text() == "404 403 000"
            with await sandbox.join_network() as access:
                async with child(
                    sandbox.command(["readlink", "/proc/self/ns/net"], cwd=root, access=access)
                ) as command:
                    of_commands = (await command.communicate())[0].decode()
            assert (root / "namespace").read_text() == of_commands != f"{os.readlink('/proc/self/ns/net')}\n"
        finally:
            await rig.close()
            await network.close()
