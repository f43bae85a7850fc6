from dataclasses import replace
from datetime import date, datetime
from zoneinfo import ZoneInfo

from tests.store.samples import SAM, add, lines_of, spend
from threadhand.session.events import ModelNote
from threadhand.session.log import LedgerLine
from threadhand.store.ledger import PAGE_BYTES, PAGE_LINES, PlacedLine, SpendTotal


async def test_filters(store):
    call = LedgerLine("call", 2, 20.0, "U1", "Dana", "U2", "Sam", "2.0", "run_shell", "{}", '{"a":1}', "ok", "card")
    early, late = spend(None, at=10), spend(1, at=30, asker=SAM)
    await add(store, ModelNote(""), ledger=[late, call, early])
    assert await lines_of(store) == [early, call, late]
    assert await lines_of(store, since=20, until=30) == [call]
    assert await lines_of(store, since=20, newest_first=True) == [late, call]
    assert await lines_of(store, until=30, newest_first=True) == [call, early]
    assert await lines_of(store, person="U2") == await lines_of(store, person="Sam") == [call, late]
    assert await lines_of(store, kinds=["spend"]) == [early, late]
    assert [placed async for placed in store.ledger.lines(tool="run_shell")] == [PlacedLine("s", "slack", "C1", call)]


async def test_pages_drop_and_repeat_nothing_at_equal_times(store):
    lines = [replace(spend(1), seq=seq) for seq in range(PAGE_LINES + 20)]
    lines[3] = replace(lines[3], arguments="x" * PAGE_BYTES)
    await add(store, ModelNote(""), ledger=lines)
    assert await lines_of(store) == lines
    assert await lines_of(store, newest_first=True, skip=2) == lines[-3::-1]


async def test_spend_is_added_up_by_day_in_a_zone_that_changes_its_clocks(store):
    zone = ZoneInfo("Europe/Berlin")
    times = ("2025-03-29 23:59:59.9999", "2025-03-30 00:00", "2025-03-30 23:59", "2025-03-31 00:00", "2026-01-01 12:00")
    lines = [spend(0.5, at=datetime.fromisoformat(text).replace(tzinfo=zone).timestamp()) for text in times]
    lines[2] = replace(lines[2], cost=None, asker_name="Dana Lee", estimated=True)
    await add(store, ModelNote(""), ledger=[*lines, replace(lines[1], kind="call")])
    totals = [total async for total in store.ledger.spend_totals(zone=zone)]
    assert [str(total.day) for total in totals] == ["2025-03-29", "2025-03-30", "2025-03-31", "2026-01-01"]
    assert totals[1] == SpendTotal(date(2025, 3, 30), "U1", "Dana Lee", "slack", "C1", 2, 20, 4, 0.5, 1, 1, "m", "")
    part = store.ledger.spend_totals(since=lines[2].at, until=lines[3].at, zone=zone)
    assert [(total.replies, total.unpriced) async for total in part] == [(1, 1)]
