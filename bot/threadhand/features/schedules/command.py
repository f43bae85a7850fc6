"""The `schedules` command, and a person's schedules on the bot's home page."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from threadhand.conversations.actor import FrontEnd, Member
from threadhand.conversations.commands.command import Command
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.features.schedules import timing, wording
from threadhand.features.schedules.store import Schedule, Schedules
from threadhand.features.schedules.tool import is_public_in
from threadhand.host import Host
from threadhand.session.events import Stopped
from threadhand.views.blocks import Bold, Button, Code, Line, Message, Mono, line, say
from threadhand.views.text import brief, cut, visible

MAX_LISTED = 100
VERBS = ("pause", "resume", "run", "stop", "delete")
SHOWN_CHARACTERS = 1_500
HOW_TO_MANAGE = line(Mono("schedules ID"), " shows one, with buttons to pause, run or delete it.")


async def _schedules(host: Host, context: ActionContext, argument: str) -> Message:
    store = Schedules(host.store.database)
    *verb, id = argument.lower().split() or [""]
    if id in ("", "all"):
        return await _listing(context, store, everybody=bool(id))
    if id in VERBS:
        raise Refusal(f"Nothing was done. Say which one, as in: schedules {id} ID. The command alone lists the ids.")
    schedule = await store.get(id)
    if not schedule or not (_may_read(context, schedule) or context.roles.admin):
        raise Refusal(f"You have no schedule {brief(id, 20)}, and this channel has none of that id.")
    if not verb:
        return await _details(context, schedule)
    if not _may_change(context, schedule):
        raise Refusal(f"Only {schedule.owner.name} or an admin may do that.")
    if verb == ["stop"]:
        return await _stop(context, schedule)
    answer = await _delete(store, schedule) if verb == ["delete"] else await _change(store, id, CHANGES[verb[0]])
    host.redraw_home(schedule.platform, schedule.owner.id)
    return answer


def _may_read(context: ActionContext, schedule: Schedule) -> bool:
    """An admin may manage every schedule, but may not read the prompt of one in somebody's private conversation."""
    is_here = is_public_in(schedule, context.thread.channel) or schedule.origin == context.thread.session
    return is_here or schedule.owner.id == context.person.id


def _may_change(context: ActionContext, schedule: Schedule) -> bool:
    return context.roles.admin or schedule.owner.id == context.person.id


async def _listing(context: ActionContext, store: Schedules, *, everybody: bool) -> Message:
    if everybody and not context.roles.admin:
        raise Refusal("Only an admin may list everybody's schedules.")
    if everybody:
        found = await store.soonest(MAX_LISTED + 1)
    else:
        nearby = [*await store.of_owner(context.person.id), *await store.in_channel(context.thread.channel)]
        found = _in_order({each.id: each for each in nearby if _may_read(context, each)}.values())
    if not found:
        return say("There are no schedules. Ask me in words, such as: every weekday at 9, post the open PRs.")
    lines = [_line(each, with_prompt=_may_read(context, each)) for each in found[:MAX_LISTED]]
    more = [line(f"These are the first {MAX_LISTED}.")] if len(found) > MAX_LISTED else []
    return Message((HOW_TO_MANAGE, *more, *lines))


def _in_order(schedules: Iterable[Schedule]) -> list[Schedule]:
    return sorted(schedules, key=lambda schedule: (schedule.is_paused, schedule.due))


def _line(schedule: Schedule, *, with_prompt: bool) -> Line:
    prompt = f" · {brief(schedule.prompt, 80)}" if with_prompt else ""
    return line(Mono(schedule.id), f" {wording.one_line(schedule)}{prompt}")


async def _details(context: ActionContext, schedule: Schedule) -> Message:
    heading = line(Bold(f"Schedule {schedule.id}"), f" {wording.standing(schedule)}")
    verbs = ("resume" if schedule.is_paused else "pause", "stop" if schedule.run else "run", "delete")
    buttons = tuple(
        Button(
            verb.title(),
            f"in:{schedule.origin}:schedules {verb} {schedule.id}",
            "danger" if verb == "delete" else "plain",
        )
        for verb in verbs
        if schedule.platform == context.thread.platform and _may_change(context, schedule)
    )
    if not _may_read(context, schedule):
        return Message((_line(schedule, with_prompt=False),), buttons)
    name = await context.actor.front_end.channel_name(schedule.channel)
    text = wording.description(schedule, name, context.services.settings.for_channel(schedule.channel))
    return Message((heading, Code(cut(visible(text), SHOWN_CHARACTERS))), buttons)


async def _stop(context: ActionContext, schedule: Schedule) -> Message:
    """A run that has posted nothing yet has no Stop button."""
    if run := schedule.run:
        journal = await context.services.journals.open(run.session)
        state = journal.state
        request = run.request_in(state)
        if request and await journal.record(lambda: [Stopped(context.person)] if request is state.active else []):
            return say("Stopping the run of ", Mono(schedule.id), ".")
    raise Refusal("That schedule has no run under way.")


async def _delete(store: Schedules, schedule: Schedule) -> Message:
    await store.delete(schedule.id)
    return say("Deleted ", Mono(schedule.id), ". The run under way goes on." if schedule.run else ".")


async def _change(store: Schedules, id: str, change: Callable[[Schedule], tuple[Schedule, str]]) -> Message:
    while schedule := await store.get(id):
        changed, words = change(schedule)
        if await store.save_if_unchanged(replace(changed, wake=time.time())):
            return say(Mono(id), f" {words}")
    raise Refusal("That schedule has just ended or been deleted.")


def _pause(schedule: Schedule) -> tuple[Schedule, str]:
    return replace(schedule, is_paused=True), "is paused."


def _resume(schedule: Schedule) -> tuple[Schedule, str]:
    if not schedule.is_paused:
        raise Refusal("That schedule is not paused.")
    # Times that passed during the pause are not made up for. A one-off runs late instead.
    due = timing.next_time(schedule.cron, schedule.timezone, time.time()) or schedule.due
    resumed = replace(schedule, is_paused=False, failures=0, due=due)
    return resumed, f"is resumed: {wording.standing(resumed)}."


def _run(schedule: Schedule) -> tuple[Schedule, str]:
    if schedule.run or schedule.asked_at:
        raise Refusal("Its last run has not ended yet, so no other was started.")
    # A due time that has come may be starting right now. With the same time, the two runs are one.
    skips_due_time = schedule.cron and schedule.is_paused
    asked_at = time.time() if skips_due_time else min(time.time(), schedule.due)
    return replace(schedule, asked_at=asked_at), "runs now." if schedule.cron else "runs now, instead of later."


CHANGES = {"pause": _pause, "resume": _resume, "run": _run}


def command(host: Host) -> Command:
    return Command(
        "schedules",
        "List, pause, run or delete schedules",
        partial(_schedules, host),
        "[all | [pause|resume|run|stop|delete] ID]",
        f"((({'|'.join(VERBS)}) )?[0-9a-f]{{6}}|all|{'|'.join(VERBS)})?",
        lambda context: VERBS,
        more_roles="its owner or an admin, to change one",
        in_thread=False,
        confidential=True,
    )


async def home_section(host: Host, member: Member, front_end: FrontEnd) -> Message | None:
    own = _in_order(await Schedules(host.store.database).of_owner(member.person.id))
    lines = [_line(schedule, with_prompt=True) for schedule in own]
    return Message((line(Bold("Your schedules")), *lines, HOW_TO_MANAGE)) if own else None
