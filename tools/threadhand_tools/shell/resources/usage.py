"""Measures what a command and a thread's folders use. Measuring blocks, so do it in a worker thread."""

import os
import subprocess
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from threadhand_tools.sandbox.mounts import IN_MEMORY
from threadhand_tools.sandbox.system import program

DU_SECONDS = 60
_MAY_READ_OWN_FILES = ("--unshare-user", "--die-with-parent", "--cap-add", "CAP_DAC_READ_SEARCH", "--ro-bind", "/", "/")


@dataclass
class CommandUsage:
    processes: int = 0
    """Each thread of a process counts."""
    memory: int = 0
    written: int = 0
    """Bytes sent to the disk so far. macOS does not report them."""
    cpu_times: dict[int, int | None] = field(default_factory=dict)
    """By pid, the CPU time of each process from just before it was read."""

    def is_current(self) -> bool:
        """None of the processes has run since, so none has grown, forked or written. This never blocks."""
        return bool(self.cpu_times) and all(
            used is not None and _cpu_time(pid) == used for pid, used in self.cpu_times.items()
        )


def command_usage(leader: int, *, sandboxed: bool, max_processes: int, exact: bool) -> CommandUsage:
    """The usage of the session that `leader` started, with all its descendants.

    Counting ends past `max_processes`, so that a command cannot fork faster than it is counted.
    Without `exact`, pages that processes share count once for each of them.
    """
    usage = CommandUsage()
    for pid in _process_tree(leader, sandboxed=sandboxed):
        usage.cpu_times[pid] = _cpu_time(pid)
        with suppress(psutil.Error, OSError):  # The process may end while it is read.
            process = psutil.Process(pid)
            with process.oneshot():
                usage.processes += process.num_threads()
                usage.memory += _memory(process, exact=exact)
                if hasattr(process, "io_counters"):
                    usage.written += process.io_counters().write_bytes
        if usage.processes > max_processes:
            break
    usage.memory += _tmpfs_bytes(usage.cpu_times)
    return usage


def folder_bytes(folders: Iterable[Path]) -> int | None:
    """The disk that `folders` take, or None if it cannot be measured."""
    du = [program("du") or "du", "-skx", *map(str, folders)]
    try:
        size, complaints = _measure(du)
        if b"Permission denied" in complaints and (bwrap := program("bwrap")):
            # A command can close a folder with chmod. In a user namespace, du may read the bot's user's files anyway.
            size = max(size, _measure([bwrap, *_MAY_READ_OWN_FILES, "--", *du])[0])
    except (OSError, subprocess.TimeoutExpired):
        return None
    return size


def _measure(du: list[str]) -> tuple[int, bytes]:
    # du fails if a file goes while it counts, and still prints the totals.
    result = subprocess.run(du, capture_output=True, timeout=DU_SECONDS, check=False, env={"LC_ALL": "C"})
    kilobytes = (int(line.partition(b"\t")[0]) for line in result.stdout.splitlines() if line[:1].isdigit())
    return 1024 * sum(kilobytes), result.stderr


def _memory(process: psutil.Process, *, exact: bool) -> int:
    if exact:
        with suppress(psutil.AccessDenied):
            full = process.memory_full_info()
            return int(getattr(full, "pss", full.uss) + getattr(full, "swap", 0))
    return process.memory_info().rss


def _cpu_time(pid: int) -> int | None:
    """In nanoseconds. None if the process has gone, or the system cannot tell."""
    if sys.platform != "linux":
        return None
    try:
        # Linux's id for a process's CPU clock. Python has no clock_getcpuclockid, which would give the same.
        return time.clock_gettime_ns(~pid << 3 | 2)
    except OSError:
        return None


def _process_tree(leader: int, *, sandboxed: bool) -> Iterator[int]:
    """Without a sandbox an orphan is no longer a descendant, and only a look at every process finds its session."""
    if sandboxed and os.path.exists(f"/proc/{leader}/task/{leader}/children"):
        waiting = [leader]
    else:
        waiting = [pid for pid in psutil.pids() if _session_of(pid) == leader]
    seen = set(waiting)
    while waiting:
        pid = waiting.pop()
        yield pid
        new = _children(pid) - seen
        seen |= new
        waiting += new


def _session_of(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


def _children(pid: int) -> set[int]:
    """psutil's `children` reads every process of the machine, which is too slow to repeat for each command."""
    children: set[int] = set()
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb") as file:
                children.update(map(int, file.read().split()))
    return children


def _tmpfs_bytes(pids: Collection[int]) -> int:
    inside = next(filter(_is_sandboxed, pids), None)
    used = 0
    with suppress(OSError):
        for folder in _tmpfs_folders(inside) if inside else ():
            status = os.statvfs(f"/proc/{inside}/root{folder}")
            used += (status.f_blocks - status.f_bfree) * status.f_frsize
    return used


def _tmpfs_folders(pid: int) -> list[Path]:
    """The sandbox's own tmpfs mounts. Its /tmp may be a folder of the host's instead."""
    whole = set()
    for line in Path(f"/proc/{pid}/mountinfo").read_text(errors="replace").splitlines():
        _, _, _, source_folder, mount_point, *_ = line.split()
        if source_folder == "/" and " - tmpfs " in line:
            whole.add(mount_point)
    return [folder for folder in IN_MEMORY if str(folder) in whole]


def _is_sandboxed(pid: int) -> bool:
    """bubblewrap's own processes may still see the host's folders. A command's processes have the sandbox's /proc."""
    try:
        return os.stat(f"/proc/{pid}/root/proc/1").st_dev != os.stat("/proc").st_dev
    except OSError:
        return False
