"""The server behind a preview link, in front of a real web server."""

import asyncio
import socket
from functools import partial

import aiohttp
import pytest
from aiohttp import web

from tests.tools.network.servers import closed_port
from threadhand_tools.network.preview import PreviewServer, listen, public_url
from threadhand_tools.network.sockets import dial
from threadhand_tools.tool import ToolError


@pytest.fixture
async def dev_server():
    seen = []

    async def answer(request):
        seen.append(request)
        if request.path == "/socket":
            websocket = web.WebSocketResponse(protocols=["reload"])
            await websocket.prepare(request)
            async for message in websocket:
                await websocket.send_str(message.data.upper())
            return websocket
        headers = [tuple(line.split(":", 1)) for line in request.query.getall("header", [])]
        return web.Response(text=f"page {await request.text()}", headers=headers)

    runner = web.ServerRunner(web.Server(answer), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield runner.addresses[0][1], seen
    await runner.cleanup()


@pytest.fixture
async def open_preview(dev_server):
    tasks = []

    def open_preview(port=dev_server[0], template=""):
        listener = listen("127.0.0.1", "")
        own = f"http://127.0.0.1:{listener.getsockname()[1]}"
        url = public_url("127.0.0.1", listener.getsockname()[1], template)
        server = PreviewServer(listener, url, port, partial(dial, ["127.0.0.1"], port))
        tasks.append(asyncio.create_task(server.run()))
        return server.link.replace(url, own), own, tasks[-1]

    yield open_preview
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


@pytest.fixture
async def browser():
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as session:
        yield session


async def status(browser, url, method="GET", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    async with browser.request(method, url, headers=headers) as response:
        return response.status


async def test_only_the_link_admits_and_only_to_its_own_preview(open_preview, browser, dev_server):
    (link, url, _), (_, other, _) = open_preview(), open_preview()
    forged = f"threadhand_preview_{url.rpartition(':')[2]}={link.rpartition('/')[2]}"
    assert [
        await status(browser, url),
        await status(browser, link[:-1]),
        await status(browser, url, Cookie=forged),
    ] == [403] * 3
    assert dev_server[1] == []
    async with browser.get(link) as response:
        assert (str(response.url), await response.text()) == (f"{url}/", "page ")
        assert "HttpOnly; SameSite=Lax" in response.history[0].headers["Set-Cookie"]
    async with browser.post(f"{url}/form", data="milk") as response:
        assert await response.text() == "page milk"
    assert await status(browser, other) == 403


async def test_the_dev_server_sees_its_own_cookies_and_no_previews_secret(open_preview, browser, dev_server):
    port, seen = dev_server
    (link, url, _), (other_link, _, _) = open_preview(), open_preview()
    await status(browser, other_link)
    await status(browser, link)
    ours = f"threadhand_preview_{url.rpartition(':')[2]}"
    await status(browser, f"{url}/?header=Set-Cookie:cart=3&header=Set-Cookie:{ours}=spoilt")
    assert await status(browser, url, Origin=url, X_Forwarded_Host="public.example") == 200
    assert {name: seen[-1].headers.get(name) for name in ("Cookie", "Host", "Origin", "X-Forwarded-Host")} == {
        "Cookie": "cart=3",
        "Host": f"localhost:{port}",
        "Origin": f"http://localhost:{port}",
        "X-Forwarded-Host": None,
    }
    assert not [request for request in seen if "threadhand" in f"{request.path}{request.headers}"]


async def test_the_dev_server_gets_no_cookie_of_another_service_on_the_same_host(open_preview, browser, dev_server):
    port, seen = dev_server
    await status(browser, f"http://127.0.0.1:{port}/?header=Set-Cookie:admin=signed-in")
    link, url, _ = open_preview()
    await status(browser, link)
    await status(browser, f"{url}/?header=Set-Cookie:cart=3")
    await status(browser, link)
    assert [request.headers.get("Cookie") for request in seen[1:]] == [None, None, "cart=3"]


async def test_another_previews_page_cannot_use_the_browsers_cookie(open_preview, browser):
    (link, url, _), (_, other, _) = open_preview(), open_preview()
    await status(browser, link)
    assert await status(browser, url, "POST", Origin=other) == 403
    assert await status(browser, url, Sec_Fetch_Site="same-site", Sec_Fetch_Dest="script") == 403
    assert (
        await status(browser, url, "POST", Origin=other, Sec_Fetch_Site="same-site", Sec_Fetch_Dest="document") == 403
    )
    assert await status(browser, url, Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document") == 200
    with pytest.raises(aiohttp.WSServerHandshakeError):
        await browser.ws_connect(f"{url}/socket", origin=other)


async def test_a_page_leaves_nothing_that_the_next_preview_on_its_port_would_run(open_preview, browser):
    link, url, _ = open_preview()
    await status(browser, link)
    assert await status(browser, f"{url}/worker.js", Service_Worker="script") == 403
    async with browser.get(url, params={"header": "Cache-Control:max-age=31536000,immutable"}) as response:
        assert response.headers.getall("Cache-Control") == ["no-store"]


async def test_a_websocket_passes_until_the_preview_ends(open_preview, browser, dev_server):
    link, url, serving = open_preview()
    with pytest.raises(aiohttp.WSServerHandshakeError):
        await browser.ws_connect(f"{url}/socket")
    await status(browser, link)
    async with browser.ws_connect(f"{url}/socket", protocols=["reload"], origin=url) as websocket:
        await websocket.send_str("hello")
        assert (await websocket.receive_str(), websocket.protocol) == ("HELLO", "reload")
        assert "Cookie" not in dev_server[1][-1].headers
        serving.cancel()
        assert (await websocket.receive()).type is aiohttp.WSMsgType.CLOSED
    await asyncio.wait([serving])
    with pytest.raises(aiohttp.ClientConnectorError):
        await status(browser, link)


async def test_behind_https_the_cookie_is_secure_and_redirects_lead_to_the_public_address(open_preview, dev_server):
    link, url, _ = open_preview(template="https://p{port}.example/")
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as browser:
        async with browser.get(link, allow_redirects=False) as response:
            cookie = response.headers["Set-Cookie"]
        assert cookie.endswith("; Secure")
        public = f"https://p{url.rpartition(':')[2]}.example"
        redirect = {"header": f"Location:http://localhost:{dev_server[0]}/login"}
        async with browser.get(url, params=redirect, headers={"Cookie": cookie, "Origin": public}) as response:
            assert response.headers["Location"] == f"{public}/login"


async def test_a_dev_server_that_is_down_is_explained(open_preview, browser):
    link, _, _ = open_preview(closed_port())
    async with browser.get(link) as response:
        assert (response.status, "may be restarting" in await response.text()) == (502, True)


def test_previews_keep_to_their_ports_and_say_when_none_is_free():
    port = closed_port()
    with listen("127.0.0.1", f"{port}-{port}") as first:
        assert first.getsockname()[1] == port
        with pytest.raises(ToolError, match=r"address already in use\. Stop a process.*preview_ports"):
            listen("127.0.0.1", str(port))
        with listen("127.0.0.1", f"{port}-{port + 50}") as second:
            assert port < second.getsockname()[1] <= port + 50
    assert public_url("0.0.0.0", 81, "") == f"http://{socket.gethostname()}:81"
    assert public_url("::1", 81, "") == "http://[::1]:81"
