"""Commands on the run itself."""

from bot.agent.events import Event, Ordered, Resumed, Stopped
from bot.chat.commands.history import require_rest
from bot.chat.decisions import require_second_person
from bot.chat.office import Refusal, Visit
from bot.chat.views.notices import can_resume


async def stop(visit: Visit, argument: str = "", *, request: int = 0) -> None:
    def events() -> list[Event]:
        active = visit.state.active
        if request and (not active or active.seq != request):
            raise Refusal("That request has already ended.")
        if not active:
            return [Ordered("stop", visit.person)]
        # A second Stop also covers what was written since the first.
        return [Stopped(visit.person)]

    await visit.record(events)


async def resume(visit: Visit, argument: str = "", *, pause: int = 0) -> None:
    def events() -> list[Event]:
        request = visit.state.latest
        if not request or not (ended := request.ended) or ended.reason in ("answered", "stopped"):
            raise Refusal("Nothing is paused here.")
        if pause not in (0, request.pauses[-1].seq) or not can_resume(visit.scene, request, request.pauses[-1]):
            raise Refusal("That is no longer paused: the thread has moved on.")
        require_rest(visit)
        if ended.reason == "budget":
            if not visit.roles.approver:
                raise Refusal("Only an approver may extend a budget.")
            require_second_person(visit, request)
        return [Resumed(visit.person, ended.extension)]

    await visit.record(events)
