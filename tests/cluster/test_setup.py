"""Wrong settings, TLS, and what doctor says."""

import asyncio
import shutil
import ssl
import subprocess
from contextlib import suppress

import pytest

from tests.cluster.servers import Workers
from tests.store.servers import free_port
from tests.stories.bots import Process
from threadhand.errors import Problem, UsageProblem
from threadhand.runners.temporal.check import check_cluster
from threadhand.serving.gateway import serve_until
from threadhand.serving.worker import work
from threadhand.settings.loading import load_settings

pytestmark = pytest.mark.timeout(600)

POSTGRES = {"database_url": "postgresql://bot@127.0.0.1/unused"}


@pytest.mark.parametrize("url", [None, "memory", "mysql://bot@127.0.0.1/unused"])
async def test_a_cluster_needs_postgresql(url):
    settings = load_settings({"temporal_address": "127.0.0.1:7233", "database_url": url})
    for start in (work, check_cluster, lambda settings: serve_until(asyncio.Event(), settings)):
        with pytest.raises(UsageProblem, match="must be PostgreSQL"):
            await start(settings)


async def test_a_worker_needs_an_address():
    with pytest.raises(UsageProblem, match="Workers need temporal_address"):
        await work(load_settings())


async def test_doctor_names_the_cause(temporal, tmp_path):
    for flags, words in [
        ({}, "no worker is polling"),
        ({"temporal_namespace": "nowhere"}, "has no namespace nowhere"),
        ({"temporal_address": f"127.0.0.1:{free_port()}"}, r"\(refused\). Check that it runs"),
        ({"temporal_address": f"http://{temporal.address}"}, "must be a host and a port"),
        ({"temporal_tls": True}, "does not speak TLS"),
        ({"temporal_api_key": "key-0123456789"}, "does not speak TLS"),
        ({"temporal_tls_ca": str(tmp_path / "missing.pem")}, "Correct temporal_tls_ca"),
    ]:
        with pytest.raises(Problem, match=words):
            await check_cluster(load_settings(POSTGRES | {"temporal_address": temporal.address} | flags))


async def test_a_worker_in_a_missing_namespace_says_so_and_ends(cluster):
    cluster.configure(temporal_namespace="nowhere")
    (worker,) = cluster.workers = Workers(cluster.home, 1)
    await worker.start()
    assert await worker.process.wait() == 1
    assert "has no namespace nowhere" in worker.log


def self_signed(folder, name):
    """The paths of a certificate and its key."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    options = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    argv = ["openssl", *options.split(), *extensions.split(), "-out", certificate, "-keyout", key]
    subprocess.run(argv, check=True, capture_output=True)
    return str(certificate), str(key)


@pytest.fixture
async def tls_front(temporal, tmp_path):
    """The development server has no TLS, so this ends TLS in front of the server."""
    certificate, key = self_signed(tmp_path, "temporal")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(["h2"])

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        back_reader, back_writer = await asyncio.open_connection("127.0.0.1", temporal.port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(copy(reader, back_writer), copy(back_reader, writer))

    server = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", certificate, context
    server.close()


@pytest.mark.needs("openssl", "bwrap", "git")
async def test_a_cluster_works_over_tls_with_a_key(cluster, tls_front):
    address, authority, _ = tls_front
    cluster.configure(temporal_address=address, temporal_api_key="key-0123456789")
    with pytest.raises(Problem, match="is not trusted"):
        await check_cluster(load_settings())
    await cluster.launch(workers=1, temporal_tls_ca=authority)
    await cluster.turn("hello", "Hello.")
    assert await check_cluster(load_settings()) == f"Temporal at {address} answers, and 1 worker is polling."


@pytest.mark.needs("openssl", "bwrap", "git")
async def test_a_cluster_works_with_a_client_certificate(cluster, tls_front, tmp_path):
    address, authority, server_side = tls_front
    certificate, key = self_signed(tmp_path, "threadhand")
    stranger, strangers_key = self_signed(tmp_path, "stranger")
    server_side.verify_mode = ssl.CERT_REQUIRED
    server_side.load_verify_locations(certificate)
    cluster.configure(temporal_address=address, temporal_tls_ca=authority)
    for flags, words in [
        ({}, "client certificate"),
        ({"temporal_tls_cert": stranger, "temporal_tls_key": strangers_key}, "client certificate"),
        ({"temporal_tls_cert": certificate}, "needs both"),
        ({"temporal_tls_cert": certificate, "temporal_tls_key": strangers_key}, "not a certificate and its key"),
        ({"temporal_tls_cert": certificate, "temporal_tls_key": f"{key}.absent"}, "Correct temporal_tls_key"),
    ]:
        with pytest.raises(Problem, match=words):
            await check_cluster(load_settings(flags))
    await cluster.launch(workers=1, temporal_tls_cert=certificate, temporal_tls_key=key)
    await cluster.turn("hello", "Hello.")
    assert await check_cluster(load_settings()) == f"Temporal at {address} answers, and 1 worker is polling."


@pytest.mark.needs("bwrap", "git")
async def test_a_worker_or_a_second_gateway_with_a_copy_of_the_home_refuses_to_start(cluster, tmp_path):
    cluster.configure()
    copy = shutil.copytree(cluster.home, tmp_path / "copy")
    await cluster.launch(workers=1)
    strays = [Process(copy, command=command) for command in ("worker", "serve")]
    try:
        for stray in strays:
            await stray.start()
        for stray in strays:
            assert await stray.process.wait() == 1
            assert f":{cluster.home}, and {copy} here is a different folder" in stray.log
            assert "is polling" not in stray.log and "Connecting" not in stray.log
    finally:
        for stray in strays:
            await stray.kill()
    assert cluster.texts(await cluster.turn("hello", "Hello."))[1:] == ["Hello."]
