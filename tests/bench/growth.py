"""Whether `serve` stays quick and small as threads, sessions and requests pile up."""

import asyncio
import re
import sqlite3
import subprocess
import time
from collections import defaultdict
from contextlib import closing
from itertools import cycle, islice
from statistics import median

from tests.bench.machine import bare_environment, resident_mib
from tests.bench.report import Report
from tests.bench.script import write_files
from tests.bench.served import served
from tests.standins.model import Reply, call
from threadhand.store.database.engines import FILE_NAME
from threadhand.store.tables import metadata

PROJECT_FILES = 200
WRITING_SECONDS = 0.05
READING_SECONDS = 0.3
"""A very quick person's pause before a mention, and before a click."""
SETTLE_SECONDS = 1.5
WAITING_ONE_IN = 10
SOAK_THREADS = 10
SOAK_CHANNELS = 50
REQUESTS_A_THREAD = 5


async def latency(sizes):
    """From a person's act to the bot's"""
    report = Report()
    for platform in sizes.platforms:
        for kind, waits in (await _waits(platform, sizes)).items():
            report.under_ms(f"{platform}, {kind}", median(waits), 50)
    return report


async def _waits(platform, sizes):
    waits, known = defaultdict(list), []
    async with served(platform) as team:
        # A channel for each thread, so that the pace of posts does not draw the run out.
        plain, copied = ([team.chat.channel(f"{kind}{n}") for n in range(sizes.threads)] for kind in "ab")
        project = _git_project(team.home.parent)
        await team.start(channels={place.channel: {"project": str(project)} for place in copied})
        for place in plain:
            wait, _ = await _mention(team, place, "Hello.")
            waits["mention to model request, new thread"].append(wait)
        for place in copied:
            # A thread gets its copy of the project at its first tool call. The `workspaces` part times that.
            known.append(await _thread_with_copy(team, place))
        for thread in known:
            clock = [Reply(calls=[call("run_shell", command=f"date +%s.%N | tee {n}.time")]) for n in (1, 2)]
            wait, _ = await _mention(team, thread, *clock, "Both ran.")
            waits["mention to model request, known thread"].append(wait)
            waits["click to command, a request's first"].append(await _click(team, thread, "1.time"))
            waits["click to command, a later one"].append(await _click(team, thread, "2.time"))
            await team.sees(thread, "Both ran.")
    return waits


def _git_project(scratch):
    write_files(project := scratch / "project", PROJECT_FILES)
    identity = ("-c", "user.name=Bench", "-c", "user.email=bench@localhost")
    for arguments in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "Begin")):
        subprocess.run(["git", *arguments], cwd=project, env=bare_environment(scratch), check=True)
    return project


async def _thread_with_copy(team, place):
    _, thread = await _mention(team, place, Reply(calls=[call("list_directory")]), "I have looked.")
    await team.sees(thread, "I have looked.")
    return thread


async def _mention(team, place, *replies):
    arrivals, waiting = [], list(replies)

    def respond(request):
        arrivals.append(time.monotonic())
        return waiting.pop(0)

    team.model.respond = respond
    await asyncio.sleep(WRITING_SECONDS)
    began = time.monotonic()
    thread = await team.ask("Go on.", place)
    await team.until(lambda: arrivals)
    if len(replies) == 1:
        await team.sees(thread, replies[0])
    return arrivals[0] - began, thread


async def _click(team, thread, name):
    """The seconds from a click on Approve to the start of the command, which prints its own start time."""
    card, requests = await team.card(thread, name), len(team.model.requests)
    await asyncio.sleep(READING_SECONDS)
    began = time.time()
    await team.chat.click(team.dana, card, "Approve")
    result = (await team.model.request(requests + 1)).results[-1]
    return float(re.search(r"\d{10}\.\d{9}", result)[0]) - began


async def idle(sizes):
    """A home with many sessions"""
    async with served("Slack") as empty, served("Slack") as full:
        waiting = await _fill(full, sizes)
        await empty.start()
        starts = {empty: [], full: []}
        for _ in range(sizes.repeats):
            for team, other in ((full, empty), (empty, full)):
                await other.kill()
                began = time.monotonic()
                await team.start()
                seconds = time.monotonic() - began
                await asyncio.sleep(SETTLE_SECONDS)
                starts[team].append((seconds, resident_mib(team.bot.process.pid)))
        await full.start()
        await full.chat.click(full.dana, await full.card(waiting), "Approve")
        await full.sees(waiting, "Finished.")

    (empty_seconds, empty_mib), (full_seconds, full_mib) = (
        map(median, zip(*each, strict=True)) for each in starts.values()
    )
    stored = f"{sizes.stored_sessions:,} sessions, {sizes.stored_sessions // WAITING_ONE_IN:,} waiting"
    report = Report(table=[("Home", "Start s", "Idle MiB")])
    report.table.append(("Empty", f"{empty_seconds:.2f}", f"{empty_mib:.0f}"))
    report.table.append((stored, f"{full_seconds:.2f}", f"{full_mib:.0f}"))
    report.at_most("Start-up: within 20% of an empty home's", full_seconds / empty_seconds, 1.2, "×")
    report.at_most("Idle memory: within 20% of an empty home's", full_mib / empty_mib, 1.2, "×")
    return report


async def _fill(team, sizes):
    """Holds real conversations, copies their rows, and returns a thread that waits for approval."""

    def respond(request):
        asks = "Change it." in request.text and not request.results
        return Reply(calls=[call("run_shell", command="touch changed")]) if asks else "Finished."

    team.model.respond = respond
    places = [team.chat.channel(f"room{number}") for number in range(sizes.real_sessions)]
    await team.start()
    threads = []
    for number, place in enumerate(places):
        asks = number % WAITING_ONE_IN == 0
        threads.append(await team.ask("Change it." if asks else "Say something.", place))
        await (team.card(threads[-1]) if asks else team.sees(threads[-1], "Finished."))
    await team.kill()
    await asyncio.to_thread(_multiply, team.home / FILE_NAME, sizes.stored_sessions)
    return threads[0]


def _multiply(file, total):
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        # Slack's pace may have held some receipts back. An idle home has nothing left to post.
        database.execute("UPDATE sessions SET unpublished = 0")
        database.execute("CREATE TEMP TABLE originals AS SELECT id AS original FROM sessions WHERE platform = 'slack'")
        (real,) = database.execute("SELECT count(*) FROM originals").fetchone()
        database.execute("CREATE TEMP TABLE copies (number)")
        database.executemany("INSERT INTO copies VALUES (?)", [(number,) for number in range(1, total // real)])
        for table in metadata.sorted_tables:
            owner = "id" if table.name == "sessions" else "session"
            if owner not in table.columns:
                continue
            changed = {"id": "NULL", owner: "printf('%04x', number) || original", "updated": "updated - 600 * number"}
            values = ", ".join(changed.get(column.name, f'"{column.name}"') for column in table.columns)
            names = ", ".join(f'"{column.name}"' for column in table.columns)
            database.execute(
                f"INSERT INTO {table.name} ({names}) SELECT {values} "
                f"FROM copies CROSS JOIN originals CROSS JOIN {table.name} ON {owner} = original"
            )
        counts = "SELECT (SELECT count(*) FROM sessions WHERE platform = 'slack'), count(DISTINCT session) FROM waits"
        assert database.execute(counts).fetchone() == (total, total // WAITING_ONE_IN)


async def soak(sizes):
    """Memory over many requests"""
    samples, answered, step = {}, 0, sizes.requests // 5
    async with served("Slack", "unpaced") as team:

        def respond(request):
            # Otherwise the stand-in would keep every request in memory.
            team.model.requests.clear()
            if not request.results:
                return Reply("Let me look.", [call("list_directory", path=".")])
            return f"Answer {re.findall(r'Task ([0-9]+)', request.text)[-1]}."

        async def answer_to(number):
            # Looking through all that was ever shown would cost more than the bot's own work.
            shown = team.chat.workspace.shown.values()
            await team.until(lambda: any(each.text == f"Answer {number}." for each in islice(reversed(shown), 500)))

        async def converse(numbers):
            nonlocal answered
            for first in numbers:
                thread = next(places)
                for number in range(first, first + REQUESTS_A_THREAD):
                    thread = await team.ask(f"Task {number}", thread)
                    await answer_to(number)
                    if (answered := answered + 1) % step == 0:
                        samples[answered] = resident_mib(team.bot.process.pid)

        team.model.respond = respond
        places = cycle([team.chat.channel(f"room{number}") for number in range(SOAK_CHANNELS)])
        await team.start()
        numbers = iter(range(0, sizes.requests, REQUESTS_A_THREAD))
        await asyncio.gather(*(converse(numbers) for _ in range(SOAK_THREADS)))

    report = Report(table=[("Requests", *(f"{count:,}" for count in samples))])
    report.table.append(("MiB", *(f"{mib:.0f}" for mib in samples.values())))
    claim = f"Flat: at most 5% more after {sizes.requests:,} requests than after {step:,}"
    report.at_most(claim, samples[sizes.requests] / samples[step], 1.05, "×")
    return report
