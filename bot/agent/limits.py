"""When a request must end or pause."""

import time

from bot.agent.events import Ended
from bot.agent.session import Session
from bot.agent.work import Request

WARN_AT_REPEATS = 3
STOP_AT_REPEATS = 5
PARK_AT_RECOVERIES = 5
DAY = 86_400

REPEAT_WARNING = (
    "You keep making the same call and getting the same result. "
    "Try another way, or say what blocks you. If this goes on, the run will be stopped."
)
PARKED = Ended(
    "failed",
    f"Threadhand was interrupted {PARK_AT_RECOVERIES} times in a row while on this request, so it is parked. "
    "The bot's log may say why.",
)


def seconds_left(session: Session, request: Request) -> float:
    return session.settings.max_run_minutes * 60 - (request.seconds - request.seconds_before)


def out_of_time(session: Session) -> Ended:
    return Ended("time", f"Paused at the limit of {session.settings.max_run_minutes:g} minutes (max_run_minutes).")


async def due_ending(session: Session, request: Request) -> Ended | None:
    """Checked before each round."""
    if reply := request.final_reply:
        if reply.text.strip():
            return Ended("answered")
        cure = "Raise max_output_tokens." if reply.cut_off else "Try again, or choose another model."
        return Ended("failed", f"The model's reply was empty. {cure}")
    if request.repeats >= STOP_AT_REPEATS:
        return Ended("loop", f"Paused: the same call gave the same result {STOP_AT_REPEATS} times.")
    settings = session.settings
    rounds = len(request.rounds) - request.rounds_before
    if rounds >= settings.max_rounds * (1 + settings.max_continuations):
        return Ended("rounds", f"Paused at the round limit of {rounds} (max_rounds, max_continuations).")
    return None if session.state.allowance else await _over_budget(session, request)


async def _over_budget(session: Session, request: Request) -> Ended | None:
    settings, log = session.settings, session.services.journals.log
    if (budget := settings.thread_budget) and (spent := await log.spent(session=session.id)) >= budget:
        return Ended("budget", f"Paused: this thread has spent ${spent:.2f} of its ${budget:.2f}.", extension=budget)
    midnight = time.time() // DAY * DAY
    if (budget := settings.daily_budget) and (
        spent := await log.spent(asker=request.asker.id, since=midnight)
    ) >= budget:
        detail = f"Paused: {request.asker.name} has spent ${spent:.2f} of today's ${budget:.2f}."
        return Ended("budget", detail, extension=budget)
    return None
