"""Runs ripgrep, and reads its output as positions and counts. It is never asked for a file's text."""

import asyncio
import os
import re
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from threadhand_tools.files.safe_paths import SafePath, explained
from threadhand_tools.folders import Folders
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.tool import ToolError

MAX_SECONDS = 30
# Sorting also makes ripgrep stream: in parallel it holds a whole file's matches in memory.
_FLAGS = (
    *("--no-config", "--no-ignore-global", "--no-messages", "--no-mmap", "--hidden", "--crlf", "--sort=path"),
    *("--null", "--with-filename", "--no-heading", "--line-number", "--column"),
    *("--max-columns=1", "--line-buffered", "--no-context-separator", "--color=never"),
)
# ripgrep holds a whole line in memory, and has no limit of its own.
_BOUNDED = ("/bin/sh", "-c", 'ulimit -c 0; ulimit -d 262144 2>/dev/null; exec "$@"', "sh")
# After the path comes `LINE:COLUMN:` for a match, `LINE-` for a line of context, or the count alone.
_RECORD = re.compile(rb"\./(?P<path>[^\0]+)\0(?P<number>\d+)(?::(?P<column>\d+):|-|\r?$)")


@dataclass(frozen=True)
class Hit:
    place: SafePath
    number: int
    """The line, from 1. With `--count`, how many lines of the file match."""
    column: int
    """From 1, in bytes. 0 for a line of context."""


async def search(
    folders: Folders,
    sandbox: Sandbox,
    top: SafePath,
    options: Sequence[str],
    *,
    wanted: Callable[[SafePath], bool],
    most: int,
) -> tuple[list[Hit], str]:
    """Up to `most` hits in the files that are `wanted`, and why the search stopped early if it did."""
    argv = [*_BOUNDED, "rg", *_FLAGS, *options, "--", os.path.join(".", *top.parts)]
    # The sandbox mounts the workspace and the scratch folder at these paths, which need not be the real ones.
    cwd = folders.for_file_tools[folders.reachable.index(top.base)]
    command = sandbox.command(argv, cwd=cwd, read_only=sandbox.enabled)
    with explained("ripgrep"):
        process = await asyncio.create_subprocess_exec(
            *command.argv,
            cwd=command.cwd,
            env=command.env,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
    assert process.stdout is not None
    hits: list[Hit] = []
    stopped, current, is_wanted = "", None, False
    try:
        async with asyncio.timeout(MAX_SECONDS):
            while len(hits) < most and (line := await process.stdout.readline()):
                record = _RECORD.match(line)
                if not record:
                    continue
                place = replace(top, parts=tuple(os.fsdecode(record["path"]).split("/")))
                if place != current:
                    current, is_wanted = place, wanted(place)
                if is_wanted:
                    hits.append(Hit(place, int(record["number"]), int(record["column"] or 0)))
                else:
                    # `readline` does not yield while lines are buffered, and unwanted ones have no limit.
                    await asyncio.sleep(0)
    except TimeoutError:
        stopped = f"Stopped after {MAX_SECONDS} s"
    finally:
        if process.returncode is None and not process.stdout.at_eof():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        _, complaint = await process.communicate()
    if b"memory allocation" in complaint:
        stopped = "Stopped at a line that is too long to search"
    if complaint and not hits and not stopped and process.returncode:
        raise ToolError(f"The search failed. {complaint.decode(errors='replace').strip()}")
    return hits, stopped
