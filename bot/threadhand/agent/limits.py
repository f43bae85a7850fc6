"""When a request must end or pause."""

import time

from threadhand.agent.session import Session
from threadhand.policy.permissions import TEAM_BUDGET
from threadhand.session.events import Ended, Person
from threadhand.session.request import Request

WARN_AT_REPEATS = 3
STOP_AT_REPEATS = 5
PARK_AT_RECOVERIES = 5
DAY = 86_400
TEAM_EXTENSION = 0.1
"""The share of `team_budget` that an admin's click adds, for one thread."""

REPEAT_WARNING = (
    "You keep making the same call and getting the same result. "
    "Try another way, or say what blocks you. If this goes on, the run will be stopped."
)
PARKED = Ended(
    "failed",
    f"Threadhand was interrupted {PARK_AT_RECOVERIES} times in a row while on this request, so it is parked. "
    "The bot's log may say why.",
)
UNMETERED = Ended(
    "failed",
    "The cost of the model's reply is unknown, so the budget cannot be kept. "
    "Set the model's price, or remove the budget.",
)


def seconds_left(session: Session, request: Request) -> float:
    return session.settings.max_run_minutes * 60 - (request.seconds - request.seconds_before)


def out_of_time(session: Session) -> Ended:
    return Ended("time", f"Paused at the limit of {session.settings.max_run_minutes:g} minutes (max_run_minutes).")


async def due_ending(session: Session, request: Request) -> Ended | None:
    """Why the request must end or pause now, if it must. This is checked before each round."""
    if request.chose_silence:
        return Ended("answered")
    if reply := request.final_reply:
        if reply.text.strip():
            return Ended("answered")
        cure = "Raise max_output_tokens." if reply.cut_off else "Try again, or choose another model."
        return Ended("failed", f"The model's reply was empty. {cure}")
    if request.repeats >= STOP_AT_REPEATS:
        return Ended("loop", f"Paused: the same call gave the same result {STOP_AT_REPEATS} times.")
    settings = session.settings
    if reason := session.reason_closed():
        return Ended("failed", reason)
    rounds = len(request.rounds) - request.rounds_before
    if rounds >= settings.max_rounds * (1 + settings.max_continuations):
        return Ended("rounds", f"Paused at the round limit of {rounds} (max_rounds, max_continuations).")
    if (settings.has_budget or request.budget) and rounds and request.rounds[-1].reply.usage.cost is None:
        return UNMETERED
    return await over_budget(session, request.asker)


async def over_budget(session: Session, person: Person) -> Ended | None:
    """The pause that is due if the team or the person today, or the thread, has reached a budget."""
    settings, log = session.settings, session.services.journals.log
    day = int(time.time() // DAY)

    def pause(name: str, budget: float, spent: float, detail: str, extension: float) -> Ended | None:
        extended_to = session.root.state.extended_budgets.get(name, 0)
        if spent < max(budget, extended_to):
            return None
        text = f"Paused: {detail} ${budget:.2f}."
        return Ended("budget", text, extension=extension, budget=name, ceiling=spent + extension)

    if budget := settings.team_budget:
        spent = await log.spent(since=day * DAY)
        detail = f"the team has spent ${spent:.2f} of today's"
        if ended := pause(f"{TEAM_BUDGET} {day}", budget, spent, detail, budget * TEAM_EXTENSION):
            return ended
    if (request := session.root.state.active) and (budget := request.budget):
        spent = sum(usage.cost or 0 for usage in request.usage)
        if ended := pause(f"request {request.seq}", budget, spent, f"this run has spent ${spent:.2f} of its", budget):
            return ended
    if budget := settings.thread_budget:
        spent = await log.spent(session=session.id)
        if ended := pause("thread", budget, spent, f"this thread has spent ${spent:.2f} of its", budget):
            return ended
    if budget := settings.daily_budget:
        spent = await log.spent(asker=person.id, since=day * DAY)
        return pause(f"{person.id} {day}", budget, spent, f"{person.name} has spent ${spent:.2f} of today's", budget)
    return None
