"""Turns a folder into a git tree, and back.

A reading costs one `git status`. Submodules are left alone, so no nested repository's configuration is obeyed.
"""

import asyncio
import json
import os
import stat
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path

from threadhand_tools.atomic import write_atomically
from threadhand_tools.sandbox.sandbox import ProcessSpec, Sandbox
from threadhand_tools.shell.child import bash
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.git.checkout import Checkout
from threadhand_tools.workspace.git.programs import TooMuchOutput, installed, output_of
from threadhand_tools.workspace.git.repository import EMPTY_TREE, Repository
from threadhand_tools.workspace.git.status import Status, is_among, is_ignore_file, parse_status

_EMPTY_BLOB = b"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_BATCH = 10_000
_MAX_NAMED = 100

# In these scripts $0 is git.
_STATUS = """exec "$0" status --porcelain -z --no-renames -uall --ignored=matching --ignore-submodules=all -- "$@" """
# Git streams a blob over the threshold into a pack. For many files, one pack is quicker than loose objects.
# Version 4 of the index is smaller, and is written twice for each reading that finds a change.
_ADD = """
"$0" -c core.bigFileThreshold="$1" -c pack.compression=1 \\
    update-index --index-version 4 --add --remove --replace -z --stdin"""
_ADD_NAMED = """
if "$0" check-ignore --no-index -- "${@/#/./}" >&2; then exit 1; fi
"$0" update-index --index-version 4 --add -- "$@"
"""
# Git only warns of a file that it cannot delete, as in a read-only folder.
_WRITE = """
if said=$(LC_ALL=C "$0" read-tree -m -u "$1" "$2" 2>&1) && [[ $said != *"unable to unlink"* ]]; then exit; fi
echo "$said" >&2; exit 1
"""
# With the index's tree as HEAD, the next status finds nothing staged, and so has nothing to compare or print.
_COMMIT = """
tree=$("$0" write-tree)
echo "$tree"
"$0" -c user.name=Threadhand -c user.email=threadhand@localhost commit-tree -m Snapshot "$tree"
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
    """The ignored paths that `tree` lacks. A folder's name ends in a slash."""
    skipped: list[bytes]
    """The files that are too large, or unreadable."""
    left_out: tuple[str, ...] = ()
    """Sentences on the other changes that `tree` lacks, such as files under a submodule."""


@dataclass
class _LastReading:
    head: str = ""
    tree: str = ""
    rules: list[str] = field(default_factory=list)
    """The commits and the ignored `.gitignore` files from which `committed` was worked out."""
    own_index: str = ""
    """The version of the folder's own index from which `forced` was worked out."""
    committed: list[str] = field(default_factory=list)
    """The ignored files that count because the project has them."""
    forced: list[str] = field(default_factory=list)
    """The ignored files that count because the folder's own repository tracks them, as after `git add -f`."""


class Worktree:
    def __init__(
        self, repository: Repository, root: Path, budget: Budget, *, hidden: Iterable[Path], sandbox: Sandbox | None
    ) -> None:
        """`sandbox` is None only for a folder of the operator's, which no command can write to."""
        self._repository = repository
        self._root = root
        self._budget = budget
        self._sandbox = sandbox
        self._last_reading = repository.path / "reading.json"
        real = root.resolve()
        inside = [path.resolve().relative_to(real) for path in hidden if path.resolve().is_relative_to(real)]
        self._hidden = [os.fsencode(path) for path in inside]

    async def read(self, commits: Sequence[str]) -> Reading:
        """Files in `commits` count even where they are ignored. The caller holds the repository's lock."""
        self._repository.index.with_suffix(".lock").unlink(missing_ok=True)
        try:
            async with asyncio.timeout(self._budget.seconds):
                return await self._read(commits)
        except TimeoutError:
            raise self._too_large(f"reading it takes over {self._budget.seconds:g} s") from None
        except TooMuchOutput:
            raise self._too_large(f"it has over {self._budget.files:,} new files") from None

    def last_tree(self) -> str:
        """Empty before the first reading."""
        head = self._repository.stage_head
        return self._load(head.read_text()).tree if head.exists() else ""

    async def read_paths(self, paths: Collection[str]) -> str:
        """The last reading's tree with these files as they are now, and no look at any other.

        Empty if only `read` can tell. Raises `Failed` for a path that is ignored, or in a submodule or a file's way.
        """
        last, names = self._load(self._head()), list(map(os.fsencode, paths))
        # Outside Linux, a path may be spelt in another letter case than the index has it.
        if not last.tree or sys.platform != "linux" or len(names) > _MAX_NAMED or any(map(is_ignore_file, names)):
            return ""
        present, _, _ = await asyncio.to_thread(self._classify, [], names)
        if len(present) < len(names) or any(map(os.path.isabs, names)):
            return ""
        last.tree, last.head = (await self._run(_ADD_NAMED + _COMMIT, *paths)).decode().split()
        write_atomically(self._repository.stage_head, last.head, durable=False)
        write_atomically(self._last_reading, json.dumps(asdict(last)), durable=False)
        return last.tree

    async def write(self, last_read: str, tree: str) -> None:
        """Changes the files in which the two trees differ. Git refuses if one has changed since it was read."""
        await self._run(_WRITE, last_read, tree)

    async def fill(self) -> bool:
        """Writes out the last state that was read or written. False if that has no file."""
        self._repository.index.with_suffix(".lock").unlink(missing_ok=True)
        self._head()
        tree = await self._run('tree=$("$0" write-tree); "$0" read-tree --reset -u "$tree"; echo "$tree"')
        return tree.decode().strip() != EMPTY_TREE

    async def ignored_files(self, *options: str) -> list[bytes]:
        """The files of the last state that an ignore rule covers."""
        return _names(await self._run('"$0" ls-files -z --cached --ignored --exclude-standard "$@"', *options))

    async def _read(self, commits: Sequence[str]) -> Reading:
        last, status = self._load(self._head()), await self._status()
        stored = replace(last)
        unwanted = await self._sort_out_ignored(commits, status, last)
        committed, forced = await asyncio.to_thread(self._tracked_among, status.ignored, last)
        changed = [name for name in (*status.changed, *committed) if name not in unwanted]
        present, gone, skipped = await asyncio.to_thread(self._classify, changed, [*status.new, *forced])
        await self._update_index([*unwanted, *gone], present, last, must_commit=bool(status.staged))
        if last != stored:
            write_atomically(self._last_reading, json.dumps(asdict(last)), durable=False)
        if unwanted or not {*committed, *forced}.isdisjoint(present):
            status = await self._status()
        return Reading(last.tree, status.ignored, skipped)

    def _head(self) -> str:
        path = self._repository.stage_head
        if not (path.exists() and (head := path.read_text())):
            write_atomically(path, head := "ref: refs/heads/none", durable=False)
        return head

    def _load(self, head: str) -> _LastReading:
        try:
            last = _LastReading(**json.loads(self._last_reading.read_bytes()))
        except (FileNotFoundError, ValueError):
            return _LastReading()
        return last if last.head == head else _LastReading()

    async def _status(self) -> Status:
        opened: set[bytes] = set()
        excludes = [f":(exclude,literal){os.fsdecode(path)}" for path in self._hidden]
        while True:
            status = await asyncio.to_thread(parse_status, await self._run(_STATUS, *excludes))
            if len(status.new) > self._budget.files:
                raise self._too_large(f"it has over {self._budget.files:,} new files")
            replaced = await asyncio.to_thread(self._now_repositories, status.changed) if status.changed else []
            nested = {name for name in (*status.new, *replaced) if name.endswith(b"/")} - opened
            if not nested:
                return status
            # Git lists a nested repository's files only if the index has a path inside it. So add a placeholder,
            # which the next status reports as deleted.
            opened |= nested
            entries = (b"100644 %s\t%s.threadhand" % (_EMPTY_BLOB, folder) for folder in nested)
            await self._run('"$0" update-index -z --index-info', stdin=_joined(entries))

    async def _sort_out_ignored(self, commits: Sequence[str], status: Status, last: _LastReading) -> set[bytes]:
        """Notes in `last` which ignored files count, and gives those that no longer do."""
        rules = [*commits, *map(os.fsdecode, filter(is_ignore_file, status.ignored))]
        has_new_rules = any(map(is_ignore_file, (*status.changed, *status.new, *status.staged)))
        doubtful = set(last.forced)
        if not last.tree or rules != last.rules or has_new_rules:
            doubtful = set(map(os.fsdecode, await self.ignored_files(*(f"--with-tree={c}" for c in commits[-1:]))))
            in_commits: set[str] = set()
            for commit in set(commits) if doubtful else ():
                listing = await self._repository.raw("ls-tree", "-r", "-z", "--name-only", commit)
                in_commits.update(os.fsdecode(listing).split("\0"))
            last.rules, last.committed, last.own_index, last.forced = rules, sorted(doubtful & in_commits), "", []
        doubtful -= set(last.committed)
        if self._sandbox and (doubtful or status.ignored):
            checkout = Checkout(self._root, self._sandbox)
            if (version := checkout.version_of("index")) != last.own_index:
                forced = set(map(os.fsdecode, await checkout.ignored_files()))
                last.own_index, last.forced = version, sorted(forced - set(last.committed))
        return set(map(os.fsencode, doubtful - set(last.forced)))

    def _tracked_among(self, ignored: list[bytes], last: _LastReading) -> tuple[list[bytes], list[bytes]]:
        """Of the ignored files that count, those which the index lacks: the committed ones, and the forced ones."""
        listed, hidden = set(ignored), {*self._hidden, *(path + b"/" for path in self._hidden)}

        def among(names: list[str]) -> list[bytes]:
            return [name for name in map(os.fsencode, names) if is_among(name, listed) and not is_among(name, hidden)]

        return among(last.committed), among(last.forced)

    async def _update_index(
        self, gone: list[bytes], present: list[bytes], last: _LastReading, *, must_commit: bool
    ) -> None:
        if last.tree and not (gone or present or must_commit):
            return
        if gone:
            await self._run('"$0" update-index --force-remove -z --stdin', stdin=_joined(gone))
        threshold = "1" if len(present) > 100 else "512m"
        while len(present) > _BATCH:
            await self._run(_ADD, threshold, stdin=_joined(present[:_BATCH]))
            present = present[_BATCH:]
        script = _ADD + _COMMIT if present else _COMMIT
        last.tree, last.head = (await self._run(script, threshold, stdin=_joined(present))).decode().split()
        write_atomically(self._repository.stage_head, last.head, durable=False)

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

    async def _run(self, script: str, *arguments: str, stdin: bytes = b"") -> bytes:
        repository, stage = self._repository, self._repository.index.parent
        argv = [bash(), "--norc", "-pec", script, installed("git"), *arguments]
        # The stage is a linked worktree of the repository, so that it has a HEAD of its own.
        env = repository.environment(self._root) | {"GIT_DIR": str(stage), "GIT_COMMON_DIR": str(repository.path)}
        command = ProcessSpec(argv, env, self._root)
        if self._sandbox:
            command = await asyncio.to_thread(
                self._sandbox.command,
                argv,
                cwd=self._root,
                env=env,
                read=[repository.path],
                write=[repository.path / "objects", stage],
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
