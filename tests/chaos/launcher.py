"""Runs `threadhand COMMAND` once for each line of input, and reports the processes that each run leaves behind.

Importing the SDKs takes most of a start, so it is done once and each run is a fork. As a subreaper, this process
inherits whatever a killed run has started, however that has detached itself.
"""

import ctypes
import importlib
import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
GRACE_SECONDS = 5
PRELOADED = (
    "alembic.command",
    "anthropic",
    "asyncpg",
    "genai_prices.data",
    "openai.resources",
    "threadhand.adapters.discord.platform",
    "threadhand.adapters.slack.platform",
    "threadhand.runners.temporal.activity",
    "threadhand.runners.temporal.polling",
    "threadhand.runners.temporal.runner",
    "threadhand.serving.gateway",
    "threadhand.serving.worker",
    "threadhand_tools.mcp.sdk",
)


def children():
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, parent = (folder / "stat").read_text().rpartition(")")[2].split()[:2]
            if int(parent) == os.getpid() and state != "Z":
                found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ")[-120:]
    return found


def all_end_within(seconds):
    deadline = time.monotonic() + seconds
    try:
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.01)
    except ChildProcessError:
        return True
    return False


def end_orphans():
    orphans, seconds = {}, GRACE_SECONDS
    while not all_end_within(seconds):
        for pid, command in children().items():
            orphans[pid] = command
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        seconds = 0.1
    return list(orphans.values())


def launch():
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    for name in PRELOADED:
        importlib.import_module(name)
    from threadhand.cli.main import main

    while sys.stdin.readline():
        if not (pid := os.fork()):
            prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(2, 1)
            main()
            sys.exit()
        print(pid, flush=True)
        while (ended := os.wait())[0] != pid:
            pass
        print(json.dumps([os.waitstatus_to_exitcode(ended[1]), end_orphans()]), flush=True)


if __name__ == "__main__":
    launch()
