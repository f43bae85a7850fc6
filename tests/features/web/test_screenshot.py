"""`screenshot`, with real Chromium in a private network whose proxy leads only to a server of the test's."""

import asyncio
import io
from contextlib import suppress
from ipaddress import ip_network
from pathlib import Path

import psutil
import pytest
from PIL import Image

from tests.tools.contexts import call_context
from tests.tools.network.servers import Site
from threadhand.features.screenshot import steps
from threadhand.features.screenshot.tool import Screenshots
from threadhand_tools.folders import Folders
from threadhand_tools.network.thread_network import ThreadNetwork
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.sandbox.system import program
from threadhand_tools.shell.shell import Shell
from threadhand_tools.tool import PathDenied, ToolError

pytestmark = pytest.mark.needs("bwrap", "nsenter")
with_chromium = pytest.mark.needs("chromium")

RED, GREEN = (255, 0, 0), (0, 128, 0)
EVENT_SERVER = """
import http.server, time
class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/events":
            self.wfile.write(b"HTTP/1.0 200 OK\\r\\nContent-Type: text/event-stream\\r\\n\\r\\n")
            time.sleep(600)
        time.sleep(1.5 if self.path == "/colour.txt" else 0)
        super().do_GET()
http.server.ThreadingHTTPServer(("127.0.0.1", 3000), Handler).serve_forever()
"""


def deny(path):
    if path == "secret.css":
        raise PathDenied("A rule denies it.")


GUARDED = call_context(may_read=lambda path: "secret" not in path, guarded_paths=("secret*",), check_path=deny)


class Studio:
    def __init__(self, base, **sandbox):
        self.folders = Folders.under(base)
        self.folders.create()
        self.sandbox = Sandbox(self.folders, enabled=True, hide=(), **{"network": True} | sandbox)
        self.shell = Shell(self.folders, self.sandbox, max_processes=2, idle_seconds=600)
        self.tool = Screenshots(program("chromium"), self.folders, self.sandbox, self.shell).tool()

    def write(self, files):
        for name, text in files.items():
            (self.folders.root / name).parent.mkdir(exist_ok=True)
            (self.folders.root / name).write_text(text)

    async def serve(self):
        self.write({"serve.py": EVENT_SERVER})
        wait = "until (: </dev/tcp/127.0.0.1/3000) 2>/dev/null; do sleep 0.05; done"
        await (await self.shell.tools()[0].plan({"command": f"python3 serve.py & {wait}"}, call_context())).run()

    async def shoot(self, url, context=None, **more):
        return await (await self.tool.plan({"url": url, **more}, context or call_context())).run()


@pytest.fixture
async def studio(tmp_path):
    network = ThreadNetwork(private_networks=[ip_network("127.0.0.2")])
    studio = Studio(tmp_path / "thread", private_network=network)
    yield studio
    await studio.shell.stop_all()
    await network.close()


def picture(output):
    assert not output.failed, output.text
    return Image.open(io.BytesIO(output.images[0].data)).convert("RGB")


@with_chromium
async def test_a_built_page_loads_its_modules_and_reports_its_errors(studio):
    studio.write(
        {
            "my site/index.html": '<title>Tides</title><script type="module" src="/app.js"></script>'
            '<img src="gone.png"><div style="height: 5000px"></div>',
            "my site/app.js": 'alert("hello"); document.body.style.background = "green"; undefinedFunction();',
        }
    )
    output = await studio.shoot(f"file://{studio.folders.root}/my%20site/index.html", width=400)
    assert (picture(output).size, picture(output).getpixel((200, 1900))) == ((400, 2000), GREEN)
    assert output.text.startswith("A picture of 'Tides'. It shows the top 2,000 pixels.")
    assert "undefinedFunction is not defined" in output.text
    assert "my site/gone.png does not exist" in output.text
    assert (output.hosts_refused, studio.shell.busy) == ((), False)


@with_chromium
async def test_steps_sign_in_and_the_picture_is_posted_only_on_request(studio, monkeypatch):
    form = """<h1>Sign in</h1><form action="in.html"><label>Name <input name="n" value="old"></label>
        <select name="c" aria-label="Colour"><option>red</option><option>green</option></select>
        <input type="password" name="p" id="password"><button>Sign in</button></form>"""
    inside = """<body>
        <button onclick="if (event.isTrusted) document.body.style.background = query.get('c')">Paint</button>
        <script>query = new URLSearchParams(location.search);
        document.title = query.get("n") + query.get("p")</script>"""
    studio.write({"index.html": form, "in.html": inside})
    typed = {"Name": "dana", "Colour": "green", "#password": "x1"}
    filled = [{"action": "fill", "target": target, "text": text} for target, text in typed.items()]
    paint = [{"action": "wait", "target": "Paint"}, {"action": "click", "target": "paint"}]

    output = await studio.shoot("index.html", steps=[*filled, {"action": "press", "target": "Enter"}, *paint])
    assert picture(output).getpixel((600, 400)) == GREEN and "'danax1'" in output.text and not output.uploads
    assert Path(output.text.rpartition(" ")[2].rstrip(".")).read_bytes() == output.images[0].data
    output = await studio.shoot("index.html", steps=[{"action": "click", "target": "Sign in"}], post=True)
    assert "'old'" in output.text and output.uploads == output.images

    monkeypatch.setattr(steps, "MAX_FIND_SECONDS", 0)
    output = await studio.shoot("index.html", steps=paint, post=True)
    assert output.failed and output.images and not output.uploads and "Step 1 failed" in output.text


@with_chromium
async def test_a_dev_servers_page_is_awaited_but_not_its_event_stream(studio):
    async with Site("127.0.0.2") as allowed, Site("127.0.0.2") as unlisted:
        hosts = f"127.0.0.2:{allowed.port}", f"127.0.0.2:{unlisted.port}"
        allowed.files["/a.js"] = ("text/javascript", b"document.title = 'From afar'")
        script = """new EventSource("/events");
            fetch("/colour.txt").then((answer) => answer.text())
                .then((text) => document.body.style.background = text)"""
        outside = "".join(f'<script src="http://{host}/a.js"></script>' for host in hosts)
        studio.write({"index.html": f"<body>{outside}<script>{script}</script>", "colour.txt": "green"})
        await studio.serve()
        studio.sandbox.private_network.allowed_hosts = hosts[:1]
        output = await studio.shoot("localhost:3000")
    assert picture(output).getpixel((600, 400)) == GREEN
    assert "From afar" in output.text
    assert "still loading" not in output.text
    assert (output.hosts_reached, output.hosts_refused, unlisted.requests) == (hosts[:1], hosts[1:], [])
    assert "ERR_CONNECTION_REFUSED" in (await studio.shoot("localhost:3001")).text


@with_chromium
@pytest.mark.parametrize("url", ["index.html", "http://localhost:3000"])
async def test_a_page_cannot_show_a_file_that_a_rule_guards(studio, url):
    addresses = ["secret.css", f"file://{studio.folders.root}/secret.css", *["link.css"] * (url == "index.html")]
    links = "".join(f'<link rel="stylesheet" href="{address}">' for address in addresses)
    studio.write(
        {"index.html": f"<style>html {{background: green}}</style>{links}", "secret.css": "html {background: red}"}
    )
    (studio.folders.root / "link.css").symlink_to("secret.css")
    await studio.serve()
    assert picture(await studio.shoot(url)).getpixel((600, 400)) == RED
    output = await studio.shoot(url, GUARDED)
    assert picture(output).getpixel((600, 400)) == GREEN
    assert "A rule guards secret.css." in output.text


@with_chromium
@pytest.mark.parametrize("url", ["index.html", "http://localhost:3000"])
async def test_a_page_that_shows_a_secret_is_not_posted(studio, url):
    studio.write({"index.html": "The key is key-5f2a9c17e3b84d60"})
    await studio.serve()
    output = await studio.shoot(url, call_context(secrets=("key-5f2a9c17e3b84d60",)))
    assert (output.failed, output.images, output.uploads) == (True, (), ())
    assert "configured secret" in output.text


@with_chromium
async def test_a_page_that_never_yields_is_given_up_and_stop_ends_chromium(studio, monkeypatch):
    def chromium_runs():
        with suppress(psutil.NoSuchProcess):
            return any(each.name() == "chromium" for each in psutil.Process().children(recursive=True))

    studio.write({"index.html": "<script>for (;;);</script>"})
    shooting = asyncio.create_task(studio.shoot("index.html"))
    while not chromium_runs():
        await asyncio.sleep(0.05)
    shooting.cancel()
    await asyncio.wait([shooting])
    assert not studio.shell.busy

    monkeypatch.setattr("threadhand.features.screenshot.tool.MAX_SECONDS", 3)
    output = await studio.shoot("index.html")
    assert output.failed
    assert "over 3 seconds" in output.text


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("http://docs.test/", "your own dev server"),
        ("http://docs.test\\@localhost:3000/", "your own dev server"),
        ("http://localhost:port/", "your own dev server"),
        ("chrome://version", "your own dev server"),
        ("../../elsewhere.html", "outside the workspace"),
        ("missing.html", "does not exist"),
        (".", "is a folder"),
        ("secret.css", "A rule denies it"),
        ("localhost:3000/a/../secret%2ecss", "A rule denies it"),
        ("localhost:3000/@fs{root}/secret.txt", "A rule guards secret.txt"),
    ],
)
async def test_what_may_not_be_shown_is_refused_before_anybody_is_asked(studio, url, problem):
    with pytest.raises(ToolError, match=problem):
        await studio.tool.plan({"url": url.format(root=studio.folders.root)}, GUARDED)


async def test_a_files_path_is_there_for_the_rules_and_no_network_means_no_server(tmp_path):
    studio = Studio(tmp_path, network=False)
    studio.write({"a.html": "a"})
    assert (await studio.tool.plan({"url": "./a.html"}, call_context())).preview.paths == ("a.html",)
    with pytest.raises(ToolError, match="give its HTML file"):
        await studio.shoot("localhost:3000")
