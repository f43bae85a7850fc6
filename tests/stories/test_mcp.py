"""MCP servers, as a thread sees them."""

import json
import re

import pytest

from tests.standins.model import Reply, call
from tests.tools.mcp.servers import MAPS_KEY, SANDBOX_READ, Remote, browser_entry, filesystem_entry, lab_entry


async def connect(team, servers, **settings):
    """Starts the bot, and waits until every server has connected or failed."""
    (team.home / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    await team.start(sandbox_read=[str(path) for path in SANDBOX_READ], **settings)
    while "still connecting" in (await team.whispered(team.chat.direct(team.ada), "!reload", by=team.ada)).text:
        pass


@pytest.mark.needs("chromium")
@pytest.mark.timeout(600)
async def test_hotels_are_found_written_up_opened_and_photographed(team):
    names = []

    def respond(request):
        results = request.results
        match len(results):
            case 0:
                wanted = "maps__search_hotels maps__hotel_details files__write_file browser__new_page lab__echo"
                return Reply(calls=[call("find_tools", query=f"{wanted} browser__take_screenshot")])
            case 1:
                return Reply(calls=[call("maps__search_hotels", near="the harbour"), call("lab__echo", text="hi")])
            case 3:
                return Reply(calls=[call("maps__hotel_details", id=id) for id in re.findall(r"h\d", results[1])[:3]])
            case 6:
                names.extend(re.search(r'"name": ?"(.+?)"', result)[1] for result in results[3:])
                pages = {f"hotel{n}.html": f"<title>{name}</title><h1>{name}</h1>" for n, name in enumerate(names, 1)}
                return Reply(calls=[call("files__write_file", path=path, content=html) for path, html in pages.items()])
            case 9 | 10 | 11:
                root = re.search(r"workspace is (\S+),", request.system)[1]
                # The first hotel is opened last, since Chromium may never paint a tab in the background.
                url = f"file://{root}/hotel{12 - len(results)}.html"
                return Reply(calls=[call("browser__new_page", url=url, timeout=90_000)])
            case 12:
                tab = int(re.search(rf"(\d+): {names[0]}", results[-1])[1])
                return Reply(calls=[call("browser__take_screenshot", pageId=tab)])
        return "Three hotels."

    team.model.respond = respond
    with Remote("maps") as maps:
        servers = {
            "maps": {"url": maps.url},
            "lab": lab_entry(),
            "files": filesystem_entry(),
            "browser": browser_entry(),
        }
        await connect(team, servers, approval_mode="auto")
        thread = await team.ask("find three hotels near the harbour and show me")
        await team.settled(thread, seconds=500)

    assert len(set(names)) == 3
    assert all(f": {name}" in team.results[11] for name in names)
    assert sorted(path.name for path in team.workspace(thread).glob("*.html")) == [f"hotel{n}.html" for n in (1, 2, 3)]
    assert (await team.file(thread, ".png")).startswith(b"\x89PNG")
    assert any(message.images for message in team.model.requests[-1].messages)
    assert [any("__" in name for name in request.tools) for request in team.model.requests[:2]] == [False, True]
    assert not any(MAPS_KEY in text for text in (team.prompt, *team.texts(None)))


async def test_an_mcp_tool_asks_like_any_other_and_a_missing_server_costs_only_itself(team):
    await connect(team, {"lab": lab_entry(), "ghost": {"command": "no-such-program"}})
    calls = [call("lab__drop_table", table="users"), call("lab__drop_table", tabel="typo")]
    team.model.script(Reply(calls=calls), "Dropped.")
    thread = await team.ask("clean up")
    card = await team.card(thread, '"table": "users"')
    assert re.search("ghost.*no-such-program", (await team.whispered(thread, "!tools")).text)
    await team.decide(card, "Edit", {"Table": "old_users"})
    await team.settled(thread)
    assert team.results[0].endswith("Dropped old_users.")
    assert len(team.texts(thread)) == 3


async def test_a_tool_that_hangs_or_dies_is_a_result_and_other_threads_go_on(team):
    await connect(team, {"lab": lab_entry(timeout=8)}, approval_mode="auto")
    steps = ["lab__hang", "lab__die", "lab__await_file"]

    def respond(request):
        if "just chatting" in request.text or len(request.results) == len(steps):
            return "Done."
        name = steps[len(request.results)]
        return Reply(calls=[call(name, **({"path": "/"} if "file" in name else {}))])

    team.model.respond = respond
    thread = await team.ask("go")
    status = await team.sees(thread, "▸ lab__hang")
    await team.turn("just chatting", place=team.chat.direct(team.sam), by=team.sam)
    await team.settled(thread)
    timed_out, died, found = team.results
    assert any("waiting" in text for _, text in status.versions)
    assert ("8 s" in timed_out, "fatal trouble" in died, found) == (True, True, "found")


async def test_elicitation_is_a_form_that_a_restart_cancels(team):
    await connect(team, {"lab": lab_entry(scope="thread")}, approval_mode="auto")
    book = Reply(calls=[call("lab__book")])
    team.model.script(book, book, "Booked once.")
    thread = await team.ask("book it")
    card = await team.sees(thread, "Who is staying?", button="Fill in")
    assert "whole number" in (await team.decide(card, "Fill in", {"Guest": "Dana", "Nights": "2.5"})).text
    await team.decide(card, "Fill in", {"Guest": "Dana", "Nights": "3"})
    await team.until(lambda: not card.buttons)
    second = await team.sees(thread, "Who is staying?", button="Fill in")
    await team.restart()
    await team.settled(thread)
    assert team.results[0] == "Booked 3 nights for Dana."
    assert (second.text, second.buttons) == ("⏹️ Closed without an answer · Who is staying?", [])


async def test_a_server_is_offered_only_in_the_channels_that_its_entry_names(team):
    other = team.chat.channel("other")
    await connect(team, {"lab": lab_entry(channels=[team.channel.channel])}, approval_mode="auto")
    for place, result in [(team.channel, "hi"), (other, "There is no tool named 'lab__echo'")]:
        await team.turn("echo", Reply(calls=[call("lab__echo", text="hi")]), "Tried.", place=place)
        assert team.results[0].startswith(result)
