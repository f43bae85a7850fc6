"""Prints the figures of docs/workspaces.md: `python -m tests.tools.workspace.measure`."""

import asyncio
import os
import random
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tests.tools.workspace.conftest import Thread, git, write
from tools.folders import Folders
from tools.shell.sandbox import Sandbox
from tools.shell.shell import Shell
from tools.workspace.project import Project
from tools.workspace.workspace import Workspace


def thread_in(base, source, cache):
    folders = Folders.under(base)
    sandbox = Sandbox(folders, enabled=True)
    workspace = Workspace(
        folders, sandbox, Project(str(source)), in_place=False, cache=cache, branch="threadhand/a", environ=os.environ
    )
    return Thread(workspace, folders, Shell(folders, sandbox, max_processes=8, idle_seconds=60))


async def measure(folder):
    dice, seconds = random.Random(1), defaultdict(list)

    async def timed(name, work):
        began = time.perf_counter()
        await work
        seconds[name].append(time.perf_counter() - began)

    files = {f"{number % 100}/{number}.txt": dice.randbytes(1_000).hex() for number in range(5_000)}
    for kind in ("repository", "folder"):
        write(folder / kind, files)
    for command in ("init", "add .", "commit -m Files", "gc"):
        git(folder / "repository", *command.split())
    for run in range(3):
        for kind in ("repository", "folder"):
            for which in ("first", "later"):
                thread = thread_in(folder / f"{kind}-{which}-{run}", folder / kind, folder / f"cache-{run}")
                await timed(f"{which} copy of a {kind}", thread.prepare())
        await timed("prepare when ready", thread.prepare())
        await asyncio.sleep(1)
        await timed("first snapshot", thread.workspace.snapshot())
        write(thread.root, {"0/0.txt": "changed"})
        await timed("snapshot after an edit", thread.workspace.snapshot())
        await timed("five `sleep 1` at once", asyncio.gather(*(thread.sh("sleep 1") for _ in range(5))))
    for name, values in seconds.items():
        print(f"{statistics.median(values):.3f} s  {name}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(measure(Path(temporary)))
