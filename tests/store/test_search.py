from dataclasses import replace

from tests.store.samples import AWKWARD, DANA, THREAD, add, on_lasting, on_servers
from threadhand.features.notes.store import Note, Notes
from threadhand.features.search_threads.store import find_sessions, thread_words
from threadhand.features.search_threads.words import words_of
from threadhand.session.events import Erased, Finished, Replied, Said, SettingChanged
from threadhand.session.log import Thread
from threadhand.session.messages import ToolCall
from threadhand.store import tables
from threadhand.store.database import schema
from threadhand.store.database.transfer import backup, copy_database

NOTE = Note(0, "team", "", f"We deploy on Fridays {AWKWARD}", DANA, THREAD, False, 1.5)


async def found(store, query, channels=(THREAD.channel,)):
    return await find_sessions(store.database, words_of(query), THREAD.platform, channels, limit=50)


async def thread(store, name, *events, place=THREAD):
    await store.sessions.create(name, place, DANA)
    await add(store, *events, session=name)


@on_lasting
async def test_every_database_finds_the_same(store):
    await add(
        store,
        Said(DANA, f"Will CI pass for price.py in #42? {AWKWARD}"),
        Said(DANA, "an earlier remark", "context", in_thread=False),
        Replied(1, "m", "thinking aloud", (ToolCall("1", "grep", "{}"),)),
        Finished("3.0", "ok", "a result"),
        Replied(4, "m", "José deployed it. 数据库已迁移. Релиз готов. " + "x" * 5_000),
        SettingChanged("title", "Pricing outage", DANA),
    )
    hits = [
        "will ci",
        "price.py",
        "PRICE deploys",
        "jose",
        "42",
        "数据库",
        "релиз",
        "outage",
        "x" * 300,
        '"ci" -(pass*',
    ]
    assert [query for query in hits if await found(store, query) != ["s"]] == []
    misses = ["4", "c", "price absent", "remark", "aloud", "result", "ci OR absent"]
    assert [query for query in misses if await found(store, query)] == []


@on_lasting
async def test_only_the_given_channels_are_searched_and_the_newest_message_comes_first(store):
    await add(store, Said(DANA, "tides"))
    await thread(store, "later", Said(DANA, "tides"))
    await thread(store, "other channel", Said(DANA, "tides"), place=Thread(THREAD.platform, "C9", "1"))
    await thread(store, "other platform", Said(DANA, "tides"), place=replace(THREAD, platform="discord"))
    assert await found(store, "tides") == ["later", "s"]
    await add(store, Said(DANA, " ".join(f"word{n}" for n in range(2_000))), Said(DANA, "tides again"))
    assert await found(store, "tides") == ["s", "later"]
    assert await found(store, "word1999") == ["s"]


def long_talk(first, last):
    fillers = [Said(DANA, " ".join(f"word{part}x{n}" for n in range(1_000))) for part in range(3)]
    return [Said(DANA, first), *fillers, Said(DANA, last)]


@on_lasting
async def test_words_far_apart_in_a_long_thread_are_found(store):
    await add(store, *long_talk("the walrus", "the zeppelin"))
    await thread(store, "half", *long_talk("the walrus", "a kite"))
    await thread(store, "short", Said(DANA, "walrus zeppelin"))
    assert await found(store, "walrus zeppelin") == ["short", "s"]
    assert await found(store, "zeppelin word1x7 walrus") == ["s"]
    assert await found(store, "kite zeppelin") == await found(store, "long thread") == []
    assert await found(store, "walrus zeppelin", ["C9"]) == []


@on_lasting
async def test_an_upgrade_joins_the_rows_of_long_threads(store, connect, url):
    def as_before(connection):
        connection.execute(thread_words.insert(), [{"session": "s", "words": word} for word in ("walrus", "zeppelin")])
        connection.execute(schema.VERSION.update().values(version_num="0005"))

    await store.database.write(as_before)
    assert await found(store, "walrus zeppelin") == []
    assert await found(await connect(url), "walrus zeppelin") == ["s"]


@on_lasting
async def test_a_deleted_thread_leaves_no_trace(store, tmp_path):
    await thread(store, "kept", Said(DANA, "an ordinary day"))
    await add(store, Said(DANA, "the xylophone day"), Replied(1, "m", "quartzite"))
    await add(store, Erased())
    assert (await found(store, "xylophone"), await found(store, "day")) == ([], ["kept"])
    files = b"".join(path.read_bytes() for path in tmp_path.glob("threadhand.db*"))
    assert b"ylophone" not in files
    assert b"uartzite" not in files


@on_lasting
async def test_an_upgrade_indexes_the_threads_that_are_there(store, connect, url):
    await add(store, Said(DANA, "stored long ago"), Replied(1, "m", "and answered"))

    def as_before(connection):
        connection.execute(thread_words.delete())
        connection.execute(tables.entries.insert(), {"session": "s", "seq": 3, "at": 1, "tag": "Said", "body": b"{"})
        connection.execute(schema.VERSION.update().values(version_num="0003"))

    await store.database.write(as_before)
    assert await found(store, "stored") == []
    assert await found(await connect(url), "stored answered") == ["s"]


@on_servers
async def test_notes_and_search_move_to_a_server_and_back(connect, url, tmp_path):
    source, target = await connect(), await connect(url)
    await thread(source, "s", Said(DANA, "the tide tables"))
    first = await Notes(source.database).add(NOTE)
    await copy_database(source, target)
    await thread(target, "new", Said(DANA, "a new tide"))
    second = await Notes(target.database).add(NOTE)
    (tmp_path / "restored").mkdir()
    await backup(target, tmp_path / "restored/threadhand.db")
    for store in (target, await connect(home=tmp_path / "restored")):
        assert await found(store, "tide") == ["new", "s"]
        kept = await Notes(store.database).about(THREAD.platform, {"team": ""})
        assert kept == [replace(NOTE, id=first), replace(NOTE, id=second)]


@on_lasting
async def test_a_note_that_has_changed_is_not_overwritten_and_its_number_is_not_used_again(store):
    notes = Notes(store.database)
    note = replace(NOTE, id=await notes.add(NOTE))
    newer = replace(note, text="Never on Fridays")
    assert await notes.change(note, newer)
    assert not await notes.change(note, None)
    assert await notes.change(newer, None)
    assert await notes.add(NOTE) > note.id
