import csv
import json
from dataclasses import replace
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from tests.store.samples import DANA, SAM, THREAD, add, spend
from threadhand.errors import UsageProblem
from threadhand.reports.ledger import Period, audit, parse_period, spends_in, usage, usage_csv
from threadhand.session.events import ModelNote
from threadhand.session.log import LedgerLine
from threadhand.store.store import open_store

DAY = 86_400
CALL = LedgerLine("call", 5, 60.0, "U1", "Dana", "U2", "Sam", "2.0", "run_shell", "rm a", "rm b", "ok", "card")


@pytest.fixture
async def ledger_of(tmp_path):
    store = await open_store(tmp_path, "memory")
    await store.sessions.create("s", THREAD, DANA)

    async def ledger_of(*lines):
        await add(store, ModelNote(""), ledger=lines)
        return store.ledger

    yield ledger_of
    await store.close()


async def test_audit_lists_calls_and_clicks(ledger_of):
    click = replace(CALL, kind="decision", at=30.0, outcome="approve", final_arguments="")
    ledger = await ledger_of(click, CALL, spend(1))
    first, second = [json.loads(line) async for line in audit(ledger)]
    assert (first["kind"], first["final_arguments"]) == ("decision", "rm a")
    assert second == {
        "time": "1970-01-01T00:01:00.000+00:00",
        "kind": "call",
        "session": "s",
        "platform": "slack",
        "channel": "C1",
        "seq": 5,
        "call": "2.0",
        "tool": "run_shell",
        "asker": "U1",
        "asker_name": "Dana",
        "decider": "U2",
        "decider_name": "Sam",
        "arguments": "rm a",
        "final_arguments": "rm b",
        "outcome": "ok",
        "basis": "card",
        "hosts_reached": "",
        **dict.fromkeys(("hosts_refused", "project", "detail", "repository", "branch", "commit"), ""),
    }
    rows = csv.DictReader([line async for line in audit(ledger, "csv", period=Period(45), person="Sam")])
    assert list(rows) == [second | {"seq": "5"}]
    assert [line async for line in audit(ledger, tool="grep")] == []


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" \n@SUM(1)", "' \n@SUM(1)"),
        ("-2", "'-2"),
        ("\t=1", "\\u0009=1"),
        ('a";=1,\n👍', 'a";=1,\n👍'),
        ("a\u202eb\u2066\u200b\x85\u2028 👩\u200d💻", "a\\u202eb\\u2066\\u200b\\u0085\\u2028 👩\u200d💻"),
        ("\x1b[2J\x00\ud800", "\\u001b[2J\\u0000\\ud800"),
    ],
)
async def test_text_stays_text(ledger_of, text, cell):
    ledger = await ledger_of(replace(CALL, arguments=text, asker_name=text))
    (row,) = csv.DictReader([line async for line in audit(ledger, "csv")])
    assert row["arguments"] == row["asker_name"] == cell
    assert [json.loads(line.encode())["arguments"] async for line in audit(ledger)] == [text]


async def test_usage_never_shows_an_unknown_cost_as_zero(ledger_of):
    ledger = await ledger_of(spend(None, asker=SAM), spend(1.5, at=DAY), spend(0.001, at=2 * DAY), CALL)
    report = await usage(ledger)
    assert {name: [(label, total.cost_text) for label, total in rows] for name, rows in report.tables().items()} == {
        "Person": [("Dana (U1)", "$1.50"), ("Sam (U2)", "unknown")],
        "Channel": [("slack C1", "$1.50 + unknown")],
        "Model": [("m", "$1.50 + unknown")],
        "Project": [("(none)", "$1.50 + unknown")],
        "Day": [("1970-01-01", "unknown"), ("1970-01-02", "$1.50"), ("1970-01-03", "<$0.01")],
    }
    assert (report.total.replies, report.total.input_tokens, report.total.cost) == (3, 30, None)
    hers = await usage(ledger, person="U1", period=parse_period(None, "1970-01-02"), zone=ZoneInfo("America/Lima"))
    assert {str(day): total.cost for day, total in hers.by_day.items()} == {"1970-01-01": 1.5}


async def test_audit_shows_hosts_and_usage_marks_estimates(ledger_of):
    guess = replace(spend(2, asker=SAM), estimated=True)
    ledger = await ledger_of(
        replace(CALL, hosts_reached="a.example b.example:81", hosts_refused="c.example"), guess, spend(1)
    )
    (row,) = csv.DictReader([line async for line in audit(ledger, "csv")])
    assert (row["hosts_reached"], row["hosts_refused"]) == ("a.example b.example:81", "c.example")
    report = await usage(ledger)
    assert [total.cost_text for _, total in report.tables()["Person"]] == ["$2.00 (estimated)", "$1.00"]
    assert report.total.cost_text == "$3.00 (partly estimated)"


def test_periods():
    assert parse_period(" 1970-01-02 ", "1970-01-02") == Period(DAY, 2 * DAY - 1e-6)
    assert parse_period("1970-01-02t01:00+01:00", "1970-01-02 00:01") == Period(DAY, DAY + 60)
    with pytest.raises(UsageProblem, match="like 2025-01-31"):
        parse_period("01/02/2025", None)
    with pytest.raises(UsageProblem, match="Swap"):
        parse_period("2025-02-01", "2025-01-01")


async def test_usage_as_csv_has_plain_numbers_and_no_formulas(ledger_of):
    web = replace(spend(1.25), project="web")
    ledger = await ledger_of(web, replace(web, model="=big", asker_name="@Dana"), spend(None, asker=SAM), spend(2))
    spends = await spends_in(ledger, Period(), "", UTC)

    def rows(*by):
        return [row[:-5] + row[-3:-1] for row in csv.reader(usage_csv(spends, by, {("slack", "C1"): "+ops"}))]

    assert rows("project", "model") == [
        ["project", "model", "replies", "cost_usd", "unpriced_replies"],
        ["(none)", "m", "2", "2.000000", "1"],
        ["web", "'=big", "1", "1.250000", "0"],
        ["web", "m", "1", "1.250000", "0"],
    ]
    assert rows("person")[1:] == [["U1", "Dana", "3", "4.500000", "0"], ["U2", "Sam", "1", "", "1"]]
    assert rows("channel")[1:] == [["slack", "C1", "'+ops", "4", "4.500000", "1"]]
