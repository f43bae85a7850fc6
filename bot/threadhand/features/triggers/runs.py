"""What becomes of an event: a run, a repeat of an earlier run, or nothing."""

import asyncio
import logging
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from hashlib import sha256

from threadhand.conversations.actor import Actor
from threadhand.conversations.context import ActionContext
from threadhand.conversations.messages import MessageExtras, MessageInfo
from threadhand.errors import Problem, Refusal
from threadhand.features.triggers import TriggerSettings
from threadhand.features.triggers.matching import fingerprint_of
from threadhand.features.triggers.store import Outcome, TriggerEvent, TriggerEvents
from threadhand.host import Host, new_thread, top_level
from threadhand.outside_events import Asking
from threadhand.session.events import Person, SettingChanged, ThreadNotice
from threadhand.session.log import Thread
from threadhand.views.text import brief, count, escaped
from threadhand_tools.text.secrets import mask

log = logging.getLogger(__name__)

HOUR = 3_600
COUNTED_EXACTLY = 10
MAX_SHOWN = 600


@dataclass(frozen=True)
class Firing:
    """One event."""

    name: str
    trigger: TriggerSettings
    platform: str
    key: str
    """The same for a redelivery. For a post, its id."""
    payload: str
    thread: Thread | None = None
    """The post's thread. None: the run opens one."""
    sent: float = 0
    is_distinct: bool = False
    """The sender has given the event a key of its own, so it repeats no other, whatever it says."""
    context: str = ""
    """The bot's own words about the event, which follow the trigger's prompt."""
    place: str = ""
    """Where it happened and through whom, for the thread's heading."""
    asking: Asking | None = None

    @property
    def asker(self) -> Person | None:
        """With whose rights and budget the run goes, if not with the owner's."""
        id = self.asking.connected.get(self.platform) if self.asking else None
        return Person(id, id) if id else None

    @property
    def coauthors(self) -> list[Person]:
        """Who asked, where the run goes in the owner's name."""
        return [Person(id, self.asking.name) for id in self.asking.ids] if self.asking and not self.asker else []

    @property
    def digest(self) -> str:
        return sha256(f"{self.name}\n{self.key}".encode(errors="replace")).hexdigest()

    @property
    def run_thread(self) -> Thread:
        return self.thread or new_thread(self.platform, self.trigger.channel, self.digest)


class _Declined(Exception):
    """The person who asked could not ask in the trigger's channel."""


class TriggerRuns:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._events = TriggerEvents(host.store.database)
        # Only the gateway takes events, so a lock in memory is enough to keep a burst within the cap.
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def take(self, firing: Firing) -> Outcome:
        """Raises a `Problem` if the platform or the database is away. The event can then be offered again."""
        fingerprint = await asyncio.to_thread(fingerprint_of, firing.payload)
        async with self._locks[firing.name]:
            event = TriggerEvent(firing.digest, firing.name, time.time(), fingerprint, "started")
            try:
                return await self._take(firing, event)
            except _Declined:
                await self._events.add(replace(event, outcome="declined"))
                return "declined"
            except Refusal as refusal:
                return await self._turn_away(firing, replace(event, outcome="refused"), f"cannot run. {refusal}")

    async def has_taken(self, firing: Firing) -> bool:
        return await self._events.get(firing.digest) is not None

    async def platform_of(self, trigger: TriggerSettings) -> str:
        """The platform that has the trigger's channel. One that is down must not keep another from being asked."""
        trouble = Problem(f"The bot cannot see the channel {trigger.channel}. Invite it there.")
        for name, platform in self._host.platforms.items():
            try:
                if await platform.channel_info(Thread(name, trigger.channel)):
                    return name
            except Problem as problem:
                trouble = problem
        raise trouble

    async def warn(self, name: str, trigger: TriggerSettings, why: str) -> None:
        try:
            await self._tell(name, trigger, await self.platform_of(trigger), f"failing {int(time.time() // HOUR)}", why)
        except Problem:
            log.warning("The trigger %s %s", name, why)

    async def tell_of_gap(
        self, name: str, trigger: TriggerSettings, platform: str, span: tuple[float, float], what: str
    ) -> None:
        """Tells the owner what has become too old to start a run. A span with the same start is told once."""
        since, until = (f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M}" for at in span)
        await self._tell(name, trigger, platform, f"gap {span[0]}", f"missed {what}, from {since} to {until} UTC.")

    async def _take(self, firing: Firing, event: TriggerEvent) -> Outcome:
        if seen := await self._events.get(event.digest):
            if seen.outcome == "started" and not await self._has_begun(seen):
                await self._submit(firing, await self._actor(firing))
            return seen.outcome
        if not firing.is_distinct and (first := await self._run_repeated_by(event)):
            await self._events.add(replace(event, outcome="repeat", run=first.run))
            await self._show_repeats(first, firing)
            return "repeat"
        most = firing.trigger.max_per_hour
        if await self._events.count(firing.name, "started", since=event.at - HOUR) >= most:
            rest = "new events must wait" if firing.trigger.on else "it is passing over new events"
            why = f"has started {count(most, 'run')} in an hour (max_per_hour), so {rest}."
            return await self._turn_away(firing, replace(event, outcome="capped"), why)
        actor = await self._actor(firing)
        # Noted first: after a crash in between, the cap and the grouping must know of every run.
        await self._events.add(replace(event, run=firing.run_thread.session))
        await self._submit(firing, actor)
        return "started"

    async def _actor(self, firing: Firing) -> Actor:
        owner = Person(firing.trigger.owner, firing.trigger.owner)
        if not self._host.platforms[firing.platform].is_own_id(owner.id):
            raise Refusal(f"Its owner, {owner.id}, is not the id of a person on {firing.platform.title()}.")
        if (project := firing.trigger.project) and project not in self._host.settings.projects:
            raise Refusal(f"Its project, {project}, is not in `projects`.")
        channel = Thread(firing.platform, firing.trigger.channel)
        try:
            return await self._host.actor_for(firing.asker or owner, channel, via="trigger")
        except Refusal:
            if firing.asker:
                raise _Declined from None
            raise

    async def _submit(self, firing: Firing, actor: Actor) -> None:
        prompt, project = firing.trigger.prompt, firing.trigger.project

        async def on_its_project(context: ActionContext) -> MessageExtras:
            return MessageExtras(earlier=[SettingChanged("project", project, actor.person)] if project else [])

        await self._host.submit(
            actor,
            firing.run_thread,
            f"{prompt}\n{firing.context}".rstrip("\n"),
            fetch_extras=on_its_project,
            key=firing.key if firing.thread else firing.digest,
            quoted=firing.payload,
            answers_outside=bool(firing.place),
            coauthors=firing.coauthors,
            heading=await asyncio.to_thread(_heading, firing, actor.person, self._host.secrets),
            info=MessageInfo(firing.sent if firing.thread else 0),
        )

    async def _has_begun(self, run: TriggerEvent) -> bool:
        state = (await self._host.journals.open(run.run)).state
        return bool(state.requests or state.erased_at)

    async def _run_repeated_by(self, event: TriggerEvent) -> TriggerEvent | None:
        """The run for the same payload, if that began within the hour or has not ended."""
        first = await self._events.newest_run(event.name, event.fingerprint)
        if not first or not await self._has_begun(first):
            return None
        state = (await self._host.journals.open(first.run)).state
        return first if event.at - first.at < HOUR or state.active else None

    async def _show_repeats(self, first: TriggerEvent, firing: Firing) -> None:
        journal = await self._host.journals.open(first.run)
        # A notice would open the thread of a run that may yet choose to post nothing.
        if not journal.state.requests or journal.state.requests[0].is_hidden:
            return
        repeats = await self._events.count(first.name, "repeat", since=first.at, run=first.run)
        # Rounded down, so that a storm of repeats adds only a few events to the thread's log.
        times = count(repeats, "time")
        if repeats > COUNTED_EXACTLY:
            times = f"more than {10 ** (len(str(repeats - 1)) - 1):,} times"
        heading = f"🔁 This came again {times}. No other run was started."
        text = escaped(brief(mask(firing.payload, self._host.secrets), MAX_SHOWN))
        post = (firing.key,) if firing.thread else ()
        notice = ThreadNotice(f"{heading} A repeat reads:\n> {text}", key="repeats", quotes=post)
        shown = journal.state.announcements.values
        await journal.record(lambda: [] if any(each.text.startswith(heading) for each in shown()) else [notice])

    async def _turn_away(self, firing: Firing, event: TriggerEvent, why: str) -> Outcome:
        """Tells the channel and the owner, at most once in each hour of the clock."""
        trigger = firing.trigger
        await self._tell(firing.name, trigger, firing.platform, f"{event.outcome} {int(event.at // HOUR)}", why)
        if trigger.app:
            # Otherwise catching up would offer the post again. A webhook's sender is refused, and may try again.
            await self._events.add(event)
        return event.outcome

    async def _tell(self, name: str, trigger: TriggerSettings, platform: str, key: str, why: str) -> None:
        log.warning("The trigger %s %s", name, why)
        notice = ThreadNotice(escaped(f"⚠️ The trigger {brief(name, 60)} {why}"), pings=(trigger.owner,))
        channel = top_level(platform, trigger.channel, f"trigger {name}")
        await self._host.announce(channel, Person(trigger.owner, trigger.owner), key, notice)


def _heading(firing: Firing, person: Person, secrets: tuple[str, ...]) -> str:
    """Where somebody asked, their words say more than the prompt, which is the same for every run."""
    task = f"“{brief(mask(firing.asking.words, secrets), 300)}”" if firing.asking else brief(firing.trigger.prompt, 300)
    place = firing.place and f" ({firing.place})"
    return f"⚡ The trigger {brief(firing.name, 60)}, for {brief(person.name, 40)}: {task}{place}"
