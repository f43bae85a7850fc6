"""A copy's files as `git add --all` and `git commit` would take them, and what such a commit cannot hold."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from threadhand_tools.workspace.git.attributes import converted, submodules
from threadhand_tools.workspace.git.diffs import listing
from threadhand_tools.workspace.git.mirror import is_git
from threadhand_tools.workspace.git.programs import Failed
from threadhand_tools.workspace.git.repository import SUBMODULE_MODE, Repository, TreeEntry
from threadhand_tools.workspace.guarded import MayRead, shown_names
from threadhand_tools.workspace.publishing.own_settings import obeying_own_git
from threadhand_tools.workspace.publishing.submodules import declared_urls, written_submodules
from threadhand_tools.workspace.record import Record
from threadhand_tools.workspace.working_copy import WorkingCopy

TOO_LARGE = "new files over 50 MB and unreadable files cannot be published"
IN_LFS = "the project keeps them in Git LFS, which the bot does not use"
IN_SUBMODULE = "a submodule is another repository"
HELD_BACK = "the copy's git is set to pass over them (.git/info/exclude, skip-worktree or assume-unchanged)"
_UNFINISHED = {"rebase-merge": "rebase", "rebase-apply": "rebase", "sequencer": "cherry-pick"}
_INDEX_ENTRY = re.compile(rb"(\d{6}) ([0-9a-f]{40}) ([0-3])\t([^\0]+)\0")
_CONFLICTED_ENTRY = re.compile(rb"(?:\A|\0)\d{6} [0-9a-f]{40} [1-3]\t([^\0]+)")


@dataclass(frozen=True)
class Committable:
    base: str
    tree: str
    omitted: dict[str, str]
    """Each changed path that `tree` lacks although git would take it, with the reason."""
    ignored: Sequence[str]
    """A folder's name ends in a slash."""
    unmerged: Sequence[str] = ()
    unfinished: str = ""
    """The git command that has stopped half way, such as `rebase`."""
    held_back: Sequence[str] = ()
    """The changed files that git would not take either, for a reason that no diff shows."""

    def omissions(self, may_read: MayRead) -> tuple[str, ...]:
        by_reason: dict[str, list[str]] = {HELD_BACK: list(self.held_back)} if self.held_back else {}
        for path, reason in self.omitted.items():
            by_reason.setdefault(reason, []).append(path)
        return tuple(
            f"Left out, because {reason}: {listing(shown_names(paths, may_read))}."
            for reason, paths in by_reason.items()
        )


async def read_as_committed(copy: WorkingCopy, record: Record) -> Committable:
    """Call it inside `copy.open`. The files of a folder that is no git project are taken byte for byte."""
    repository, root = copy.repository, copy.folders.root
    if not is_git(record.source):
        reading = await copy.read(record)
        omitted = dict.fromkeys(_decoded(reading.skipped), TOO_LARGE)
        base = await copy.sparse.in_todays_cone(await copy.base(record), record.sparse, reading.tree)
        return Committable(base, reading.tree, omitted, _decoded(reading.ignored))

    base, index = await copy.base(record), b""
    with suppress(Failed):  # A command may have removed the repository. The base's files then count as tracked.
        index = await copy.checkout.raw("ls-files", "-z", "--stage")
    tracked = await _tree_of(repository, index) if index else base
    reading = await copy.snapshots.take([tracked])
    reading, held_back = await obeying_own_git(copy, reading, tracked) if index else (reading, [])
    tree = await _with_submodules_of(repository, reading.tree, tracked, base)
    tree, in_lfs = await converted(repository, base, tree)
    omitted = {
        **dict.fromkeys(_decoded(reading.skipped), TOO_LARGE),
        **dict.fromkeys(in_lfs, IN_LFS),
        **dict.fromkeys(await written_submodules(repository, root, tree, copy.sandbox), IN_SUBMODULE),
    }
    unmerged = _decoded(list(dict.fromkeys(_CONFLICTED_ENTRY.findall(index))))
    return Committable(base, tree, omitted, _decoded(reading.ignored), unmerged, _unfinished(root), held_back)


async def _tree_of(repository: Repository, index: bytes) -> str:
    """A tree of the paths in the workspace's index. Only its names and submodules are read, so blobs may be missing."""
    entries = _INDEX_ENTRY.sub(rb"\1 \2 0\t\4\000", index) if _CONFLICTED_ENTRY.search(index) else index
    return await repository.tree_of(entries)


async def _with_submodules_of(repository: Repository, tree: str, tracked: str, base: str) -> str:
    """A submodule's commit is not on the disk but in the index, where a merge may have moved it.

    A nested repository that `.gitmodules` does not name would be a dead link, so its files are published instead.
    """
    present, staged = await submodules(repository, tree), await submodules(repository, tracked)
    if present == staged:
        return tree
    known = {entry.path for entry in await submodules(repository, base)} | set(await declared_urls(repository, tree))
    removed = [TreeEntry(entry.path, "000000", "0" * 40) for entry in present]
    kept = [entry for entry in staged if entry.mode == SUBMODULE_MODE and entry.path in known]
    return await repository.with_entries(tree, [*removed, *kept])


def _unfinished(root: Path) -> str:
    return next((command for name, command in _UNFINISHED.items() if os.path.lexists(root / ".git" / name)), "")


def _decoded(names: Sequence[bytes]) -> list[str]:
    return [name.decode(errors="replace") for name in names]
