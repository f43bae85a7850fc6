"""The benchmark's parts, and which of them may share the machine."""

import asyncio
import multiprocessing
import os
import time
import traceback
from concurrent.futures import ProcessPoolExecutor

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
FOREGROUND = (processes.processes, coding.coding, records.records, search.search, usage.usage, growth.idle, pace.pace)
BACKGROUND = (growth.soak, aging.waiting, aging.age, schedules.schedules, watching.watching)
"""These measure CPU time or memory, so they run at the lowest priority beside those in the foreground."""
BACKGROUND_AT_ONCE = 3
PARTS = {part.__name__: part for part in (*ALONE, *FOREGROUND, *BACKGROUND)}


def measure_all(parts, sizes):
    """Yields each part's name, its section of the results, and its targets."""
    yield from (_measure(part, sizes) for part in parts if part in ALONE)
    with ProcessPoolExecutor(BACKGROUND_AT_ONCE, multiprocessing.get_context("spawn"), os.nice, (19,)) as pool:
        waiting = [pool.submit(_measure, part, sizes) for part in parts if part in BACKGROUND]
        yield from (_measure(part, sizes) for part in parts if part in FOREGROUND)
        yield from (each.result() for each in waiting)


def _measure(part, sizes):
    began = time.monotonic()
    try:
        report = asyncio.run(part(sizes))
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
