"""The workspace's own git repository. Commands can configure it, so git runs on it in the sandbox."""

import asyncio
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.workspace.git.programs import Failed, installed, output_of

_POSITION = re.compile(r"([0-9a-f]{40}) (HEAD|refs/heads/\S+)")


class Checkout:
    def __init__(self, root: Path, sandbox: Sandbox) -> None:
        self._root = root
        self._sandbox = sandbox

    @property
    def is_merging(self) -> bool:
        return os.path.lexists(self._root / ".git/MERGE_HEAD")

    async def position(self) -> str:
        """The repository's current commit and branch. Empty if it has no commit."""
        try:
            return " ".join((await self.git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")).split())
        except Failed:
            return ""

    async def return_to(self, position: str) -> None:
        """Moves the branch and the index back, and changes no file. Raises `Failed` if git refuses.

        If a merge stayed in the history after its files were undone, publishing would revert other people's commits.
        """
        if not (match := _POSITION.fullmatch(position)):
            return
        commit, ref = match.groups()
        # A git that was killed leaves its lock files, and all that they protect is about to be replaced.
        await self._run([installed("rm"), "-f", "--", *(f".git/{name}.lock" for name in ("index", "HEAD", ref))])
        await self.git("update-ref", "-m", "undo", "--no-deref", ref, commit)
        if ref != "HEAD":
            await self.git("symbolic-ref", "HEAD", ref)
        await self.git("read-tree", commit)
        await self.git("merge", "--quit")
        with suppress(Failed):  # This fails unless a rebase is under way.
            await self.git("rebase", "--quit")

    async def borrow_from(self, history: Path) -> None:
        """Written in the sandbox, because a command may have put a link in the file's place."""
        with suppress(Failed):  # A command may have removed the repository.
            await self._run([installed("tee"), ".git/objects/info/alternates"], stdin=os.fsencode(f"{history}\n"))

    async def git(self, *arguments: str, read: Path | None = None, stdin: bytes = b"") -> str:
        return (await self.raw(*arguments, read=read, stdin=stdin)).decode(errors="replace").strip()

    async def raw(self, *arguments: str, read: Path | None = None, stdin: bytes = b"") -> bytes:
        """Git obeys the workspace's configuration here, so it must not see the private folder."""
        argv = [installed("git"), "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", *arguments]
        # With no protocol allowed, a missing object cannot start a fetch from a URL that the workspace chose.
        env = {"GIT_DIR": str(self._root / ".git"), "GIT_ALLOW_PROTOCOL": "file" if read else ""}
        return await self._run(argv, env=env, read=[read] if read else [], stdin=stdin)

    async def _run(
        self, argv: list[str], *, env: Mapping[str, str] = {}, read: Sequence[Path] = (), stdin: bytes = b""
    ) -> bytes:
        command = await asyncio.to_thread(
            self._sandbox.command, argv, cwd=self._root, env=env, read=read, own_session=True
        )
        return await output_of(command, stdin=stdin)
