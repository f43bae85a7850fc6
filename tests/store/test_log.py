import asyncio

import pytest

from tests.store.samples import AWKWARD, DANA, EVENTS, SAM, THREAD, add, events_of, lines_of, on_lasting, spend
from threadhand.session.events import Asked, Entry, Erased, Finished, ModelNote, Person, Replied, Said, SettingChanged
from threadhand.session.log import LedgerLine, Thread
from threadhand.session.messages import ToolCall, Usage
from threadhand.store.store import Delivery, StoreError
from threadhand_tools.tool import Preview


async def test_every_event_comes_back_equal(store):
    entries = [Entry(seq, 1798222521.8599074, event) for seq, event in enumerate(EVENTS[:-1], 1)]
    assert await store.log.append("s", entries)
    assert await store.log.read("s") == entries
    assert await store.log.read("s", after=20) == entries[20:]
    assert await store.log.read("other") == []


async def test_awkward_and_huge_text_is_kept_everywhere(store):
    person, thread = Person("U9", AWKWARD), Thread("terminal", "/folder/\udcff" * 100)
    events = [
        Said(person, AWKWARD, key=AWKWARD * 50),
        SettingChanged("title", AWKWARD, person),
        ModelNote(AWKWARD * 150_000),
    ]
    line = LedgerLine("call", 1, 1.0, "U9", AWKWARD, tool=AWKWARD, arguments=AWKWARD * 50_000)
    await store.sessions.create("t", thread, person)
    assert await add(store, *events, session="t", ledger=[line])
    row = await store.sessions.get("t")
    assert (row.thread, row.starter, row.title) == (thread, person, AWKWARD)
    assert await events_of(store, "t") == events
    assert await lines_of(store, tool=AWKWARD, person=AWKWARD) == [line]


async def test_a_card_with_a_huge_diff_is_kept_with_its_neighbours(store):
    card = Asked("call", "approval", {"path": "a"}, Preview("a +1 −1", f"+{AWKWARD}\n" * 100_000, "diff"))
    events = [ModelNote("before"), card, ModelNote("after")]
    assert await add(store, *events)
    assert await events_of(store) == events


async def test_a_refused_append_stores_nothing(store):
    assert await add(store, Said(DANA, "one", "context", key="k"))
    before = await store.sessions.get("s")
    assert not await store.log.append("s", [Entry(1, 2.0, ModelNote("stale"))], [spend(1)])
    assert not await store.log.append("s", [Entry(3, 2.0, ModelNote("gap"))], [spend(1)])
    assert not await add(store, Said(SAM, "new", key="K"), Said(DANA, "again", key="k"), at=2.0, ledger=[spend(1)])
    assert await store.sessions.get("s") == before
    assert (len(await events_of(store)), await lines_of(store)) == (1, [])
    assert await add(store, Said(SAM, "new", key="K"), Said(DANA, "no key"), Said(DANA, "no key"))
    await store.sessions.create("t", THREAD, DANA)
    assert await add(store, Said(DANA, "elsewhere", key="k"), session="t")
    with pytest.raises(StoreError, match="no session missing"):
        await store.log.append("missing", [Entry(1, 1.0, ModelNote(""))])


@on_lasting
async def test_rivals_never_lose_or_skip_an_event(store, connect, url):
    stores = [store, await connect(url)]

    async def insist(number):
        while not await add(stores[number % 2], ModelNote(str(number)), ledger=[spend(1)]):
            pass

    await asyncio.gather(*map(insist, range(12)))
    entries = await store.log.read("s")
    assert [entry.seq for entry in entries] == list(range(1, 13))
    assert sorted(int(entry.event.text) for entry in entries) == list(range(12))
    assert await store.log.spent() == 12


async def test_a_hundred_sessions_at_once(store):
    async def talk(session):
        await store.sessions.create(session, THREAD, DANA)
        assert await add(store, Said(DANA, session, key="k"), session=session, ledger=[spend(1)])
        assert await store.log.rest(session, 1, ["U1"])

    await asyncio.gather(*(talk(f"s{number}") for number in range(100)))
    assert [row.waiting for row in await store.sessions.of_person("slack", "U1", 200)] == [True] * 100


async def test_a_cancelled_append_is_whole_and_leaves_no_lock(store):
    for turns in range(1, 20):
        task = asyncio.create_task(store.log.append("s", [Entry(turns, 1.0, ModelNote("x"))], [spend(1)]))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        await store.log.append("s", [Entry(turns, 1.0, ModelNote("x"))], [spend(1)])
        assert len(await events_of(store)) == await store.log.spent() == turns


async def test_spent(store):
    await store.sessions.create("t", THREAD, DANA)
    await add(store, ModelNote(""), ledger=[spend(1, at=10), spend(None), spend(2, at=20, asker=SAM)])
    await add(store, ModelNote(""), session="t", ledger=[spend(4, at=30)])
    spent = store.log.spent
    assert [await spent(), await spent(session="s"), await spent(asker="U1"), await spent(since=20)] == [7, 3, 5, 6]
    assert await spent(asker="U2", since=21) == 0


async def test_erasing_leaves_the_ledger_and_the_cursor(store):
    await store.sessions.create("t", THREAD, SAM)
    await add(store, Said(SAM, "kept"), session="t")
    await add(store, Said(DANA, "secret", key="k", sent=7), SettingChanged("pinned", "true", DANA), ledger=[spend(1)])
    await store.log.rest("s", 2, ["U1"])
    await store.deliveries.save("s", Delivery("status", "m1", "d", 1.0))
    assert await add(store, Erased())
    row = await store.sessions.get("s")
    assert (row.title, row.pinned, row.erased, row.waiting, row.cursor, row.seq) == ("", False, True, False, 7, 3)
    assert await store.log.read("s") == [Entry(3, 1.0, Erased())]
    assert await store.deliveries.load("s") == {}
    assert await lines_of(store) == [spend(1)]
    assert await events_of(store, "t") == [Said(SAM, "kept")]

    assert await add(store, Said(SAM, "afresh", key="k"))
    assert {row.title for row in await store.sessions.of_person("slack", "U2", 9)} == {"afresh", "kept"}
    assert await store.sessions.of_person("slack", "U1", 9) == []


@pytest.mark.parametrize("kind", ["sqlite"])
async def test_erased_text_is_gone_from_the_files(store, tmp_path):
    def stored():
        return b"".join(file.read_bytes() for file in tmp_path.iterdir())

    await add(store, Said(DANA, "swordfish"), ModelNote("swordfish " * 9000))
    await store.database.scrub()
    await add(store, ModelNote("swordfish"))
    assert b"swordfish" in stored()
    await add(store, Erased())
    assert b"swordfish" not in stored()


async def test_storage_grows_by_under_twice_the_conversation(connect, tmp_path):
    def stored_bytes():
        return sum(file.stat().st_size for file in tmp_path.iterdir())

    await (await connect()).close()
    empty = stored_bytes()
    store, session, arguments = await connect(), "slack:C0123456789:1712345678.123456", '{"path":"src/module.py"}'
    await store.sessions.create(session, THREAD, DANA)
    reply = Replied(1, "a-model", calls=(ToolCall("call_0123456789", "read_file", arguments),), usage=Usage(9000, 20))
    call = LedgerLine("call", 1, 1.5, "U1", "Dana", call="2.0", tool="read_file", arguments=arguments, outcome="ok")
    result = Finished("2.0", "ok", "x" * 2048, "src/module.py", 0.0012345678)
    await add(store, *[reply, result] * 300, session=session, at=1.5, ledger=[spend(0.1, at=1.5), call] * 300)
    assert len(await store.log.read(session)) == 600
    await store.close()
    assert stored_bytes() - empty < 1.7 * 300 * (2048 + len(arguments))


async def test_appends_at_one_moment_succeed_or_fail_each_by_itself(store):
    names = [f"t{n}" for n in range(6)]
    for name in names:
        await store.sessions.create(name, THREAD, DANA)
    assert await add(store, Said(DANA, "first", "context", key="k"), session="t1")

    async def append(session, seq, event):
        return await store.log.append(session, [Entry(seq, 1.0, event)], [spend(1)])

    outcomes = await asyncio.gather(
        append("t0", 1, Said(DANA, "wakes")),
        append("t1", 2, Said(DANA, "again", key="k")),
        append("t2", 5, ModelNote("gap")),
        append("missing", 1, ModelNote("nowhere")),
        append("t3", 1, ModelNote("sleeps")),
        return_exceptions=True,
    )
    assert [type(each) if isinstance(each, Exception) else each for each in outcomes] == [
        *(True, False, False, StoreError, True)
    ]
    assert (
        await asyncio.gather(append("t4", 1, ModelNote("sleeps")), append("t5", 1, Said(DANA, "wakes"))) == [True] * 2
    )
    assert [len(await events_of(store, name)) for name in names] == [1, 1, 0, 1, 1, 1]
    assert (len(await lines_of(store)), await store.sessions.runnable([THREAD.platform])) == (4, ["t0", "t5"])
