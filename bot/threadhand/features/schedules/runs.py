"""One step of a schedule: see how its last run ended, and start or skip the run that is due.

Everything here is stored under a key made from the due time, so a step that a crash cut short can be taken again.
"""

import logging
import time
from dataclasses import replace
from typing import Literal

from threadhand.agent.environment.environment import projects_in
from threadhand.chat.delivery.state import Dropped, Posted, from_row
from threadhand.chat.platform import PlatformError
from threadhand.conversations.actor import Actor
from threadhand.conversations.context import ActionContext
from threadhand.conversations.messages import NO_INFO, MessageExtras, key_only
from threadhand.errors import Refusal
from threadhand.features.schedules import timing, wording
from threadhand.features.schedules.store import Schedule, ScheduledRun
from threadhand.host import Host, new_thread, top_level
from threadhand.policy.holdings import holdings_of
from threadhand.policy.projects import settings_for
from threadhand.session.events import Event, ReadersSet, SettingChanged, ThreadNotice
from threadhand.session.log import Thread
from threadhand.session.state import State
from threadhand.store.sessions import SessionRow
from threadhand.views.notices import announcement_key
from threadhand.views.status.heading import heading_key

log = logging.getLogger(__name__)

PAUSE_AT_FAILURES = 3
POSTING_SECONDS = 300
"""A run whose first post has not gone out after so long has failed."""
CANNOT_POST = "I cannot post in its channel. See that the channel still exists, and that I may write there."
RESTORED = "I was restored from an older backup, and may have done this run already. Check before you ask again."
THREAD_DELETED = "Its thread or channel was deleted."


class Runs:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._sessions, self._journals = host.store.sessions, host.journals
        self._unposted_since: dict[str, float] = {}
        """By schedule. Kept in memory, since the time for which the bot was down says nothing about the channel."""

    async def step(self, schedule: Schedule) -> Schedule:
        """Returns the schedule as it is to be stored."""
        if schedule.run:
            schedule = await self._follow(schedule, schedule.run)
        now = time.time()
        if 0 < schedule.due < schedule.set_back_from <= now:
            # The clock has jumped forward again, so it was only behind for a while.
            due = timing.next_time(schedule.cron, schedule.timezone, schedule.set_back_from)
            schedule = replace(schedule, due=due, set_back_from=0)
        if not 0 < schedule.next_start <= now:
            return schedule
        if schedule.run:
            return await self._skip(schedule, schedule.run, now)
        if not schedule.remind and schedule.next_start < await self._host.store.properties.restored_at():
            return await self._report_failure(_moved_on(schedule, now), _key(schedule), RESTORED)
        try:
            return await self._start(schedule, now)
        except (Refusal, PlatformError) as refusal:
            return await self._report_failure(_moved_on(schedule, now), _key(schedule), str(refusal))

    async def _start(self, schedule: Schedule, now: float) -> Schedule:
        host, key = self._host, _key(schedule)
        thread = await self._thread(schedule, key)
        actor = await host.actor_for(schedule.owner, thread, via="schedule")
        if schedule.remind:
            await host.announce(thread, actor.person, key, wording.reminder(schedule, now))
        else:
            await self._submit(schedule, actor, thread, now)
        state = (await self._journals.open(thread.session)).state
        if key not in state.message_keys:
            # The thread is busy, and stays so for ever if nobody answers its card.
            if state.active and state.active.waits_for_person:
                await self._tell([thread], schedule, f"{key} held up", wording.held_up(schedule))
            return schedule
        return replace(_moved_on(schedule, now), run=ScheduledRun(thread.session, now, seq=_seq_of_run(state, key)))

    async def _thread(self, schedule: Schedule, key: str) -> Thread:
        if schedule.continues:
            return (await self._row(schedule.origin)).thread
        if schedule.remind:
            return top_level(schedule.platform, schedule.channel, f"schedule {schedule.id}")
        return new_thread(schedule.platform, schedule.channel, key)

    async def _submit(self, schedule: Schedule, actor: Actor, thread: Thread, now: float) -> None:
        """Does nothing if the thread is busy, because the run would close the open cards by steering."""
        key, earlier = _key(schedule), [*self._project_choice(schedule), wording.note_for_model(schedule, now)]

        async def fetch_extras(context: ActionContext) -> MessageExtras:
            return MessageExtras(earlier=earlier, accounts=schedule.accounts)

        await self._host.submit(
            actor,
            thread,
            schedule.prompt,
            key=key,
            heading=wording.heading(schedule, now),
            budget=schedule.budget,
            fetch_extras=fetch_extras,
        )

    def _project_choice(self, schedule: Schedule) -> list[Event]:
        if not (name := schedule.project.partition(" ")[0]):
            return []
        # Guests are not considered here: the run checks that itself, once it knows its readers.
        holdings = replace(holdings_of(State()), readers=ReadersSet(person=schedule.owner.id))
        settings = settings_for(self._host.settings, Thread(schedule.platform, schedule.channel), holdings)
        if name not in projects_in(settings, schedule.channel):
            raise Refusal(f"Its project, {name}, can no longer be used in its channel.")
        return [SettingChanged("project", schedule.project, schedule.owner)]

    async def _skip(self, schedule: Schedule, run: ScheduledRun, now: float) -> Schedule:
        run = replace(run, skipped=run.skipped + 1)
        request = (await self._journals.open(run.session)).state.active
        if request:
            notice = wording.skipped(schedule, run.skipped, waits=request.waits_for_person)
            await self._tell([(await self._row(run.session)).thread], schedule, _key(schedule), notice)
        return replace(_moved_on(schedule, now), run=run)

    async def _follow(self, schedule: Schedule, run: ScheduledRun) -> Schedule:
        row, key = await self._row(run.session), f"schedule {schedule.id} outcome {run.began}"
        state = (await self._journals.open(run.session)).state
        request = run.request_in(state)
        settled = replace(schedule, run=None)
        since = self._unposted_since.pop(schedule.id, time.monotonic())
        first_post = await self._first_post(schedule, run, row, state)
        if first_post == "lost":
            return await self._report_failure(settled, key, THREAD_DELETED)
        if first_post == "awaited":
            if time.monotonic() - since > POSTING_SECONDS:
                return await self._report_failure(settled, key, CANNOT_POST)
            self._unposted_since[schedule.id] = since
            return schedule
        if not request:
            return replace(settled, failures=0, last_outcome="posted" if schedule.remind else "erased")
        if not (ended := request.ended):
            return schedule
        if ended.reason in ("answered", "stopped"):
            if state.readers.person and not schedule.continues and request.final_reply:
                await self._recall_in_direct(schedule, key, request.final_reply.text)
            outcome = "had nothing to report" if request.chose_silence else ended.reason
            return replace(settled, failures=0, last_outcome=outcome)
        # The run's own thread shows this failure.
        return await self._count_failure(settled, key, [row.thread])

    async def _recall_in_direct(self, schedule: Schedule, key: str, answer: str) -> None:
        """A run posts at the top level of a direct conversation, where a reply goes to another session than its own."""
        thread = Thread(schedule.platform, schedule.channel)
        await self._sessions.create(thread.session, thread, schedule.owner)
        journal = await self._journals.open(thread.session)
        events: list[Event] = [key_only(schedule.owner, key, NO_INFO), wording.posted_here(schedule, answer)]
        await journal.record(lambda: [] if key in journal.state.message_keys else events)

    async def _first_post(
        self, schedule: Schedule, run: ScheduledRun, row: SessionRow, state: State
    ) -> Literal["awaited", "lost", "fine"]:
        """A run that has nothing to post is fine too."""
        request = run.request_in(state)
        if run.seq in state.announcements:
            view = announcement_key(run.seq)
        elif not request or request.is_hidden:
            return "fine"
        elif schedule.continues:
            view = heading_key(request)
        else:
            return "fine" if row.thread.is_opened else "awaited"
        stored = (await self._host.store.deliveries.load(row.id)).get(view)
        delivery = from_row(stored) if stored else None
        return "fine" if isinstance(delivery, Posted) else "lost" if isinstance(delivery, Dropped) else "awaited"

    async def _report_failure(self, schedule: Schedule, key: str, reason: str) -> Schedule:
        """For a run that has no thread to show its failure in.

        The owner is also told directly, since the thread that set the schedule is often in the channel at fault.
        """
        origin, direct = await self._row(schedule.origin), await self._direct_thread(schedule)
        threads = [direct] if direct else []
        if not direct or not (origin.erased or origin.thread.channel == direct.channel):
            threads.append(origin.thread)
        await self._tell(threads, schedule, f"{key} failed", wording.failure(schedule, reason))
        return await self._count_failure(schedule, key, threads)

    async def _direct_thread(self, schedule: Schedule) -> Thread | None:
        platform = self._host.platforms[schedule.platform]
        try:
            direct = await platform.direct_thread(schedule.owner.id)
        except PlatformError as refusal:
            log.warning("The owner of the schedule %s cannot be written to: %s", schedule.id, refusal)
            return None
        return direct and top_level(direct.platform, direct.channel, f"failures of schedule {schedule.id}")

    async def _count_failure(self, schedule: Schedule, key: str, threads: list[Thread]) -> Schedule:
        schedule = replace(schedule, failures=schedule.failures + 1, last_outcome="failed")
        if schedule.failures < PAUSE_AT_FAILURES or schedule.is_paused:
            return schedule
        await self._tell(threads, schedule, f"{key} paused", wording.paused(schedule))
        return replace(schedule, is_paused=True)

    async def _tell(self, threads: list[Thread], schedule: Schedule, key: str, notice: ThreadNotice) -> None:
        for thread in threads:
            await self._host.announce(thread, schedule.owner, key, notice)

    async def _row(self, session: str) -> SessionRow:
        row = await self._sessions.get(session)
        assert row, "Erasing a session keeps its row."
        return row


def _key(schedule: Schedule) -> str:
    return f"schedule {schedule.id} at {schedule.next_start}"


def _seq_of_run(state: State, key: str) -> int:
    """For a reminder, the newest notice. If that is a later one, it shows as well whether the thread takes posts."""
    requests = (request.seq for request in reversed(state.requests) if request.messages[request.seq].key == key)
    return next(requests, 0) or max(state.announcements, default=0)


def _moved_on(schedule: Schedule, now: float) -> Schedule:
    """Past the run that was due. Counting from now is what makes one run stand for all that downtime has missed."""
    due = (
        schedule.due
        if schedule.due > now and schedule.cron
        else timing.next_time(schedule.cron, schedule.timezone, now)
    )
    return replace(schedule, due=due, asked_at=0, set_back_from=0)
