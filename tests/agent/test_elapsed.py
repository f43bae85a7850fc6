"""A receipt's time is what people waited for the bot."""

from tests.agent.logs import ANSWERED, DANA
from threadhand.session import events as ev
from threadhand.session.messages import ToolCall
from threadhand.session.state import State
from threadhand.views.status.message import receipt_line
from threadhand_tools.tool import Preview


def test_set_up_counts_and_waits_for_people_or_for_a_restart_do_not():
    state = State()
    timeline = [
        (100, ev.Said(DANA, "go")),
        (102, ev.Replied(1, "m", calls=(ToolCall("", "run_shell", "{}"),), seconds=2)),
        (147, ev.Asked("2.0", "approval", {}, Preview(""))),
        (5_000, ev.Decided(3, DANA, "approve")),
        (5_000, ev.Started("2.0")),
        (5_003, ev.Finished("2.0", "ok", "", seconds=3)),
        (9_000, ev.Recovered()),
        (9_001, ev.Replied(7, "m", "Done.", seconds=1)),
        (9_001, ANSWERED),
        (9_999, ev.Said(DANA, "thanks", "context")),
    ]
    for seq, (at, event) in enumerate(timeline, 1):
        state.apply(ev.Entry(seq, at, event))
    assert " · 51 s · " in receipt_line(state.latest)
