"""The files that a sparse checkout leaves off the disk. One that only leaves or enters its cone has not changed."""

import os
import re
from contextlib import suppress
from pathlib import Path

from threadhand_tools.workspace.git.checkout import Checkout
from threadhand_tools.workspace.git.programs import Failed
from threadhand_tools.workspace.git.repository import FILE_MODES, LINK_MODE, Repository, TreeEntry

_SKIPPED = re.compile(rb"(?:\A|(?<=\0))S (\d{6} [0-9a-f]{40} 0\t[^\0]+\0)")
_ABSENT = "000000"


class Sparse:
    def __init__(self, checkout: Checkout, root: Path, repository: Repository) -> None:
        self._checkout = checkout
        self._patterns = root / ".git/info/sparse-checkout"
        self._repository = repository
        self._last = ("", "")
        """The version of the index, and `left_off` for it."""

    async def left_off(self) -> str:
        """A tree of those files, whose blobs may be missing. Empty if there are none."""
        if not os.path.lexists(self._patterns):
            return ""
        if (version := self._checkout.version_of("index")) != self._last[0]:
            try:
                entries = b"".join(_SKIPPED.findall(await self._checkout.raw("ls-files", "-z", "-t", "--stage")))
                self._last = (version, await self._repository.tree_of(entries) if entries else "")
            except Failed:
                return ""
        return self._last[1]

    async def in_todays_cone(self, before: str, left_off_before: str, now: str) -> str:
        """The tree `before`, as it would have been read with the cone of `now`, which has just been read."""
        left_off_now = await self.left_off()
        if left_off_before == left_off_now or before == now:
            return before
        off_before, off_now = await self._entries(left_off_before), await self._entries(left_off_now)
        entries = []
        for each in await self._repository.changes(before, now):
            if each.new.mode == _ABSENT and off_now.get(each.old.path) == each.old:
                entries.append(each.new)
            elif each.old.mode == _ABSENT and (old := off_before.get(each.old.path)):
                entries.append(old if old == each.new else await self._fetched(old) or each.new)
        return await self._repository.with_entries(before, entries)

    async def _entries(self, tree: str) -> dict[str, TreeEntry]:
        return {each.path: each for each in await self._repository.entries(tree, options=("-r",))} if tree else {}

    async def _fetched(self, entry: TreeEntry) -> TreeEntry | None:
        """A file that was edited once it had entered the cone. No snapshot has what it was before."""
        if entry.mode in (*FILE_MODES, LINK_MODE):
            with suppress(Failed):
                content = await self._checkout.raw("cat-file", "blob", entry.object_id)
                blob = await self._repository.git("hash-object", "-w", "--stdin", stdin=content)
                return TreeEntry(entry.path, entry.mode, blob)
        return None
