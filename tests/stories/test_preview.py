"""People open a thread's dev server through a link."""

import asyncio
import re

import aiohttp
import pytest

from tests.standins.model import Reply, call
from tests.tools.network.servers import Site, closed_port

pytestmark = pytest.mark.needs("nsenter")

LINK = re.compile(r"http://[\w.]+:\d+/threadhand-preview/[0-9a-f]{32}")


def serving(port, text, then=""):
    """Calls that start a server in the background, and preview it."""
    server = f"python3 -m http.server --bind 127.0.0.1 {port}"
    wait = f"until (: </dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.05; done"
    command = f"echo {text} > index.html; {server} & {wait}; {then}"
    return Reply(calls=[call("run_shell", command=command)]), Reply(calls=[call("preview", port=port)])


async def link_in(team, thread):
    return LINK.search((await team.sees(thread, "Preview of port")).text)[0]


async def visit(link):
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser, browser.get(link) as page:
        return (await page.text()).strip()


async def expired(link):
    async with asyncio.timeout(60):
        while True:
            try:
                await visit(link)
            except aiohttp.ClientConnectorError:
                return True
            except aiohttp.ClientError:
                pass
            await asyncio.sleep(0.05)


async def previewed(team, port, text):
    team.model.script(*serving(port, text), "Have a look.")
    thread = await team.ask("show me")
    card = await team.card(thread, f"port {port}")
    assert "Always allow" not in card.buttons
    assert "Anybody who has the link" in card.text
    await team.chat.click(team.dana, card, "Approve")
    await team.settled(thread)
    return thread, await link_in(team, thread)


async def test_two_threads_show_port_3000_and_a_link_ends_with_its_process(team):
    await team.start(approval_mode="auto", sandbox_network="allowlist")
    one, first = await previewed(team, 3000, "one")
    assert first.rpartition("/")[2] not in team.prompt
    _, second = await previewed(team, 3000, "two")
    assert [await visit(first), await visit(second)] == ["one", "two"]

    await team.chat.say(team.dana, one, "!stop")
    assert await expired(first)
    assert await visit(second) == "two"
    await team.kill()
    assert await expired(second)


@pytest.mark.only_on("slack")
@pytest.mark.parametrize("sandbox", ["auto", pytest.param("off", marks=pytest.mark.slow)])
async def test_on_the_hosts_network_only_the_threads_own_server_is_shown(team, sandbox):
    own, public = closed_port(), closed_port()
    settings = {"preview_ports": str(public), "preview_url": "http://localhost:{port}"}
    await team.start(approval_mode="auto", sandbox=sandbox, sandbox_network=True, **settings)
    thread, link = await previewed(team, own, "mine")
    assert link.startswith(f"http://localhost:{public}/")
    assert await visit(link) == "mine"

    async with Site() as service:
        await team.turn("and that?", Reply(calls=[call("preview", port=service.port)]), "No.", place=thread)
    assert f"No process of this thread listens on port {service.port} (open ports: {own})" in team.results[-1]


@pytest.mark.slow
@pytest.mark.only_on("slack")
async def test_a_program_that_takes_over_the_dev_servers_port_is_not_shown(team):
    port = closed_port()
    end_the_server_only = "(until [ -e stop ]; do sleep 0.05; done; kill $!; sleep 600) &"
    await team.start(approval_mode="auto", sandbox_network=True)
    team.model.script(*serving(port, "mine", end_the_server_only), "Have a look.")
    thread = await team.ask("show me")
    await team.chat.click(team.dana, await team.card(thread), "Approve")
    link = await link_in(team, thread)
    (team.workspace(thread) / "stop").touch()
    async with asyncio.timeout(60):
        while "does not answer" not in await visit(link):
            await asyncio.sleep(0.05)
    async with Site(port=port) as stranger:
        assert "does not answer" in await visit(link)
        assert stranger.requests == []


@pytest.mark.only_on("slack")
async def test_with_no_network_there_is_nothing_to_preview(team):
    await team.start(sandbox_network=False)
    await team.turn("hello", "Hello.")
    assert "'preview'" not in str(team.model.requests[-1].json["tools"])


@pytest.mark.only_on("slack")
@pytest.mark.needs("chromium")
async def test_while_a_rule_guards_a_path_a_screenshot_asks_in_contained(team):
    rules = [{"action": "deny", "path": "secrets/**"}]
    await team.start(approval_mode="contained", sandbox_network="allowlist", rules=rules)
    team.model.script(Reply(calls=[call("screenshot", url="http://localhost:3000/")]))
    card = await team.card(await team.ask("show me"))
    assert "http://localhost:3000/" in card.text
    assert "a rule guards a path" in card.text
