import json
from datetime import datetime
from itertools import islice
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from threadhand.features.schedules.timing import checked_cron, checked_time, next_time, times_after
from threadhand.features.schedules.tool import schedule_tool
from threadhand.features.triggers.matching import fingerprint_of
from threadhand_tools.tool import ToolError

NEW_YORK = "America/New_York"


def at(text):
    return datetime.fromisoformat(text).timestamp()


def next_three(cron, after):
    times = islice(times_after(cron, NEW_YORK, at(after)), 3)
    return [f"{datetime.fromtimestamp(each, ZoneInfo(NEW_YORK)):%d %H:%M%z}" for each in times]


def test_a_daily_time_comes_once_on_the_days_that_the_clocks_change():
    assert next_three("30 2 * * *", "2027-03-13T00:00-05:00") == ["13 02:30-0500", "14 03:00-0400", "15 02:30-0400"]
    assert next_three("30 1 * * *", "2027-11-06T00:00-04:00") == ["06 01:30-0400", "07 01:30-0400", "08 01:30-0500"]


def test_a_run_that_starts_late_in_the_repeated_hour_is_not_due_again():
    assert next_time("30 1 * * *", NEW_YORK, at("2027-11-07T01:10-05:00")) == at("2027-11-08T01:30-05:00")


@pytest.mark.parametrize(("given", "cron"), [(" 0  9 * * MON-fri\r\n", "0 9 * * MON-fri"), ("@Daily", "0 0 * * *")])
def test_a_cron_line_is_taken_as_people_write_it(given, cron):
    assert checked_cron(given, 0) == cron


@pytest.mark.parametrize(
    ("cron", "cause"),
    [
        ("0 0 9 * * *", "five fields"),
        ("0 25 * * *", "Bad hour"),
        pytest.param(f"0 {'9,' * 200_000}9 * * *", "at most 200 characters", id="too long"),
        ("0 0 30 2 *", "Bad day"),
        ("0,50 * * * *", "15 minutes apart"),
        ("5,55 0,23 1,31 * *", "15 minutes apart"),
    ],
)
def test_a_bad_cron_line_is_explained(cron, cause):
    with pytest.raises(ToolError, match=cause):
        checked_cron(cron, at("2027-02-02T00:00Z"))


def test_a_time_is_local_unless_it_has_an_offset():
    now = at("2027-01-01T00:00Z")
    assert checked_time("2027-07-01 09:00", NEW_YORK, now) == at("2027-07-01T13:00Z")
    assert checked_time("2027-07-01t09:00z", NEW_YORK, now) == at("2027-07-01T09:00Z")
    for given in ("in two hours", "9999-12-31T23:59", "0001-01-01"):
        with pytest.raises(ToolError):
            checked_time(given, NEW_YORK, now)


def test_the_tool_costs_each_request_under_900_bytes():
    nothing_to_connect = SimpleNamespace(accounts=SimpleNamespace(providers=dict))
    tool = schedule_tool(nothing_to_connect, None)
    assert len(json.dumps({"name": tool.name, "description": tool.description, "parameters": tool.parameters})) < 900


@pytest.mark.parametrize(
    ("first", "second", "is_repeat"),
    [
        ("Disk full at 2027-01-01T03:10:00.123Z", "disk  full at 2027-01-02T04:15:09Z", True),
        ("Disk at 81%", "Disk at 100%", False),
        ("Order 1798761600 failed", "Order 1798761601 failed", False),
        ('{"fired_at": 1798761600}', '{"fired_at": 1798761999}', True),
        ("id 0b9c2f1e-1111-4222-8333-444455556666", "id 1c9c2f1e-1111-4222-8333-444455557777", False),
        ("disk full on web-1", "disk full on web-2", False),
        ("HTTP 500 from 10.0.0.1:80", "HTTP 500 from 10.0.0.2:80", False),
        ("HTTP 500", "HTTP 404", False),
    ],
)
def test_an_alert_repeats_another_if_only_times_differ(first, second, is_repeat):
    assert (fingerprint_of(first) == fingerprint_of(second)) == is_repeat
