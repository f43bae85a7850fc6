"""However a stream is cut up, the same reply comes out; whatever is in it, no traceback does."""

import json
import random
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.standins.model import Raw, Reply, call
from tests.standins.model.streams import PAUSE, STREAMS
from threadhand.agent.model import ModelError
from threadhand.models.apis.backend import Draft
from threadhand.models.apis.chat_stream import ChatReader
from threadhand.session.messages import ToolCall

VALUES = st.recursive(
    st.text('a}{"\\é🙂 ') | st.integers(), lambda inner: st.dictionaries(st.text("k}"), inner), max_leaves=4
)
CALLS = st.lists(st.tuples(st.sampled_from(["read", "grep"]), st.dictionaries(st.text("ab"), VALUES)), max_size=4)
STYLES = ["standard", "interleaved", "index 0", "no index", "no id", "neither", "index 0, no id", "repeats", "same id"]


def cut(text, chance):
    ends = sorted({chance.randint(0, len(text)) for _ in range(chance.randint(0, 8))} | {len(text)})
    return [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def read(deltas):
    progress = []
    reader = ChatReader(draft := Draft(progress.append))
    for delta in deltas:
        reader.feed({"choices": [{"delta": delta}]})
    reader.close()
    return draft, "".join(each.text for each in progress if each.kind == "thinking")


@pytest.mark.parametrize("style", STYLES)
@given(calls=CALLS, chance=st.randoms(use_true_random=False))
def test_calls_come_out_as_they_went_in(style, calls, chance):
    expected, queues = [], []
    for number, (name, arguments) in enumerate(calls):
        call_id = "" if "no id" in style or style == "neither" else "same" if style == "same id" else f"id{number}"
        place = {} if style in ("no index", "neither") else {"index": 0 if "index 0" in style else number}
        expected.append(ToolCall(call_id, name, json.dumps(arguments, ensure_ascii=False)))
        queues.append([])
        for position, piece in enumerate(cut(expected[-1].arguments, chance)):
            named = position == 0 or style == "repeats"
            function = {"name": name if named else None, "arguments": piece}
            queues[-1].append(place | {"id": call_id if named else "", "function": function})
    entries = [queue.pop(0) for queue in queues] if style == "interleaved" else []
    while queues := [queue for queue in queues if queue]:
        entries.append((chance.choice(queues) if style == "interleaved" else queues[0]).pop(0))
    draft, _ = read({"tool_calls": [entry]} for entry in entries)
    assert [made.finished() for made in draft.calls] == expected


TAGGED = st.lists(st.sampled_from(["<think>", "</think>", "<", "</th", "<thi", " ", "\n", "word"])).map("".join)


@given(text=TAGGED, chance=st.randoms(use_true_random=False))
def test_think_tags_are_found_wherever_the_chunks_end(text, chance):
    draft, thinking = read({"content": piece} for piece in cut(text, chance))
    answer, thoughts, closed = text, "", True
    while answer.lstrip().startswith("<think>"):
        thought, closed, answer = answer.lstrip().removeprefix("<think>").partition("</think>")
        answer, thoughts = answer.lstrip(), thoughts + thought
    assert "".join(draft.text) == answer
    assert thinking == thoughts if closed else thoughts.startswith(thinking)


async def sample_events(server, start, provider):
    server.script("Hi.")
    await start(provider).say()
    calls = [call("read_file", call_id=f"c{n}", path="文件.txt") for n in range(2)]
    reply = Reply("Héllo 🙂 there", calls, "Thinking it over.", input_tokens=9, output_tokens=3)
    return [event for event in STREAMS[provider](server.requests[0], reply, "openrouter") if event is not PAUSE]


async def test_a_stream_that_ends_anywhere_gives_the_whole_reply_or_none(server, start, provider):
    events = await sample_events(server, start, provider)
    frames = [
        e if isinstance(e, bytes) else f"data: {json.dumps(e, ensure_ascii=False)}\r\n\r\n".encode() for e in events
    ]
    stream, chance, talk = b"".join(frames), random.Random(1), start(provider, model_retries=0)
    outcomes = set()
    for length in [len(stream), *chance.sample(range(len(stream)), 60)]:
        server.script(Raw(cut(stream[:length], chance)))
        talk.messages = []
        try:
            reply = await talk.say()
            outcomes.add((reply.text, *(made.arguments for made in reply.calls)))
        except ModelError:
            outcomes.add(None)
    assert outcomes == {None, ("Héllo 🙂 there", '{"path": "文件.txt"}', '{"path": "文件.txt"}')}


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


async def test_a_damaged_stream_gives_a_usable_reply_or_a_plain_error(server, start, provider):
    events, chance = await sample_events(server, start, provider), random.Random(2)
    talk = start(provider, model_retries=0, model="gpt-4.1")
    outcomes = set()
    for _ in range(200):
        damaged = deepcopy([event for event in events if isinstance(event, dict)])
        for holder, key in chance.sample([place for event in damaged for place in places(event)], 3):
            holder[key] = chance.choice([None, -1, True, 1.5, float("inf"), "", "x", [], [None], {}, {"a": 1}])
        server.script(Raw(damaged))
        talk.messages, talk.progress = [], []
        try:
            reply = await talk.say()
        except ModelError:
            outcomes.add("error")
            continue
        outcomes.add("reply")
        texts = [
            reply.text,
            *(each.text for each in talk.progress),
            *(v for c in reply.calls for v in (c.id, c.name, c.arguments)),
        ]
        assert all(isinstance(text, str) for text in texts)
        talk.messages[-1] = replace(talk.messages[-1], stale=chance.random() < 0.5)
        server.respond = lambda request: "Next."
        with suppress(ModelError):
            await talk.answer(*["result"] * len(reply.calls))
    assert outcomes == {"error", "reply"}
