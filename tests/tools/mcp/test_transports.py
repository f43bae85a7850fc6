import asyncio
import logging

import httpx
import pytest

from tests.tools.mcp.rig import until
from tests.tools.mcp.servers import MAPS_KEY, Remote, lab_entry


@pytest.fixture(params=["stdio", "http", "sse", "websocket"])
def lab(request):
    """The entry, and the server where it is remote."""
    if request.param == "stdio":
        yield lab_entry(), None
    else:
        with Remote("lab", request.param) as remote:
            yield {"url": remote.url}, remote


async def test_a_session_lasts_runs_calls_together_and_passes_on_a_stop(rig, lab):
    await rig.start(lab=lab[0])
    assert (await rig.call("lab__echo", text="é", config="b", runtime="c")).text == "ébc"

    waiting, _ = await rig.begin("lab__meet")
    assert (await rig.call("lab__meet", opens=True)).text == (await waiting).text == "met"

    hanging, progress = await rig.begin("lab__hang")
    assert progress == "1/3 waiting"
    hanging.cancel()
    with pytest.raises(asyncio.CancelledError):
        await hanging
    assert (await rig.call("lab__await_cancellation")).text == "hang was cancelled"

    await rig.call("lab__grow")
    assert await rig.changes.get() == "The tools of lab changed. Added: lab__fresh_tool."
    assert (await rig.call("lab__fresh_tool")).text == "new"


async def test_a_server_that_dies_mid_call_gives_an_error_and_reconnects(rig, lab):
    entry, remote = lab
    await rig.start(lab=entry)
    before = list(rig.tools())

    result = await rig.call("lab__die")
    assert result.failed
    assert "lab is unavailable" in result.text
    assert "may have taken effect" in result.text
    assert list(rig.tools()) == before

    if remote:
        remote.stop()
        remote.start()
    else:
        assert "lab: fatal trouble\n\n(exit status 3)" in result.text
    assert (await rig.call("lab__echo", text="back")).text == "back"
    assert rig.status("lab").state == "ready"


@pytest.mark.parametrize("status", [404, 400])
async def test_a_forgotten_session_gives_an_error_and_reconnects(rig, status):
    with Remote("lab") as remote:
        await rig.start(lab={"url": remote.url})
        async with httpx.AsyncClient(timeout=60) as client:
            await client.post(f"http://127.0.0.1:{remote.port}/forget/{status}")
        assert (await rig.call("lab__echo", text="lost")).failed
        assert (await rig.call("lab__echo", text="back")).text == "back"


async def test_a_server_that_was_down_joins_unasked(rig):
    with Remote("maps") as maps:
        pass
    await rig.start(maps={"url": maps.url})
    assert rig.status("maps").cause.endswith("Check that the server is running.")
    with maps:
        await until(rig.tools)
        assert "Added: maps__hotel_details, maps__search_hotels." in await rig.changes.get()


async def test_a_key_in_the_url_is_used_and_never_shown(rig, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    with Remote("maps") as maps:
        await rig.start(maps={"url": maps.url}, wrong={"url": maps.url + "0"})
        assert "Station Lodge" in (await rig.call("maps__search_hotels", near="Leith")).text
        assert "refused the credentials (HTTP 401)" in rig.status("wrong").cause
    failure = await rig.call("maps__hotel_details", id="h1")
    assert failure.failed
    assert MAPS_KEY in rig.hub.secrets
    assert MAPS_KEY not in f"{failure} {rig.hub.servers()} {caplog.text} {capfd.readouterr()}"


async def test_a_message_past_the_limit_costs_only_its_call(rig, lab):
    await rig.start(lab=lab[0])
    assert (await rig.call("lab__flood", size=1_000_000)).text == "x" * 1_000_000
    result = await rig.call("lab__flood", size=41_000_000)
    assert result.failed
    assert "It sent a message of over" in result.text
    assert (await rig.call("lab__echo", text="back")).text == "back"
