"""Commands on the run itself."""

from threadhand.conversations.access import NotAnApprover
from threadhand.conversations.cards.decisions import require_second_person
from threadhand.conversations.commands.history import require_rest
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.policy.permissions import only_admins_extend
from threadhand.session.events import CommandQueued, Event, Resumed, Stopped
from threadhand.views.notices import can_resume


async def stop(context: ActionContext, argument: str = "", *, request: int = 0) -> None:
    def events() -> list[Event]:
        active = context.state.active
        if request and (not active or active.seq != request):
            raise Refusal("That request has already ended.")
        if not active:
            return [CommandQueued("stop", context.person)]
        # Recorded even if the request is stopping already, so that messages since the first Stop are dropped too.
        return [Stopped(context.person)]

    await context.record(events)


async def resume(context: ActionContext, argument: str = "", *, pause: int = 0) -> None:
    def events() -> list[Event]:
        request = context.state.latest
        if not request or not (ended := request.ended) or ended.reason in ("answered", "stopped"):
            raise Refusal("Nothing is paused here.")
        if pause not in (0, request.pauses[-1].seq) or not can_resume(
            context.view_context, request, request.pauses[-1]
        ):
            raise Refusal("That is no longer paused: the thread has moved on.")
        require_rest(context)
        if ended.reason == "budget":
            if only_admins_extend(ended):
                if not context.roles.admin:
                    raise Refusal("Only an admin may extend the team's budget. It starts afresh at midnight UTC.")
            elif not context.roles.approver:
                raise NotAnApprover("Only an approver may extend a budget.")
            require_second_person(context, request)
        return [Resumed(context.person, ended.extension)]

    await context.record(events)
