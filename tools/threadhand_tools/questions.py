"""ask_user. The agent posts the call's preview as a question, and the person's answer becomes the call's result."""

from pydantic import Field

from threadhand_tools.arguments import Arguments, define
from threadhand_tools.tool import CallContext, Output, Plan, Preview, Risk, Tool, ToolError

MAX_CHOICES = 5
MAX_CHOICE = 75
"""What fits on a button in Slack; Discord allows 80."""


class QuestionArguments(Arguments):
    question: str
    choices: list[str] | None = Field(None, description=f"Up to {MAX_CHOICES} short answers, shown as buttons")


def question_tool() -> Tool:
    description = "Ask a question and wait for the answer. Use it only when you cannot go on without one."
    return define("ask_user", description, QuestionArguments, Risk.READS, _plan, local=False)


async def _plan(arguments: QuestionArguments, context: CallContext) -> Plan:
    question = arguments.question.strip()
    if not question:
        raise ToolError("The question is empty. Say what you need to know.")
    choices = tuple(dict.fromkeys(" ".join(choice.split()) for choice in arguments.choices or () if choice.strip()))
    if len(choices) > MAX_CHOICES or any(len(choice) > MAX_CHOICE for choice in choices):
        raise ToolError(
            f"Give at most {MAX_CHOICES} choices of at most {MAX_CHOICE} characters. Put details in the question."
        )
    return Plan(Preview(question, question, choices=choices), _unanswered)


async def _unanswered() -> Output:
    return Output("Nobody can answer here. Go on with your best judgement, and say what you assumed.", failed=True)
