"""`/health` and `/metrics`."""

import asyncio
import time
from dataclasses import replace

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy.util import greenlet_spawn

from tests.standins.model import Reply, call
from tests.store.samples import DANA, add, on_lasting, spend
from tests.store.servers import free_port
from threadhand.serving import health, metrics
from threadhand.session.events import Asked, Ended, Said
from threadhand.session.journal import Journals
from threadhand.session.log import LedgerLine, Thread
from threadhand.settings.loading import load_settings
from threadhand.store.tables import sessions
from threadhand_tools.tool import Preview


async def get(port, path):
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}{path}") as answer:
        return answer.status, await answer.text()


def samples_of(text):
    families = text_string_to_metric_families(text)
    samples = [sample for family in families for sample in family.samples if sample.name.startswith("threadhand_")]
    return {" ".join([each.name.removeprefix("threadhand_"), *each.labels.values()]): each.value for each in samples}


@pytest.fixture
async def port(store):
    async with health.health_endpoint(
        load_settings({"health_port": (port := free_port())}), {}, store, asyncio.Event(), journals=Journals(store.log)
    ):
        yield port


@pytest.mark.parametrize("kind", ["sqlite"])
async def test_a_database_that_can_be_read_but_is_full_is_unhealthy(store, port):
    async def allow_pages(count):
        await store.database.write(lambda each: each.exec_driver_sql(f"PRAGMA max_page_count = {count}").all())

    await allow_pages(1)
    assert await store.sessions.get("s")
    status, text = await get(port, "/health")
    assert (status, '"database": false' in text) == (503, True)
    await allow_pages(4_000)
    assert (await get(port, "/health"))[0] == 200


@pytest.mark.parametrize("kind", ["sqlite"])
async def test_a_process_that_is_stopping_is_unhealthy(store):
    port, stopping = free_port(), asyncio.Event()
    async with health.health_endpoint(
        load_settings({"health_port": port}), {}, store, stopping, journals=Journals(store.log)
    ):
        assert (await get(port, "/health"))[0] == 200
        stopping.set()
        assert (await get(port, "/health"))[0] == 503


@pytest.mark.parametrize("kind", ["sqlite"])
async def test_a_locked_database_is_unhealthy_and_checks_do_not_pile_up(store, port, connect, monkeypatch):
    writes, write = [], store.database.write
    monkeypatch.setattr(store.database, "write", lambda work: writes.append(work) or write(work))

    async def hold(connection):
        await greenlet_spawn(connection.execute, sessions.update().values(updated=2))
        with monkeypatch.context() as impatient:
            impatient.setattr(health, "DATABASE_SECONDS", 0.02)
            assert [(await get(port, "/health"))[0] for _ in range(3)] == [503] * 3
        assert len(writes) == 1

    await (await connect()).database.long_write(hold)
    assert (await get(port, "/health"))[0] == 200


@on_lasting
async def test_metrics_count_each_line_once_and_time_the_oldest_card(store, monkeypatch):
    now = time.time()
    card = Asked("2.0", "approval", {}, Preview("ls"))
    failed = LedgerLine("call", 1, now, "U1", "Dana", outcome="failed")
    lines = [spend(1.5, at=1), spend(None, at=now), replace(spend(1, at=now), model='a"\n{b}'), failed, failed]
    await add(store, Ended("answered"), at=now - 9_000)
    await add(store, card, at=now - 5_000, ledger=lines)
    await add(store, Said(DANA, "chatter", "context"), at=now)
    await store.log.rest("s", 3, ["U1", "U2"])
    for session, platform in {"busy": "slack", "local": "terminal"}.items():
        await store.sessions.create(session, Thread(platform, "C2"), DANA)
        await add(store, Said(DANA, "go"), session=session)

    reporter = metrics.Metrics(store, ["slack"])
    for settled_seconds in (600, 600, 0):
        monkeypatch.setattr(metrics, "SETTLED_SECONDS", settled_seconds)
        found = samples_of((await reporter.render()).decode())
        assert 5_000 <= found.pop("oldest_card_seconds") < 6_000
        assert {name: value for name, value in found.items() if value} == {
            "runs working": 1,
            "runs waiting": 1,
            "delivery_backlog": 2,
            "calls_total failed": 2,
            "model_replies_total m": 2,
            "tokens_total input m": 20,
            "tokens_total output m": 4,
            "cost_dollars_total m": 1.5,
            'model_replies_total a"\n{b}': 1,
            'tokens_total input a"\n{b}': 10,
            'tokens_total output a"\n{b}': 2,
            'cost_dollars_total a"\n{b}': 1,
        }


@pytest.mark.needs("bwrap", "git")
async def test_a_running_bot_s_metrics_name_no_thread_and_no_person(team):
    await team.start(health_port=(port := free_port()))
    team.model.script(Reply(calls=[call("run_shell", command="touch ran")]), "It ran.")
    thread = await team.ask("run it")
    await team.chat.click(team.dana, await team.card(thread), "Approve")
    await team.settled(thread)
    status, text = await get(port, "/metrics")
    found = samples_of(text)
    assert status == 200
    assert [found[name] for name in ("runs_ended_total answered", "calls_total ok", "decisions_total approve")] == [
        1
    ] * 3
    assert not any(name in text for name in (team.dana, "dana", team.session(thread), thread.channel))
