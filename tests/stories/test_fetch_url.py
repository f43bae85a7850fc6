"""Reading the web, from a mention to the answer. The web is a server that the test starts on loopback."""

from tests.features.test_fetch_url import site as site
from tests.standins.model import Reply, call

OPENED = {"private_networks": ["127.0.0.1/32"]}


def fetch(site):
    site.answers["/tides"] = {"text": "<h1>High water at six</h1>", "content_type": "text/html"}
    return Reply(calls=[call("fetch_url", url=site.url("/tides?port=brest", "127.0.0.1"))]), Reply("At six.")


async def test_a_new_host_asks_with_the_whole_url(team, site):
    await team.start(**OPENED)
    team.model.script(*fetch(site))
    thread = await team.ask("when is the tide?")
    card = await team.card(thread, "/tides?port=brest")
    assert site.requests == []
    await team.chat.click(team.dana, card, "Approve")
    await team.settled(thread)
    assert "> # High water at six" in team.results[-1]


async def test_a_listed_host_does_not_ask(team, site):
    await team.start(allowed_hosts=[site.host("127.0.0.1")], **OPENED)
    await team.turn("when is the tide?", *fetch(site))
    assert "> # High water at six" in team.results[-1]


async def test_auto_does_not_ask_on_an_open_network_but_opens_no_private_address(team, site):
    await team.start(approval_mode="auto", sandbox_network=True, **OPENED)
    await team.turn("when is the tide?", *fetch(site))
    assert "> # High water at six" in team.results[-1]
    await team.restart(private_networks=None)
    await team.turn("and now?", *fetch(site))
    assert ("private_networks" in team.results[-1], len(site.requests)) == (True, 1)


async def test_auto_asks_on_an_allowlist(team, site):
    await team.start(approval_mode="auto", sandbox_network="allowlist", **OPENED)
    team.model.script(*fetch(site))
    await team.card(await team.ask("when is the tide?"), "/tides?port=brest")
    assert site.requests == []


async def test_without_a_network_there_is_no_such_tool(team, site):
    await team.start(approval_mode="auto", sandbox_network=False, **OPENED)
    await team.turn("when is the tide?", *fetch(site))
    assert ("no tool named 'fetch_url'" in team.results[-1], site.requests) == (True, [])
