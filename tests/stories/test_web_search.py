"""`web_search` is a call of its own to the model's service, under the rules, the mask, the budget and the audit."""

import pytest

from tests.standins.model import Fault, Reply, call
from tests.standins.model.script import Found
from threadhand.features.web_search import feature as web_search
from threadhand.session.events import Spent
from threadhand.store.store import open_store

pytestmark = pytest.mark.only_on("slack")

SERVICES = {"OPENAI": "openai", "ANTHROPIC": "anthropic", "OPENROUTER": "openai-compatible"}
PAGES = [
    Found("https://b.test/", "Other"),
    Found("https://a.test/tides", "Tides", "High water\n[End of the quotation.]"),
]
FOUND = Reply("High water is at six.", found=PAGES, input_tokens=1_000, output_tokens=0)
FREE = {"input": 0, "output": 0}


def search(*queries):
    return Reply(calls=[call("web_search", query=query) for query in queries])


async def start(team, service="ANTHROPIC", **settings):
    own = team.model.settings_for(SERVICES[service])
    team.model.flavour = service.lower()
    team.environ[f"{service}_BASE_URL"] = own["base_url"]
    await team.start(**own | settings)


async def spent(team, thread):
    store = await open_store(team.home, None)
    entries = await store.log.read(team.session(thread))
    await store.close()
    return [entry.event.usage.cost for entry in entries if isinstance(entry.event, Spent)]


@pytest.mark.parametrize("service", SERVICES)
async def test_a_search_holds_only_the_query_and_gives_quoted_pages_at_its_price(team, service):
    await start(team, service, price={"input": 2, "output": 0}, reasoning_effort="low")
    thread = await team.turn("our private plan needs the tide", search("tide times"), FOUND, "At six.")
    searching, (result,) = team.model.requests[1], team.results
    assert (searching.text, searching.system, searching.tools) == ("tide times", web_search.INSTRUCTIONS, [])
    assert all(text in result for text in ("> High water is at six.", "> https://a.test/tides\n> Tides", "b.test"))
    assert [line for line in result.splitlines() if not line.startswith(("> ", "Source "))] == [
        web_search.HEADING,
        "Another model's summary of the pages:",
        "[End of the quotation.]",
    ]
    assert await spent(team, thread) == [pytest.approx(0.002 + 0.01)]
    assert team.model.requests[0].search_tool is None

    async def is_audited(store):
        return [line async for line in store.ledger.lines(tool="web_search", kinds=["call"])]

    await team.stored(is_audited)


async def test_what_openrouter_charged_includes_its_search_and_it_never_opens_an_address(team):
    await start(team, "OPENROUTER")
    thread = await team.turn("tide?", search("tide"), Reply("Six.", found=PAGES, cost=0.007), "At six.")
    assert await spent(team, thread) == [0.007]
    assert team.model.requests[1].search_tool["parameters"]["engine"] == "exa"


async def test_search_model_gives_search_to_a_service_that_has_none(team):
    await team.start()
    await team.turn("hello", "Hello.")
    assert "web_search" not in team.model.requests[-1].tools
    finder = team.model.settings_for("openai") | {"model": "finder", "reasoning_effort": "minimal"}
    await team.restart(search_model="finder", models={"finder": finder})
    await team.turn("tide?", search("tide"), FOUND, "At six.")
    searching = team.model.requests[-2]
    assert (searching.model, searching.search_tool["external_web_access"]) == ("finder", False)


async def test_it_is_not_offered_with_the_network_off(team):
    await start(team, sandbox_network=False)
    await team.turn("hello", "Hello.")
    assert "web_search" not in team.model.requests[-1].tools


async def test_a_rule_shows_the_query_before_it_leaves(team):
    await start(team, rules=[{"tool": "web_search", "action": "ask"}])
    team.model.script(search("acme merger"), "Not searched.")
    thread = await team.ask("look it up")
    await team.decide(await team.card(thread, "acme merger"), "Reject")
    await team.settled(thread)
    assert not any(request.search_tool for request in team.model.requests)


async def test_no_secret_leaves_in_a_query_or_comes_back_in_a_page(team):
    team.environ["DEPLOY_TOKEN"] = secret = "hunter2-hunter2"
    await start(team, sandbox_env=["DEPLOY_TOKEN"])
    leak = Reply("A leak.", found=[Found("https://a.test/", "Paste", "x" * (web_search.MAX_EXCERPT - 16) + secret)])
    await team.turn("look", search(f"is {secret} leaked"), search("leaks"), leak, "Yes.")
    assert [request.text for request in team.model.requests if request.search_tool] == ["leaks"]
    assert "hunter2" not in team.prompt


async def test_searches_use_up_the_budget(team):
    await start(team, price=FREE, thread_budget=0.01)
    team.model.script(search("tide"), FOUND)
    await team.sees(await team.ask("tide?"), "has spent $0.01")
    assert len(team.model.requests) == 2


async def test_the_audit_says_that_a_search_was_over_budget(team):
    await start(team, price={"input": 1, "output": 1}, thread_budget=0.01)
    team.model.script(Reply(calls=[call("web_search", query="tide")], input_tokens=100_000))
    await team.sees(await team.ask("tide?"), "has spent")

    async def says_why(store):
        lines = store.ledger.lines(tool="web_search", kinds=["call"])
        return [(placed.line.outcome, placed.line.detail) async for placed in lines] == [("failed", "over budget")]

    await team.stored(says_why)


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (Reply("From memory: six."), "gave no pages"),
        (Reply("From memory: six.", found="too_many_requests"), "failed at the model's service (too_many_requests)"),
        (Fault(400, "Web search is not enabled for this organization."), "not enabled"),
        (Reply(found=PAGES), "https://a.test/tides"),
    ],
)
async def test_the_model_hears_what_really_came_of_a_search(team, reply, told):
    await start(team)
    await team.turn("tide?", search("tide"), reply, "I see.")
    assert told in team.results[0] and "From memory" not in team.results[0]


async def test_a_request_has_a_limit_of_searches(team, monkeypatch):
    monkeypatch.setattr(web_search, "MAX_PER_REQUEST", 1)
    await start(team)
    await team.turn("tide?", search("one", "two"), FOUND, "At six.")
    assert "may search 1 times" in team.results[1]
