"""Every wait on the database ends."""

import asyncio

import pytest

from tests.store.relay import relay_to
from tests.store.samples import add, events_of, on_servers
from threadhand.session.events import Entry, ModelNote
from threadhand.store.database import engines, limits
from threadhand.store.store import StoreError


@pytest.fixture
async def relay(server, monkeypatch):
    monkeypatch.setattr(limits, "SILENT_SECONDS", 1.5)
    monkeypatch.setattr(engines, "CONNECT_SECONDS", 2)
    async with relay_to(server.port) as relay:
        yield relay


@on_servers
async def test_a_silent_connection_is_replaced(store, connect, url, relay):
    behind = await connect(relay.url(url))
    await asyncio.gather(*(behind.log.read("s") for _ in range(3)))
    assert relay.silence() > 1
    assert await add(behind, ModelNote("x"))
    assert await events_of(store) == [ModelNote("x")]


@on_servers
async def test_a_silent_server_is_given_up_and_used_again_later(store, connect, url, relay, monkeypatch):
    monkeypatch.setattr(limits, "TOTAL_SECONDS", 6)
    behind = await connect(relay.url(url))
    relay.silence(new_ones_too=True)
    with pytest.raises(StoreError, match="Check that the server is running"):
        await add(behind, ModelNote("refused"))
    relay.mend()
    assert await add(behind, ModelNote("stored"))
    assert await events_of(store) == [ModelNote("stored")]


@on_servers
async def test_a_commit_that_gets_no_answer_is_not_repeated(store, connect, kind, url, relay):
    behind = await connect(relay.url(url))
    relay.silence_after(b"COMMIT;" if kind == "postgres" else b"COMMIT")
    with pytest.raises(StoreError, match=r"did not answer within 1\.5 s"):
        await behind.log.append("s", [Entry(1, 1.0, ModelNote("once"))])
    assert await events_of(behind) == [ModelNote("once")]


@pytest.mark.parametrize("kind", ["sqlite"])
@pytest.mark.parametrize(("limit", "cause"), [("QUEUE_SECONDS", "busy or locked"), ("TOTAL_SECONDS", "did not answer")])
async def test_a_write_does_not_wait_for_ever_behind_another(store, monkeypatch, limit, cause):
    async def hold(connection):
        monkeypatch.setattr(limits, limit, 0.01)
        waiting = asyncio.create_task(store.sessions.mark_delivered("s", 0))
        await asyncio.wait([waiting], timeout=0.2)
        return waiting

    waiting = await store.database.long_write(hold)
    with pytest.raises(StoreError, match=cause):
        await waiting
