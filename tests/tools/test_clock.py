from datetime import UTC, datetime

import pytest

from tests.tools.contexts import call_context
from threadhand_tools.clock import clock_tool
from threadhand_tools.tool import ToolError


@pytest.mark.parametrize(
    ("zone", "ending"),
    [
        (None, "+00:00 (UTC)"),
        (" asia/TOKYO", "+09:00 (Asia/Tokyo)"),
        ("Hong Kong", "+08:00 (Asia/Hong_Kong)"),
        ("UTC-3:30", "-03:30 (UTC-03:30)"),
    ],
)
async def test_the_time_in_a_zone(zone, ending):
    before = datetime.now(UTC).replace(microsecond=0)
    text = (await (await clock_tool().plan({"timezone": zone}, call_context())).run()).text
    assert text.endswith(ending)
    assert before <= datetime.fromisoformat(text.split()[1]) <= datetime.now(UTC)


async def test_an_unknown_zone_gets_a_suggestion():
    with pytest.raises(ToolError, match="Europe/Berlin"):
        await clock_tool().plan({"timezone": "Europe/Berln"}, call_context())
