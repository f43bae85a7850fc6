"""What `search_threads` costs in a home with many threads."""

import random
import string
import time
from itertools import accumulate
from statistics import median

from tests.bench.report import Report
from tests.bench.served import served
from tests.standins.model import Reply, call
from tests.store.samples import add
from threadhand.session.events import Erased, Finished, Person, Replied, Said
from threadhand.store import codec, tables
from threadhand.store.database import schema
from threadhand.store.store import open_store

CHANNELS = 20
DIRECT_ONE_IN = 3
VOCABULARY = 50_000
WORDS_ASKED, WORDS_ANSWERED = 20, 130
THREADS_AT_ONCE = 1_000


async def search(sizes, **settings):
    """Searching threads"""
    chance = random.Random(1)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(4, 10))) for _ in range(VOCABULARY)]
    queries = {
        "A word that nearly every thread has": words[0],
        "Three such words": " ".join(words[:3]),
        "A common word and a rare one": f"{words[0]} {words[sizes.stored_sessions // 10]}",
        "A word that only others' direct messages have": "confidential",
    }
    async with served("Slack", "unpaced") as team:
        channels = [team.chat.channel(f"room{number}").channel for number in range(CHANNELS)]
        url = settings.get("database_url")
        await _fill(await open_store(team.home, url), sizes.stored_sessions, channels, words, chance)
        began = time.monotonic()
        store = await open_store(team.home, url)
        report = Report(table=[("Once", "s"), ("Indexing at the upgrade", f"{time.monotonic() - began:.1f}")])
        try:
            await team.start(**settings)
            for label, query in queries.items():
                seconds = median([await _timed(team, store, query) for _ in range(sizes.repeats)])
                assert ("No thread has" in team.results[0]) == (query == "confidential"), team.results
                report.under_ms(f"{label}, in {sizes.stored_sessions:,} threads", seconds, 200)
            began = time.monotonic()
            await add(store, Erased(), session="old0")
            report.table.append(("Deleting a thread", f"{time.monotonic() - began:.1f}"))
        finally:
            await store.close()
    return report


async def _timed(team, store, query):
    """The whole call: asking the platform who may see what, the search, and the excerpts."""
    thread = await team.turn("Search.", Reply(calls=[call("search_threads", query=query)]), "Searched.")
    entries = await store.log.read(team.session(thread))
    return next(entry.event.seconds for entry in entries if isinstance(entry.event, Finished))


async def _fill(store, threads, channels, words, chance):
    """Stores threads as a version without the index did. Words are as uneven as in prose, by Zipf's law."""
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(length):
        return " ".join(chance.choices(words, cum_weights=weights, k=length))

    def write(connection, numbers):
        sessions, entries = [], []
        for number in numbers:
            is_direct = number % DIRECT_ONE_IN == 0
            channel = f"D{number % 500}" if is_direct else chance.choice(channels)
            asked = f"{text(WORDS_ASKED)} {'confidential' if is_direct else words[number // 5]}"
            sessions.append(
                {"id": f"old{number}", "platform": "slack", "channel": channel, "thread": f"{number}.000100"}
                | {"starter": "U1", "starter_name": "dana", "title": asked[:40], "seq": 2, "updated": number}
            )
            for seq, event in enumerate((Said(Person("U1", "dana"), asked), Replied(1, "m", text(WORDS_ANSWERED))), 1):
                tag, body = codec.encode(event)
                entries.append({"session": f"old{number}", "seq": seq, "at": number, "tag": tag, "body": body})
        connection.execute(tables.sessions.insert(), sessions)
        connection.execute(tables.entries.insert(), entries)

    for start in range(0, threads, THREADS_AT_ONCE):
        numbers = range(start, min(start + THREADS_AT_ONCE, threads))
        await store.database.write(lambda connection, numbers=numbers: write(connection, numbers))
    await store.database.write(
        lambda connection: connection.execute(schema.VERSION.update().values(version_num="0003"))
    )
    await store.close()
