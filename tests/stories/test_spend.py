"""Whatever a service may bill is counted, and nobody outside the team can run up the bill."""

import pytest

from tests.standins.model import RATE_LIMITED, Hold, Raw, Reply, call
from threadhand.agent.compaction import OVERHEARD_BYTES
from threadhand.models import remote

pytestmark = pytest.mark.only_on("slack")

PRICE = {"input": 1000, "output": 0}
"""A dollar for a thousand tokens."""
SMALL = {"context_window": 2_400, "price": PRICE}


async def spend_lines(team):
    lines = []

    async def read(store):
        lines.extend([placed.line async for placed in store.ledger.lines() if placed.line.kind == "spend"])
        return True

    await team.stored(read)
    return lines


async def test_an_outsiders_flood_is_cut_to_the_newest_and_the_model_is_told(team):
    eve = team.chat.person("eve")
    await team.start(context_window=32_000)
    thread = await team.turn("hi", "Hi.")
    for number in range(40):
        await team.chat.say(eve, thread, f"flood-{number:02} " + "x" * 7_900)
    await team.turn("thanks", "Welcome.", place=thread)
    assert len(team.model.requests) == 2
    assert len(team.prompt) < OVERHEARD_BYTES + 10_000
    assert ("flood-39" in team.prompt, "flood-30" in team.prompt) == (True, False)
    assert "33 earlier message(s) among others here were left out" in team.prompt


async def test_the_allowance_for_overheard_talk_is_for_a_whole_request(team):
    eve, hold = team.chat.person("eve"), Hold()
    await team.start()
    thread = await team.turn("hi", "Hi.")

    async def flood(name):
        for number in range(6):
            await team.chat.say(eve, thread, f"{name}-{number} " + "x" * 7_900)

    await flood("early")
    team.model.script(Reply(calls=[call("get_datetime")], hold=hold), "Done.")
    await team.ask("go", thread)
    await hold.reached.wait()
    await flood("late")
    hold.release()
    await team.settled(thread, 2)
    assert [name in team.prompt for name in ("early-0", "late-4", "late-5")] == [True, False, True]


async def test_a_summary_that_is_cut_off_is_paid_for_and_the_budget_then_holds(team):
    await team.start(price=PRICE, thread_budget=2)
    thread = await team.turn("one " * 500, Reply("One.", input_tokens=10))
    await team.turn("two", Reply("Two.", input_tokens=10), place=thread)
    team.model.script(Reply("Half a", cut_off=True, input_tokens=5_000))
    await team.chat.say(team.sam, thread, "!compact")
    await team.sees(thread, "The summary was cut off")
    await team.chat.say(team.sam, thread, "!compact")
    await team.sees(thread, "this thread has spent $5.02")
    assert len(team.model.requests) == 3
    assert [(line.asker_name, line.cost) for line in await spend_lines(team)][-1] == ("sam", 5)


async def test_a_summary_in_portions_stops_at_the_budget(team):
    await team.start(price=PRICE, thread_budget=2, summary_model="small", models={"small": SMALL})
    thread = None
    for word in ("one", "two", "three", "four"):
        thread = await team.turn(f"{word} " * 900, Reply("Yes.", input_tokens=10), place=thread)
    team.model.respond = lambda request: Reply("So far.", input_tokens=5_000)
    await team.chat.say(team.dana, thread, "!compact")
    await team.sees(thread, "this thread has spent $5.04")
    assert len(team.model.requests) == 5


async def test_a_stopped_reply_is_counted_as_an_estimate(team):
    hold = Hold()
    await team.start(price=PRICE)
    team.model.script(Reply("word " * 400, hold=hold))
    thread = await team.ask("go")
    await team.sees(thread, "word word")
    await team.chat.say(team.dana, thread, "!stop")
    assert "(an estimate)" in (await team.settled(thread)).text
    (line,) = await spend_lines(team)
    assert line.estimated and line.cost > 0.5 and line.output_tokens > 0


async def test_a_broken_reply_costs_and_a_refused_request_does_not(team):
    await team.start(price=PRICE)
    await team.turn("go", RATE_LIMITED, Reply("Half", breaks="drop"), Reply("Whole.", input_tokens=100))
    assert [line.estimated for line in await spend_lines(team)] == [True, False]


async def test_retries_stop_at_the_budget(team):
    await team.start(price=PRICE, thread_budget=0.1)
    team.model.respond = lambda request: Reply("Half", breaks="drop")
    await team.sees(await team.ask("go"), "this thread has spent", button="Add $0.10")
    assert len(team.model.requests) == 1


async def test_a_stream_is_ended_at_its_limit_and_not_tried_again(team, monkeypatch):
    monkeypatch.setattr(remote, "MAX_STREAM", 50_000)
    await team.start(price=PRICE)
    team.model.script(Raw([{"choices": [{"index": 0, "delta": {"content": "on and " * 100}}]}] * 200))
    await team.sees(await team.ask("go"), "so it was ended")
    (line,) = await spend_lines(team)
    assert line.output_tokens < 15_000
    assert len(team.model.requests) == 1


async def test_the_fallback_is_not_asked_past_the_budget(team):
    spare = {"spare": {"price": PRICE}}
    await team.start(price=PRICE, thread_budget=0.1, model_retries=0, fallback_model="spare", models=spare)
    team.model.respond = lambda request: Reply("Half", breaks="drop")
    await team.sees(await team.ask("go"), "this thread has spent", button="Add $0.10")
    assert len(team.model.requests) == 1


async def test_an_empty_reply_is_paid_for(team):
    await team.start(price=PRICE)
    await team.turn("go", Reply("", input_tokens=2_000), Reply("Whole.", input_tokens=1_000))
    assert [line.cost for line in await spend_lines(team)] == [2, 1]
