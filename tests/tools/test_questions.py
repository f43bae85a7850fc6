import pytest

from tests.tools.contexts import call_context
from threadhand_tools.questions import question_tool
from threadhand_tools.tool import Preview, ToolError


async def test_the_preview_is_the_question():
    plan = await question_tool().plan({"question": "Which?", "choices": ["A", " A", "", "B"]}, call_context())
    assert plan.preview == Preview("Which?", "Which?", choices=("A", "B"))
    assert "Nobody can answer" in (await plan.run()).text


async def test_without_choices_the_answer_is_free_text():
    assert (await question_tool().plan({"question": "Why?"}, call_context())).preview.choices == ()


@pytest.mark.parametrize("choices", [list("abcdef"), ["a" * 76]])
async def test_choices_must_fit_buttons(choices):
    with pytest.raises(ToolError, match="at most 5 choices"):
        await question_tool().plan({"question": "Which?", "choices": choices}, call_context())


async def test_choices_may_be_a_json_string():
    plan = await question_tool().plan({"question": "Which?", "choices": '["Red", "Blue"]'}, call_context())
    assert plan.preview.choices == ("Red", "Blue")
    with pytest.raises(ToolError, match="`choices`: Input should be a valid list"):
        await question_tool().plan({"question": "Which?", "choices": "Red or blue"}, call_context())
