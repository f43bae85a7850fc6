"""Whether a due schedule starts on time, and what waiting for it costs, among very many."""

import asyncio
import time
from dataclasses import replace

from tests.bench.machine import cpu_seconds
from tests.bench.report import Report
from tests.bench.served import served
from tests.bench.sizes import FULL
from tests.stories.unattended import approved, opened
from threadhand.features.schedules.store import Schedules, row_of
from threadhand.features.schedules.store import schedules as table
from threadhand.store.store import open_store

SCHEDULES, RUNS, IDLE_SECONDS = 10_000, 10, 60
SETTLE_SECONDS = 2


async def schedules(sizes):
    """Many schedules"""
    total, runs, idle_seconds = (SCHEDULES, RUNS, IDLE_SECONDS) if sizes == FULL else (20, 1, 0.5)
    async with served("Slack") as team:
        await team.start()
        _, _, original = await approved(team, cron="0 9 * * *", prompt="Report.")
        await team.kill()
        store = await open_store(team.home, None)
        try:
            later = time.time() + 3_600
            copies = [replace(original, id=f"copy-{n}", due=later + n, wake=later + n) for n in range(total)]
            await Schedules(store.database).delete(original.id)
            await store.database.write(lambda each: each.execute(table.insert(), list(map(row_of, copies))))
            await team.start()
            await asyncio.sleep(SETTLE_SECONDS)
            before = cpu_seconds(team.bot.process.pid)
            await asyncio.sleep(idle_seconds)
            share = (cpu_seconds(team.bot.process.pid) - before) / idle_seconds
            delays = [await _delay(team, store, copy) for copy in copies[:: total // runs]]
        finally:
            await store.close()
    report = Report()
    report.at_most(
        f"Among {total:,} schedules, a due one reaches the model within 2 s (the slowest of {runs})",
        max(delays),
        2,
        " s",
    )
    report.at_most(f"The idle bot uses under 1% of a core, over {idle_seconds:g} s", share * 100, 1, "%")
    return report


async def _delay(team, store, schedule):
    due, asked = int(time.time()) + 2, len(team.model.requests)
    team.model.script("All is well.")
    assert await Schedules(store.database).save_if_unchanged(replace(schedule, due=due, wake=due))
    await team.model.request(asked + 1)
    delay = time.time() - due
    assert delay > 0, "It started early."
    await team.sees(await opened(team, f"schedule {schedule.id}:"), "All is well.")
    return delay
