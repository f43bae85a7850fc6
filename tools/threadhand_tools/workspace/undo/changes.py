"""What each request did to a copy's files, kept so that it can be taken back."""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator, Awaitable, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

from threadhand_tools.atomic import write_atomically
from threadhand_tools.tool import Json
from threadhand_tools.workspace.git.programs import Failed
from threadhand_tools.workspace.git.worktree import Reading
from threadhand_tools.workspace.record import Record
from threadhand_tools.workspace.undo.history import history_of
from threadhand_tools.workspace.undo.index import OPERATION
from threadhand_tools.workspace.undo.refs import HEAD, STASH, Moves, followed_by, is_stash, moves_between
from threadhand_tools.workspace.working_copy import WorkingCopy

T = TypeVar("T")


@dataclass
class Change:
    """A request's change of one copy. An undo is stored as one too, which is how `redo` reverses it.

    Paths are decoded as file names are, so that JSON can hold them.
    """

    before: str
    after: str
    """Both are trees. They differ only in paths that the request's calls changed."""
    git_before: str = ""
    git_after: str = ""
    """Both are as `Checkout.state` gives them."""
    unsaved: list[str] = field(default_factory=list)
    """The paths that `before` lacks because they were ignored or too large."""
    began: int = 0
    """The time of `before` in nanoseconds, to tell which of those paths have changed since."""
    by_others: list[str] = field(default_factory=list)
    """The paths that changed between two of the request's calls."""
    shared: list[str] = field(default_factory=list)
    """Those of `by_others` that the request had changed first, so that its part cannot be taken back alone."""
    upstream: Json = field(default_factory=dict)
    """`Record.upstream` before the change, which the checkout of a pull request replaces."""
    is_open: bool = False
    """A call may have changed files since `after` was read."""
    is_undo: bool = False
    left: list[str] = field(default_factory=list)
    """Of an undo: the paths that it left as they were, because they had changed since."""
    history: dict[str, str] = field(default_factory=dict)
    """As `history_of` gave it before the change. Older versions listed branches and stashes here too."""
    refs: Moves = field(default_factory=dict)
    """The branches, tags and stashes that the request's calls changed, up to `refs_seen`."""
    refs_seen: str = ""
    """The name of their listing when the change last began or ended."""
    sparse: str = ""
    """`Sparse.left_off` when the change last began."""
    staged: list[str] = field(default_factory=list)
    """Only older versions wrote this: what the person had staged before the change."""
    index: Moves = field(default_factory=dict)
    """In the terminal: what the request's calls changed in `Index.read`, up to `index_seen`."""
    index_seen: dict[str, str] | None = None
    """That listing when the change last began, until it ends."""
    operation: str | None = None
    """The merge or the like that was under way before `index`. None in a copy, and from older versions."""
    was_interrupted: bool = False
    """A call outlived its process, so `index` may hold what the person did afterwards."""


class Changes:
    """The stored changes of one copy, by name. The async methods are called inside `WorkingCopy.open`."""

    def __init__(self, copy: WorkingCopy) -> None:
        self._copy = copy
        self._folder = copy.repository.path / "changes"
        self._begun: set[int] = set()
        """`Change.began` of those that this process has opened. Any other open change has outlived its process."""

    def has(self, name: str) -> bool:
        return (self._folder / name).exists() or self._old_snapshot(name).exists()

    def load(self, name: str) -> Change | None:
        if (path := self._folder / name).exists():
            return Change(**json.loads(path.read_bytes()))
        if not (old := self._old_snapshot(name)).exists():
            return None
        unsaved = list(filter(None, os.fsdecode(old.read_bytes()).split("\0")))
        record = self._copy.record()
        git_before = record.positions.get(name, "") if record else ""
        return Change(name, name, git_before, unsaved=unsaved, began=old.stat().st_mtime_ns, is_open=True)

    def save(self, name: str, change: Change) -> None:
        self._folder.mkdir(exist_ok=True)
        write_atomically(self._folder / name, json.dumps(asdict(change)), durable=True)

    async def begin(self, record: Record, name: str) -> None:
        """What changes from now on is the request's doing."""
        if (change := self.load(name)) and change.is_open:
            return
        async with _meanwhile(self._copy.refs.keep()) as refs:
            if change:
                reading, _ = await self.look(record)
                await self._note_others(change, reading.tree)
            else:
                change = await self._new_change(record)
            change.refs_seen, change.is_open = await refs, True
        change.index_seen = await self._copy.index.keep() if self._copy.in_place else None
        if change.index_seen is not None and not change.index:
            change.operation = change.index_seen.get(OPERATION, "")
        self._begun.add(change.began)
        change.sparse = await self._copy.sparse.left_off()
        await asyncio.to_thread(self.save, name, change)

    async def _new_change(self, record: Record) -> Change:
        """Usually no file has changed since the last reading, so the history is read meanwhile."""
        expected = self._copy.snapshots.last_tree()
        async with _meanwhile(history_of(self._copy, expected) if expected else asyncio.Future()) as early:
            reading, git = await self.look(record)
            unsaved = [os.fsdecode(path) for path in (*reading.ignored, *reading.skipped)]
            change = Change(reading.tree, reading.tree, git, git, unsaved, time.time_ns(), upstream=record.upstream)
            change.history = await (early if reading.tree == expected else history_of(self._copy, reading.tree))
            return change

    async def end(self, record: Record, name: str, only: Collection[str] = ()) -> Change | None:
        """What changes from now on is somebody else's doing. None if the request has not begun in this copy.

        `only` names the request's files if they are all known, which saves a walk of the whole copy.
        """
        if not (change := self.load(name)):
            return None
        async with _meanwhile(self._copy.refs.read()) as refs:
            if only and change.is_open and (tree := await self._copy.snapshots.take_paths(only)):
                git = change.git_after
            else:
                reading, git = await self.look(record)
                tree = reading.tree
            refs_now = await refs
        if change.is_open:
            change.refs, change.refs_seen = await self.moves(change, refs_now), refs_now
            change.was_interrupted = self.was_interrupted(change)
            change.index, change.index_seen = await self.index_moves(change), None
            change.before = await self._copy.sparse.in_todays_cone(change.before, change.sparse, tree)
            change.after, change.git_after, change.is_open = tree, git, False
        else:
            await self._note_others(change, tree)
        await asyncio.to_thread(self.save, name, change)
        return change

    async def paths(self, change: Change) -> list[str]:
        """The files that the request changed, and the ignored files and refs that it deleted. Else, all its refs."""
        changed = await self._copy.repository.differing(change.before, change.after)
        root = self._copy.folders.root
        deleted = await asyncio.to_thread(lambda: [path for path in change.unsaved if not os.path.lexists(root / path)])
        if files := [*changed, *(readable(path) for path in deleted if not is_cache(path))]:
            return [*files, *self._ref_paths(change, [key for key, (_, new) in change.refs.items() if not new])]
        return self._ref_paths(change, change.refs) or ([".git/index"] if change.index else [])

    async def moves(self, change: Change, refs_now: str) -> Moves:
        """What the change has done to refs. A tag that `sync` brought is the project's, like `origin/*`."""
        copy = self._copy
        since = copy.refs.moves(change.refs_seen, refs_now) if change.is_open else {}
        if not copy.in_place and any(key.startswith("refs/tags/") for key in since):
            tags = await copy.repository.raw("for-each-ref", "--format=%(refname) %(objectname)", "refs/tags")
            fetched = set(os.fsdecode(tags).split("\n"))
            since = {key: move for key, move in since.items() if f"{key} {move[1]}" not in fetched}
        if copy.in_place and since:
            since = await self._without_the_persons(since, was_watched=change.began in self._begun)
        return followed_by(change.refs, since)

    async def index_moves(self, change: Change) -> Moves:
        if change.index_seen is None or (now := await self._copy.index.read()) is None:
            return change.index
        return followed_by(change.index, moves_between(change.index_seen, now))

    def was_interrupted(self, change: Change) -> bool:
        return change.was_interrupted or (change.is_open and change.began not in self._begun)

    async def _without_the_persons(self, moves: Moves, *, was_watched: bool) -> Moves:
        """Worktrees share their refs. And after a kill, days of the person's work may lie between the two listings,
        so then only deletions count, which do no harm if they are taken back."""
        elsewhere: set[str] = set()
        with suppress(Failed):
            elsewhere = await self._copy.refs.in_use(only_elsewhere=True)
        return {key: move for key, move in moves.items() if key not in elsewhere and (was_watched or not move[1])}

    def _ref_paths(self, change: Change, keys: Collection[str]) -> list[str]:
        """A copy's own branch goes with its files, so there a request that only commits or publishes has none."""
        if change.git_before and not change.refs_seen:
            return [".git"]  # The repository is gone or damaged.
        own = () if self._copy.in_place else (HEAD, *change.git_after.split()[1:2])
        return sorted({readable(f".git/{STASH if is_stash(key) else key}") for key in keys if key not in own})

    async def look(self, record: Record) -> tuple[Reading, str]:
        git = asyncio.ensure_future(self._copy.checkout.state())
        try:
            return await self._copy.read(record), await git
        finally:
            git.cancel()

    async def _note_others(self, change: Change, now: str) -> None:
        """Moves both of the change's trees along with what others did, so that their difference stays the request's."""
        if now == change.after:
            return
        repository = self._copy.repository
        own = {each.new.path for each in await repository.changes(change.before, change.after)}
        theirs = [each.new for each in await repository.changes(change.after, now)]
        change.before = await repository.with_entries(change.before, [each for each in theirs if each.path not in own])
        change.after, change.by_others = now, sorted({*change.by_others, *(each.path for each in theirs)})
        change.shared = sorted({*change.shared, *(each.path for each in theirs if each.path in own)})

    def _old_snapshot(self, name: str) -> Path:
        """Older versions named a request's change after its first tree, and stored only what that tree lacked."""
        return self._copy.repository.path / "snapshots" / name


@asynccontextmanager
async def _meanwhile(work: Awaitable[T]) -> AsyncIterator[asyncio.Future[T]]:
    task = asyncio.ensure_future(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


def readable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")


def is_cache(path: str) -> bool:
    """Programs make these again by themselves, and nearly every test run touches one."""
    return os.path.basename(path.rstrip("/")) in ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")
