"""Nested repositories, whose history no snapshot holds, so that an undo can at least name those that have changed."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from threadhand_tools.workspace.working_copy import WorkingCopy


async def history_of(copy: WorkingCopy, tree: str) -> dict[str, str]:
    """Each nested repository. The key lasts until its HEAD moves, and the value is for people."""
    folders = await copy.repository.raw("ls-tree", "-r", "-d", "-z", "--name-only", tree)
    return await asyncio.to_thread(_nested, copy.folders.root, os.fsdecode(folders).split("\0")[:-1])


def _nested(root: Path, folders: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for path in (f"{folder}/.git" for folder in folders if os.path.lexists(f"{root}/{folder}/.git")):
        # Git adds to this log whenever HEAD moves.
        moves = 0
        with suppress(OSError):
            moves = os.lstat(f"{root}/{path}/logs/HEAD").st_size
        found[f"{path} {moves}"] = os.fsencode(path).decode(errors="replace")
    return found
