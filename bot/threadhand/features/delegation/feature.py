"""The `delegate` tool: hands a question to a helper with a fresh context and read-only tools."""

import asyncio
from collections.abc import Sequence
from functools import partial
from weakref import WeakValueDictionary

from pydantic import Field

from threadhand.agent.session import Session
from threadhand.feature import Feature
from threadhand.features.delegation.helper import run_helper
from threadhand.host import Host
from threadhand_tools.arguments import Arguments, define
from threadhand_tools.tool import CallContext, Output, Plan, Preview, Risk, Tool, ToolError

AT_ONCE = 4
"""In one thread. Further helpers wait their turn."""
MAX_PER_REQUEST = 16
MAX_TASK = 20_000
DESCRIPTION = (
    "Hand a question that needs much reading to a helper, which can only read. Only its answer returns. "
    "Several run at once."
)


class DelegateArguments(Arguments):
    task: str = Field(description="Complete: the helper sees nothing else")


def feature(host: Host) -> Feature:
    turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def plan(session: Session, arguments: DelegateArguments, context: CallContext) -> Plan:
        task = arguments.task.strip()
        if not 0 < len(task) <= MAX_TASK:
            raise ToolError(f"Give a task of up to {MAX_TASK:,} characters. Name files rather than quoting them.")
        call = session.state.calls[context.call_id]
        delegations = [each for round in call.request.rounds for each in round.calls if each.name == call.name]
        if delegations.index(call) >= MAX_PER_REQUEST:
            raise ToolError(f"A request may use {MAX_PER_REQUEST} helpers. Do the rest yourself.")

        async def run() -> Output:
            async with turns.setdefault(session.id, asyncio.Semaphore(AT_ONCE)):
                return await run_helper(session, call, task, context)

        return Plan(Preview(task, task), run)

    def tools(session: Session) -> Sequence[Tool]:
        # The tool counts as local, so a helper waits for the reply's earlier edits, and later edits wait for it.
        return [define("delegate", DESCRIPTION, DelegateArguments, Risk.READS, partial(plan, session))]

    return Feature(tools=tools)
