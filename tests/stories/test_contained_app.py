"""A whole task in `contained` with the allow-list, in a real `serve` process, as this user and as one without root."""

import asyncio
import io
import json
import os
import signal
import socket
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from tests.standins.model import Reply, call
from tests.stories.bots import PROGRAM, Process
from tests.stories.test_preview import link_in
from tests.tools.mcp.servers import NODE_TOOLS
from tests.tools.network.servers import Site, npm_files, raw_server
from tests.tools.network.unprivileged import unprivileged

pytestmark = [
    pytest.mark.only_on("slack"),
    pytest.mark.needs("pnpm", "chromium", "curl", "nsenter", "setpriv"),
    pytest.mark.timeout(900),
]

GREEN = (0, 128, 96)
APP = {
    "package.json": json.dumps({"name": "todo", "private": True, "type": "module"}),
    ".gitignore": "node_modules\n",
    "vite.config.js": 'export default { esbuild: { jsx: "automatic" } };\n',
    "index.html": '<title>To do</title><div id="root"></div><script type="module" src="/main.jsx"></script>\n',
    "main.jsx": f"""\
import {{ useState }} from "react";
import {{ createRoot }} from "react-dom/client";

function App() {{
  const [todos, setTodos] = useState([]);
  return (
    <main style={{{{ background: "rgb{GREEN}", height: 600 }}}}>
      <form action={{(data) => setTodos([...todos, data.get("text")])}}><input name="text" /></form>
      <ul>{{todos.map((todo) => <li key={{todo}}>{{todo}}</li>)}}</ul>
    </main>
  );
}}
createRoot(document.getElementById("root")).render(<App />);
""",
}
ADD_AN_ITEM = """
const args = ["--no-sandbox", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
const { default: puppeteer } = await import("puppeteer-core");
const browser = await puppeteer.launch({ executablePath: "/usr/bin/chromium", args, timeout: 120000 });
try {
  const page = await browser.newPage();
  page.setDefaultTimeout(120000);
  const reloader = new Promise((resolve) => {
    page.on("console", (line) => line.text() === "[vite] connected." && resolve(true));
  });
  await page.goto(process.argv[1]);
  await (await page.waitForSelector("input")).type("buy milk\\n");
  await page.waitForSelector("li");
  const items = await page.$$eval("li", (items) => items.map((item) => item.textContent));
  const websocket = await Promise.race([reloader, new Promise((resolve) => setTimeout(resolve, 60000, false).unref())]);
  console.log(JSON.stringify({ items, websocket, cookies: await page.evaluate("document.cookie") }));
} finally {
  await browser.close();
}
"""


def git(folder, *arguments):
    settings = ("-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "safe.directory=*")
    return subprocess.run(
        ["git", "-C", folder, *settings, *arguments], check=True, capture_output=True, text=True
    ).stdout


def run(command, **more):
    return Reply(calls=[call("run_shell", command=command, **{"timeout": 400} | more)])


class WithoutRoot(Process):
    def __init__(self, home, folder):
        super().__init__(home)
        self._folder = folder

    async def start(self):
        self._argv = (*unprivileged(self._home, self._folder), "env", f"HOME={self._folder}", PROGRAM, "serve")
        await super().start()

    async def kill(self, how=signal.SIGKILL):
        """Under root, `serve` is bwrap's child and another user's, so it does not die with bwrap."""
        if os.getuid() or not self.process or self.process.returncode is not None:
            return await super().kill(how)
        pid = self.process.pid
        os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), how)
        return await self.process.wait()


@pytest.fixture
async def registry():
    """Serves React and Vite from the copies that .ci/node-tools installed."""
    modules = NODE_TOOLS / "app/node_modules"
    if not modules.exists():
        pytest.skip("needs React and Vite: run .ci/node-tools")
    async with Site("127.0.0.2") as site:
        site.host = f"{site.address}:{site.port}"
        for manifest in (*modules.glob("*/package.json"), *modules.glob("@*/*/package.json")):
            site.files |= await asyncio.to_thread(npm_files, f"http://{site.host}", manifest.parent)
        yield site


@pytest.fixture(params=["this user", "without root"])
def contained(request, team, tmp_path, registry):
    """The settings that `setup` recommends."""
    team.bot = WithoutRoot(team.home, tmp_path) if request.param == "without root" else Process(team.home)
    team.user_id = 65534 if request.param == "without root" and os.getuid() == 0 else os.getuid()
    return {
        "approval_mode": "contained",
        "sandbox_network": "allowlist",
        "allowed_hosts": [registry.host],
        "private_networks": ["127.0.0.0/8"],
    }


async def test_a_react_app_takes_one_click_for_its_preview_and_one_to_publish(
    team, contained, registry, project, tmp_path
):
    git(project, "init", "--initial-branch=main")
    git(project, "add", ".")
    git(project, "commit", "--message=Start")
    git(tmp_path, "clone", "--bare", project, "origin.git")
    await team.start(project=str(tmp_path / "origin.git"), **contained)
    team.model.script(
        Reply(calls=[call("write_file", path=path, content=text) for path, text in APP.items()]),
        run(f"id -u && pnpm add --registry http://{registry.host} react react-dom vite"),
        run("pnpm exec vite build && rm -r dist"),
        run("pnpm exec vite --port 3000 --strictPort", timeout=1),
        run("until curl -so /dev/null localhost:3000; do sleep 0.2; done"),
        Reply(calls=[call("screenshot", url="http://localhost:3000", post=True)]),
        Reply(calls=[call("preview", port=3000)]),
        Reply(calls=[call("publish", title="Add a to-do app", body="With React.")]),
        "The app is published.",
    )
    thread = await team.ask("build me a React to-do app")

    card = await team.sees(thread, "", button="Reject", seconds=800)
    assert "vite --port 3000" in card.text and "preview" in card.text, team.results
    assert team.results[len(APP)].startswith(f"{team.user_id}\n")
    assert [request for request in registry.requests if request.path.startswith("/react/-/")]
    picture = Image.open(io.BytesIO(await team.file(thread, ".png"))).convert("RGB")
    assert Counter(picture.resize((20, 20), Image.NEAREST).get_flattened_data()).most_common(1)[0][0] == GREEN
    assert team.results[-1].startswith("Posted. A picture of 'To do'.")
    assert "Errors" not in team.results[-1]
    await team.chat.click(team.dana, card, "Approve")

    node = ("node", "--input-type=module", "--eval", ADD_AN_ITEM, await link_in(team, thread))
    browser = await asyncio.create_subprocess_exec(*node, cwd=NODE_TOOLS / "browser", stdout=subprocess.PIPE)
    assert json.loads((await browser.communicate())[0]) == {"items": ["buy milk"], "websocket": True, "cookies": ""}

    await team.chat.click(team.dana, await team.card(thread, "Add a to-do app"), "Approve")
    receipt = await team.settled(thread)
    assert "✗" not in receipt.text, team.results
    assert "useState" in git(tmp_path / "origin.git", "show", f"threadhand/{team.session(thread)}:main.jsx")


async def test_an_unlisted_server_is_reached_by_no_route(team, contained, registry):
    arrivals = []

    async def unlisted(reader, writer):
        arrivals.append(writer)

    async with raw_server(unlisted) as port:
        with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
            datagrams.bind(("127.0.0.1", 0))
            datagrams.setblocking(False)
            server = f"127.0.0.1:{port}"
            registry.redirects["/away"] = f"http://{server}/"
            routes = [
                f"curl -f {server}",
                f"curl -f --noproxy '' {server}",
                f"curl -f --noproxy '' --proxytunnel {server}",
                f"curl -f --noproxy '' localhost:{port}",
                f"curl -f --noproxy '' '[::ffff:127.0.0.1]:{port}'",
                f"curl -f --noproxy '' --proxy 127.0.0.1:3128 {server}",
                f"curl -fL --noproxy '' {registry.host}/away",
                f"curl -f -H 'Host: {server}' {registry.host}/nothing",
                f"curl -f --noproxy '' --request-target http://{registry.host}@{server}/ {registry.host}",
                f"env -i /usr/bin/curl -f {server}",
                f"no_proxy= NO_PROXY= git ls-remote http://{server}/a.git",
                f"node -e 'net.connect({port}, \"127.0.0.1\")'",
                f"echo hello >/dev/tcp/127.0.0.1/{port}",
                f"echo hello >/dev/udp/127.0.0.1/{datagrams.getsockname()[1]}; false",
            ]
            lines = [f"({route}) >/dev/null 2>&1 && echo reached || echo nothing" for route in routes]
            await team.start(**contained)
            await team.turn(
                "try them", run("\n".join([*lines, f"curl -fsI {registry.host}/react | head -1"])), "Tried."
            )

            assert team.results[0].split()[: len(routes) + 2] == [*["nothing"] * len(routes), "HTTP/1.1", "200"]
            assert f"Not allowed: {server}" in team.results[0]
            assert arrivals == []
            with pytest.raises(BlockingIOError):
                datagrams.recv(100)
