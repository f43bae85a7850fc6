"""When a file last left a copy. Only its folder's ctime tells, until the next command makes something in that folder.

So it is noted at each snapshot, which also sees a file go that no commit ever had.
"""

import asyncio
import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from threadhand_tools.atomic import write_atomically
from threadhand_tools.workspace.git.programs import Failed
from threadhand_tools.workspace.git.repository import Repository

_FILE = "deletions.json"


async def note_deletions(repository: Repository, root: Path, base: str, tree: str) -> None:
    """`tree` has just been read. The first reading is compared with `base`."""
    before, deleted_at = _load(repository)
    if before == tree:
        return
    try:
        gone = await repository.raw("diff-tree", "-r", "-z", "--name-only", "--diff-filter=D", before or base, tree)
        deleted_at = max(deleted_at, await asyncio.to_thread(_newest_trace, os.fsencode(root), gone.split(b"\0")[:-1]))
    except Failed:
        deleted_at = time.time()
    write_atomically(repository.path / _FILE, json.dumps([tree, deleted_at]), durable=False)


def last_deletion(repository: Repository) -> float:
    return _load(repository)[1]


def newest_ctime(root: bytes, names: Iterable[bytes]) -> float:
    newest = 0.0
    for name in names:
        with suppress(OSError):
            newest = max(newest, os.lstat(os.path.join(root, name)).st_ctime)
    return newest


def _newest_trace(root: bytes, names: Iterable[bytes]) -> float:
    def nearest(name: bytes) -> bytes:
        while name and not os.path.lexists(os.path.join(root, name)):
            name = os.path.dirname(name)
        return name

    return newest_ctime(root, set(map(nearest, names)))


def _load(repository: Repository) -> tuple[str, float]:
    try:
        tree, deleted_at = json.loads((repository.path / _FILE).read_bytes())
    except (FileNotFoundError, ValueError):
        return "", 0
    return tree, deleted_at
