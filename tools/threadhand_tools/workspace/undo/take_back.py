"""Takes back what requests did to a copy, and nothing else. A file or a ref that has changed since stays as it is."""

import asyncio
import os
import stat
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from threadhand_tools.files.safe_paths import SafePath, open_file
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.git.attributes import submodules
from threadhand_tools.workspace.git.programs import Failed
from threadhand_tools.workspace.git.repository import FILE_MODES, Repository, TreeEntry
from threadhand_tools.workspace.git.status import is_among
from threadhand_tools.workspace.git.worktree import Reading
from threadhand_tools.workspace.record import Record
from threadhand_tools.workspace.undo import restore_index
from threadhand_tools.workspace.undo.changes import Change, Changes, is_cache, readable
from threadhand_tools.workspace.undo.history import history_of
from threadhand_tools.workspace.undo.index import OPERATION, objects_of, position_of
from threadhand_tools.workspace.undo.refs import HEAD, Moves, describe, followed_by, is_stash, object_of
from threadhand_tools.workspace.undo.restore_refs import restore_refs
from threadhand_tools.workspace.undo.stashes import holds_more
from threadhand_tools.workspace.working_copy import WorkingCopy

MAX_SEARCH_SECONDS = 10
"""For changes inside ignored folders. A folder that is not searched by then is named as changed."""
_ABSENT = "000000"
_DAMAGED = "The git repository is damaged or gone, and no snapshot holds it, so its branch did not go back."
_GONE_ON = (
    "Nothing was taken back, because somebody may have gone on with what is under way in git, and its commit would "
    "lack the changes. Finish or abort it with git."
)


@dataclass
class Undone:
    files: list[str] = field(default_factory=list)
    """The files that were restored."""
    left: list[str] = field(default_factory=list)
    """The request's files that somebody or something else has changed too, which stay as they are."""
    by_others: list[str] = field(default_factory=list)
    """Other files that changed between the request's calls, perhaps through one of its background processes."""
    unsaved: list[str] = field(default_factory=list)
    """The paths that differ from before, but that no snapshot holds."""
    notes: list[str] = field(default_factory=list)
    """Sentences on what else the undo did not reach."""
    lacks_more: bool = False
    """One of `notes` tells of a change that stays."""
    lost: list[str] = field(default_factory=list)
    """The nested repositories that are gone or have moved on, and the refs whose commits are gone."""
    refs: list[str] = field(default_factory=list)
    """The branches, tags, stashes and other parts of git's state that are as they were."""
    refs_left: list[str] = field(default_factory=list)
    """Those that have changed since or are in use, which stay as they are."""

    @property
    def is_whole(self) -> bool:
        return not (self.left or self.unsaved or self.lacks_more or self.lost or self.refs_left)


async def take_back(copy: WorkingCopy, stored: Changes, record: Record, changes: Sequence[Change], name: str) -> Undone:
    """`changes` come oldest first. The undo is stored as `name` before any file is written, so it can be repeated."""
    repository, root = copy.repository, copy.folders.root.resolve()
    now, git = await stored.look(record)
    refs_now = await copy.refs.keep()
    index_now = (await copy.index.keep() or {}) if copy.in_place else {}
    moves: Moves = {}
    staged: Moves = {}
    for change in changes:
        moves = followed_by(moves, await stored.moves(change, refs_now))
        staged = followed_by(staged, await stored.index_moves(change) or await restore_index.older_moves(copy, change))
    if undo := stored.load(name):
        # This is a second try after a crash. Reverting the undo's opposite writes whatever is still to do.
        target, late = await _plan(repository, root, now, [Change(undo.after, undo.before)])
        undo.left += late
    else:
        target, left = await _plan(repository, root, now, changes)
        git_after = git if copy.in_place else _git_state_after(changes, git, has_files=target != now.tree)
        undo = Change(now.tree, target, git, git_after, upstream=record.upstream, is_undo=True, left=left)
        undo.refs_seen, undo.index = refs_now, restore_index.plan(staged, index_now, left)
        if OPERATION in staged and any(map(stored.was_interrupted, changes)):
            undo.index = {}  # After a kill, the merge or the like may well be the person's.
        undo.operation = index_now.get(OPERATION, "")
        first = next((each for each in changes if each.index), changes[-1])
        if OPERATION not in staged and first.operation not in (None, undo.operation):
            undo.index = {}  # The person has since begun or ended a merge or the like, and the index is theirs.
        if changes[0].git_before and not git:
            undo.index = {}  # HEAD cannot go back from a branch with no commit, where to unstage would empty the index.
        if restore_index.has_gone_on(staged, index_now, undo.index):
            undo.after = target = now.tree
        await asyncio.to_thread(stored.save, name, undo)
    if restore_index.has_gone_on(staged, index_now, undo.index):
        stayed = restore_index.outcome(staged, {}, index_now)[1]
        return Undone(left=sorted(map(readable, undo.left)), notes=[_GONE_ON], lacks_more=True, refs_left=stayed)

    modes = await asyncio.to_thread(_unusual_modes, root, await repository.differing(now.tree, target))
    await copy.snapshots.write(now.tree, target)
    await asyncio.to_thread(_set_modes, root, modes)
    unsaved = await _unsaved(copy, root, now, changes[0])
    needed = {key: object_of(key, old) for key, (old, _) in moves.items()}
    pruned = await copy.refs.bring_back(set(needed.values()) - {""}) if refs_now else set()
    gone = {key for key, object_id in needed.items() if object_id in pruned}
    stashes = {key for key, (old, _) in moves.items() if is_stash(key) and not old}
    notes = await _move_git(copy, changes, undo, git, {key: moves[key] for key in moves if key not in gone | stashes})
    index_now = (await copy.index.read() or {}) if staged else {}
    undo.index = {key: [was, index_now.get(key, "")] for key, (was, _) in undo.index.items()}
    undo.index = {key: move for key, move in undo.index.items() if move[0] != move[1]}
    # A new stash may be all that holds the files which were not restored.
    if not (undo.left or unsaved):
        if copy.in_place and not changes[0].is_undo:
            stashes -= await _holding_more(copy, stashes, target)
        await restore_refs(copy, {key: moves[key] for key in stashes}, may_move_head=False)
    refs, refs_left = await _note_refs(copy, undo, moves)
    await asyncio.to_thread(stored.save, name, undo)
    if undo.git_after and record.return_to(changes[0].upstream):
        record.save(repository)
    await copy.note_merges(record)
    if record.pushed and undo.before != undo.after and not await _is_published(repository, record, undo.after):
        notes.append(
            f"The published branch {record.branch or copy.branch} has not changed, and still has all that was "
            "published. To change it too, publish again."
        )
    untouched = set(map(readable, undo.left))
    files = [path for path in await repository.differing(undo.before, undo.after) if path not in untouched]
    by_others = {readable(path) for change in changes for path in change.by_others} - {*files, *untouched}
    history = await history_of(copy, changes[0].before) if changes[0].history else {}
    present = {*history, *copy.refs.listing(undo.refs_seen)}
    lost = [text for key, text in changes[0].history.items() if key not in present]
    undone = Undone(files, sorted(untouched), sorted(by_others), unsaved, notes, _DAMAGED in notes)
    undone.lost = sorted([*lost, *(_as_it_was(key, moves) for key in refs_left & gone)])
    went, stayed = restore_index.outcome(staged, undo.index, index_now)
    undone.refs = [*sorted(_as_it_went(key, *undo.refs[key]) for key in refs), *went]
    undone.refs_left = sorted(_as_it_was(key, moves) for key in refs_left - gone) + stayed
    return undone


async def _plan(repository: Repository, root: Path, now: Reading, changes: Sequence[Change]) -> tuple[str, list[str]]:
    """The tree to write, and the paths that must stay as they are."""
    wanted: dict[str, TreeEntry] = {}
    left: set[str] = set()
    for change in reversed(changes):
        after = now.tree if change.is_open else change.after
        since = {each.new.path: each.new for each in await repository.changes(after, now.tree)}
        unsaved = set(map(os.fsencode, change.unsaved))
        left.update(change.shared)
        for each in await repository.changes(change.before, after):
            path = each.old.path
            current = wanted.get(path) or since.get(path, each.new)
            # A file that was ignored before, such as .env, only looks new. It must not be deleted.
            if current == each.old or (each.old.mode == _ABSENT and is_among(os.fsencode(path), unsaved)):
                continue
            if path in left or current != each.new or os.fsencode(path) in now.skipped:
                left.add(path)
            else:
                wanted[path] = each.old
    # An entry that is in the way of another drops out of this tree, so only paths that were wanted count.
    planned = await repository.changes(now.tree, await repository.with_entries(now.tree, _deletions_first(wanted)))
    deleted = {each.old.path for each in planned if each.new.mode == _ABSENT and each.old.path in wanted}
    added = [each.new.path for each in planned if each.old.mode == _ABSENT]
    blocked = await asyncio.to_thread(lambda: [path for path in added if _is_in_the_way(root, path, deleted)])
    for path in blocked:
        left.add(path)
        del wanted[path]
    return await repository.with_entries(now.tree, _deletions_first(wanted)), sorted(left)


def _deletions_first(entries: dict[str, TreeEntry]) -> list[TreeEntry]:
    return sorted(entries.values(), key=lambda entry: entry.mode != _ABSENT)


def _is_in_the_way(root: Path, path: str, deleted: Collection[str]) -> bool:
    """Whether writing a file there would destroy something, such as an ignored file that no snapshot has."""
    for step in map(str, (*reversed(Path(path).parents[:-1]), path)):
        if not os.path.lexists(root / step):
            return False
        if not stat.S_ISDIR((root / step).lstat().st_mode):
            return step not in deleted
    inside = (entry for entry in _walk(root / path) if not entry.is_dir(follow_symlinks=False))
    return any(os.path.relpath(entry.path, root) not in deleted for entry in inside)


async def _holding_more(copy: WorkingCopy, stashes: set[str], tree: str) -> set[str]:
    """Than the files and the index do, such as the work of another worktree."""
    if not stashes:
        return set()
    blobs = {each.object_id for each in await copy.repository.entries(tree, options=("-r",))}
    blobs |= objects_of((await copy.index.read() or {}).items())
    return {stash for stash in stashes if await holds_more(copy.checkout, stash, blobs)}


def _git_state_after(changes: Sequence[Change], now: str, *, has_files: bool) -> str:
    """Where the copy's branch is to go. Empty: it is not touched."""
    first, last = changes[0], changes[-1]
    if first.is_undo:
        # Commits that were made after the undo stay on the branch.
        return first.git_before if now == first.git_after else ""
    return first.git_before if has_files or first.git_before != last.git_after else ""


async def _move_git(copy: WorkingCopy, changes: Sequence[Change], undo: Change, now: str, moves: Moves) -> list[str]:
    """If a merge stayed in the history after its files were undone, publishing would revert other people's commits."""
    if is_returning := bool(undo.git_after) and not copy.in_place:
        try:
            await copy.checkout.return_to(undo.git_after)
            await copy.checkout.track(await copy.snapshots.ignored_files())
        except Failed:
            return [_DAMAGED]
    # A person's own HEAD goes back only from where the request left it.
    is_as_left = changes[-1].is_open or position_of(now) == position_of(changes[-1].git_after)
    await restore_index.clear(copy, undo.index)
    await restore_refs(copy, moves, may_move_head=copy.in_place and is_as_left)
    await restore_index.refill(copy, undo.index)
    if is_returning:
        return []
    if not (state := await copy.checkout.state()) and changes[0].git_before:
        return [_DAMAGED]
    if copy.in_place:
        undo.git_after = state
    has_moved = any(each.git_after and position_of(each.git_before) != position_of(each.git_after) for each in changes)
    is_same_branch = now.split()[1:2] == changes[-1].git_after.split()[1:2]
    has_stayed = (
        has_moved and is_same_branch and position_of(state) == position_of(now) != position_of(changes[0].git_before)
    )
    return ["Git's history has not changed: the branch stays at its present commit."] if has_stayed else []


async def _note_refs(copy: WorkingCopy, undo: Change, moves: Moves) -> tuple[set[str], set[str]]:
    """Adds to `undo` what really happened, for a redo. Gives the keys that went back, and those that did not."""
    name = await copy.refs.read()
    done = {key: move for key, move in copy.refs.moves(undo.refs_seen, name).items() if key in moves}
    undo.refs, undo.refs_seen = followed_by(undo.refs, done), name
    now = copy.refs.listing(name)
    left = {key for key, (old, _) in moves.items() if now.get(key, "") != old}
    # `_move_git` speaks for a copy's own branch.
    own = set() if copy.in_place else {HEAD, now.get(HEAD, "")}
    return undo.refs.keys() - left - own, left - own


async def _is_published(repository: Repository, record: Record, tree: str) -> bool:
    return bool(record.published) and await repository.resolve(record.published, "tree") == tree


def _as_it_went(key: str, was: str, now: str) -> str:
    return f"{_named(key, was or now)} ({'moved back' if was and now else 'restored' if now else 'deleted'})"


def _named(key: str, value: str) -> str:
    """A stash's value is its message."""
    return f'{describe(key)} "{readable(value)}"' if is_stash(key) else describe(key)


def _as_it_was(key: str, moves: Moves) -> str:
    """With the id, from which a person can bring it back by hand."""
    if not (old := moves[key][0]):
        return f"{_named(key, moves[key][1])}, which is new"
    if is_stash(key):
        return _named(key, old)
    return f"{describe(key)}, which was at {describe(old) if old.startswith('refs/') else old[:12]}"


async def _unsaved(copy: WorkingCopy, root: Path, now: Reading, first: Change) -> list[str]:
    if first.is_undo:
        return []
    before = {*first.unsaved, *(f"{entry.path}/" for entry in await submodules(copy.repository, first.before))}
    paths = sorted(path for path in {*before, *map(os.fsdecode, (*now.ignored, *now.skipped))} if not is_cache(path))
    deadline = time.monotonic() + MAX_SEARCH_SECONDS

    def is_newer(status: os.stat_result) -> bool:
        # `mv` and `cp -p` keep an old mtime. A copy's ctimes say nothing, since unpacking it renews them all.
        return max(status.st_mtime_ns, status.st_ctime_ns if copy.in_place else 0) >= first.began

    def has_changed(path: Path) -> bool:
        try:
            status = path.lstat()
            inside = _walk(path) if stat.S_ISDIR(status.st_mode) else ()
            return is_newer(status) or any(
                time.monotonic() > deadline or is_newer(entry.stat(follow_symlinks=False)) for entry in inside
            )
        except OSError:
            return True

    return await asyncio.to_thread(lambda: [readable(path) for path in paths if has_changed(root / path)])


def _walk(folder: Path) -> Iterator[os.DirEntry[str]]:
    waiting = [str(folder)]
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)


def _unusual_modes(root: Path, paths: Sequence[str]) -> dict[str, int]:
    """Git writes every file as readable by all, which a private file must not become."""
    modes = {}
    for path in paths:
        with suppress(OSError):
            if stat.S_ISREG(mode := (root / path).lstat().st_mode) and f"{mode:o}" not in FILE_MODES:
                modes[path] = mode
    return modes


def _set_modes(root: Path, modes: dict[str, int]) -> None:
    for path, mode in modes.items():
        with suppress(OSError, ToolError), open_file(SafePath(str(root), tuple(path.split("/")), True)) as file:
            is_program = os.fstat(file.fileno()).st_mode & stat.S_IXUSR
            os.fchmod(file.fileno(), mode & 0o666 | (0o111 & mode >> 2 if is_program else 0))
