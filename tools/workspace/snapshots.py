"""The states that a workspace can go back to."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path

from tools.shell.sandbox import Sandbox
from tools.tool import ToolError
from tools.workspace.programs import Failed
from tools.workspace.repository import Repository
from tools.workspace.worktree import Budget, Reading, Worktree

THREAD = Budget(files=100_000, total_bytes=2_000_000_000, new_file_bytes=50_000_000, seconds=120)
TERMINAL = Budget(files=20_000, total_bytes=300_000_000, new_file_bytes=50_000_000, seconds=10)


class Snapshots:
    def __init__(self, repository: Repository, root: Path, sandbox: Sandbox, budget: Budget) -> None:
        self._repository = repository
        self._worktree = Worktree(repository, root, budget, hidden=sandbox.hidden, sandbox=sandbox)
        self._taken = repository.path / "snapshots"
        """A file for each tree, which names what was there but was left out."""

    async def take(self, commits: Sequence[str]) -> Reading:
        if not self._repository.exists:
            self._repository.configure()
        try:
            reading = await self._worktree.read(commits)
        except Failed as error:
            raise ToolError(f"The workspace could not be read: {error}") from None
        await asyncio.to_thread(self._record, reading)
        return reading

    def require(self, tree: str) -> None:
        if not (re.fullmatch("[0-9a-f]{40}", tree) and (self._taken / tree).exists()):
            raise ToolError("Those files belong to an earlier project or another folder, so they cannot be used here.")

    async def restore(self, tree: str, commits: Sequence[str]) -> list[str]:
        self.require(tree)
        now = (await self.take(commits)).tree
        added = await self._repository.raw("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", tree, now)
        # A file that was ignored then, such as .env, only looks new.
        spare = await asyncio.to_thread(self._were_left_out, tree, added.split(b"\0")[:-1])
        try:
            await self._worktree.write(tree, spare=spare)
        except Failed as error:
            raise ToolError(f"Not every file could be restored: {error}") from None
        spared = {name.decode(errors="replace") for name in spare}
        return [name for name in await self._repository.differing(tree, now) if name not in spared]

    def _left_out(self, tree: str) -> set[bytes]:
        return set((self._taken / tree).read_bytes().split(b"\0"))

    def _record(self, reading: Reading) -> None:
        self._taken.mkdir(exist_ok=True)
        with (self._taken / reading.tree).open("ab") as file:
            unlisted = {*reading.ignored, *reading.skipped} - self._left_out(reading.tree)
            file.writelines(name + b"\0" for name in unlisted)

    def _were_left_out(self, tree: str, names: list[bytes]) -> list[bytes]:
        left_out = self._left_out(tree)
        return [
            name
            for name in names
            if name in left_out or any(name[: slash.end()] in left_out for slash in re.finditer(b"/", name))
        ]
