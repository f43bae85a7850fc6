"""The parts of git's history that no snapshot holds, so that an undo can at least name those that are gone."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from threadhand_tools.workspace.git.programs import Failed
from threadhand_tools.workspace.working_copy import WorkingCopy


async def history_of(copy: WorkingCopy, tree: str) -> dict[str, str]:
    """Each branch, stash and nested repository. The key lasts as long as it does, and the value is for people."""
    refs, folders = await asyncio.gather(
        _refs(copy), copy.repository.raw("ls-tree", "-r", "-d", "-z", "--name-only", tree)
    )
    return refs | await asyncio.to_thread(_nested, copy.folders.root, os.fsdecode(folders).split("\0")[:-1])


async def _refs(copy: WorkingCopy) -> dict[str, str]:
    found: dict[str, str] = {}
    if os.path.lexists(copy.folders.root / ".git"):
        with suppress(Failed):
            refs = await copy.checkout.git(
                "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/stash"
            )
            for commit, _, ref in (line.partition(" ") for line in refs.splitlines()):
                if ref == "refs/stash":
                    stashes = await copy.checkout.git("rev-list", "--walk-reflogs", ref, "--")
                    found |= {stash: f"stash {stash[:12]}" for stash in stashes.split()}
                else:
                    found[ref] = f"branch {ref.removeprefix('refs/heads/')}, at {commit[:12]}"
    return found


def _nested(root: Path, folders: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for path in (f"{folder}/.git" for folder in folders if os.path.lexists(f"{root}/{folder}/.git")):
        # Git adds to this log whenever HEAD moves.
        moves = 0
        with suppress(OSError):
            moves = os.lstat(f"{root}/{path}/logs/HEAD").st_size
        found[f"{path} {moves}"] = os.fsencode(path).decode(errors="replace")
    return found
