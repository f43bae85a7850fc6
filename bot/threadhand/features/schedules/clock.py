"""Notices that the machine's clock was set back, and counts anew the times that were counted while it was ahead."""

import asyncio
import logging
import math
import time
from dataclasses import replace

from threadhand.features.schedules import timing
from threadhand.features.schedules.store import Schedule, Schedules
from threadhand.store.store import Store

log = logging.getLogger(__name__)

PROPERTY = "schedules-clock"
NOTED_EVERY_SECONDS = 300


class ClockWatch:
    """The clock's reading is stored, because it is often corrected while the bot is down."""

    def __init__(self, store: Store) -> None:
        self._properties, self._schedules = store.properties, Schedules(store.database)
        self._noted = math.inf

    @property
    def has_moved(self) -> bool:
        return abs(time.time() - self._noted) > NOTED_EVERY_SECONDS

    async def note(self) -> None:
        """Stores the reading last, so that a crash or a changed schedule leaves the counting to be done again."""
        stored, now = await self._properties.get(PROPERTY), time.time()
        if now < float(stored or math.inf):
            asleep = await self._schedules.asleep(now)
            for schedule in await asyncio.to_thread(_overslept, asleep, now, float(stored or 0)):
                log.warning("The clock was set back, so the next time of the schedule %s is counted anew.", schedule.id)
                if not await self._schedules.save_if_unchanged(schedule):
                    return
        await self._properties.replace(PROPERTY, stored, str(now))
        self._noted = now


def _overslept(schedules: list[Schedule], now: float, before: float) -> list[Schedule]:
    """Those that would wake too late, corrected. A due time that ran early comes again, and its key starts nothing."""
    corrected = []
    for schedule in schedules:
        due = min(schedule.due, timing.next_time(schedule.cron, schedule.timezone, now) or math.inf)
        if schedule.run or (schedule.wake or 0) > due:
            set_back_from = max(schedule.set_back_from, before if due < schedule.due else 0)
            corrected.append(replace(schedule, due=due, wake=now, set_back_from=set_back_from))
    return corrected
