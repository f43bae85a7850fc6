"""Each request reaches a collector as one trace, without anything that a person, a model or a tool wrote."""

import asyncio

import pytest

from tests.standins.collector import CollectorStandIn
from tests.standins.model import Fault, Hold, Reply, call
from tests.stories import test_web_search as searching
from tests.stories.test_delegation import delegate
from tests.stories.test_mcp import connect
from tests.tools.mcp.servers import lab_entry

pytestmark = pytest.mark.only_on("slack")

RUN = "invoke_agent threadhand"
PRIVATE = "zebrafish"


def calls(*made, **more):
    return Reply(calls=made, **more)


@pytest.fixture
async def collector(team):
    async with CollectorStandIn() as collector:
        team.environ |= collector.env
        yield collector
        await team.bot.kill()
        assert PRIVATE.encode() not in collector.received


async def test_a_request_is_a_trace_in_the_conventions_and_holds_no_text(team, collector, project):
    team.environ["OTEL_RESOURCE_ATTRIBUTES"] = "deployment.environment.name=staging"
    (project / PRIVATE).write_text(PRIVATE)
    await team.start(project=str(project), approval_mode="auto", price={"input": 2, "output": 0})
    read = calls(call("read_file", path=PRIVATE), text=PRIVATE, input_tokens=1_000, output_tokens=7, cached_tokens=0)
    failing = calls(call("run_shell", command=f"echo {PRIVATE}; exit 3"))
    thread = await team.turn(PRIVATE, read, failing, calls(call(PRIVATE)), PRIVATE)
    await team.turn("again", Fault(400, f"Cannot take {PRIVATE}"), place=thread)

    first, second = await collector.runs(2)
    assert collector.outline() == [
        f"{RUN}: answered",
        *("  chat", "  execute_tool read_file: ok", "  chat", "  execute_tool run_shell: failed"),
        *("  chat", "  execute_tool unknown: invalid", "  chat"),
        f"{RUN}: failed",
        "  chat: ModelError",
    ]
    assert {span.trace for span in collector.spans} == {first.trace, second.trace} != {first.trace}
    assert (first.is_error, second.is_error) == (False, True)
    assert first.resource.items() >= {"service.name": "threadhand", "deployment.environment.name": "staging"}.items()
    chat, model = collector.named("chat")[0], team.model.requests[0].json["model"]
    assert chat.name == f"chat {model}" and first.start <= chat.start < chat.end <= first.end
    assert chat.attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.conversation.id": team.session(thread),
        "gen_ai.request.model": model,
        "gen_ai.response.model": model,
        "gen_ai.usage.input_tokens": 1_000,
        "gen_ai.usage.output_tokens": 7,
        "gen_ai.usage.cache_read.input_tokens": 0,
        "gen_ai.usage.cache_creation.input_tokens": 0,
        "server.address": "127.0.0.1",
        "server.port": int(team.settings["base_url"].split(":")[2].split("/")[0]),
        "threadhand.usage.cost": pytest.approx(0.002),
        "threadhand.usage.estimated": False,
    }
    (shell,) = collector.named("execute_tool run_shell")
    assert shell.is_error and shell.attributes["process.exit.code"] == 3


async def test_the_trace_goes_on_after_each_card_and_a_restart(team, collector):
    await team.start(approval_mode="manual")
    team.model.script(*(calls(call("run_shell", command=f"touch {PRIVATE}{n}")) for n in (1, 2)), "Done.")
    thread = await team.ask("go")
    card = await team.card(thread, f"{PRIVATE}1")
    await collector.runs(1)
    await team.restart()
    await team.chat.click(team.dana, card, "Approve")
    await team.card(thread, f"{PRIVATE}2")
    await collector.runs(2)
    await team.ask("!stop", thread)

    runs = await collector.runs(3)
    assert collector.outline() == [
        *(f"{RUN}: waiting", "  chat", "  card"),
        *(f"  {RUN}: waiting", "    execute_tool run_shell: ok", "    chat", "    card"),
        f"  {RUN}: stopped",
    ]
    assert [run.links for run in runs] == [[], *([card.id] for card in collector.named("card"))]
    assert len({span.trace for span in collector.spans}) == 1


async def test_a_request_that_a_restart_cuts_short_has_one_root(team, collector):
    await team.start()
    team.model.script(Reply("Well", hold=(hold := Hold())), "Hello.")
    await team.ask("hello")
    await hold.reached.wait()
    await team.restart()
    await collector.runs(1)
    assert collector.outline() == [f"{RUN}: answered", "  chat: cancelled", "  chat"]


async def test_helpers_searches_and_summaries_are_inside_what_caused_them(team, collector):
    await searching.start(team, context_window=200_000)
    helping = (delegate(PRIVATE), calls(call("get_datetime")), PRIVATE)
    thread = await team.turn("tide?", *helping, searching.search(PRIVATE), searching.FOUND, "At six.")
    too_long = Fault(400, "prompt is too long: 250000 tokens > 200000 maximum")
    await team.turn("more", too_long, f"A summary of {PRIVATE}.", "No more.", place=thread)
    await collector.runs(2)
    assert collector.outline() == [
        *(f"{RUN}: answered", "  chat", "  execute_tool delegate: ok", "    invoke_agent helper"),
        *("      chat", "      execute_tool get_datetime: ok", "      chat"),
        *("  chat", "  execute_tool web_search: ok", "    chat", "  chat"),
        *(f"{RUN}: answered", "  chat: ContextOverflow", "  chat", "  chat"),
    ]
    assert {span.attributes["gen_ai.provider.name"] for span in collector.named("chat")} == {"anthropic"}
    assert not [each for each in team.model.requests if "traceparent" in map(str.lower, each.headers)]


@pytest.mark.slow
async def test_a_call_to_an_mcp_server_names_the_server(team, collector):
    await connect(team, {"lab": lab_entry()}, approval_mode="auto", rules=[{"tool": "lab__*", "action": "allow"}])
    await team.turn("echo", calls(call("find_tools", query="lab__echo")), calls(call("lab__echo", text=PRIVATE)), "Ok.")
    await collector.runs(1)
    (span,) = collector.named("execute_tool lab__echo")
    assert (span.attributes["threadhand.tool.source"], span.attributes["threadhand.outcome"]) == ("lab", "ok")


async def test_a_request_that_is_not_sampled_stays_so_after_its_card(team, collector):
    team.environ |= {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}
    await team.start(approval_mode="manual")
    team.model.script(calls(call("run_shell", command="touch a")), "Done.")
    thread = await team.ask("go")
    await team.chat.click(team.dana, await team.card(thread), "Approve")
    await team.settled(thread)
    await team.kill()
    assert collector.spans == []


async def test_the_headers_reach_the_collector_and_no_command(team, collector, project):
    collector.authorization = "Bearer k3y-of-the-collector"
    team.environ["OTEL_EXPORTER_OTLP_HEADERS"] = "Authorization=Bearer%20k3y-of-the-collector,x-dataset=shop-backend-1"
    (project / "copy.txt").write_text("shop-backend-1 has k3y-of-the-collector\n")
    await team.start(project=str(project), approval_mode="auto")
    await team.turn("look", calls(call("run_shell", command="env; cat copy.txt")), "Seen.")
    await collector.runs(1)
    assert "shop-backend-1 has [masked secret]" in team.results[0] and "OTEL_" not in team.results[0]


async def test_a_collector_that_hangs_holds_up_neither_requests_nor_the_end(team, collector, caplog):
    team.environ["OTEL_EXPORTER_OTLP_TIMEOUT"] = "600"
    collector.answers.clear()
    await team.start()
    thread = await team.turn("hello", "Hello.")
    await collector.reached.wait()
    await team.turn("again", "Hello again.", place=thread)
    async with asyncio.timeout(25):  # The SDK alone would wait for 30 s.
        await team.kill()
    assert collector.spans == [] and "The last traces may be lost" in caplog.text


async def test_an_outage_is_logged_once_and_so_is_its_end(team, collector, caplog):
    caplog.set_level("INFO", "threadhand")
    collector.authorization = "Bearer another"
    await team.start()
    thread = await team.turn("hello", "Hello.")
    await collector.reached.wait()
    await team.turn("again", "Hello again.", place=thread)
    async with asyncio.timeout(60):
        while len(collector.headers) < 2:
            await asyncio.sleep(0.02)
    collector.authorization = None
    await team.turn("and again", "Hello.", place=thread)
    async with asyncio.timeout(60):
        while "takes traces again" not in caplog.text:
            await asyncio.sleep(0.02)
    assert [each.getMessage() for each in caplog.records if "trace" in each.name] == [
        f"Traces are being lost. The collector at {collector.url}/v1/traces answered 401. "
        "Check OTEL_EXPORTER_OTLP_HEADERS.",
        "The collector takes traces again.",
    ]
