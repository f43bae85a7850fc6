"""Triggers with `on`: events that another feature finds by polling, and the answers that go back to them."""

import asyncio
import json
import logging
import time
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from hashlib import sha256

from threadhand.errors import Problem
from threadhand.features.triggers import TriggerSettings, TriggersSettings
from threadhand.features.triggers.matching import matches
from threadhand.features.triggers.runs import Firing, TriggerRuns
from threadhand.host import Host
from threadhand.outside_events import EventSource, Listener, OutsideEvent
from threadhand.session.request import Call
from threadhand.session.state import State
from threadhand.settings.schema import Settings
from threadhand.views.text import brief
from threadhand_tools.tool import Json
from threadhand_tools.workspace.project import without_credentials

log = logging.getLogger(__name__)

SETTINGS_CHECK_SECONDS = 10
OVERLAP_SECONDS = 300
"""The service's clock may be behind this machine's."""
MAX_AGE_SECONDS = 6 * 86_400
"""Less than the time for which a taken event is remembered."""
MAX_WAIT_SECONDS = 30 * 86_400
QUIET_FAILURES = 5
IN_THE_CHAT = "My answer draws on more than this project, so it is in the team's chat."
DECLINED = (
    "I did not start on this. Your account is connected to somebody in the team's chat who may not use me, "
    "or who cannot see the channel where I work on mentions. Ask an admin for access, then mention me again."
)
# What these tools tell the model comes from the project or the public web, so the project's readers may have it too.
_PROJECT_TOOLS = {
    *("read_file", "list_directory", "grep", "write_file", "edit_file", "apply_patch", "sync", "publish"),
    *("pull_request", "plan", "get_datetime", "skill", "web_search", "stay_silent"),
}
_COMMAND_TOOLS = {"run_shell", "process", "screenshot"}


@dataclass
class _Progress:
    """Stored as JSON."""

    first: float
    """When the trigger was added. Nothing older starts a run."""
    read_to: float
    waiting: dict[str, tuple[str, float]] = field(default_factory=dict)
    """For each run's session, the place that waits for its answer, and since when."""


class PolledTriggers:
    def __init__(self, host: Host, runs: TriggerRuns) -> None:
        self._host, self._runs = host, runs

    async def keep_polling(self) -> None:
        """Each trigger has a task of its own, so that a service that hangs delays no other."""
        tasks: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                for name, trigger in self._host.settings.of(TriggersSettings).triggers.items():
                    if trigger.on and (name not in tasks or tasks[name].done()):
                        tasks[name] = group.create_task(self._follow(name))
                await asyncio.sleep(SETTINGS_CHECK_SECONDS)

    async def _follow(self, name: str) -> None:
        failures = 0
        while (trigger := self._host.settings.of(TriggersSettings).triggers.get(name)) and trigger.on:
            events = self._host.event_source(trigger.on)
            try:
                if not events:
                    raise Problem("It needs `forge`, with the feature pull_requests on.")
                await self._poll(name, trigger, events)
                failures = 0
            except Problem as problem:
                failures += 1
                if failures == QUIET_FAILURES:
                    await self._runs.warn(
                        name, trigger, f"cannot see its events or answer them, and will keep trying. {problem}"
                    )
            await asyncio.sleep(events.poll_seconds if events else SETTINGS_CHECK_SECONDS)

    async def _poll(self, name: str, trigger: TriggerSettings, events: EventSource) -> None:
        source, properties = source_of(self._host.settings, trigger), self._host.store.properties
        key, began = property_of(name, trigger, source), int(time.time())
        stored = await properties.get(key)
        progress = _Progress(**json.loads(stored)) if stored else _Progress(began, began)

        async def save() -> None:
            nonlocal stored
            if (text := json.dumps(asdict(progress))) != stored:
                await properties.replace(key, stored, text)
                stored = text

        await save()
        # An event from before a restore may have had its run.
        unread = max(progress.first, progress.read_to - OVERLAP_SECONDS, await properties.restored_at())
        after = max(unread, began - MAX_AGE_SECONDS)
        found = await events.since(str(trigger.on), source, after, Listener(name, partial(matches, trigger)))
        if unread < after:
            what = "whatever happened on the forge more than six days ago"
            await self._runs.tell_of_gap(name, trigger, await self._runs.platform_of(trigger), (unread, after), what)
        declined: dict[str, str] = {}
        for event in found:
            firing = await self._firing(name, trigger, event)
            if not await self._runs.has_taken(firing):
                progress.waiting.setdefault(firing.run_thread.session, (event.place, began))
                await save()
            if (outcome := await self._runs.take(firing)) == "declined":
                declined[firing.run_thread.session] = DECLINED
            elif outcome != "started":
                break  # Over the cap, or the owner has no access. It is offered again at the next poll.
        else:
            progress.read_to = began
        trouble, settings = None, self._host.settings.for_channel(trigger.channel)
        for session, (place, since) in list(progress.waiting.items()):
            answer = declined.get(session) or answer_of(
                (await self._host.journals.open(session)).state, settings, place
            )
            try:
                if answer:
                    await events.answer(source, place, answer, session)
            except Problem as problem:  # A locked issue, say, which must not hold back the other answers.
                trouble, answer = problem, None
            if answer is not None or began - since > MAX_WAIT_SECONDS:
                del progress.waiting[session]
        await save()
        if trouble:
            raise trouble

    async def _firing(self, name: str, trigger: TriggerSettings, event: OutsideEvent) -> Firing:
        cause = "A person who may write to the project names you in" if trigger.on == "mention" else "This is about"
        context = f"({cause} {event.name}, quoted below. Your answer is posted there.)"
        platform = await self._runs.platform_of(trigger)
        verb = "asked" if trigger.on == "mention" else "opened"
        place = f"{event.name}, {verb} by {brief(event.author, 60)}" if event.author else event.name
        about = Firing(name, trigger, platform, event.key, event.text, is_distinct=True)
        return replace(about, context=context, place=place, asking=event.asking)


def source_of(settings: Settings, trigger: TriggerSettings) -> str:
    """The URL of the trigger's project. Raises `Problem` unless its channel may use that project."""
    in_channel = settings.for_channel(trigger.channel)
    named = in_channel.named_project(trigger.project)
    if trigger.project and not named:
        raise Problem(f"`projects` has no entry {trigger.project}. Correct the trigger's `project`.")
    if named and named.channels is not None and trigger.channel not in named.channels:
        raise Problem("Its project may not be used in its channel. Add the channel to the project's `channels`.")
    return without_credentials((named.source if named else in_channel.project).strip())


def answer_of(state: State, settings: Settings, place: str) -> str | None:
    """What to post where the run was asked for. Empty for nothing, and None while the run may still answer."""
    if state.erased_at:
        return ""
    if not state.requests or not (ended := (request := state.requests[0]).ended):
        return None
    if ended.reason != "answered":
        return "" if request.stopped_by or len(state.requests) > 1 else None
    calls = [call for round in request.rounds for call in round.calls]
    done = [call.arguments or {} for call in calls if call.result and call.result.outcome == "ok"]
    has_posted = any(_posts_at(place, arguments) for arguments in done)
    if request.chose_silence or has_posted or not request.final_reply:
        return ""
    # No card stands before this post, so it must hold nothing that the project's readers could not see anyway.
    is_of_the_project = len(request.messages) == 1 and all(_keeps_to_the_project(call, settings) for call in calls)
    return request.final_reply.text if is_of_the_project else IN_THE_CHAT


def _posts_at(place: str, arguments: Json) -> bool:
    """`place` is #12 for an issue and !12 for a pull request. A call without a number means a pull request."""
    number = str(arguments.get("number") or "").lstrip("#!")
    is_there = number == place[1:] if number else place.startswith("!")
    return is_there and arguments.get("action") in ("comment", "reply", "review")


def _keeps_to_the_project(call: Call, settings: Settings) -> bool:
    """A call that failed counts too, since its error may hold as much as a result."""
    if any(card.decision and card.decision.text for card in call.cards):
        return False  # Somebody wrote on its card.
    # `started` cannot tell, since a call that only reads leaves no such entry.
    if call.name in _PROJECT_TOOLS or (call.result and call.result.outcome in ("denied", "rejected")):
        return True
    # A mask does not know a secret in every spelling. Without the sandbox or its proxy, nobody knows what was read.
    sees_more = settings.sandbox_env or settings.sandbox == "off" or settings.sandbox_network is True
    has_left = any(each and each.hosts_reached for each in (call.result, call.process_end))
    return call.name in _COMMAND_TOOLS and not sees_more and not has_left


def property_of(name: str, trigger: TriggerSettings, source: str) -> str:
    """The name under which the trigger's `_Progress` is stored."""
    return f"polled-{sha256(f'{name} {trigger.on} {source}'.encode(errors='replace')).hexdigest()[:16]}"
