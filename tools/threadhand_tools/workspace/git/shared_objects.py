"""A mirror's objects, which copies share. They are kept to those that the project still has.

A copy gets whole packs, so a commit that was purged from the project must first leave its pack. The default branch's
history has a pack of its own, which outlasts the everyday deletion of merged branches and stays shared.
"""

import asyncio
import os
import shutil
from pathlib import Path

from threadhand_tools.atomic import replacing, write_atomically
from threadhand_tools.workspace.disk import remove
from threadhand_tools.workspace.git.programs import Failed, TooMuchOutput
from threadhand_tools.workspace.git.repository import Repository

MAX_OBJECT_FILES = 100
_OBJECT_FILES = ("??/*", "pack/pack-*.pack", "pack/pack-*.idx")
"""In this order, because git takes a pack to be whole once its index is there."""


class SharedObjects:
    """Used while the mirror's lock is held."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._objects = repository.path / "objects"
        self._tips = repository.path / "tips"
        """A file with the ids from which every object can be reached. It is missing while that is not known."""
        self._trunk = repository.path / "trunk-pack"
        """A file with a commit of the default branch, and the name of the pack that holds exactly its history."""

    def take_tips(self) -> str | None:
        """Call it before a fetch, since one that is cut short can leave objects that no ref leads to."""
        if not self._tips.exists():
            return None if any(self._objects.glob("*/*")) else ""
        tips = self._tips.read_text()
        self._tips.unlink()
        return tips

    async def keep_only_reachable(self, last_tips: str | None, default_commit: str) -> None:
        """Also joins many small packs. Packs that copies have linked stay whole for them."""
        tips = await self._repository.git("for-each-ref", "--format=%(objectname)")
        files = await asyncio.to_thread(_object_files, self._objects)
        if (
            last_tips is None
            or len(files) > MAX_OBJECT_FILES
            or (tips != last_tips and await self._has_lost(last_tips))
        ):
            await self._repack(files, default_commit)
        write_atomically(self._tips, tips, durable=True)

    async def link_into(self, folder: Path) -> None:
        """Links take no space, and keep their objects whatever is later pruned, repacked or deleted in the mirror."""
        await asyncio.to_thread(_link_objects, self._objects, folder)

    async def link_one_commit_into(self, folder: Path, commit: str) -> None:
        alone = self._repository.path / "alone"
        if not (alone / commit).exists():
            await remove(alone)
            (alone / "pack").mkdir(parents=True)
            await self._pack(alone, f"--shallow {commit}\n{commit}\n")
            (alone / commit).touch()
        await asyncio.to_thread(_link_objects, alone, folder)

    async def _has_lost(self, tips: str) -> bool:
        """Whether `tips` lead to an object that the refs no longer do."""
        listing = ("rev-list", "--objects", "--stdin", "--not", "--all")
        try:
            return bool(tips and await self._repository.raw(*listing, stdin=f"{tips}\n".encode(), most=1))
        except (TooMuchOutput, Failed):
            return True

    async def _repack(self, files: list[Path], default_commit: str) -> None:
        commit, _, trunk = (self._trunk.read_text() if self._trunk.exists() else "").partition(" ")
        sizes = {path.name: path.stat().st_size for path in files}
        is_most = 2 * sizes.get(f"{trunk}.pack", 0) > sum(size for name, size in sizes.items() if ".idx" not in name)
        if not (is_most and await self._repository.is_ancestor(commit, default_commit)):
            commit, trunk = default_commit, await self._pack(self._objects, f"{default_commit}\n")
            write_atomically(self._trunk, f"{commit} {trunk}", durable=True)
        rest = await self._pack(self._objects, f"^{commit}\n" if commit else "", "--all")
        # The stage's commit is not a ref, so it goes too.
        self._repository.stage_head.unlink(missing_ok=True)
        stale = [path for path in reversed(files) if path.stem not in (trunk, rest)]
        await asyncio.to_thread(_unlink, stale)
        if self._repository.shallow_commits():
            await self._repository.git("prune")  # This drops the commits that are gone from that list.

    async def _pack(self, objects: Path, revisions: str, *options: str) -> str:
        """Gives the name of the new pack."""
        command = ("pack-objects", "--quiet", "--revs", "--delta-base-offset", *options, f"{objects}/pack/pack")
        return f"pack-{await self._repository.git(*command, stdin=revisions.encode())}"


def _object_files(objects: Path) -> list[Path]:
    return [path for pattern in _OBJECT_FILES for path in objects.glob(pattern)]


def _unlink(files: list[Path]) -> None:
    for path in files:
        path.unlink()
        if path.suffix == ".pack":
            path.with_suffix(".rev").unlink(missing_ok=True)


def _link_objects(objects: Path, folder: Path) -> None:
    (folder / "pack").mkdir(parents=True, exist_ok=True)
    for original in _object_files(objects):
        link = folder / original.relative_to(objects)
        if link.exists():
            continue
        link.parent.mkdir(exist_ok=True)
        try:
            os.link(original, link)
        except OSError:
            # The workspaces are on another file system, or on one without hard links.
            with replacing(link, durable=False) as draft:
                shutil.copyfile(original, draft)
