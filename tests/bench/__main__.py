"""`python -m tests.bench [PART...]`. README.md describes each part."""

import argparse
import asyncio
import os
import sys
import time
import traceback
from pathlib import Path

from tests.bench import (
    aging,
    coding,
    documents,
    growth,
    lineup,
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
from tests.bench.results import Results
from tests.bench.sizes import FULL, SMALL

RESULTS = Path(__file__).with_name("results.md")
BESIDE_PEERS = (speed.rounds, speed.sessions)
ALONE = (
    speed.commands,
    growth.latency,
    workspaces.workspaces,
    coding.coding,
    records.records,
    network.network,
    growth.idle,
    growth.soak,
    aging.age,
    aging.waiting,
    usage.usage,
    schedules.schedules,
    search.search,
    documents.documents,
    stalls.stalls,
    processes.processes,
    watching.watching,
    web.console,
    pace.pace,
)
PARTS = {part.__name__: part for part in (*BESIDE_PEERS, *ALONE)}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description="Exits with 1 if a target is missed.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    parser.add_argument("--small", action="store_true", help="try the parts at sizes that prove nothing")
    parser.add_argument("--no-save", action="store_true", help=f"leave {RESULTS.name} as it is, as --small does")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}. Choose from: {', '.join(PARTS)}")
    if sys.platform != "linux":
        parser.error("the benchmark reads /proc, so it needs Linux")
    parts = [PARTS[name] for name in arguments.parts or PARTS]
    if any(part in BESIDE_PEERS for part in parts):
        lineup.install_peers()

    results, targets = Results(RESULTS, list(PARTS)), []
    print(f"Measuring on {machine.description()}.", flush=True)
    for part in parts:
        began = time.monotonic()
        try:
            report = asyncio.run(part(SMALL if arguments.small else FULL))
        except Exception as error:
            # The other parts are still worth having.
            traceback.print_exc()
            report = Report([Target("The part runs to its end", type(error).__name__, met=False)])
        targets += report.targets
        section = (
            f"## {part.__doc__} (`{part.__name__}`)\n\n{report.markdown()}\n\n"
            f"Took {time.monotonic() - began:.0f} s on {machine.description()}, "
            f"at a load average of {os.getloadavg()[0]:.1f}.\n"
        )
        print(f"\n{section}", flush=True)
        if not (arguments.small or arguments.no_save):
            results.save(part.__name__, section)
    met = sum(target.met for target in targets)
    print(f"{met} of {len(targets)} targets met.")
    return met < len(targets)


if __name__ == "__main__":
    sys.exit(main())
