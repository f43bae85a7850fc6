"""Ends the command that takes its thread past a limit.

Without root or cgroups the kernel cannot limit a group of processes together, so their usage is read a few times a
second. A command that has used no CPU time since the last reading is not read again.
"""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from threadhand_tools.shell.resources.disk import DiskMeter
from threadhand_tools.shell.resources.limits import MB, ResourceLimits
from threadhand_tools.shell.resources.usage import CommandUsage, command_usage

LOOK_SECONDS = 0.2
NOTICEABLE_BYTES = MB
"""A server that only adds to its log is not what fills a disk."""


@dataclass(eq=False)
class _WatchedCommand:
    pid: int
    end: Callable[[str], None]
    may_write: bool
    sandboxed: bool
    started: float
    usage: CommandUsage = field(default_factory=CommandUsage)
    written_while_there_was_room: int = 0
    written_when_measured: int = 0


class Watchdog:
    def __init__(self, limits: ResourceLimits, disk: DiskMeter) -> None:
        self._limits = limits
        self._disk = disk
        self._commands: list[_WatchedCommand] = []
        """Newest first."""
        self._tasks: list[asyncio.Task[None]] = []
        self._may_have_written = asyncio.Event()

    @contextmanager
    def watching(
        self, pid: int, end: Callable[[str], None], *, may_write: bool, sandboxed: bool, started: float
    ) -> Iterator[None]:
        """`pid` leads the command's session. `end` kills the command, and is given the reason."""
        command = _WatchedCommand(pid, end, may_write, sandboxed, started)
        self._commands = sorted([command, *self._commands], key=lambda each: -each.started)
        if not self._tasks:
            # Two tasks, so that a slow measurement of the folders never delays a look at the memory.
            self._tasks = [asyncio.create_task(self._watch_processes()), asyncio.create_task(self._watch_folders())]
        try:
            yield
        finally:
            self._forget(command)

    def _forget(self, command: _WatchedCommand) -> None:
        if command in self._commands:
            self._commands.remove(command)
        if not self._commands:
            for task in self._tasks:
                task.cancel()
            self._tasks = []

    def _end(self, command: _WatchedCommand, reason: str) -> None:
        command.end(reason)
        self._forget(command)

    async def _watch_processes(self) -> None:
        max_memory = self._limits.memory_bytes
        while True:
            # All threads look at the same moments, so that the event loop wakes once for them all.
            await asyncio.sleep(LOOK_SECONDS - time.monotonic() % LOOK_SECONDS)
            if all(command.usage.is_current() for command in self._commands):
                continue
            commands = list(self._commands)
            if any(command.may_write for command in commands):
                self._may_have_written.set()
            for command, usage in zip(commands, await asyncio.to_thread(self._read, commands, max_memory), strict=True):
                command.usage = usage
            self._check_limits(max_memory)
            self._check_free_space()

    def _read(self, commands: Sequence[_WatchedCommand], max_memory: int) -> list[CommandUsage]:
        def read(*, exact: bool) -> list[CommandUsage]:
            return [
                command_usage(each.pid, sandboxed=each.sandboxed, max_processes=self._limits.processes, exact=exact)
                for each in commands
            ]

        # The quick reading overstates, so the slow one is needed only to confirm that memory is over the limit.
        usages = read(exact=False)
        over = sum(usage.memory for usage in usages) > max_memory
        too_many = sum(usage.processes for usage in usages) > self._limits.processes
        return read(exact=True) if over and not too_many else usages

    def _check_limits(self, max_memory: int) -> None:
        """Ends each command that does not fit beside the older ones. When the looks fell does not change which."""
        processes = memory = 0
        for command in self._commands[::-1]:
            if processes + command.usage.processes > self._limits.processes:
                self._end(
                    command,
                    f"this thread's commands had over {self._limits.processes:,} processes and threads "
                    "(sandbox_processes). Run fewer at once, or stop a background process",
                )
            elif memory + command.usage.memory > max_memory:
                self._end(
                    command,
                    f"this thread's commands used over {max_memory // MB:,} MB of memory (sandbox_memory_mb). "
                    "Do less at once, or stop a background process",
                )
            else:
                processes += command.usage.processes
                memory += command.usage.memory

    def _check_free_space(self) -> None:
        self._disk.read_free_space()
        for command in list(self._commands):
            if not self._disk.low:
                command.written_while_there_was_room = command.usage.written
            elif command.usage.written - command.written_while_there_was_room > NOTICEABLE_BYTES:
                self._end(command, self._describe_full_disk())

    async def _watch_folders(self) -> None:
        disk = self._disk
        while True:
            await self._may_have_written.wait()
            await asyncio.sleep(LOOK_SECONDS)
            if not disk.due:
                continue
            self._may_have_written.clear()
            was_over_limit = disk.over_limit
            grew = await disk.measure() > NOTICEABLE_BYTES
            if disk.over_limit and (grew or not was_over_limit):
                self._end_busiest_writer(disk.describe_excess())
            elif disk.low and grew:  # Space can be taken without writing, as fallocate does.
                self._end_busiest_writer(self._describe_full_disk())
            for command in self._commands:
                command.written_when_measured = command.usage.written

    def _end_busiest_writer(self, reason: str) -> None:
        if writers := [command for command in self._commands if command.may_write]:
            self._end(max(writers, key=lambda command: command.usage.written - command.written_when_measured), reason)

    def _describe_full_disk(self) -> str:
        return (
            f"it went on writing with under {self._disk.floor // MB:,} MB of the disk free (min_free_disk_mb). "
            "No command starts until an admin frees some space"
        )
