"""What each button and picker does. A control's action names all that is needed, so controls work after a restart."""

from collections.abc import Mapping, Sequence

from threadhand.conversations.cards import decisions, grants
from threadhand.conversations.cards import groups as card_groups
from threadhand.conversations.cards.readers import note_readers, require_open_to_readers
from threadhand.conversations.commands import history, permissions, run, toolset
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.views.blocks import Response
from threadhand.views.status.details import details

ON_CARDS = {
    "approve": decisions.approve,
    "always": grants.always,
    "grant": grants.for_request,
    "edit": decisions.edit,
    "reject": decisions.reject,
    "reply": decisions.reply,
    "fill": decisions.fill,
    "decline": decisions.decline,
    "card": card_groups.details,
    "again": card_groups.ask_again,
}
ON_GROUPS = {"approve-all": card_groups.approve_all, "reject-all": card_groups.reject_all, "split": card_groups.split}
FOR_APPROVERS = {*ON_CARDS, *ON_GROUPS, "choose", "resume", "details", "stop"}
"""Open to an approver who is not among the users."""
_OPEN_FORMS = {"always", "edit", "reply"}
_START_WORK = {*_OPEN_FORMS, "approve", "approve-all", "grant", "again", "choose", "resume"}


def parse_action(action: str) -> tuple[str, str, str]:
    """The verb, the session and the argument."""
    verb, _, rest = action.partition(":")
    session, _, argument = rest.partition(":")
    return verb, session, argument


def starts_work(verb: str, form: Mapping[str, str] | None) -> bool:
    """A form must open within the platform's deadline, so what has to come first is done when the form is sent."""
    return verb in _START_WORK and (form is not None or verb not in _OPEN_FORMS)


async def press(
    context: ActionContext, verb: str, argument: str, picked: Sequence[str] = (), form: Mapping[str, str] | None = None
) -> Response:
    numbers = [int(number) for number in argument.split(":") if number.isdecimal()]
    seq, rest = (numbers[0], numbers[1:]) if numbers else (0, [])
    if starts_work(verb, form):
        await note_readers(context)
    if verb == "details":
        await require_open_to_readers(context)
    if verb in ON_CARDS:
        return await ON_CARDS[verb](context, seq, form)
    if verb in ON_GROUPS and rest:
        return await ON_GROUPS[verb](context, seq, rest[0], form)
    match verb:
        case "details" if request := next((each for each in context.state.requests if each.seq == seq), None):
            return details(context.view_context, request, rest[0] if rest else 0)
        case "choose":
            await decisions.choose(context, seq, *rest)
        case "stop":
            await run.stop(context, request=seq)
        case "resume":
            await run.resume(context, pause=seq)
        case "diff":
            await history.diff(context)
        case "undo":
            await history.undo(context, request=seq)
        case "rewind" if picked:
            await history.rewind_to(context, int(picked[0]))
        case "delete":
            await history.erase(context, asked_at=seq)
        case "tools":
            await toolset.pick(context, argument, picked)
        case "revoke":
            await permissions.revoke(context, picked)
        case _:
            raise Refusal("That belongs to a conversation that was erased.")
    return None
