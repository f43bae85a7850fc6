from dataclasses import replace

from tests.store.conftest import connect, kind, server, store, url  # noqa: F401
from tests.store.samples import DANA, on_lasting
from tests.store.servers import mariadb, postgres  # noqa: F401
from threadhand.features.schedules.store import Schedule, ScheduledRun, Schedules
from threadhand.features.triggers.store import KEPT_SECONDS, TriggerEvent, TriggerEvents
from threadhand.host import new_thread
from threadhand.session.events import Person
from threadhand.session.log import Thread

# ruff: noqa: F811 (pytest passes the imported fixtures by their names)

DAILY = Schedule(
    "abc123", Person("U1", "Dana\0🌊"), "slack", "C1", "s", "Tide? \ud800", "UTC", 20, "0 9 * * *", wake=20
)


@on_lasting
async def test_schedules_triggers_events_and_opened_threads_are_kept(store):
    schedules = Schedules(store.database)
    sooner, paused = replace(DAILY, id="b", wake=10, run=ScheduledRun("r", 5)), replace(DAILY, id="c", wake=None)
    assert [await schedules.add(each) for each in (DAILY, sooner, paused, DAILY)] == [True, True, True, False]
    assert await schedules.soonest(9) == [sooner, DAILY, paused]
    assert await schedules.awake(15, 9, apart_from=()) == [sooner]
    assert await schedules.awake(20, 1, apart_from={"b"}) == [DAILY]
    assert await schedules.save_if_unchanged(replace(DAILY, is_paused=True))
    assert not await schedules.save_if_unchanged(replace(DAILY, due=30))
    assert await schedules.get(DAILY.id) == replace(DAILY, is_paused=True, version=1)
    assert [await schedules.add_within(4, replace(DAILY, id=id)) for id in "bde"] == [False, True, False]

    events, first = TriggerEvents(store.database), TriggerEvent("1", "ci", 10, "same", "started", "r")
    for event in (first, first, replace(first, digest="2", outcome="repeat")):
        await events.add(event)
    assert await events.newest_run("ci", "same") == first
    assert [await events.count("ci", "started", since=since) for since in (10, 11)] == [1, 0]
    await events.add(replace(first, digest="3", at=11 + KEPT_SECONDS))
    assert await events.get("1") is None

    unopened, place = new_thread("slack", "C2", "run"), Thread("slack", "C2", "7.7")
    await store.sessions.create(unopened.session, unopened, DANA)
    assert [row.id for row in await store.sessions.recent(limit=9)] == ["s"]
    await store.sessions.set_opened(replace(place, own_session=unopened.session))
    assert (await store.sessions.at(place)).session == unopened.session
    row = await store.sessions.get(unopened.session)
    assert (row.thread, row.thread.session) == (place, unopened.session)
