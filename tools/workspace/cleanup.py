"""Packs idle workspaces away, and erases deleted ones."""

import asyncio
import logging
import os
import stat
import time
from pathlib import Path

from tools.folders import Folders
from tools.tool import ToolError
from tools.workspace.disk import locked, remove
from tools.workspace.programs import Failed, output_of, outside

log = logging.getLogger(__name__)

LOCK = "lock"
"""In the private folder. Its time of change is when the workspace was last used."""
_ARCHIVE = "packed.tar.gz"
_CACHES = (".cache", ".npm/_cacache", ".local/share/pnpm/store")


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
    await asyncio.to_thread(_move_missing, unpacking, folders.private.parent)
    archive.unlink()
    await remove(unpacking)
    await remove(folders.private / "discarded")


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
        names = [folder.name for folder in (folders.root, folders.scratch, folders.home) if folder.exists()]
        if not names or not _due(base, idle_seconds):
            return False
        # The leading ./ keeps these from matching deeper down.
        excludes = [f"--exclude=./{folders.home.name}/{cache}" for cache in _CACHES]
        attached = _last_change(folders.scratch)
        try:
            # A file that changes or cannot be read makes tar fail, and then nothing is removed.
            await output_of(outside("tar", "-czf", partial, "-C", base, *excludes, *(f"./{name}" for name in names)))
            await asyncio.to_thread(_flush, partial)
            await remove(discarded)
            # Attachments are saved without the lock.
            if _last_change(folders.scratch) != attached:
                return False
            partial.rename(folders.private / _ARCHIVE)
        finally:
            partial.unlink(missing_ok=True)
        discarded.mkdir()
        for name in names:
            (base / name).rename(discarded / name)
        await remove(discarded)
    return True


def _last_change(folder: Path) -> int:
    return folder.stat().st_mtime_ns if folder.exists() else 0


def _flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def _move_missing(source: Path, destination: Path) -> None:
    """What arrived since the packing, such as an attachment, stays."""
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
