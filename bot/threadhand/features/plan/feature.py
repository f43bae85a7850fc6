"""The `plan` tool: the model's checklist, which the status message shows. A plan approves nothing."""

from typing import Any, Literal

from pydantic import model_validator

from threadhand.feature import Feature
from threadhand.host import Host
from threadhand.session.request import STEP_MARKS
from threadhand_tools.arguments import Arguments, define
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext, Output, Plan, Preview, Risk, ToolError

MAX_STEPS = 30
MAX_STEP = 200


class PlanStep(Arguments):
    step: str
    status: Literal["pending", "in_progress", "completed"] = "pending"

    @model_validator(mode="before")
    @classmethod
    def _accept_text_alone(cls, given: Any) -> Any:
        return {"step": given} if isinstance(given, str) else given


class PlanArguments(Arguments):
    steps: list[PlanStep]


def feature(host: Host) -> Feature:
    description = "Show people your checklist for a long task. Send all steps again as they change."
    tools = [define("plan", description, PlanArguments, Risk.READS, _plan, local=False)]
    return Feature(tools=lambda session: tools)


async def _plan(arguments: PlanArguments, context: CallContext) -> Plan:
    steps = [step for step in arguments.steps if step.step.strip()]
    if not 0 < len(steps) <= MAX_STEPS:
        raise ToolError(f"Give from 1 to {MAX_STEPS} steps.")
    checklist = []
    for step in steps:
        # Masked before the cut, because half of a secret could not be recognised.
        text = " ".join(mask(step.step, context.secrets).split())
        checklist.append(f"{STEP_MARKS[step.status]} {text[:MAX_STEP]}")
    summary = f"{sum(step.status == 'completed' for step in steps)} of {len(steps)} done"

    async def run() -> Output:
        return Output(f"The checklist is shown: {summary}.", checklist=tuple(checklist))

    return Plan(Preview(summary), run)
