"""How much memory, processes and disk one thread's commands may use."""

import logging
import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

log = logging.getLogger(__name__)

MB = 1 << 20


@dataclass(frozen=True)
class ResourceLimits:
    memory_mb: int | None = None
    """None: half the machine's memory."""
    processes: int = 1_024
    """A process counts once for each of its threads, as it does for the kernel."""
    workspace_mb: int = 20_000
    min_free_disk_mb: int = 500

    @property
    def memory_bytes(self) -> int:
        return self.memory_mb * MB if self.memory_mb else psutil.virtual_memory().total // 2


class LowDiskAlarm:
    """Shared by all threads, so that a channel hears of a full disk once, and again only after it has had room."""

    def __init__(self) -> None:
        self._warning = ""
        self._warned: set[str] = set()

    def observe(self, free: int, floor: int) -> None:
        if free >= floor:
            self._warning = ""
            if free > floor * 1.1:  # The margin keeps a disk that hovers at the floor from ringing again and again.
                self._warned.clear()
        elif not self._warning:
            self._warning = (
                f"The disk that holds the workspaces has {free // MB:,} MB free, which is under min_free_disk_mb "
                f"({floor // MB:,}). No command starts until there is room. Deleting a thread frees its workspace."
            )
            log.warning("%s", self._warning)

    def take_warning(self, channel: str) -> str:
        """Each channel gets the warning, since the first may be a direct conversation that no admin can read."""
        if not self._warning or channel in self._warned:
            return ""
        self._warned.add(channel)
        return self._warning


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def kernel_limits(*, processes: int | None, file_bytes: int | None) -> str:
    """Shell commands that set what the kernel can enforce between two looks of the watchdog."""
    # If the machine runs out of memory, the kernel then kills a command rather than the bot or its database.
    commands = ["echo 1000 >/proc/self/oom_score_adj"]
    if processes is not None and _counts_processes_per_sandbox():
        commands.append(f"ulimit -u {processes}")
    if file_bytes is not None:
        commands.append(f"ulimit -f {file_bytes // 1024}")
    return "; ".join(commands)


def _counts_processes_per_sandbox() -> bool:
    """Before Linux 5.14, `ulimit -u` counts all processes of the bot's user, other threads' too."""
    version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return sys.platform == "linux" and version >= (5, 14)
