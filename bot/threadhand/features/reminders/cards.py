"""A reminder is a notice whose key names the wait. So the log says what was sent, and nothing is sent twice."""

import asyncio
import logging
import time
from collections.abc import Sequence

from threadhand.chat.platform import Platform, platform_of
from threadhand.conversations.context import ActionContext
from threadhand.errors import Problem, Refusal
from threadhand.features.reminders import ReminderSettings
from threadhand.host import Host
from threadhand.policy.permissions import admins_of, thread_settings
from threadhand.policy.waits import ids_to_remind, wait_began, waits_of
from threadhand.session.events import Event, ThreadNotice
from threadhand.session.journal import TEAM
from threadhand.session.log import Thread
from threadhand.session.state import State
from threadhand.session.team import TeamState
from threadhand.settings.schema import Settings
from threadhand.store.sessions import Unfinished
from threadhand.views.text import brief, count, escaped

log = logging.getLogger(__name__)

STAGES = {"approvers": 1, "admins": 3}
"""Who is reminded, after how many times `approval_reminder_minutes`."""
OVERDUE_SECONDS = 3 * 86_400
"""A reminder that is later than this is dropped. Otherwise an upgrade would remind people of every forgotten card."""
NUDGE_SECONDS = 600
RECHECK_SECONDS = 60
"""How soon a failure is tried again, and a changed setting is noticed."""
MAX_LOOKS = 60
"""At the database, in one interval."""
SHORTEST_PAUSE = 0.1
WANTED = {
    "approval": "approval",
    "answer": "an answer",
    "account": "the owner of the account that it needs",
    "budget": "more budget",
    "team budget": "more budget",
}


class CardReminders:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._handled: set[tuple[str, int, str]] = set()
        """Only spares reading a log again to find that its reminder was sent."""

    @property
    def _interval(self) -> float:
        return self._host.settings.of(ReminderSettings).approval_reminder_minutes * 60

    async def run(self) -> None:
        """Looks at the database when a reminder is due, and otherwise once an interval: no newer card is due sooner."""
        while True:
            interval = self._interval
            due = await self._remind_all(interval) if interval else float("inf")
            while (seconds := due - time.time()) > 0 and self._interval == interval:
                await asyncio.sleep(min(seconds, RECHECK_SECONDS))

    async def _remind_all(self, interval: float) -> float:
        """Returns when to look again."""
        now, handled = time.time(), set()
        looks, retry = [now + interval], now + min(interval, RECHECK_SECONDS)
        try:
            found = await self._unfinished()
        except Problem as problem:
            log.warning("Reminders must wait: %s", problem)
            return retry
        for platform, unfinished in found:
            times = {stage: unfinished.wait_at + interval * factor for stage, factor in STAGES.items()}
            looks += [at for at in times.values() if at > now]
            if not (stages := [stage for stage, at in times.items() if now - OVERDUE_SECONDS < at <= now]):
                continue
            reminder = (unfinished.row.id, unfinished.wait_seq, stages[-1])
            try:
                if reminder not in self._handled:
                    await self._remind(platform, unfinished, stages)
                handled.add(reminder)
            except Problem as problem:
                log.warning("A reminder must wait: %s", problem)
                looks.append(retry)
        self._handled = handled
        # With many cards waiting, those that fall due close together share one look.
        return max(min(looks), now + max(interval / MAX_LOOKS, SHORTEST_PAUSE))

    async def _unfinished(self) -> list[tuple[Platform, Unfinished]]:
        platforms = self._host.platforms.values()
        sessions = self._host.store.sessions
        return [(platform, each) for platform in platforms for each in await sessions.unfinished(platform.name)]

    async def _remind(self, platform: Platform, unfinished: Unfinished, stages: Sequence[str]) -> None:
        """After an outage both stages may be due, and one message then serves for both."""
        host, thread = self._host, unfinished.row.thread
        journal = await host.journals.open(unfinished.row.id)
        state = journal.state
        keys = {stage: f"reminder-{unfinished.wait_seq}-{stage}" for stage in STAGES}

        def is_due() -> bool:
            is_sent = keys[stages[-1]] in state.notice_keys or keys["admins"] in state.notice_keys
            return not is_sent and wait_began(state) == unfinished.wait_seq and bool(waits_of(state))

        if not is_due():
            return
        team = await host.journals.open(TEAM)
        in_direct = await platform.is_direct(thread)

        def reminder() -> list[Event]:
            if not is_due():
                return []
            waits, ids = waits_of(state), []
            requesters = sorted(waits[0].requesters)
            if keys["approvers"] not in state.notice_keys:
                # Where only `*` approves there is nobody to notify, so those who asked are told to find somebody.
                ids = (
                    requesters
                    if in_direct
                    else _whom_to_remind(platform, thread, state, host.settings, team.state) or requesters
                )
            if "admins" in stages and not in_direct and waits[0].kind not in ("answer", "account"):
                ids += filter(platform.is_own_id, admins_of(host.settings, team.state.admitted))
            text = f"⏰ This has waited {_age(time.time() - unfinished.wait_at)} for {WANTED[waits[0].kind]}."
            return [ThreadNotice(text, key=keys[stages[-1]], pings=tuple(dict.fromkeys(ids)))] if ids else []

        await journal.record(reminder)


async def nudge(context: ActionContext, argument: str) -> None:
    state, platform = context.state, platform_of(context.actor.front_end)

    def events() -> list[Event]:
        if not platform or not (waits := waits_of(state)):
            raise Refusal("Nothing here waits for anybody.")
        prefix, now = f"nudge-{wait_began(state)}-", int(time.time())
        earlier = [int(key.removeprefix(prefix)) for key in state.notice_keys if key.startswith(prefix)]
        if earlier and now - max(earlier) < NUDGE_SECONDS:
            raise Refusal(f"They were nudged in the last {NUDGE_SECONDS // 60} minutes. Give them a little longer.")
        ids = [
            id
            for id in _whom_to_remind(platform, context.thread, state, context.services.settings, context.team.state)
            if id != context.person.id
        ]
        if not ids:
            raise Refusal("There is nobody else to notify. Decide it yourself if you may, or mention somebody who may.")
        text = f"⏰ {escaped(brief(context.person.name, 40))} asks you to look: this waits for {WANTED[waits[0].kind]}."
        return [ThreadNotice(text, key=f"{prefix}{now}", pings=tuple(ids))]

    if platform and await platform.is_direct(context.thread):
        raise Refusal("Nobody else can see this conversation. To get somebody's approval, ask in a channel.")
    await context.record(events)


def _whom_to_remind(platform: Platform, thread: Thread, state: State, settings: Settings, team: TeamState) -> list[str]:
    settings, admitted = thread_settings(settings, thread, state), team.admitted
    ids = (id for wait in waits_of(state) for id in ids_to_remind(wait, settings, thread.channel, state, admitted))
    return list(dict.fromkeys(filter(platform.is_own_id, ids)))


def _age(seconds: float) -> str:
    minutes = max(1, round(seconds / 60))
    if minutes < 60:
        return count(minutes, "minute")
    return count(round(minutes / 60), "hour") if minutes < 48 * 60 else count(round(minutes / 1440), "day")
