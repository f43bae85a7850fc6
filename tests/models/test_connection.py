"""Requests go out by aiohttp, or behind a proxy by the SDK's usual client. Both must behave alike."""

import asyncio
import socket
from contextlib import AsyncExitStack, suppress

import pytest

from threadhand.models import connection
from threadhand.models.failures import Unavailable, Unreachable
from threadhand_tools.network.proxy.authority import Authority


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_file"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def closed():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture(params=["direct", "exempt from a proxy"])
def either_client(request, monkeypatch, closed):
    if request.param != "direct":
        monkeypatch.setenv("ALL_PROXY", f"http://{closed}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture
async def listen():
    async with AsyncExitStack() as stack:

        async def listen(serve, **options):
            async def accept(reader, writer):
                stack.callback(writer.transport.abort)
                await serve(reader, writer)

            listener = await asyncio.start_server(accept, "127.0.0.1", 0, **options)
            stack.callback(listener.close)
            return f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"

        yield listen


def relay_to(server, heads):
    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65_536):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        answers, requests = await asyncio.open_connection(*server.url.removeprefix("http://").split(":"))
        requests.write(heads[-1])
        await asyncio.gather(copy(reader, requests), copy(answers, writer))

    return serve


def moved(server, provider, origin):
    return server.settings_for(provider)["base_url"].replace(server.url, origin)


async def test_a_proxy_is_used_with_its_login(server, start, provider, listen, closed, monkeypatch):
    heads = []
    monkeypatch.setenv("HTTP_PROXY", f"http://bot:hunter2@{await listen(relay_to(server, heads))}")
    server.script("Through.")
    assert (await start(provider, base_url=moved(server, provider, f"http://{closed}")).say()).text == "Through."
    assert b"Proxy-Authorization: Basic Ym90Omh1bnRlcjI=" in heads[0]


@pytest.mark.usefixtures("either_client")
async def test_a_private_authority_is_trusted_once_it_is_named(server, start, provider, listen, tmp_path, monkeypatch):
    authority = Authority()
    address = await listen(relay_to(server, []), ssl=authority.context_for("127.0.0.1"))
    settings = {"base_url": moved(server, provider, f"https://{address}"), "model_retries": 0}
    with pytest.raises(Unreachable, match="Point SSL_CERT_FILE"):
        await start(provider, **settings).say()
    (tmp_path / "ca.pem").write_text(authority.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    server.script("Trusted.")
    assert (await start(provider, **settings).say()).text == "Trusted."


@pytest.mark.usefixtures("either_client")
async def test_a_request_that_never_arrived_costs_nothing(start, provider, closed):
    talk = start(provider, base_url=f"http://{closed}", model_retries=0)
    with pytest.raises(Unreachable, match="connection refused"):
        await talk.say()
    assert not talk.meter.usage


@pytest.mark.usefixtures("either_client")
@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"SSH-2.0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\nnonsense\r\n",
    ],
    ids=["hangs up", "no HTTP", "bad chunk"],
)
async def test_a_request_that_arrived_and_broke_is_counted(start, provider, listen, answer):
    async def serve(reader, writer):
        await reader.readuntil(b"Hello")
        writer.write(answer)
        writer.close()

    talk = start(provider, base_url=f"http://{await listen(serve)}", model_retries=0)
    with pytest.raises(Unavailable, match="connection to the model broke"):
        await talk.say()
    assert len(talk.meter.usage) == 1


async def test_a_server_that_never_reads_the_request_is_given_up(start, listen, monkeypatch):
    async def serve(reader, writer):
        writer.transport.pause_reading()

    monkeypatch.setattr(connection, "CONNECT_SECONDS", 1)
    talk = start(base_url=f"http://{await listen(serve)}", model_retries=0, model_stall_seconds=1)
    with pytest.raises(Unavailable, match="silent for 1 s"):
        await talk.say("x" * 20_000_000)
