"""What each button and picker does. Its action says all that is needed, so it works after a restart."""

from collections.abc import Mapping, Sequence

from bot.chat import decisions
from bot.chat.commands import history, permissions, run, toolset
from bot.chat.commands.table import parse_typed, run_command
from bot.chat.display import Response
from bot.chat.office import Refusal, Visit
from bot.chat.views.details import details

ON_CARDS = {
    "approve": decisions.approve,
    "always": decisions.always,
    "edit": decisions.edit,
    "reject": decisions.reject,
    "reply": decisions.reply,
    "fill": decisions.fill,
    "decline": decisions.decline,
}
FOR_APPROVERS = {*ON_CARDS, "choose", "resume", "details", "stop"}
"""Open to an approver who is not among the users."""


async def press(
    visit: Visit, verb: str, argument: str, picked: Sequence[str] = (), form: Mapping[str, str] | None = None
) -> Response:
    if verb == "in" and (command := parse_typed(f"!{argument}", "!")):
        return await run_command(visit, command, "/threadhand ")
    seq, *rest = [int(number) for number in argument.split(":") if number.isdecimal()] or [0]
    if verb in ON_CARDS:
        return await ON_CARDS[verb](visit, seq, form)
    match verb:
        case "details" if request := next((each for each in visit.state.requests if each.seq == seq), None):
            return details(visit.scene, request, rest[0] if rest else 0)
        case "choose":
            await decisions.choose(visit, seq, *rest)
        case "stop":
            await run.stop(visit, request=seq)
        case "resume":
            await run.resume(visit, pause=seq)
        case "diff":
            await history.diff(visit)
        case "undo":
            await history.undo(visit, request=seq)
        case "rewind" if picked:
            await history.rewind_to(visit, int(picked[0]))
        case "delete":
            await history.erase(visit, asked_at=seq)
        case "tools":
            await toolset.pick(visit, argument, picked)
        case "revoke":
            await permissions.revoke(visit, picked)
        case _:
            raise Refusal("That belongs to a conversation that was erased.")
    return None
