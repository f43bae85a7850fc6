"""stay_silent: ends an unattended run without an answer. The loop acts on the call; see `Request.chose_silence`."""

from threadhand_tools.arguments import Arguments, define
from threadhand_tools.tool import CallContext, Output, Plan, Preview, Risk, Tool

STAY_SILENT = "stay_silent"


def silence_tool() -> Tool:
    description = "End this run and post nothing. Use it when there is nothing to report, never to hide a failure."
    return define(STAY_SILENT, description, Arguments, Risk.READS, _plan, local=False)


async def _plan(arguments: Arguments, context: CallContext) -> Plan:
    async def run() -> Output:
        return Output("No answer is posted.")

    return Plan(Preview(""), run)
