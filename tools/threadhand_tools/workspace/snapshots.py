"""The states that a workspace can go back to."""

import asyncio
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.git.programs import Failed
from threadhand_tools.workspace.git.repository import EMPTY_TREE, Repository
from threadhand_tools.workspace.git.worktree import Budget, Reading, Worktree

THREAD = Budget(files=100_000, total_bytes=2_000_000_000, new_file_bytes=50_000_000, seconds=120)
TERMINAL = Budget(files=20_000, total_bytes=300_000_000, new_file_bytes=50_000_000, seconds=10)


class Snapshots:
    def __init__(self, repository: Repository, root: Path, sandbox: Sandbox, budget: Budget) -> None:
        self._repository = repository
        self._worktree = Worktree(repository, root, budget, hidden=sandbox.hidden, sandbox=sandbox)
        self._taken = repository.path / "snapshots"
        """Holds a file for each snapshot, with the paths that existed then but were ignored or skipped."""

    async def take(self, commits: Sequence[str]) -> Reading:
        if not self._repository.exists:
            self._repository.configure()
        try:
            reading = await self._worktree.read(commits)
        except Failed as error:
            raise ToolError(f"The workspace could not be read.\n{error}") from None
        await asyncio.to_thread(self._record, reading)
        return reading

    def require(self, tree: str) -> None:
        if not (re.fullmatch("[0-9a-f]{40}", tree) and (self._taken / tree).exists()):
            raise ToolError("Those files belong to an earlier project or another folder, so they cannot be used here.")

    async def restore(
        self, tree: str, commits: Sequence[str], before_writing: Callable[[list[str]], None]
    ) -> list[str]:
        """Returns the files that changed. `before_writing` is given the same list while they are still untouched."""
        self.require(tree)
        now = (await self.take(commits)).tree
        added = await self._repository.raw("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", tree, now)
        # A file that was ignored when the snapshot was taken, such as .env, only looks new. It must not be deleted.
        spare = await asyncio.to_thread(self._were_left_out, tree, added.split(b"\0")[:-1])
        spared = {name.decode(errors="replace") for name in spare}
        files = [name for name in await self._repository.differing(tree, now) if name not in spared]
        before_writing(files)
        await self._write(tree, spare)
        return files

    async def restore_newest(self) -> bool:
        """Fills a workspace that was deleted. False if no snapshot holds a file."""
        if not self._repository.index.exists():
            return False
        # The private index always holds the last state that was read or restored.
        self._repository.index.with_suffix(".lock").unlink(missing_ok=True)
        tree = await self._repository.git("write-tree", env={"GIT_INDEX_FILE": str(self._repository.index)})
        await self._write(tree, [])
        return tree != EMPTY_TREE

    async def _write(self, tree: str, spare: list[bytes]) -> None:
        try:
            await self._worktree.write(tree, spare=spare)
        except Failed as error:
            raise ToolError(f"Not every file could be restored.\n{error}") from None

    def _left_out(self, tree: str) -> set[bytes]:
        return set((self._taken / tree).read_bytes().split(b"\0"))

    def _record(self, reading: Reading) -> None:
        self._taken.mkdir(exist_ok=True)
        with (self._taken / reading.tree).open("ab") as file:
            unlisted = {*reading.ignored, *reading.skipped} - self._left_out(reading.tree)
            file.writelines(name + b"\0" for name in unlisted)

    def _were_left_out(self, tree: str, names: list[bytes]) -> list[bytes]:
        left_out = self._left_out(tree)

        def was_left_out(name: bytes) -> bool:
            folders_above = (name[: slash.end()] for slash in re.finditer(b"/", name))
            return name in left_out or not left_out.isdisjoint(folders_above)

        return [name for name in names if was_left_out(name)]
