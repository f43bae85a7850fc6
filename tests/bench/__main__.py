"""`python -m tests.bench [PART...]`. README.md describes each part."""

import argparse
import sys
import time
from pathlib import Path

from tests.bench import lineup, machine
from tests.bench.parts import BESIDE_PEERS, PARTS, measure_all
from tests.bench.results import Results
from tests.bench.sizes import FULL, SMALL

RESULTS = Path(__file__).with_name("results.md")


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

    results, targets, began = Results(RESULTS, list(PARTS)), [], time.monotonic()
    print(f"Measuring on {machine.description()}.", flush=True)
    for name, section, found in measure_all(parts, SMALL if arguments.small else FULL):
        targets += found
        print(f"\n{section}", flush=True)
        if not (arguments.small or arguments.no_save):
            results.save(name, section)
    met = sum(target.met for target in targets)
    print(f"{met} of {len(targets)} targets met, in {(time.monotonic() - began) / 60:.1f} minutes.")
    return met < len(targets)


if __name__ == "__main__":
    sys.exit(main())
