"""Wrong settings, TLS, and what doctor says."""

import asyncio
import ssl
import subprocess
from contextlib import suppress

import pytest

from bot.errors import Problem, UsageProblem
from bot.runners.temporal.check import check_cluster
from bot.serve.gateway import serve_until
from bot.serve.worker import work
from bot.settings.loading import load_settings
from tests.cluster.servers import Workers
from tests.store.servers import free_port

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


@pytest.fixture
async def tls_front(temporal, tmp_path):
    """The development server has no TLS, so this ends it in front of the server."""
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=temporal"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    argv = ["openssl", *options.split(), *extensions.split(), "-out", certificate, "-keyout", key]
    subprocess.run(argv, check=True, capture_output=True)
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
    yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", str(certificate)
    server.close()


@pytest.mark.needs("openssl", "bwrap", "git")
async def test_a_cluster_works_over_tls_with_a_key(cluster, tls_front):
    address, authority = tls_front
    cluster.configure(temporal_address=address, temporal_api_key="key-0123456789")
    with pytest.raises(Problem, match="is not trusted"):
        await check_cluster(load_settings())
    await cluster.launch(workers=1, temporal_tls_ca=authority)
    await cluster.turn("hello", "Hello.")
    assert await check_cluster(load_settings()) == f"Temporal at {address} answers, and 1 worker is polling."
