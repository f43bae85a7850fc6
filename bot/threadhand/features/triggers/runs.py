"""What becomes of an event: a run, a repeat of an earlier run, or nothing."""

import asyncio
import logging
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from hashlib import sha256

from threadhand.conversations.actor import Actor
from threadhand.conversations.messages import MessageInfo
from threadhand.errors import Refusal
from threadhand.features.triggers import TriggerSettings
from threadhand.features.triggers.matching import fingerprint_of
from threadhand.features.triggers.store import Outcome, TriggerEvent, TriggerEvents
from threadhand.host import Host, new_thread, top_level
from threadhand.session.events import Person, ThreadNotice
from threadhand.session.log import Thread
from threadhand.views.text import brief, count, escaped

log = logging.getLogger(__name__)

HOUR = 3_600
COUNTED_EXACTLY = 10


@dataclass(frozen=True)
class Firing:
    """One post or one call of a webhook."""

    name: str
    trigger: TriggerSettings
    platform: str
    key: str
    """The same for a redelivery. For a post, its id."""
    payload: str
    thread: Thread | None = None
    """The post's thread. None: the run opens one."""
    sent: float = 0

    @property
    def digest(self) -> str:
        return sha256(f"{self.name}\n{self.key}".encode(errors="replace")).hexdigest()

    @property
    def run_thread(self) -> Thread:
        return self.thread or new_thread(self.platform, self.trigger.channel, self.digest)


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
            except Refusal as refusal:
                return await self._turn_away(firing, replace(event, outcome="refused"), f"cannot run. {refusal}")

    async def _take(self, firing: Firing, event: TriggerEvent) -> Outcome:
        if seen := await self._events.get(event.digest):
            if seen.outcome == "started" and not await self._has_begun(seen):
                await self._submit(firing, await self._owner(firing))
            return seen.outcome
        if first := await self._run_repeated_by(event):
            await self._events.add(replace(event, outcome="repeat", run=first.run))
            await self._show_repeats(first)
            return "repeat"
        most = firing.trigger.max_per_hour
        if await self._events.count(firing.name, "started", since=event.at - HOUR) >= most:
            why = f"has started {count(most, 'run')} in an hour (max_per_hour), so it is passing over new events."
            return await self._turn_away(firing, replace(event, outcome="capped"), why)
        actor = await self._owner(firing)
        # Noted first: after a crash in between, the cap and the grouping must know of every run.
        await self._events.add(replace(event, run=firing.run_thread.session))
        await self._submit(firing, actor)
        return "started"

    async def _owner(self, firing: Firing) -> Actor:
        owner = Person(firing.trigger.owner, firing.trigger.owner)
        if not self._host.platforms[firing.platform].is_own_id(owner.id):
            raise Refusal(f"Its owner, {owner.id}, is not the id of a person on {firing.platform.title()}.")
        channel = Thread(firing.platform, firing.trigger.channel)
        return await self._host.actor_for(owner, channel, via="trigger")

    async def _submit(self, firing: Firing, actor: Actor) -> None:
        prompt, owner = firing.trigger.prompt, brief(actor.person.name, 40)
        await self._host.submit(
            actor,
            firing.run_thread,
            prompt,
            key=firing.key if firing.thread else firing.digest,
            quoted=firing.payload,
            heading=f"⚡ The trigger {brief(firing.name, 60)}, for {owner}: {brief(prompt, 300)}",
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

    async def _show_repeats(self, first: TriggerEvent) -> None:
        journal = await self._host.journals.open(first.run)
        if not journal.state.requests or journal.state.requests[0].is_hidden:
            return
        repeats = await self._events.count(first.name, "repeat", since=first.at, run=first.run)
        # Rounded down, so that a storm of repeats adds only a few events to the thread's log.
        times = count(repeats, "time")
        if repeats > COUNTED_EXACTLY:
            times = f"more than {10 ** (len(str(repeats - 1)) - 1):,} times"
        notice = ThreadNotice(f"🔁 This came again {times}. No other run was started.", key="repeats")
        await journal.record(lambda: [] if notice in journal.state.announcements.values() else [notice])

    async def _turn_away(self, firing: Firing, event: TriggerEvent, why: str) -> Outcome:
        """Tells the channel and the owner, at most once in each hour of the clock."""
        trigger = firing.trigger
        log.warning("The trigger %s %s", firing.name, why)
        notice = ThreadNotice(escaped(f"⚠️ The trigger {brief(firing.name, 60)} {why}"), pings=(trigger.owner,))
        channel = top_level(firing.platform, trigger.channel, f"trigger {firing.name}")
        key = f"{event.outcome} {int(event.at // HOUR)}"
        await self._host.announce(channel, Person(trigger.owner, trigger.owner), key, notice)
        if trigger.app:
            # Otherwise catching up would offer the post again. A webhook's sender is refused, and may try again.
            await self._events.add(event)
        return event.outcome
