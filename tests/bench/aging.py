"""What an old thread costs beside a new one, and what threads cost while they only wait."""

import asyncio
import time
from dataclasses import replace
from statistics import median

from tests.bench.machine import cpu_seconds
from tests.bench.report import Report
from tests.bench.served import served
from tests.standins.model import Hold, Reply
from threadhand.session.events import Ended, Entry, Replied, Said
from threadhand.store import tables
from threadhand.store.store import open_store

WARM_UP = 3
SETTLE_SECONDS = 0.1
ENTRIES_AT_ONCE = 600
"""All in one transaction would pass the store's time limit."""


async def age(sizes):
    """An old thread"""
    report = Report(table=[("Thread", "CPU ms a request", "In a new thread", "CPU s after a restart")])
    for label, clears in (("without `new`", False), ("after `new`", True)):
        async with served("Slack", "unpaced") as team:
            team.model.respond = lambda request: _answer(team)
            old = await _old_thread(team, sizes.earlier_requests, clears)
            restarts = [await _first_answer_after_a_start(team, old) for _ in range(sizes.repeats)]
            in_old, in_new = await _in_turn(team, old, sizes)
        name, restart = f"{sizes.earlier_requests:,} requests, {label}", median(restarts)
        report.table.append((name, f"{in_old * 1000:.0f}", f"{in_new * 1000:.0f}", f"{restart:.2f}"))
        report.at_most(f"{name}: a request takes at most 1.3 times a new thread's CPU", in_old / in_new, 1.3, "×")
        report.at_most(f"{name}: at most 1 s of CPU to the first answer after a restart", restart, 1, " s")
    return report


def _answer(team):
    # The stand-in would keep every request, and these are large.
    team.model.requests.clear()
    return "It is at six."


async def _request(team, place, person):
    """The CPU that `serve` spends on one request, up to its receipt."""
    before = cpu_seconds(team.bot.process.pid)
    await team.turn("When is the tide?", place=place, by=person)
    await asyncio.sleep(SETTLE_SECONDS)
    assert team.texts(place)[-1] == "It is at six."
    return cpu_seconds(team.bot.process.pid) - before


async def _old_thread(team, requests, clears):
    place = team.chat.direct(team.dana)
    await team.start()
    await _request(team, place, team.dana)
    await team.bot.kill()
    await _repeat_request(team, team.session(place), requests - 2)
    await team.restart()
    # A real request, so that the updater stores its checkpoint as it would have done along the way.
    await _request(team, place, team.dana)
    if clears:
        await team.chat.say(team.dana, place, "!new")
        await team.heard(place, "A fresh start")
        await team.published(place)
    return place


async def _repeat_request(team, session, times):
    """Copies the entries and deliveries of the session's one request, which is quicker than making thousands."""
    store = await open_store(team.home, None)
    try:
        entries, deliveries = await store.log.read(session), await store.deliveries.load(session)
        said, replied, ended = (
            next(entry for entry in entries if isinstance(entry.event, kind)) for kind in (Said, Replied, Ended)
        )
        status, answer = deliveries[f"s{said.seq}"], deliveries[f"a{ended.seq}"]
        copies, rows = [], []
        for seq in range(entries[-1].seq + 1, entries[-1].seq + 1 + 3 * times, 3):
            copies.append(Entry(seq, said.at, replace(said.event, key=f"copy {seq}")))
            copies.append(Entry(seq + 1, replied.at, replace(replied.event, saw=seq)))
            copies.append(Entry(seq + 2, ended.at, ended.event))
            # A receipt's version names the entry that ended its request.
            version = status.digest.replace(f" {ended.seq} ", f" {seq + 2} ", 1)
            rows += [replace(status, key=f"s{seq}", digest=version), replace(answer, key=f"a{seq + 2}")]
        for start in range(0, len(copies), ENTRIES_AT_ONCE):
            assert await store.log.append(session, copies[start : start + ENTRIES_AT_ONCE])
        values = [{"session": session, **vars(row)} for row in rows]
        await store.database.write(lambda connection: connection.execute(tables.deliveries.insert(), values))
        assert await store.log.rest(session, copies[-1].seq, [])
        assert await store.sessions.mark_delivered(session, copies[-1].seq)
    finally:
        await store.close()


async def _first_answer_after_a_start(team, place):
    await team.restart()
    return await _request(team, place, team.dana)


async def _in_turn(team, old, sizes):
    """The mean CPU of a request in the old thread and in a new one. They take turns, in one process."""
    new = team.chat.direct(team.sam)
    pairs = [
        (await _request(team, old, team.dana), await _request(team, new, team.sam))
        for _ in range(WARM_UP + sizes.timed_requests)
    ]
    return (sum(seconds) / sizes.timed_requests for seconds in zip(*pairs[WARM_UP:], strict=True))


async def waiting(sizes):
    """Threads that wait for the model"""
    # Each platform has its own `serve`, and only CPU time is measured, so they can wait side by side.
    shares = await asyncio.gather(*(_share_of_a_core(platform, sizes) for platform in sizes.platforms))
    report = Report()
    for platform, share in zip(sizes.platforms, shares, strict=True):
        report.at_most(f"{platform}, {sizes.waiting_threads} threads: at most 5% of a core", share * 100, 5, "%")
    return report


async def _share_of_a_core(platform, sizes):
    async with served(platform) as team:
        hold = Hold()
        team.model.respond = lambda request: Reply("Let me think.", hold=hold)
        places = [team.chat.channel(f"room{number}") for number in range(sizes.waiting_threads)]
        await team.start(max_runs=len(places))
        for place in places:
            await team.ask("Think hard.", place)
        await team.until(lambda: len(team.model.requests) == len(places), 180)
        await team.until(lambda: len(team.chat.shown()) == len(places), 120)
        # Each status message still gets its first edit, which is no part of waiting.
        await asyncio.sleep(sizes.waiting_seconds / 5)

        pid, began = team.bot.process.pid, time.monotonic()
        before = cpu_seconds(pid)
        await asyncio.sleep(sizes.waiting_seconds)
        assert all("Stop" in shown.buttons for shown in team.chat.shown()), "Some request is no longer waiting."
        return (cpu_seconds(pid) - before) / (time.monotonic() - began)
