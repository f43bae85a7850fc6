"""How long `usage` takes over a large ledger."""

import random
import statistics
import tempfile
import time
from pathlib import Path

from tests.bench.report import Report
from tests.bench.sizes import FULL
from threadhand.reports import ledger
from threadhand.session.events import Entry, ModelNote, Person
from threadhand.session.log import LedgerLine, Thread
from threadhand.store.store import open_store

ROWS = 164_000
ROUNDS_IN_A_THREAD = 20
DAYS, PEOPLE, CHANNELS = 90, 40, 12
ARGUMENTS = '{"command": "python -m pytest tests/test_module.py --quiet", "timeout": 120}'


async def usage(sizes):
    """The usage report"""
    rows = ROWS if sizes == FULL else 400
    report = Report()
    with tempfile.TemporaryDirectory() as home:
        store = await open_store(Path(home), None)
        try:
            replies = await _fill(store, rows)
            seconds = []
            for _ in range(sizes.repeats):
                began = time.perf_counter()
                found = await ledger.usage(store.ledger)
                found.tables()
                seconds.append(time.perf_counter() - began)
                assert (found.total.replies, found.total.input_tokens) == (replies, replies * 9_000)
        finally:
            await store.close()
    report.under_ms(f"`usage` over {rows:,} ledger rows, half of them replies", statistics.median(seconds), 300)
    return report


async def _fill(store, rows):
    """Each round leaves a reply's line and a call's. Returns the number of replies."""
    chance, threads = random.Random(0), rows // (2 * ROUNDS_IN_A_THREAD)
    for number in range(threads):
        person = Person(f"U{chance.randrange(PEOPLE):08}", "somebody")
        thread = Thread("slack", f"C{chance.randrange(CHANNELS):08}", str(number))
        began = 1.7e9 + number * DAYS * 86_400 / threads
        lines = []
        for round in range(ROUNDS_IN_A_THREAD):
            about = (round, began + 10 * round, person.id, person.name)
            lines.append(LedgerLine("spend", *about, model="a-model", input_tokens=9_000, output_tokens=200, cost=0.01))
            lines.append(LedgerLine("call", *about, tool="run_shell", arguments=ARGUMENTS, outcome="ok"))
        await store.sessions.create(thread.session, thread, person)
        assert await store.log.append(thread.session, [Entry(1, began, ModelNote(""))], lines)
    return threads * ROUNDS_IN_A_THREAD
