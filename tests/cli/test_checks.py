"""Doctor's checks of the sandbox, its network, package mirrors and containers, each by itself."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.cli.programs import environment
from tests.tools.network.servers import certificate
from threadhand.cli.checks import installation, mirrors, sandbox
from threadhand.cli.checks.models import check_models
from threadhand.settings.loading import load_settings
from threadhand_tools.network import namespace
from threadhand_tools.sandbox import sandbox as shell_sandbox
from threadhand_tools.sandbox import trust as trusted

pytestmark = pytest.mark.needs("bwrap", "nsenter", "openssl")

CHANNEL = "C034GHIJKL"
CONTAINED = {"approval_mode": "contained", "sandbox_network": "allowlist"}


async def found(check, **settings):
    return [f"{each.state} {each.name}: {each.detail}" for each in await check(load_settings(settings))]


def assert_starts(lines, *starts):
    assert [line[: len(start)] for line, start in zip(lines, starts, strict=True)] == list(starts)


async def test_the_allow_list_is_tried_and_a_host_at_a_closed_address_is_named():
    hosts = ["*.example.com", "10.1.2.3:8443", "10.9.0.1"]
    lines = await found(sandbox.check_sandbox, **CONTAINED, allowed_hosts=hosts, private_networks=["10.9.0.0/16"])
    assert_starts(lines, "ok Sandbox", "ok Network: a private network starts", "warning Allowed host: 10.1.2.3:8443")
    assert "private_networks" in lines[-1]


async def test_no_network_is_no_warning():
    assert (await found(sandbox.check_sandbox, sandbox_network=False))[1:] == ["ok Network: commands have none"]


async def test_it_says_where_the_network_is_open_and_contained_acts_as_manual():
    channels = {CHANNEL: {"sandbox_network": True}, "123": {"sandbox": "off"}}
    assert_starts(
        await found(sandbox.check_sandbox, **CONTAINED, channels=channels),
        "warning Sandbox: It is off in 123,",
        "ok Sandbox",
        f"warning Network: It is open in {CHANNEL},",
        "ok Network",
        f"warning Approval mode: contained acts as manual in {CHANNEL}, because the sandbox has an open network",
        "warning Approval mode: contained acts as manual in 123, because there is no sandbox",
    )


async def test_a_private_network_that_does_not_work_fails(monkeypatch):
    real = namespace.program
    monkeypatch.setattr(namespace, "program", lambda name: None if name == "nsenter" else real(name))
    (_, line) = await found(sandbox.check_sandbox, **CONTAINED)
    assert line.startswith("failed Network") and "util-linux" in line


async def test_the_cure_for_apparmor_writes_the_profile_that_the_project_ships(monkeypatch, tmp_path):
    monkeypatch.setattr(shell_sandbox, "_APPARMOR_SWITCH", switch := tmp_path / "switch")
    monkeypatch.setattr(shell_sandbox, "program", lambda name: shutil.which("false"))
    assert "apparmor" not in (await found(sandbox.check_sandbox))[0].lower()
    switch.write_text("1\n")
    (line,) = await found(sandbox.check_sandbox)
    command = re.search(r"^(printf .*) \| sudo tee", line, re.MULTILINE)[1]
    shipped = (Path(__file__).parents[2] / "config/apparmor-bwrap").read_text().partition("\n")[2]
    assert subprocess.check_output(["sh", "-c", command], text=True).split() == shipped.split()


@pytest.fixture
async def mirror(tmp_path, monkeypatch):
    """An HTTPS server with a certificate of its own. No other mirror, and no certificate, is configured."""
    for name in list(os.environ):
        if name not in environment({}) or re.search("CERT|CA_BUNDLE", name):
            monkeypatch.delenv(name)
    for name, value in environment({"npm_config_cafile": ""}).items():
        monkeypatch.setenv(name, value)
    context, pem = certificate(tmp_path, "localhost")
    server = TestServer(web.Application())
    await server.start_server(ssl=context)
    yield f"https://me:hunter2@localhost:{server.port}/simple", pem
    await server.close()


@pytest.mark.parametrize(
    ("address", "trust", "cure"),
    [
        ("PIP_INDEX_URL", "PIP_CERT", "pip config set global.cert"),
        ("npm_config_registry", "NODE_EXTRA_CA_CERTS", "npm config set cafile"),
        ("UV_DEFAULT_INDEX", "SSL_CERT_FILE", "SSL_CERT_FILE="),
    ],
)
async def test_a_mirrors_own_certificate_fails_until_the_manager_is_given_it(mirror, monkeypatch, address, trust, cure):
    url, pem = mirror
    assert await found(mirrors.check_mirrors) == []
    monkeypatch.setenv(address, url)
    (line,) = await found(mirrors.check_mirrors)
    assert line.startswith("failed Mirror: The proxy") and "SSL_CERT_FILE" in line and "hunter2" not in line
    (line,) = await found(mirrors.check_mirrors, sandbox_network=True)
    assert line.startswith("failed Mirror") and cure in line and "hunter2" not in line
    assert await found(mirrors.check_mirrors, sandbox_network=False) == []

    with monkeypatch.context() as patch:
        patch.setattr(trusted, "SYSTEM_BUNDLES", [str(pem)])
        assert_starts(await found(mirrors.check_mirrors), "ok Mirror")
        (line,) = await found(mirrors.check_mirrors, sandbox_network=True)
        assert line.startswith("warning Mirror") and cure in line and str(pem) in line

    monkeypatch.setenv(trust, str(pem))
    for network in ("allowlist", True):
        assert_starts(await found(mirrors.check_mirrors, sandbox_network=network), "ok Mirror")


async def test_a_credential_needs_its_secret_and_the_proxy(monkeypatch):
    credentials = {"issues": {"host": "127.0.0.2", "secret_env": "ISSUES"}}
    assert (await found(sandbox.check_sandbox, credentials=credentials))[-1].startswith("failed Credential")
    monkeypatch.setenv("ISSUES", "a-secret-for-issues")
    assert (await found(sandbox.check_sandbox, credentials=credentials))[-1].startswith("ok Credential")
    last = (await found(sandbox.check_sandbox, credentials=credentials, sandbox_network=True))[-1]
    assert last.startswith("warning Credential: No command gets issues")


async def test_a_mirror_that_is_needlessly_a_secret_is_named(mirror, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "http://mirror.invalid/simple")
    assert_starts(await found(mirrors.check_mirrors, sandbox_env=["PIP_INDEX_URL"]), "warning Variables: sandbox_env")
    monkeypatch.setenv("PIP_INDEX_URL", "http://me:hunter2@mirror.invalid/simple")
    assert await found(mirrors.check_mirrors, sandbox_env=["PIP_INDEX_URL"]) == []


async def test_in_a_container_a_model_on_localhost_gets_the_hosts_address(monkeypatch, tmp_path):
    monkeypatch.setattr(installation, "CONTAINER_MARKS", [mark := tmp_path / ".dockerenv"])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        settings = {"base_url": f"http://127.0.0.1:{port}/v1", "model": "large"}
        assert "container" not in (await found(check_models, **settings))[0]
        mark.touch()
        assert f"set base_url to http://host.docker.internal:{port}/v1" in (await found(check_models, **settings))[0]


async def test_another_user_than_the_homes_is_told_how_to_try_as_the_bot(monkeypatch, home):
    assert_starts(await found(installation.check_home), "ok Settings")
    monkeypatch.setattr(os, "geteuid", lambda: home.stat().st_uid + 1)
    assert f"sudo -u {home.owner()} env THREADHAND_HOME={home} " in (await found(installation.check_home))[1]
