import pytest
from sqlalchemy import Engine, event

from tests.store.samples import DANA, SAM, THREAD, add
from threadhand.session.events import Asked, Ended, ModelNote, Said, SettingChanged, Stopped, ThreadNotice
from threadhand.session.log import UNOPENED, Thread
from threadhand.store.store import Delivery, SessionRow
from threadhand_tools.tool import Preview


async def test_a_row_follows_its_log(store):
    await store.sessions.create("s", Thread("discord", "9"), SAM)
    await add(store, Said(SAM, "chatter", "context", sent=9.25), Said(DANA, " fix\nthe  build ", sent=3), at=5.0)
    await add(store, Said(DANA, "and the docs", sent=4), at=6.0)
    assert await store.sessions.get("s") == SessionRow(
        "s", THREAD, DANA, "fix the build", False, 3, 6, 9.25, False, False
    )
    assert await store.sessions.get("S") is None
    await store.sessions.create("S", THREAD, SAM)
    await add(store, Said(SAM, "lengthy " * 999), session="S")
    assert (await store.sessions.get("S")).title == "lengthy " * 6 + "lengthy…"


async def test_markers_clear_only_at_the_end_of_the_log(store):
    async def markers():
        return await store.sessions.runnable(["slack"]), await store.sessions.undelivered(["slack"])

    assert await markers() == ([], [])
    await add(store, ModelNote(""))
    assert await markers() == ([], ["s"])
    await add(store, Stopped(DANA))
    await add(store, ModelNote(""))
    assert await store.sessions.runnable(["discord"]) == await store.sessions.undelivered([]) == []
    assert not await store.log.rest("s", 2, ["U1"])
    assert not await store.sessions.mark_delivered("s", 2)
    assert await markers() == (["s"], ["s"])
    for _ in range(2):
        assert await store.log.rest("s", 3, ["U1", "U1"])
        assert await store.sessions.mark_delivered("s", 3)
    assert await markers() == ([], [])
    assert (await store.sessions.get("s")).waiting
    assert await store.log.rest("s", 3, [])
    assert not (await store.sessions.get("s")).waiting


async def test_listing(store):
    async def recent(*platforms, **options):
        return "".join(row.id for row in await store.sessions.recent(*platforms, **options))

    async def of(person, limit=9):
        return [(row.id, row.waiting) for row in await store.sessions.of_person("slack", person, limit)]

    await add(store, Said(DANA, "old"), SettingChanged("pinned", "true", DANA), at=1.0)
    for at, (id, platform) in enumerate({"a": "slack", "b": "discord", "c": "slack", "t": "team"}.items(), 2):
        await store.sessions.create(id, Thread(platform, "C"), DANA)
        await add(store, Said(DANA, id), Said(SAM, "aside", "context"), session=id, at=at)
    await store.log.rest("a", 2, ["U2"])
    assert [await recent(limit=9), await recent(limit=2), await recent(since=3, limit=9)] == ["cbas", "cb", "cb"]
    assert await recent(["slack", "team"], limit=9) == "cas"
    assert await of("U1") == [("s", False), ("c", False), ("a", False)]
    assert await of("U2") == [("a", True)]
    await add(store, SettingChanged("pinned", "", DANA))
    assert await of("U1", 1) == [("c", False)]


async def test_a_delivery_is_replaced(store):
    posted, other = Delivery("card:1", "m1", "digest", 2.5), Delivery("CARD:1", "", "", 1.0)
    for delivery in (Delivery("card:1", "", "", 1.0), other, posted, posted):
        await store.deliveries.save("s", delivery)
    assert await store.deliveries.load("s") == {"card:1": posted, "CARD:1": other}
    assert await store.deliveries.load("t") == {}


@pytest.mark.parametrize("kind", ["sqlite"])
@pytest.mark.parametrize(
    ("ask", "index"),
    [
        (lambda store: store.sessions.runnable(["slack", "discord"]), "sessions_runnable (platform=? AND runnable=?)"),
        (lambda store: store.sessions.undelivered(["slack"]), "sessions_unpublished (platform=? AND unpublished=?)"),
        (lambda store: store.sessions.recent(limit=5), "sessions_recent (platform=? AND updated>?)"),
        (lambda store: store.sessions.of_person("slack", "U1", 5), "sessions_1 (id=?)"),
        (lambda store: store.sessions.waiting("slack", 5), "sessions_1 (id=?)"),
        (lambda store: store.log.spent(session="s"), "ledger_session (session=?)"),
        (lambda store: store.log.spent(asker="U1", since=1), "ledger_asker (asker=? AND at>?)"),
    ],
)
async def test_look_ups_use_their_index(store, ask, index):
    asked = []

    def note(connection, cursor, statement, parameters, context, many):
        asked.append((f"EXPLAIN QUERY PLAN {statement}", parameters))

    event.listen(Engine, "before_cursor_execute", note)
    try:
        await ask(store)
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    assert index in str(await store.database.read(lambda connection: connection.exec_driver_sql(*asked[-1]).all()))


async def test_waiting_lists_a_platforms_waiting_sessions_newest_first(store):
    for at, (session, platform) in enumerate({"old": "slack", "other": "discord", "new": "slack"}.items()):
        await store.sessions.create(session, Thread(platform, "C1"), DANA)
        await add(store, Said(DANA, "hello"), session=session, at=at)
        await store.log.rest(session, 1, ["U1", "U2"])
    assert [(row.id, row.waiting) for row in await store.sessions.waiting("slack", 9)] == [("new", True), ("old", True)]
    assert [row.id for row in await store.sessions.waiting("slack", 1)] == ["new"]


async def test_unfinished_sessions_come_oldest_wait_first(store):
    card = Asked("1.0", "approval", {}, Preview("ls"))
    for name, platform in {"older": "slack", "busy": "slack", "done": "slack", "other": "discord"}.items():
        await store.sessions.create(name, Thread(platform, name), DANA)
        await add(store, Said(DANA, "go"), session=name, at=1)
    await add(store, card, session="older", at=10)
    await add(store, ThreadNotice("a reminder"), session="older", at=50)
    await store.log.rest("older", 3, ["U1", "U2"])
    await store.log.rest("done", 1, [])
    await add(store, Ended("budget"), at=20)
    await store.log.rest("s", 1, ["U1"])
    found = [(row.id, seq, at) for row, seq, at in await store.sessions.unfinished("slack")]
    assert found == [("busy", 0, 0), ("older", 2, 10), ("s", 1, 20)]


async def test_a_run_is_listed_as_unopened_from_its_first_entry_until_it_has_a_thread(store):
    await store.sessions.create("run", Thread("slack", "C7", UNOPENED), DANA)
    assert await store.sessions.unopened("slack", "C7") == []
    await add(store, ModelNote(""), session="run")
    assert await store.sessions.unopened("slack", "C7") == ["run"]
    assert await store.sessions.unopened("slack", "c7") == await store.sessions.unopened("discord", "C7") == []
    for _ in range(2):
        await store.sessions.set_opened(Thread("slack", "C7", "1.5", own_session="run"))
    assert await store.sessions.unopened("slack", "C7") == []
