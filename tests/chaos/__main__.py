"""Kills a real bot over and over while people use it, and then checks that nothing was lost or repeated."""

import argparse
import asyncio
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.chaos.mutations import MUTATIONS
from tests.chaos.run import PATIENCE, Run
from tests.cluster.servers import Temporal, cluster_settings
from tests.store.servers import Postgres


async def play(folder, options):
    with ExitStack() as servers:
        cluster = None
        if options.cluster:
            cluster = await cluster_settings(servers.enter_context(Postgres()), servers.enter_context(Temporal(folder)))
        run = Run(folder, options.seed, cluster=cluster, mutation=options.mutation, say=partial(print, file=sys.stderr))
        return await run.play(options.kills, options.patience)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="also picks the model's API")
    parser.add_argument("--patience", type=float, default=PATIENCE, help="seconds that threads may stand still at last")
    parser.add_argument("--break", dest="mutation", choices=MUTATIONS, help="break the code so that this check fails")
    parser.add_argument("--cluster", action="store_true", help="a gateway and two workers on PostgreSQL and Temporal")
    options = parser.parse_args()

    folder, began = Path(tempfile.mkdtemp(prefix="threadhand-chaos-")), time.monotonic()
    report = asyncio.run(play(folder, options))
    print(f"seed {options.seed}, {time.monotonic() - began:.0f} s\n{report}")
    if options.mutation:
        print(f"The mutation was {'caught' if options.mutation in report.failed else 'MISSED'}.")
    if report.failed:
        sys.exit(f"The home and the logs are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
