"""The bot is given an address where nothing listens. Only the test's proxy leads from there to the stand-in."""

import asyncio
import socket
from contextlib import suppress
from types import SimpleNamespace

import pytest

from tests.adapters.discord.rig import heard, running, thread
from threadhand.adapters.discord import api
from threadhand.adapters.discord.check import check_token
from threadhand.chat.platform import PlatformError, TryLater
from threadhand.views.blocks import say


@pytest.fixture
async def proxy(chat):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        closed = f"127.0.0.1:{probe.getsockname()[1]}"
    real = chat.rest.url.removeprefix("http://")
    state, links = SimpleNamespace(closed=closed), []

    async def copy(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65_536):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        links.append(writer)
        first = await reader.readline()
        if first.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return
        answers, requests = await asyncio.open_connection(*real.split(":"))
        requests.write(first)
        await asyncio.gather(copy(reader, requests), copy(answers, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        state.url = f"http://bot:hunter2@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        chat.env = {name: value.replace(real, closed) for name, value in chat.env.items()} | {"HTTP_PROXY": state.url}
        chat.rest.url = f"http://{closed}"
        yield state
        for link in links:
            link.close()


async def test_calls_the_gateway_and_downloads_go_through_the_proxy(chat, proxy, listener, dana, general):
    assert (await check_token(chat.env["DISCORD_TOKEN"], chat.env)).bot_name == "threadhand"
    async with running(chat, listener) as platform:
        message = await heard(chat, listener, await chat.say(dana, general, "hi", files={"a.txt": b"words"}))
        assert await platform.download(message.attachments[0], 100) == b"words"
        await platform.post(thread(general), say("Hello"), "k")
        listener.response = say("Pong")
        assert (await chat.slash(dana, general, "help")).text == "Pong"
    assert [shown.text for shown in chat.shown()] == ["Hello"]


async def test_no_proxy_is_respected(chat, proxy):
    with pytest.raises(TryLater, match=proxy.closed):
        await check_token(chat.env["DISCORD_TOKEN"], chat.env | {"NO_PROXY": "127.0.0.1"})


async def test_https_proxy_is_asked_for_a_tunnel_and_its_password_is_not_shown(proxy):
    environ = {"DISCORD_API_URL": f"https://{proxy.closed}/api/v10", "HTTPS_PROXY": proxy.url}
    with pytest.raises(TryLater, match=r"reached: the proxy answered with HTTP 407\.$"):
        await check_token("token", environ)


def test_a_proxy_that_cannot_be_used_names_its_variable():
    with pytest.raises(PlatformError, match="HTTPS_PROXY"):
        api.proxy_for({"HTTPS_PROXY": "socks5://127.0.0.1:1"})
