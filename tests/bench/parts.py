"""The benchmark's parts, and which of them may share the machine."""

import asyncio
import multiprocessing
import os
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed

from tests.bench import (
    aging,
    coding,
    documents,
    growth,
    machine,
    network,
    pace,
    processes,
    records,
    schedules,
    search,
    speed,
    stalls,
    usage,
    watching,
    web,
    workspaces,
)
from tests.bench.report import Report, Target

BESIDE_PEERS = (speed.rounds, speed.sessions)
ALONE = (
    *BESIDE_PEERS,
    speed.commands,
    growth.latency,
    workspaces.workspaces,
    documents.documents,
    web.console,
    stalls.stalls,
    network.network,
)
"""These need both cores, or have a target in milliseconds with little to spare."""
FOREGROUND = (search.search, processes.output, coding.coding, records.records, usage.usage, growth.idle, pace.pace)
BACKGROUND = (growth.soak, aging.age, processes.processes, aging.waiting, schedules.schedules, watching.watching)
"""These measure CPU time or memory, so they run beside those in the foreground."""
BACKGROUND_AT_ONCE = 3
BACKGROUND_NICENESS = 5
"""At the lowest priority a bot can starve, and miss the 3 s in which Slack wants an event acknowledged."""
MAX_PART_SECONDS = 600
PARTS = {part.__name__: part for part in (*ALONE, *FOREGROUND, *BACKGROUND)}


def measure_all(parts, sizes):
    """Yields each part's name, its section of the results, and its targets."""
    yield from (_measure(part, sizes) for part in parts if part in ALONE)
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(BACKGROUND_AT_ONCE, spawn, os.nice, (BACKGROUND_NICENESS,)) as pool:
        waiting = [pool.submit(_measure, part, sizes) for part in parts if part in BACKGROUND]
        yield from (_measure(part, sizes) for part in parts if part in FOREGROUND)
        yield from (each.result() for each in as_completed(waiting))


def _measure(part, sizes):
    began = time.monotonic()
    try:
        report = asyncio.run(asyncio.wait_for(part(sizes), MAX_PART_SECONDS))
    except Exception as error:
        # The other parts are still worth having.
        traceback.print_exc()
        report = Report([Target("The part runs to its end", type(error).__name__, met=False)])
    section = (
        f"## {part.__doc__} (`{part.__name__}`)\n\n{report.markdown()}\n\n"
        f"Took {time.monotonic() - began:.0f} s on {machine.description()}, "
        f"at a load average of {os.getloadavg()[0]:.1f}.\n"
    )
    return part.__name__, section, report.targets
