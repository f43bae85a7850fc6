"""Reads a workspace into git trees that no command can see, and writes those back."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.git.programs import Failed
from threadhand_tools.workspace.git.repository import Repository
from threadhand_tools.workspace.git.worktree import Budget, Reading, Worktree

THREAD = Budget(files=100_000, total_bytes=2_000_000_000, new_file_bytes=50_000_000, seconds=120)
TERMINAL = Budget(files=20_000, total_bytes=300_000_000, new_file_bytes=50_000_000, seconds=10)
_NOT_RESTORED = "Not every file could be restored."


class Snapshots:
    def __init__(self, repository: Repository, root: Path, sandbox: Sandbox, budget: Budget) -> None:
        self._repository = repository
        self._worktree = Worktree(repository, root, budget, hidden=sandbox.hidden, sandbox=sandbox)

    async def take(self, commits: Sequence[str]) -> Reading:
        if not self._repository.exists:
            self._repository.configure()
        with _explained("The workspace could not be read."):
            return await self._worktree.read(commits)

    def last_tree(self) -> str:
        return self._worktree.last_tree()

    async def take_paths(self, paths: Collection[str]) -> str:
        """As `Worktree.read_paths`. After a failure, `take` finds the cause or gets past it."""
        with suppress(Failed):
            return await self._worktree.read_paths(paths)
        return ""

    async def write(self, last_taken: str, tree: str) -> None:
        with _explained(_NOT_RESTORED):
            await self._worktree.write(last_taken, tree)

    async def restore_newest(self) -> bool:
        """Fills a workspace that was deleted. False if no snapshot holds a file."""
        with _explained(_NOT_RESTORED):
            return self._repository.index.exists() and await self._worktree.fill()

    async def ignored_files(self) -> list[bytes]:
        """The files that the newest snapshot has although an ignore rule covers them."""
        return await self._worktree.ignored_files()


@contextmanager
def _explained(what_failed: str) -> Iterator[None]:
    try:
        yield
    except Failed as error:
        raise ToolError(f"{what_failed}\n{error}") from None
