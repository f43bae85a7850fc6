"""Reasoning and tool calls that a server leaves in the text."""

import pytest

from tests.models.test_quirks import chunk
from tests.standins.model import RATE_LIMITED, Raw, Reply, call
from threadhand.agent.model import UnusableReply
from threadhand.models.apis.reply_text import is_written_call, without_reasoning
from threadhand.models.quirks import REASONING_TAGS

CALL = '{"name": "read_file", "arguments": {"path": "a"}}'


@pytest.mark.parametrize("flavour", ["mistral", "gemini"])
async def test_thinking_inside_the_content_is_read_as_thinking(server, start, flavour):
    server.flavour = flavour
    server.script(Reply("The tide is at six today.", thinking="Let me look at the table."))
    talk = start()
    assert (await talk.say()).text == talk.shown("text") == "The tide is at six today."
    assert talk.shown("thinking") == "Let me look at the table."


async def test_every_tag_is_found_one_character_at_a_time(server, start):
    talk = start()
    for opening, closing in REASONING_TAGS.items():
        server.script(Raw([*(chunk(content=each) for each in f"\n{opening}Hm <[.{closing}\nYes."), chunk("stop")]))
        talk.progress.clear()
        assert ((await talk.say()).text, talk.shown("text"), talk.shown("thinking")) == ("Yes.", "Yes.", "Hm <[.")


async def test_tags_stay_out_of_the_answer_on_each_api(server, start, provider):
    server.script("<think>Hm.</think>Yes. <thought>More?</thought>It is.")
    assert (await start(provider).say()).text == "Yes. It is."


def test_reasoning_whose_opening_tag_was_in_the_prompt():
    assert without_reasoning("Let me see.\n</think>\n\nYes.") == "Yes."


@pytest.mark.parametrize(
    "answer",
    [
        "Qwen writes `<think>…</think>` first.",
        "Like this:\n```\n<thought>Hm.</thought>\n</think>\n```",
        "It ends with </think> and goes on.",
        "Put <reasoning>why</reasoning> in the prompt.",
        " [THIS] is it",
    ],
)
def test_an_answer_about_tags_stays_whole(answer):
    assert without_reasoning(answer) == answer


@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        (f"<tool_call>\n{CALL}\n</tool_call>", True),
        ('<tool_call>{"name": "invented"}</tool_call>', True),
        (f"Let me look.\n<tool_call>{CALL}</tool_call>\n", True),
        ('<function=read_file>{"path": "a"}</function>', True),
        (f"[TOOL_CALLS][{CALL}]", True),
        (CALL, True),
        ('{"name": "Ada", "parameters": 3}', False),
        ('{"name": "read_file", "size": 3}', False),
        (f"Qwen writes:\n```\n<tool_call>{CALL}</tool_call>\n```", False),
        ("It printed <function read_file at 0x7f> and stopped.", False),
        ("The value is: <function read_file at 0x7f>", False),
    ],
)
def test_a_call_that_is_written_as_text_is_told_from_an_answer(text, is_call):
    assert is_written_call(text, ["read_file"]) == is_call
    assert not is_written_call(text, [])


@pytest.mark.parametrize(
    "reply",
    [
        Reply(calls=[call("open", note="invalid_api_key")]),
        Raw([{"error": {"code": "tool_use_failed", "message": "Failed to call a function."}}]),
        Raw([chunk("function_call_filter: MALFORMED_FUNCTION_CALL")]),
        Reply(CALL),
    ],
)
async def test_a_call_that_cannot_be_read_is_paid_for_and_left_to_the_agent(server, start, reply):
    server.flavour = "groq"
    server.script(RATE_LIMITED, reply)
    talk = start(model_retries=0, fallback_model="spare")
    with pytest.raises(UnusableReply):
        await talk.say()
    assert (len(server.requests), len(talk.meter.usage)) == (2, 1)
