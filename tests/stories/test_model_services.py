"""What a thread shows when a model's service has habits of its own."""

import pytest

from tests.models.conftest import picture
from tests.standins.model import Hold, Reply, call
from threadhand_tools.images import MAX_IMAGE_BYTES

WRITTEN = '<tool_call>{"name": "list_files", "arguments": {}}</tool_call>'
PRICE = {"input": 1_000, "output": 0}


def looking(**more):
    return Reply(calls=[call("read_file", path="absent.txt", **more)])


async def test_the_model_is_told_of_each_unusable_reply_and_asked_again(team):
    team.model.flavour = "groq"
    await team.start()
    place = await team.turn("look", Reply(calls=[call("open_file")]), looking(), "", WRITTEN, "Nothing there.")
    assert "Nothing there." in team.texts(place)
    assert "tool_call" not in "".join(team.texts(place))
    endings = [request.messages[-1].text for request in team.model.requests]
    assert "attempted to call tool 'open_file'" in endings[1]
    assert "reply was empty" in endings[3]
    assert "wrote a tool call as text" in endings[4]
    assert team.model.requests[4].body.startswith(team.model.requests[3].body.removesuffix(b"]}"))

    await team.turn("again", WRITTEN, WRITTEN, WRITTEN, place=place)
    failure = await team.sees(place, "wrote a tool call as text", button="Retry")
    assert "--tool-call-parser" in failure.text
    team.model.script("Now it works.")
    await team.chat.click(team.dana, failure, "Retry")
    await team.sees(place, "Now it works.")
    assert team.model.requests[-1].body != team.model.requests[-2].body


@pytest.mark.parametrize("reply", ["", WRITTEN, Reply(calls=[call("open_file")])], ids=["empty", "written", "refused"])
async def test_an_unusable_reply_is_paid_for_and_the_next_try_waits_for_the_budget(team, reply):
    team.model.flavour, team.model.respond = "groq", lambda request: reply
    await team.start(price=PRICE, thread_budget=0.5)
    await team.sees(await team.ask("look"), "this thread has spent")
    assert len(team.model.requests) == 1


async def test_on_mistral_a_thread_goes_on_after_steering(team):
    team.model.flavour = "mistral"
    await team.start()
    team.model.script(Reply("Looking.", looking().calls, hold=(hold := Hold())), "Changed course.")
    place = await team.ask("look")
    await hold.reached.wait()
    await team.ask("no, wait", place)
    await team.heard(place, "no, wait")
    hold.release()
    await team.sees(place, "Changed course.")
    assert team.model.refusals.pop() == "Unexpected role 'user' after role 'tool'"


async def test_reasoning_still_names_its_call_when_the_id_is_long_or_repeated(team):
    team.model.flavour, long_id = "openrouter", "x" * 50
    await team.start(model="google/gemini-3-pro")
    await team.turn("look", looking(call_id=long_id), looking(call_id=long_id), "Done.")
    replies = [message for message in team.model.requests[-1].json["messages"] if message["role"] == "assistant"]
    ids = [reply["tool_calls"][0]["id"] for reply in replies]
    assert ids == [reply["reasoning_details"][0]["id"] for reply in replies]
    assert ids[0] == long_id != ids[1]


@pytest.mark.parametrize("flavour", ["groq", "xai", "perplexity"])
async def test_each_services_overflow_makes_room(team, flavour):
    team.model.flavour = flavour
    team.model.respond = lambda request: "Noted." if request.tools else "A summary."
    await team.start()
    place = await team.turn("first", "word " * 1_500)
    team.model.window = team.model.requests[0].tokens + 1_000
    await team.turn("second", place=place)
    assert "Noted." in team.texts(place)
    assert "A summary." in team.prompt
    assert team.model.refusals.pop()


async def test_a_limit_for_each_minute_that_nothing_fits_is_quoted(team):
    team.model.flavour, team.model.window = "groq", 100
    await team.start()
    await team.sees(await team.ask("hello"), "tokens per minute (TPM): Limit 100")
    team.model.refusals.clear()


async def test_the_thread_is_told_which_image_was_refused(team):
    team.model.flavour = "dashscope"
    await team.start()
    team.model.script("I see one.")
    photo = picture(1200, 1200, compress_level=0)
    assert len(photo) > MAX_IMAGE_BYTES
    place = await team.ask("look", files={"good.png": photo, "speck.png": picture(2, 2)})
    await team.settled(place)
    notice = await team.sees(place, "refused these images")
    assert ("speck.png" in notice.text, "good.png" in notice.text) == (True, False)
    assert len(team.model.requests[-1].messages[-1].images) == 1
    assert team.model.refusals.pop()
