"""Looks each second for schedules that need attention. The database is asked, since a worker may have added one."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import replace

from threadhand.errors import Problem
from threadhand.features.schedules.clock import ClockWatch
from threadhand.features.schedules.runs import Runs
from threadhand.features.schedules.store import Schedule, Schedules
from threadhand.host import Host

log = logging.getLogger(__name__)

AT_ONCE = 20
RETRY_SECONDS = 5
MAX_WAIT = 60


class Ticker:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._store = Schedules(host.store.database)
        self._runs, self._clock = Runs(host), ClockWatch(host.store)
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                found = await self._awake()
                for schedule in found:
                    self._tasks[schedule.id] = group.create_task(self._attend(schedule))
                if len(self._tasks) >= AT_ONCE:
                    await asyncio.wait(self._tasks.values(), return_when=asyncio.FIRST_COMPLETED)
                elif len(found) < AT_ONCE // 2:
                    # Due times are whole seconds. Short sleeps also mean that a change of the clock is noticed.
                    await asyncio.sleep(1 - time.time() % 1)

    async def _awake(self) -> list[Schedule]:
        if not any(platform.is_connected for platform in self._host.platforms.values()):
            return []
        try:
            if self._clock.has_moved:
                await self._clock.note()
            return await self._store.awake(time.time(), AT_ONCE - len(self._tasks), apart_from=set(self._tasks))
        except Problem as problem:
            log.warning("Schedules must wait: %s", problem)
            await asyncio.sleep(RETRY_SECONDS)
            return []

    async def _attend(self, schedule: Schedule) -> None:
        try:
            if schedule.platform in self._host.platforms:
                await self._save(schedule, await self._runs.step(schedule))
            else:
                await self._postpone(schedule, MAX_WAIT)
        except Problem as problem:
            log.warning("The schedule %s must wait: %s", schedule.id, problem)
            await self._postpone(schedule, RETRY_SECONDS)
        except Exception:
            log.exception("The schedule %s could not be run", schedule.id)
            await self._postpone(schedule, MAX_WAIT)
        finally:
            del self._tasks[schedule.id]

    async def _save(self, before: Schedule, after: Schedule) -> None:
        """If somebody has changed the schedule meanwhile, the step is taken again. Its keys make that harmless."""
        if after.due or after.run:
            await self._store.save_if_unchanged(replace(after, wake=_next_look(after, time.time())))
        else:
            await self._store.delete(after.id)
        if after != before:
            self._host.redraw_home(after.platform, after.owner.id)

    async def _postpone(self, schedule: Schedule, seconds: float) -> None:
        with suppress(Problem):
            await self._store.save_if_unchanged(replace(schedule, wake=time.time() + seconds))
            return
        # The schedule is still awake in the database, so only this task keeps it from being tried again at once.
        await asyncio.sleep(seconds)


def _next_look(schedule: Schedule, now: float) -> float | None:
    def again(waiting_since: float) -> float:
        return now + min(max((now - waiting_since) / 10, 0.5), MAX_WAIT)

    looks = [again(schedule.run.began)] if schedule.run else []
    if start := schedule.next_start:
        looks.append(start if start > now else again(start))
    return min(looks, default=None)
