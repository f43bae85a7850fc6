"""The workspace's own git repository. Commands can configure it, so git runs on it in the sandbox."""

import asyncio
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.shell.child import bash
from threadhand_tools.workspace.git.programs import Failed, installed, output_of
from threadhand_tools.workspace.git.repository import ALWAYS_IGNORED

_STATE = re.compile(r"([0-9a-f]{40}) (HEAD|refs/heads/\S+)(?: ([0-9a-f]{40}))?")
_NO_PROGRAMS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")


class Checkout:
    def __init__(self, root: Path, sandbox: Sandbox) -> None:
        self._root = root
        self._sandbox = sandbox
        self._last_state = ("", "")
        """The version of the files that decide `state`, and its value."""

    def version_of(self, *names: str) -> str:
        """Changes whenever git writes one of these files of the repository."""
        versions = []
        for name in names:
            try:
                status = (self._root / ".git" / name).lstat()
                versions.append(f"{status.st_ino} {status.st_ctime_ns} {status.st_size}")
            except NotADirectoryError:
                return secrets.token_hex(8)  # A linked worktree keeps its files elsewhere.
            except OSError:
                versions.append("missing")
        return ", ".join(versions)

    @property
    def is_merging(self) -> bool:
        return os.path.lexists(self._root / ".git/MERGE_HEAD")

    async def position(self) -> str:
        """The repository's current commit and branch. Empty if it has no commit."""
        try:
            return " ".join((await self.git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")).split())
        except Failed:
            return ""

    async def state(self) -> str:
        """The position, and the commit that is being merged, if any. Empty if there is no repository."""
        known, state = self._last_state
        ref = state.split()[1:2]
        version = self.version_of("HEAD", "MERGE_HEAD", "packed-refs", "reftable/tables.list", *ref)
        if version != known or not state:
            state = await self._read_state()
            # After a change of branch, `version` is that of the wrong ref, and the next call asks git again.
            self._last_state = (version if state.split()[1:2] == ref else "", state)
        return state

    async def _read_state(self) -> str:
        if not os.path.lexists(self._root / ".git") or not (position := await self.position()):
            return ""
        with suppress(Failed):
            return (
                f"{position} {await self.git('rev-parse', '--verify', 'MERGE_HEAD')}" if self.is_merging else position
            )
        return position

    async def ignored_files(self) -> list[bytes]:
        """The files that the repository tracks although an ignore rule covers them."""
        if os.path.lexists(self._root / ".git"):
            rules = ("--exclude-standard", *(f"--exclude={pattern}" for pattern in ALWAYS_IGNORED))
            with suppress(Failed):
                return (await self.raw("ls-files", "-z", "--cached", "--ignored", *rules)).split(b"\0")[:-1]
        return []

    async def return_to(self, state: str) -> None:
        """Moves the branch and the index back, and changes no file. Raises `Failed` if git refuses."""
        if not (match := _STATE.fullmatch(state)):
            return
        commit, ref, merging = match.groups()
        # A git that was killed leaves its lock files, and all that they protect is about to be replaced.
        await self._run([installed("rm"), "-f", "--", *(f".git/{name}.lock" for name in ("index", "HEAD", ref))])
        await self.git("update-ref", "-m", "undo", "--no-deref", ref, commit)
        if ref != "HEAD":
            await self.git("symbolic-ref", "HEAD", ref)
        try:
            # This keeps the marks of a sparse checkout, without which its absent files would count as deleted.
            await self.git("read-tree", "--reset", commit)
        except Failed:  # The index is damaged.
            await self.git("read-tree", commit)
        await self.git("merge", "--quit")
        with suppress(Failed):  # This fails unless a rebase is under way.
            await self.git("rebase", "--quit")
        if merging:
            await self._run([installed("tee"), ".git/MERGE_HEAD"], stdin=f"{merging}\n".encode())

    async def track(self, ignored_files: Sequence[bytes]) -> None:
        """Adds files by force again after the index was replaced, or they would no longer be published."""
        if ignored_files:
            names = b"".join(name + b"\0" for name in ignored_files)
            await self.git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=names)

    async def borrow_from(self, history: Path) -> None:
        """Written in the sandbox, because a command may have put a link in the file's place."""
        with suppress(Failed):  # A command may have removed the repository.
            await self._run([installed("tee"), ".git/objects/info/alternates"], stdin=os.fsencode(f"{history}\n"))

    async def git(self, *arguments: str, read: Path | None = None, stdin: bytes = b"") -> str:
        return (await self.raw(*arguments, read=read, stdin=stdin)).decode(errors="replace").strip()

    async def raw(self, *arguments: str, read: Path | None = None, stdin: bytes = b"") -> bytes:
        """Git obeys the workspace's configuration here, so it must not see the private folder."""
        return await self._run_on_repository([installed("git"), *_NO_PROGRAMS, *arguments], read, stdin)

    async def script(self, script: str, *, stdin: bytes = b"") -> bytes:
        """Runs bash in one sandbox, where `git` is as in `raw`."""
        script = f'git() {{ "$0" {" ".join(_NO_PROGRAMS)} "$@"; }}; set -o pipefail\n{script}'
        return await self._run_on_repository([bash(), "--norc", "-pec", script, installed("git")], None, stdin)

    async def _run_on_repository(self, argv: list[str], read: Path | None, stdin: bytes) -> bytes:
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
