"""Packs idle workspaces away, and erases deleted ones."""

import asyncio
import logging
import os
import stat
import sys
import time
from pathlib import Path

from threadhand_tools.folders import FIRST_COPY, Folders
from threadhand_tools.locks import locked
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.disk import last_change, remove
from threadhand_tools.workspace.git.programs import Failed, output_of, outside

log = logging.getLogger(__name__)

LOCK = "lock"
"""A file in the private folder. Its modification time is when the workspace was last used."""
_ARCHIVE = "packed.tar.gz"
_CACHES = (".cache", ".npm/_cacache", ".local/share/pnpm/store")
# GNU tar fills a sparse file's holes unless it is told not to. The tar of macOS keeps them, and lacks the option.
_KEEP_HOLES = ("--sparse",) if sys.platform == "linux" else ()
# This format keeps fractions of a second, by which undo tells whether an ignored file has changed.
_FORMAT = ("--format=posix", *_KEEP_HOLES)


async def pack_idle(workspaces: Path, idle_seconds: float) -> int:
    """Returns how many were packed. Only download caches are dropped."""
    packed = 0
    due = await asyncio.to_thread(lambda: [path for path in workspaces.glob("*") if _due(path, idle_seconds)])
    for base in due:
        try:
            packed += await _pack(base, idle_seconds)
        except (ToolError, OSError) as error:
            log.warning("%s stays unpacked: %s", base, error)
    return packed


async def erase(base: Path) -> None:
    """A terminal session's folder is not under `base`, and stays."""
    await remove(base)


async def unpack(folders: Folders) -> None:
    """The caller holds the lock."""
    archive, unpacking = folders.private / _ARCHIVE, folders.private / "unpacking"
    if not archive.exists():
        return
    await remove(unpacking)
    unpacking.mkdir()
    try:
        await output_of(outside("tar", "-xpzf", archive, "-C", unpacking))
    except Failed as error:
        raise ToolError(f"The workspace could not be unpacked from {archive}. Is the disk full? {error}") from None
    for copy in _copies(unpacking):
        folders.with_root(folders.private.parent / copy.name).root_recreated.unlink(missing_ok=True)
    await asyncio.to_thread(_move_missing, unpacking, folders.private.parent)
    archive.unlink()
    await remove(unpacking)
    await remove(folders.private / "discarded")


def _copies(base: Path) -> list[Path]:
    return sorted(base.glob(f"{FIRST_COPY}*"))


def _due(base: Path, idle_seconds: float) -> bool:
    private = Folders.under(base).private
    try:
        return time.time() - (private / LOCK).stat().st_mtime >= idle_seconds and not (private / _ARCHIVE).exists()
    except OSError:
        return False


async def _pack(base: Path, idle_seconds: float) -> bool:
    folders = Folders.under(base)
    partial, discarded = folders.private / "packing", folders.private / "discarded"
    if not _due(base, idle_seconds):
        return False
    async with locked(folders.private / LOCK):
        copies = _copies(base)
        names = [folder.name for folder in (*copies, folders.scratch, folders.home) if folder.exists()]
        # A deleted workspace is not packed, or its empty replacement would pass for the thread's files.
        is_deleted = any(folders.with_root(copy).root_recreated.exists() for copy in copies)
        if not names or is_deleted or not _due(base, idle_seconds):
            return False
        # The leading ./ keeps a pattern from matching a folder of the same name inside the project.
        excludes = [f"--exclude=./{folders.home.name}/{cache}" for cache in _CACHES]
        members = [f"./{name}" for name in names]
        attached = last_change(folders.scratch)
        try:
            # A file that changes or cannot be read makes tar fail, and then nothing is removed.
            await output_of(outside("tar", "-czf", partial, *_FORMAT, "-C", base, *excludes, *members))
            await asyncio.to_thread(_flush, partial)
            await remove(discarded)
            # Attachments are saved without the lock, so one may have arrived after tar read the scratch folder.
            if last_change(folders.scratch) != attached:
                return False
            partial.rename(folders.private / _ARCHIVE)
        finally:
            partial.unlink(missing_ok=True)
        discarded.mkdir()
        for name in names:
            (base / name).rename(discarded / name)
        await remove(discarded)
    return True


def _flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def _move_missing(source: Path, destination: Path) -> None:
    """Never replaces a file: one that arrived since the packing, such as an attachment, is the newer."""
    for entry in list(source.iterdir()):
        place = destination / entry.name
        if not stat.S_ISDIR(mode := entry.lstat().st_mode):
            if not os.path.lexists(place):
                entry.rename(place)
            continue
        entry.chmod(mode | stat.S_IRWXU)  # A read-only folder cannot be moved.
        if not os.path.lexists(place):
            entry.rename(place).chmod(mode)
        elif place.is_dir() and not place.is_symlink():
            _move_missing(entry, place)
