import asyncio
import os
import socket
import ssl
from ipaddress import ip_network
from subprocess import PIPE, STDOUT

import pytest

from tests.tools.network.servers import Site, certificate
from threadhand_tools.network.permissions import HostPermissions
from threadhand_tools.network.proxy.authority import authority
from threadhand_tools.network.thread_network import ThreadNetwork


class Rig:
    """A thread's network, in which names under .test lead to loopback and no real resolver is asked."""

    def __init__(self, folder, *, private_networks=("127.0.0.1",), **options):
        self.folder = folder
        self.looked_up = []
        ranges = [ip_network(each) for each in private_networks]
        self.network = ThreadNetwork(private_networks=ranges, **{"lookup": self._lookup} | options)
        self.processes = []
        self.trusted = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        (folder / "trusted.pem").write_text(authority().pem)

    def trust(self, file):
        """Makes the proxy and commands trust an authority."""
        self.trusted.load_verify_locations(file)
        (self.folder / "trusted.pem").write_text(authority().pem + file.read_text())

    def permit(self, **permissions):
        async def source():
            return HostPermissions(**permissions)

        self.network.permission_source = source

    def join(self, hosts=()):
        return self.network.join(hosts, lambda: self.trusted, only_downloads=False)

    async def _lookup(self, name):
        self.looked_up.append(name)
        if name.endswith(".test") or name in ("localhost", "127.0.0.1"):
            return ["127.0.0.1"]
        raise socket.gaierror

    async def spawn(self, access, line):
        mounts = ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "--bind", self.folder, self.folder]
        argv = ["bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL", *mounts, "--", "bash", "-c", line]
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "TMPDIR": str(self.folder), **access.env}
        env["CURL_CA_BUNDLE"] = env["GIT_SSL_CAINFO"] = str(self.folder / "trusted.pem")
        process = await asyncio.create_subprocess_exec(
            *access.wrap(argv), env=env, cwd=self.folder, stdout=PIPE, stderr=STDOUT
        )
        self.processes.append(process)
        return process

    async def run(self, line, hosts=()):
        """What the line printed, and the hosts that it used."""
        with await self.join(hosts) as access:
            printed, _ = await (await self.spawn(access, line)).communicate()
        return printed.decode(), access.take()

    async def start(self, line, hosts=()):
        """Returns once the line has printed something."""
        access = await self.join(hosts)
        await (await self.spawn(access, line)).stdout.readline()
        return access

    async def connect_to_proxy(self):
        return await asyncio.open_connection(sock=await self.network.connect(3128))

    async def send(self, request):
        """The proxy's whole answer to raw bytes."""
        with await self.join():
            reader, writer = await self.connect_to_proxy()
            writer.write(request.encode())
            writer.write_eof()
            answer = await reader.read()
            writer.close()
            return answer.decode()

    async def close(self):
        for process in self.processes:
            if process.returncode is None:
                process.kill()
            await process.communicate()
        await self.network.close()


@pytest.fixture
async def make_rig(tmp_path):
    rigs = []

    def make(**options):
        rigs.append(Rig(tmp_path, **options))
        return rigs[-1]

    yield make
    for rig in rigs:
        await rig.close()


@pytest.fixture
def rig(make_rig):
    return make_rig()


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    """A server's TLS context for docs.test, and the file that makes clients trust it."""
    return certificate(tmp_path_factory.mktemp("tls"), "docs.test")


@pytest.fixture
async def secure(rig, tls):
    """An HTTPS site that the rig trusts, and may download from."""
    async with Site(tls=tls[0]) as site:
        site.host = f"docs.test:{site.port}"
        site.url = f"https://{site.host}"
        rig.trust(tls[1])
        rig.permit(downloads=[site.host])
        yield site
