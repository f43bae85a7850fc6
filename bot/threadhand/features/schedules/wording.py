"""What people and the model are told about a schedule."""

from itertools import islice

from threadhand.features.schedules.store import Schedule
from threadhand.features.schedules.timing import cron_in_words, in_words, times_after
from threadhand.policy.projects import project_label
from threadhand.session.events import ModelNote, ThreadNotice
from threadhand.settings.schema import Settings
from threadhand.views.text import brief, count, cut, dollars, escaped

LATE_SECONDS = 120
TIMES_SHOWN = 3
MAX_RECALLED = 4_000


def when(schedule: Schedule) -> str:
    return f"{cron_in_words(schedule.cron) if schedule.cron else 'Once'} ({schedule.timezone})"


def standing(schedule: Schedule) -> str:
    """Such as `running, next Mon 4 Jan 2027 09:00`."""
    words = ["running"] if schedule.run else []
    if schedule.is_paused:
        words.append("paused")
    elif schedule.due:
        words.append(f"next {in_words(schedule.due, schedule.timezone)}")
    return ", ".join(words)


def one_line(schedule: Schedule) -> str:
    """Without the id and the prompt."""
    return f"{brief(when(schedule), 120)} · {standing(schedule)} · {brief(schedule.owner.name, 30)}"


def description(schedule: Schedule, channel_name: str, settings: Settings) -> str:
    """All that the schedule will do. `settings` are those of the channel that it posts in."""
    later = (
        islice(times_after(schedule.cron, schedule.timezone, schedule.due), TIMES_SHOWN - 1) if schedule.cron else ()
    )
    times = "; ".join(in_words(at, schedule.timezone) for at in (schedule.due, *later) if at)
    facts = {
        "When": when(schedule),
        "Next": "paused" if schedule.is_paused else times,
        "Posts in": _place(schedule, channel_name),
        "Project": "" if schedule.remind or schedule.continues else project_label(settings, schedule.project),
        "Owner": brief(schedule.owner.name, 40),
        "Uses its owner's own accounts": ", ".join(schedule.accounts),
        "Budget": _budget(schedule, settings),
        "Last run": schedule.last_outcome,
    }
    lines = [f"{name}: {fact}" for name, fact in facts.items() if fact]
    return "\n".join([*lines, "", "Text:" if schedule.remind else "Prompt:", schedule.prompt])


def _place(schedule: Schedule, channel_name: str) -> str:
    if schedule.continues:
        return "the thread that set it"
    if not channel_name:
        return f"the conversation {schedule.channel}"
    return f"#{channel_name}" if schedule.remind else f"#{channel_name}, in a new thread"


def _budget(schedule: Schedule, settings: Settings) -> str:
    if schedule.remind:
        return "none needed, as no model runs"
    budgets = {
        "a run": schedule.budget,
        "a thread": settings.thread_budget,
        "a day for its owner": settings.daily_budget,
        "a day for the team": settings.team_budget,
    }
    return ", ".join(f"{dollars(amount)} {what}" for what, amount in budgets.items() if amount) or "no limit"


def _lateness(schedule: Schedule, now: float) -> str:
    due = schedule.next_start
    is_late = now - due > LATE_SECONDS
    return f" (late: it was due {in_words(due, schedule.timezone)}, {schedule.timezone})" if is_late else ""


def heading(schedule: Schedule, now: float) -> str:
    owner = brief(schedule.owner.name, 40)
    return f"⏰ {owner}'s schedule {schedule.id}{_lateness(schedule, now)}: {brief(schedule.prompt, 300)}"


def note_for_model(schedule: Schedule, now: float) -> ModelNote:
    return ModelNote(
        f"The next message is a run of the schedule {schedule.id}{_lateness(schedule, now)}. Its owner's time zone is "
        f"{schedule.timezone}. Do the task now, and do not schedule it again. Nobody is watching yet."
    )


def reminder(schedule: Schedule, now: float) -> ThreadNotice:
    text = escaped(f"⏰ Reminder{_lateness(schedule, now)}: {schedule.prompt}")
    return ThreadNotice(text, pings=(schedule.owner.id,), quotes=(schedule.owner.id,))


def skipped(schedule: Schedule, times: int, *, waits: bool) -> ThreadNotice:
    """Each later skip edits the notice, so the owner is pinged once for a run."""
    why = "waits" if waits else "had not ended"
    return ThreadNotice(
        f"⏭️ Skipped {count(times, 'later run')} of this schedule, since this one {why}. "
        f"None starts until it ends. `!schedules stop {schedule.id}` ends it.",
        key="skipped",
        pings=(schedule.owner.id,),
    )


def held_up(schedule: Schedule) -> ThreadNotice:
    return ThreadNotice(
        f"⏳ The schedule {schedule.id} is due, but this thread waits for somebody. "
        "It runs once the request above has ended.",
        pings=(schedule.owner.id,),
    )


def posted_here(schedule: Schedule, answer: str) -> ModelNote:
    quoted = "\n".join(f"> {each}" for each in cut(answer, MAX_RECALLED).splitlines())
    text = f"The schedule {schedule.id} ({brief(schedule.prompt, 200)}) has posted this here:\n{quoted}"
    return ModelNote(text, quotes=(schedule.owner.id,))


def failure(schedule: Schedule, reason: str) -> ThreadNotice:
    text = escaped(f"⚠️ The schedule {schedule.id} ({brief(schedule.prompt, 80)}) failed. {brief(reason, 400)}")
    return ThreadNotice(text, pings=(schedule.owner.id,), quotes=(schedule.owner.id,))


def paused(schedule: Schedule) -> ThreadNotice:
    return ThreadNotice(
        f"⏸️ The schedule {schedule.id} is paused, because {schedule.failures} runs in a row failed. "
        f"`!schedules resume {schedule.id}` starts it again.",
        pings=(schedule.owner.id,),
    )
