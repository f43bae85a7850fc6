import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.tools.contexts import call_context
from tests.tools.mcp.rig import until
from tests.tools.mcp.servers import FOLDER, lab_entry
from threadhand_tools.mcp.config import Readers
from threadhand_tools.tool import Risk, ToolError


def raw_entry(revision="2025-11-25"):
    return {"command": sys.executable, "args": [str(FOLDER / "raw.py"), revision]}


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def hub_script(then):
    return f"""
import asyncio, os, pathlib, sys
from threadhand_tools.mcp.registry import Readers, McpRegistry
from tests.tools.contexts import call_context
async def main():
    hub = McpRegistry(pathlib.Path(sys.argv[1]), os.environ, idle_seconds=9, scratch_sandbox=None, on_change=print)
    await hub.start()
    await hub.settled(120)
    {then}
asyncio.run(main())
"""


def test_without_a_config_the_sdk_is_never_imported(tmp_path):
    script = hub_script("print([name for name in sys.modules if name.startswith(('mcp', 'langchain'))])")
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "[]\n"


async def test_a_stubborn_server_dies_with_a_killed_bot_and_no_temporary_file_stays(rig):
    (temporary := rig.base / "tmp").mkdir()
    rig.write(raw=raw_entry())
    script = hub_script(
        "plan = await hub.tools('one', None, None, Readers((), False))[0].plan({}, call_context()); "
        "print((await plan.run()).text, flush=True); await asyncio.sleep(120)"
    )
    environ = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen([sys.executable, "-c", script, rig.home], stdout=subprocess.PIPE, env=environ) as bot:
        pid = int(bot.stdout.readline())
        assert running(pid)
        bot.kill()
    await until(lambda: not running(pid))
    assert list(temporary.iterdir()) == []


async def test_broken_servers_cost_only_their_own_tools(rig, capfd):
    await rig.start(
        lab=lab_entry(),
        missing={"command": "no-such-program"},
        crashing={"command": "sh", "args": ["-c", "echo bad key $KEY >&2; exit 2"], "env": {"KEY": "hunter22"}},
        silent={"command": "sleep", "args": [100], "startup_timeout": 0.5},
        invalid={"args": []},
        off={"command": "x", "disabled": True},
    )
    assert (await rig.call("lab__echo", text="fine")).text == "fine"
    assert {tool.source for tool in rig.tools().values()} == {"lab"}
    assert (
        rig.status("missing").cause == "The program no-such-program was not found. Install it, or give its full path."
    )
    assert rig.status("crashing").cause.endswith("Its last output: bad key [hidden]\n\n(exit status 2)")
    assert rig.status("silent").cause.startswith("No answer in 0.5 s.")
    assert rig.status("off").state == "disabled"
    assert len(rig.hub.problems) == 1
    assert capfd.readouterr() == ("", "")


async def test_a_silent_server_delays_neither_the_start_nor_the_end(rig):
    started = rig.base / "started"
    await rig.start(
        wait=0, slow={"command": "sh", "args": ["-c", f"touch {started}; sleep 999"], "startup_timeout": 999}
    )
    await until(started.exists)
    assert rig.status("slow").state == "connecting"
    await asyncio.wait_for(rig.close(), 60)


def gated_entry(gate, *, until_then, **more):
    """A server that works only once the file `gate` exists."""
    raw = raw_entry()
    script = f'until [ -e "$0" ]; do {until_then}; done; exec "$@"'
    return {"command": "sh", "args": ["-c", script, str(gate), raw["command"], *raw["args"]], **more}


@pytest.mark.parametrize("until_then", ["sleep 0.05", "exit 1"])
async def test_a_call_waits_for_a_server_that_is_slow_or_fails_at_first(rig, until_then):
    gate = rig.base / "gate"
    await rig.start(wait=0 if "sleep" in until_then else 120, late=gated_entry(gate, until_then=until_then))
    assert ["late is still starting" in line for line in rig.hub.still_starting()] == [True] * ("sleep" in until_then)
    await rig.hub.wait_for_tool("read_file")
    waiting = asyncio.create_task(rig.hub.wait_for_tool("late__odd"))
    await asyncio.sleep(0.1)
    assert not waiting.done() and not rig.tools()
    gate.touch()
    await waiting
    assert (await rig.call("late__odd")).text.isdecimal()
    assert rig.hub.still_starting() == []


async def test_a_call_to_a_server_that_never_starts_is_told_why(rig):
    await rig.start(gone={"command": "no-such-program", "startup_timeout": 0.2})
    with pytest.raises(ToolError, match=r"(?s)gone is unavailable. The program no-such-program .*was not made"):
        await rig.hub.wait_for_tool("gone__anything")


async def test_only_a_trusted_servers_hints_count_and_arguments_are_checked_first(rig):
    await rig.start(lab=lab_entry(), ours=lab_entry(trusted=True))
    tools = rig.tools()
    assert {name for name, tool in tools.items() if tool.risk != Risk.ACTS} == {"ours__echo"}
    assert not tools["lab__drop_table"].local

    plan = await tools["lab__drop_table"].plan({"table": "x" * 5000}, call_context())
    assert json.loads(plan.preview.body) == {"table": "x" * 5000}
    assert "x" * 5000 in plan.preview.summary  # The agent masks it, and only then cuts it.
    with pytest.raises(ToolError, match="table: 7 is not of type 'string'"):
        await tools["lab__drop_table"].plan({"table": 7}, call_context())
    with pytest.raises(ToolError, match="half of a surrogate pair"):
        await tools["lab__drop_table"].plan({"table": "\ud83d"}, call_context())


def _kept(deadlines, seconds, deadline):
    """Keeps the first deadline of each length, so that a test can make it fall due."""
    deadlines.setdefault(seconds, deadline)
    return deadline


async def test_a_timeout_tells_the_server_and_spares_other_threads(rig, monkeypatch):
    await rig.start(lab=lab_entry(timeout=400))
    deadlines, timeout = {}, asyncio.timeout
    monkeypatch.setattr(asyncio, "timeout", lambda seconds: _kept(deadlines, seconds, timeout(seconds)))
    hanging, _ = await rig.begin("lab__hang")
    assert (await rig.call("lab__echo", thread="two", text="hi")).text == "hi"
    deadlines[400].reschedule(0)
    result = await hanging
    assert result.failed
    assert "timed out after 400 s" in result.text
    assert (await rig.call("lab__await_cancellation")).text == "hang was cancelled"


async def test_every_result_shape_arrives(rig):
    await rig.start(lab=lab_entry())
    result = await rig.call("lab__shapes")
    assert result.text.split("\n\n") == [
        "first",
        "[lab__shapes-1.png, image/png, 70 bytes, sent to the thread]",
        "[lab__shapes-2.mp3, audio/mpeg, 3 bytes, sent to the thread]",
        "Resource note://a:\na note",
        "Resource note://b: [lab__shapes-3.pdf, application/pdf, 3 bytes, sent to the thread]",
        "Link: C · note://c · the third",
        '{"count": 6}',
    ]
    assert len(result.uploads) == 3
    assert result.images == result.uploads[:1]
    failure = await rig.call("lab__fail")
    assert failure.failed
    assert "out of paper" in failure.text


async def test_a_server_that_refuses_older_revisions_is_named_as_such(rig):
    async def refuse(request):
        error = {"code": int(request.match_info["code"]), "message": "Refused"}
        return web.json_response({"jsonrpc": "2.0", "id": None, "error": error}, status=400)

    app = web.Application()
    app.router.add_post("/{code}", refuse)
    async with TestServer(app) as server:
        remote = {f"http{code}": {"url": str(server.make_url(f"/{code}"))} for code in (-32020, -32022, -32600)}
        await rig.start(**remote, **{f"stdio{code}": raw_entry(str(code)) for code in (-32022, -32601, -32603)})
    too_new = [status.name for status in rig.hub.servers() if "speaks only MCP 2026-07-28" in status.cause]
    assert too_new == ["http-32020", "http-32022", "stdio-32022", "stdio-32601"]


async def test_sloppy_servers_and_revisions(rig):
    await rig.start(raw=raw_entry("2024-11-05"), future=raw_entry("2026-07-28"))
    assert "speaks only MCP 2026-07-28" in rig.status("future").cause
    assert (await rig.call("raw__odd", content=[])).text == "The tool finished and returned nothing."
    assert (await rig.call("raw__odd", content=[], structuredContent={"m": None})).text == '{"m": null}'
    assert "not a valid MCP result" in (await rig.call("raw__odd", content=3)).text
    broken = [{"type": "image", "data": "A", "mimeType": "image/png"}]
    assert "not base64" in (await rig.call("raw__odd", content=broken)).text
    pid = int((await rig.call("raw__odd")).text)
    await rig.close()
    await until(lambda: not running(pid))


async def test_a_child_gets_proxy_settings_and_its_entry_but_no_other_variable(rig):
    environ = {**os.environ, "OPENAI_API_KEY": "private", "https_proxy": "http://127.0.0.1:9", "GIVEN": "a${HOME}"}
    await rig.start(environ=environ, lab=lab_entry(env={"VALUE": "${GIVEN}"}))
    env = json.loads((await rig.call("lab__surroundings")).text)["env"]
    assert (env["VALUE"], env["https_proxy"]) == ("a${HOME}", "http://127.0.0.1:9")
    assert not {"OPENAI_API_KEY", "GIVEN", "THREADHAND_LAUNCH"} & env.keys()


async def test_reload_reports_changes_and_lets_calls_in_flight_finish(rig):
    await rig.start(lab=lab_entry())
    pid = json.loads((await rig.call("lab__surroundings")).text)["pid"]
    assert await rig.hub.reload(os.environ) == "No MCP tool changed."

    (rig.home / "mcp.json").write_text('{"mcpServers": {')
    assert (await rig.hub.reload(os.environ)).endswith("The servers run on as they were.")
    assert json.loads((await rig.call("lab__surroundings")).text)["pid"] == pid

    planned = await rig.tools()["lab__echo"].plan({"text": "late"}, call_context())
    waiting, _ = await rig.begin("lab__await_file", path=str(rig.base / "go"))
    rig.write(raw=raw_entry())
    assert (await rig.hub.reload(os.environ)).startswith("Added: raw__odd. Removed: lab__await_cancellation, ")
    assert rig.hub.problems == ()
    assert "The call was not made" in (await planned.run()).text
    (rig.base / "go").touch()
    assert (await waiting).text == "found"
    await until(lambda: not running(pid))


async def test_a_thread_server_starts_on_use_and_stops_when_idle(rig):
    await rig.start(idle_seconds=0.2, lab=lab_entry(scope="thread"))
    assert rig.tools()["lab__echo"].local
    assert not rig.folders().root.exists()
    first = json.loads((await rig.call("lab__surroundings")).text)
    await until(lambda: not running(first["pid"]))
    assert (await rig.call("lab__echo", text="again")).text == "again"


@pytest.mark.needs("bwrap")
async def test_each_thread_has_its_own_server_in_its_own_sandbox(rig):
    rig.sandboxed = True
    await rig.start(lab=lab_entry(env={"ROOT": "${workspace}"}))
    for thread in ("one", "two"):
        seen = json.loads((await rig.call("lab__surroundings", thread=thread, path=str(rig.home / "mcp.json"))).text)
        assert seen["cwd"] == seen["env"]["ROOT"] == str(rig.folders(thread).root)
        assert not seen["sees"]
    hanging, _ = await rig.begin("lab__hang")
    await rig.hub.release("one")
    assert "It was shut down" in (await hanging).text
    assert rig.status("lab").state == "ready"


async def test_forms_reach_the_caller_of_a_thread_server_only(rig, monkeypatch):
    monkeypatch.setattr("threadhand_tools.mcp.connection.FORM_SECONDS", 1)
    await rig.start(lab=lab_entry(scope="thread"), shared=lab_entry())
    shown = asyncio.Queue()

    def answering(answer):
        async def elicit(message, schema):
            shown.put_nowait((message, list(schema["properties"])))
            return await asyncio.Event().wait() if answer == "never" else answer

        return call_context(elicit=elicit)

    stopped = asyncio.create_task(rig.call("lab__book", answering("never")))
    assert await shown.get() == ("Who is staying?", ["guest", "nights"])
    stopped.cancel()

    answers = [{"guest": "Ada"}, {"guest": "Bo", "nights": 5}, None, "never"]
    results = await asyncio.gather(*(rig.call("lab__book", answering(answer)) for answer in answers))
    assert [result.text for result in results] == [
        "Booked 2 nights for Ada.",
        "Booked 5 nights for Bo.",
        "Not booked: decline.",
        "Not booked: cancel.",
    ]
    assert (await rig.call("shared__book", answering({}))).text == "This client shows no forms."


async def test_the_failure_of_one_threads_server_is_told_to_that_thread_alone(rig):
    await rig.start(lab=lab_entry(scope="thread"))
    assert "fatal trouble" in (await rig.call("lab__die")).text
    assert (rig.status("lab").state, rig.status("lab").cause) == ("ready", "")
    assert (await rig.call("lab__echo", text="back")).text == "back"


async def test_a_short_key_is_hidden_in_a_failure(rig):
    await rig.start(raw=raw_entry() | {"env": {"API_KEY": "hunter22"}})
    result = await rig.call("raw__odd", content=[{"type": "text", "text": "bad key hunter22"}], isError=True)
    assert (result.failed, result.text) == (True, "bad key [hidden]")


@pytest.mark.parametrize("revision", ["2025-03-26", "2025-06-18"])
async def test_the_revisions_between_the_oldest_and_the_newest(rig, revision):
    await rig.start(raw=raw_entry(revision))
    assert (await rig.call("raw__odd", content=[{"type": "text", "text": "hi"}])).text == "hi"


async def test_a_server_serves_only_the_channels_that_it_names_and_outsiders_get_no_other(rig):
    await rig.start(
        anywhere=raw_entry(),
        wider=raw_entry() | {"channels": ["*", "C4"]},
        named=raw_entry() | {"channels": [" C1 ", 1234567890123456789, "U9"]},
        single=raw_entry() | {"Channels": "C2"},
        nowhere=raw_entry() | {"channels": []},
        mistaken=raw_entry() | {"channels": ["#general"]},
    )
    cases = [
        (("C1",), False, {"anywhere", "wider", "named"}),
        (("C2",), False, {"anywhere", "wider", "single"}),
        (("C3",), True, set()),
        (("C4",), True, {"wider"}),
        (("1234567890123456789",), True, {"named"}),
        (("D1", "U9"), True, {"named"}),
    ]
    for ids, has_outsiders, servers in cases:
        readers = Readers(ids, has_outsiders)
        assert {tool.source for tool in rig.tools(readers=readers).values()} == servers
        assert set(rig.hub.withheld(readers)) == {"anywhere", "wider", "named", "single", "nowhere"} - servers
    assert "#general is a name. Give the id" in rig.hub.problems[0]


async def test_a_shared_server_starts_in_an_empty_folder_unless_its_entry_names_one(rig):
    (rig.home / "look").write_text('#!/bin/sh\necho "sees: $(ls -A)." >&2')
    (rig.home / "look").chmod(0o755)
    await rig.start(
        plain={"command": "./look"},
        at_home={"command": "./look", "cwd": "."},
        relative={"command": "sh", "args": ["./look"]},
    )
    assert "sees: ." in rig.status("plain").cause
    assert "mcp.json" in rig.status("at_home").cause
    assert 'give full paths in "args", or set "cwd"' in rig.status("relative").cause
