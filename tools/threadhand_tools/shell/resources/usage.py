"""Measures what a command and a thread's folders use. All of it blocks, so call it in a worker thread."""

import os
import subprocess
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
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


def command_usage(leader: int, *, max_processes: int, exact: bool) -> CommandUsage:
    """The usage of the session that `leader` started, with all its descendants.

    Counting ends past `max_processes`, so that a command cannot fork faster than it is counted.
    Without `exact`, pages that processes share count once for each of them.
    """
    usage = CommandUsage()
    pids = []
    for pid in _process_tree(leader):
        with suppress(psutil.Error, OSError):  # The process may end while it is read.
            process = psutil.Process(pid)
            with process.oneshot():
                usage.processes += process.num_threads()
                usage.memory += _memory(process, exact=exact)
                if hasattr(process, "io_counters"):
                    usage.written += process.io_counters().write_bytes
        pids.append(pid)
        if usage.processes > max_processes:
            break
    usage.memory += _tmpfs_bytes(pids)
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


def _process_tree(leader: int) -> Iterator[int]:
    """Without a sandbox an orphan is no longer a descendant, and is known by its session."""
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
