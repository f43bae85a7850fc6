"""What a copy's own git would not take from the disk: excluded files, and those that its index marks as unchanged.

Commands choose all of that. It only shapes the one tree that the card shows, the check sees and the push sends.
"""

import asyncio
import os
import re
from dataclasses import replace

from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.git.diffs import listing
from threadhand_tools.workspace.git.repository import SUBMODULE_MODE, TreeEntry
from threadhand_tools.workspace.git.status import is_among
from threadhand_tools.workspace.git.worktree import Reading
from threadhand_tools.workspace.working_copy import WorkingCopy

# `ls-files -v` tags skip-worktree, which a sparse checkout sets too, with S, and assume-unchanged with a small letter.
_MARKED = re.compile(rb"(?:\A|\0)[Ssh] ([^\0]+)")
_ABSENT = "000000"


async def obeying_own_git(copy: WorkingCopy, reading: Reading, tracked: str) -> tuple[Reading, list[str]]:
    """The reading as that git would stage it, and the files on the disk that it holds back. `tracked` is the index."""
    repository = copy.repository
    tagged, others = await asyncio.gather(
        copy.checkout.raw("ls-files", "-z", "-v"),
        copy.checkout.raw("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"),
    )
    marked, excluded = set(_MARKED.findall(tagged)), set(others.split(b"\0")[:-1])

    def is_passed_over(name: bytes) -> bool:
        return name in marked or is_among(name, excluded)

    kept = [
        each
        for each in await repository.changes(tracked, reading.tree)
        if is_passed_over(os.fsencode(each.old.path)) and SUBMODULE_MODE not in (each.old.mode, each.new.mode)
    ]
    await _require_content(copy, [each.old for each in kept if each.old.mode != _ABSENT])
    held_back = [each.new.name for each in kept if each.new.mode != _ABSENT]
    held_back += [name.decode(errors="replace") for name in reading.skipped if is_passed_over(name)]
    tree = await repository.with_entries(reading.tree, [each.old for each in kept])
    skipped = [name for name in reading.skipped if not is_passed_over(name)]
    return replace(reading, tree=tree, skipped=skipped), sorted(set(held_back))


async def _require_content(copy: WorkingCopy, entries: list[TreeEntry]) -> None:
    if not entries:
        return
    ids = "".join(f"{entry.object_id}\n" for entry in entries).encode()
    kinds = (await copy.repository.git("cat-file", "--batch-check=%(objecttype)", stdin=ids)).splitlines()
    if unknown := [entry.name for entry, kind in zip(entries, kinds, strict=True) if kind != "blob"]:
        raise ToolError(
            f"Only git's index has the content of {listing(unknown)}, so it cannot be shown. Run `git sparse-checkout "
            "disable`, or `git update-index` with --no-skip-worktree or --no-assume-unchanged, and try again."
        )
