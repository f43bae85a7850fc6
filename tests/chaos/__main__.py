"""Kills a real bot over and over while people use it, and then checks that nothing was lost or repeated."""

import argparse
import asyncio
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.mutations import MUTATIONS
from tests.chaos.run import PATIENCE, Run


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="also picks the model's API")
    parser.add_argument("--patience", type=float, default=PATIENCE, help="seconds that threads may stand still at last")
    parser.add_argument("--break", dest="mutation", choices=MUTATIONS, help="break the code so that this check fails")
    options = parser.parse_args()

    folder, began = Path(tempfile.mkdtemp(prefix="threadhand-chaos-")), time.monotonic()
    run = Run(folder, options.seed, mutation=options.mutation, say=lambda news: print(news, file=sys.stderr))
    report = asyncio.run(run.play(options.kills, options.patience))
    print(f"seed {options.seed}, {time.monotonic() - began:.0f} s\n{report}")
    if options.mutation:
        print(f"The mutation was {'caught' if options.mutation in report.failed else 'MISSED'}.")
    if report.failed:
        sys.exit(f"The home and the logs are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
