"""Lists a home's files while commands may be changing them."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from threadhand_tools.folders import Folders
from threadhand_tools.locks import RETRY_SECONDS, try_lock
from threadhand_tools.workspace.cleanup import LOCK

MAX_DEPTH = 200
MAX_PATH_BYTES = 3_500
"""With the home's own path in front, a longer one could not be restored."""
LOCK_SECONDS = 10

LeftOut = Callable[[str, str], None]
"""Told a path and the reason."""


@dataclass(frozen=True)
class Found:
    path: str
    status: os.stat_result
    descriptor: int = -1
    """A file's or folder's. It is open until the next one is asked for."""
    link: str = ""


def walk(home: Path, names: list[str], left_out: LeftOut, *, lock: bool) -> Iterator[Found]:
    """Each folder comes before what it holds. Sockets, pipes and devices are skipped.

    A link among `names` is the operator's, such as `workspaces` on another disk, and is followed. No deeper one is,
    even if a command puts it in a folder's place meanwhile, so a workspace cannot draw other files into the backup.
    """

    def visit(name: str, parent: int | None, path: str) -> Iterator[Found]:
        if path.count("/") > MAX_DEPTH or len(os.fsencode(path)) > MAX_PATH_BYTES:
            left_out(path, "Its path is too long")
            return
        try:
            status = os.stat(name, dir_fd=parent, follow_symlinks=False)
            if stat.S_ISLNK(status.st_mode):
                yield Found(path, status, link=os.readlink(name, dir_fd=parent))
                return
            if not (stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)):
                return
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        except FileNotFoundError:
            return
        except OSError as error:
            left_out(path, error.strerror or str(error))
            return
        try:
            status = os.fstat(descriptor)
            if stat.S_ISREG(status.st_mode):
                yield Found(path, status, descriptor)
            elif stat.S_ISDIR(status.st_mode):
                yield Found(path, status, descriptor)
                is_workspace = os.path.dirname(path) == "workspaces"
                with _still(Folders.under(home / path).private / LOCK if lock and is_workspace else None):
                    for child in sorted(os.listdir(descriptor)):
                        yield from visit(child, descriptor, f"{path}/{child}")
        finally:
            os.close(descriptor)

    for name in names:
        yield from visit(os.path.realpath(home / name), None, name)


@contextmanager
def _still(lock: Path | None) -> Iterator[None]:
    """Keeps the bot from packing, copying or snapshotting a workspace. One that stays busy is read as it is."""
    deadline = time.monotonic() + LOCK_SECONDS
    while lock and lock.exists() and time.monotonic() < deadline:
        with try_lock(lock) as is_taken:
            if is_taken:
                yield
                return
        time.sleep(RETRY_SECONDS)
    yield
