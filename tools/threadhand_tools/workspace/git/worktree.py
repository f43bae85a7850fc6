"""Turns a folder into a git tree, and back.

Only plumbing is used: `git add` and `git status` obey the configuration of a nested repository.
"""

import asyncio
import os
import re
import stat
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from threadhand_tools.sandbox.sandbox import ProcessSpec, Sandbox
from threadhand_tools.shell.child import bash
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.git.programs import TooMuchOutput, installed, output_of
from threadhand_tools.workspace.git.repository import EMPTY_TREE, Repository

_EMPTY_BLOB = b"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_BATCH = 10_000

# In these scripts $0 is git. _LIST prints the changed, the new and the ignored files, with an empty name between lists.
_LIST = r"""
"$0" diff-files -z --name-only --ignore-submodules=all; printf '\0'
"$0" ls-files -z --others --exclude-standard "${@:2}"; printf '\0'
"$0" ls-files -z --cached --ignored --exclude-standard --with-tree="$1"
"""
_WRITE = r"""
"$0" update-index -q --ignore-submodules --ignore-missing --refresh >/dev/null
"$0" write-tree
"$0" ls-files -z --others --ignored --directory --exclude-standard "$@"
"""


@dataclass(frozen=True)
class Budget:
    """What one reading of the folder may take in."""

    files: int
    total_bytes: int
    new_file_bytes: int
    seconds: float


class TooLarge(ToolError):
    pass


@dataclass(frozen=True)
class Reading:
    tree: str
    ignored: list[bytes]
    """A folder's name ends in a slash."""
    skipped: list[bytes]
    """Too large, or unreadable."""
    left_out: tuple[str, ...] = ()
    """Sentences on the other changes that `tree` lacks, such as files under a submodule."""


class Worktree:
    def __init__(
        self, repository: Repository, root: Path, budget: Budget, *, hidden: Iterable[Path], sandbox: Sandbox | None
    ) -> None:
        """`sandbox` is None only for a folder of the operator's, which no command can write to."""
        self._repository = repository
        self._root = root
        self._budget = budget
        self._sandbox = sandbox
        real = root.resolve()
        inside = [path.resolve().relative_to(real) for path in hidden if path.resolve().is_relative_to(real)]
        self._excludes = ["--exclude=/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", str(path)) for path in inside]

    async def read(self, commits: Sequence[str] = ()) -> Reading:
        """Files in `commits` count even where they are ignored. The caller holds the repository's lock."""
        self._repository.index.with_suffix(".lock").unlink(missing_ok=True)
        try:
            async with asyncio.timeout(self._budget.seconds):
                return await self._read(commits)
        except TimeoutError:
            raise self._too_large(f"reading it takes over {self._budget.seconds:g} s") from None
        except TooMuchOutput:
            raise self._too_large(f"it has over {self._budget.files:,} new files") from None

    async def write(self, tree: str, *, spare: Collection[bytes]) -> None:
        """Files that the last `read` found and `tree` lacks are deleted, except those in `spare`."""
        await self._forget(spare)
        await self._run('"$0" read-tree --reset -u "$1"', tree)

    async def _read(self, commits: Sequence[str]) -> Reading:
        changed, new, ignored = await self._list(commits[-1] if commits else EMPTY_TREE)
        if ignored:
            committed = set()
            for commit in set(commits):
                committed.update(_names(await self._repository.raw("ls-tree", "-r", "-z", "--name-only", commit)))
            unwanted = set(ignored) - committed
            await self._forget(unwanted)
            changed = sorted({*changed, *ignored} - unwanted)
        present, gone, skipped = await asyncio.to_thread(self._classify, changed, new)
        await self._forget(gone)
        for start in range(0, len(present), _BATCH):
            # Git streams a blob over the threshold into a pack. For many files, one pack is quicker than loose objects.
            threshold = "1" if len(present) > 100 else "512m"
            script = '"$0" -c core.bigFileThreshold="$1" -c pack.compression=1 update-index --add --remove --replace'
            await self._run(f"{script} -z --stdin", threshold, stdin=_joined(present[start : start + _BATCH]))
        tree, _, left_out = (await self._run(_WRITE, *self._excludes)).partition(b"\n")
        return Reading(tree.decode(), _names(left_out), skipped)

    async def _list(self, commit: str) -> list[list[bytes]]:
        opened: set[bytes] = set()
        while True:
            lists: list[list[bytes]] = [[]]
            for name in _names(await self._run(_LIST, commit, *self._excludes)):
                if name:
                    lists[-1].append(name)
                else:
                    lists.append([])
            if len(lists[1]) > self._budget.files:
                raise self._too_large(f"it has over {self._budget.files:,} new files")
            replaced = await asyncio.to_thread(self._now_repositories, lists[0])
            nested = {name for name in (*lists[1], *replaced) if name.endswith(b"/")} - opened
            if not nested:
                return lists
            # Git lists a nested repository's files only if the index has a path inside it. So add a placeholder,
            # which the next listing reports as deleted.
            opened |= nested
            entries = (b"100644 %s\t%s.threadhand" % (_EMPTY_BLOB, folder) for folder in nested)
            await self._run('"$0" update-index -z --index-info', stdin=_joined(entries))

    def _now_repositories(self, changed: list[bytes]) -> list[bytes]:
        """Nested repositories that have replaced a tracked file. Git lists those as changed, not as new."""
        paths = {name: os.path.join(os.fsencode(self._root), name) for name in changed}
        return [
            name + b"/" for name, path in paths.items() if os.path.lexists(path + b"/.git") and not os.path.islink(path)
        ]

    def _classify(self, changed: list[bytes], new: list[bytes]) -> tuple[list[bytes], list[bytes], list[bytes]]:
        root, known = os.fsencode(self._root.resolve()), set(changed)
        is_real = cache(lambda folder: os.path.realpath(folder) == folder)
        present, gone, skipped, total = [], [], [], 0
        for name in (*changed, *new):
            path = os.path.join(root, name)
            try:
                status = os.lstat(path) if is_real(os.path.dirname(path)) else None
            except (FileNotFoundError, NotADirectoryError):
                status = None
            except OSError:
                skipped.append(name)
                continue
            if status is None or not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                gone.append(name)
            elif (status.st_size > self._budget.new_file_bytes and name not in known) or (
                stat.S_ISREG(status.st_mode) and not _readable(path, status)
            ):
                skipped.append(name)
            else:
                present.append(name)
                total += status.st_size
        if total > self._budget.total_bytes:
            raise self._too_large(f"it has over {self._budget.total_bytes // 1_000_000:,} MB of new files")
        return present, gone, skipped

    def _too_large(self, cause: str) -> TooLarge:
        return TooLarge(f"{self._root} is too large: {cause}. Use a smaller folder, or add to its .gitignore.")

    async def _forget(self, names: Collection[bytes]) -> None:
        if names:
            await self._run('"$0" update-index --force-remove -z --stdin', stdin=_joined(names))

    async def _run(self, script: str, *arguments: str, stdin: bytes = b"") -> bytes:
        repository = self._repository
        argv = [bash(), "--norc", "-pec", script, installed("git"), *arguments]
        env = repository.environment(self._root)
        command = ProcessSpec(argv, env, self._root)
        if self._sandbox:
            command = await asyncio.to_thread(
                self._sandbox.command,
                argv,
                cwd=self._root,
                env=env,
                read=[repository.path],
                write=[repository.path / "objects", repository.index.parent],
                own_session=True,
            )
        return await output_of(command, stdin=stdin)


def _readable(path: bytes, status: os.stat_result) -> bool:
    if os.getuid():
        return os.access(path, os.R_OK)
    # In the sandbox, root is held to a file's mode like anybody else.
    bit = stat.S_IRUSR if status.st_uid == 0 else stat.S_IRGRP if status.st_gid == os.getgid() else stat.S_IROTH
    return bool(status.st_mode & bit)


def _names(listing: bytes) -> list[bytes]:
    return listing.split(b"\0")[:-1]


def _joined(names: Iterable[bytes]) -> bytes:
    return b"".join(name + b"\0" for name in names)
