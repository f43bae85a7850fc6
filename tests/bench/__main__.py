"""`python -m tests.bench [PART...]`. docs/performance.md describes each part."""

import argparse
import asyncio
import os
import platform
import sys
import time

from tests.bench import growth, lineup, machine, pace, speed, stalls
from tests.bench.sizes import FULL, SMALL

BESIDE_PEERS = (speed.rounds, speed.sessions)
ALONE = (speed.commands, growth.latency, growth.idle, growth.soak, stalls.stalls, pace.pace)
PARTS = {part.__name__: part for part in (*BESIDE_PEERS, *ALONE)}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description="Exits with 1 if a target is missed.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    parser.add_argument("--small", action="store_true", help="try the parts at sizes that prove nothing")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}. Choose from: {', '.join(PARTS)}")
    if sys.platform != "linux":
        parser.error("the benchmark reads /proc, so it needs Linux")
    parts = [PARTS[name] for name in arguments.parts or PARTS]
    if any(part in BESIDE_PEERS for part in parts):
        lineup.install_peers()

    print(f"Measured on {machine.description()} with Python {platform.python_version()}.", flush=True)
    targets = []
    for part in parts:
        began = time.monotonic()
        report = asyncio.run(part(SMALL if arguments.small else FULL))
        targets += report.targets
        print(f"\n## {part.__doc__} (`{part.__name__}`)\n\n{report.markdown()}\n", flush=True)
        print(f"Took {time.monotonic() - began:.0f} s, at a load average of {os.getloadavg()[0]:.1f}.", file=sys.stderr)
    met = sum(target.met for target in targets)
    print(f"{met} of {len(targets)} targets met.")
    return met < len(targets)


if __name__ == "__main__":
    sys.exit(main())
