"""The size of a thread's folders, and the room left on their disk."""

import asyncio
import math
import time

from threadhand_tools.folders import Folders
from threadhand_tools.shell.resources import limits
from threadhand_tools.shell.resources.limits import MB, LowDiskAlarm, ResourceLimits
from threadhand_tools.shell.resources.usage import folder_bytes
from threadhand_tools.tool import ToolError

# After a measurement, the next waits this many times as long as that one took.
_PAUSE_FACTOR = 100
_URGENT_PAUSE_FACTOR = 2


class DiskMeter:
    """Measuring a large tree is slow, so it is done often only when the disk's free space shows that it may matter."""

    def __init__(self, folders: Folders, resource_limits: ResourceLimits, alarm: LowDiskAlarm) -> None:
        # In the terminal the workspace is the user's own folder, whose size is not the bot's concern.
        self.counts_workspace = folders.is_copy
        self.max_bytes = resource_limits.workspace_mb * MB
        self.floor = resource_limits.min_free_disk_mb * MB
        self.size: int | None = None
        self.free = 0
        self._counted = [folders.scratch, folders.home, *(folders.copies if self.counts_workspace else [])]
        self._alarm = alarm
        self._lost_since_measuring = 0
        self._measured_at = -math.inf
        self._measuring_took = 0.0

    @property
    def over_limit(self) -> bool:
        return (self.size or 0) > self.max_bytes

    @property
    def low(self) -> bool:
        return self.free < self.floor

    @property
    def due(self) -> bool:
        factor = _URGENT_PAUSE_FACTOR if self.low or self._may_be_over_limit else _PAUSE_FACTOR
        return time.monotonic() - self._measured_at >= factor * self._measuring_took

    @property
    def _may_be_over_limit(self) -> bool:
        return (self.size or 0) + self._lost_since_measuring > self.max_bytes

    def read_free_space(self) -> None:
        try:
            free = limits.free_bytes(self._counted[0])
        except OSError:  # The folder is gone, and the next command makes it again.
            return
        self._lost_since_measuring += max(0, self.free - free)
        self.free = free
        self._alarm.observe(free, self.floor)

    async def measure(self) -> int:
        """Returns by how much the folders have grown since the last measurement."""
        before, began = self.size, time.monotonic()
        self._lost_since_measuring = 0
        size = await asyncio.to_thread(folder_bytes, self._counted)
        self._measured_at = time.monotonic()
        self._measuring_took = self._measured_at - began
        if size is None:
            return 0
        self.size = size
        return 0 if before is None else size - before

    async def refresh(self) -> None:
        """Makes `low` and `over_limit` true to the present."""
        self.read_free_space()
        if self._may_be_over_limit:
            await self.measure()

    async def check_room(self) -> None:
        await self.refresh()
        if self.low:
            raise ToolError(
                f"the disk has {self.free // MB:,} MB free, and no command starts with less than "
                f"{self.floor // MB:,} MB (min_free_disk_mb). An admin must free some space"
            )

    def describe_excess(self) -> str:
        return (
            f"this thread's files take {(self.size or 0) // MB:,} MB, over the limit of {self.max_bytes // MB:,} MB "
            "(workspace_max_mb). Commands cannot write to files until you delete some with rm"
        )
