"""Takes back what a request staged, and the merge or the like that it began or ended.

HEAD moves between `clear` and `refill`. Both can be repeated. Whatever git refuses stays, and the caller finds it in
the next listing.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import PurePosixPath

from threadhand_tools.workspace.git.programs import Failed, TooMuchOutput
from threadhand_tools.workspace.undo.changes import Change
from threadhand_tools.workspace.undo.index import (
    OPERATION,
    has_autostash,
    in_head,
    kind_of,
    objects_of,
    position_of,
    stopped_at,
)
from threadhand_tools.workspace.undo.refs import Listing, Moves
from threadhand_tools.workspace.working_copy import WorkingCopy


def plan(moves: Moves, now: Listing, files_left: Collection[str]) -> Moves:
    """The undo's own moves. An operation goes back with all of its paths or not at all."""
    planned = {key: [new, old] for key, (old, new) in moves.items() if now.get(key, "") == new}
    # An entry would replace one that was staged since, if either is a folder of the other.
    others = now.keys() - planned.keys()
    folders = {folder for path in others for folder in _folders(path)}
    planned = {key: move for key, move in planned.items() if key not in folders and others.isdisjoint(_folders(key))}
    if OPERATION in moves:
        if files_left and has_autostash(moves[OPERATION][1]):
            return {}  # It may be all that holds the person's earlier edits of those files.
        return planned if len(planned) == len(moves) and moves.keys().isdisjoint(files_left) else {}
    return planned


def has_gone_on(moves: Moves, now: Listing, planned: Moves) -> bool:
    """With an operation that the request left open. To undo its files would make its commit lack their changes."""
    old, new = moves.get(OPERATION, ("", ""))
    return bool(new) and now.get(OPERATION, "") not in ("", old) and not planned


async def clear(copy: WorkingCopy, planned: Moves) -> None:
    now = (await copy.index.read() or {}) if planned else {}
    due = {key: was for key, (was, _) in planned.items() if now.get(key) == was}
    with suppress(Failed, TooMuchOutput):
        await copy.index.unstage({key: was for key, was in due.items() if key != OPERATION})
        if OPERATION in due:
            await copy.index.set_operation("")


async def refill(copy: WorkingCopy, planned: Moves) -> None:
    """An entry goes back only on top of the file that HEAD had then, or it would revert a commit."""
    if not any(value for _, value in planned.values()) or (now := await copy.index.read()) is None:
        return
    position = position_of(await copy.checkout.state())
    wanted = {key: value for key, (_, value) in planned.items() if value and key not in now}
    if OPERATION in wanted and stopped_at(wanted[OPERATION]) != position:
        # HEAD has not gone back, so the operation stays as it was found.
        wanted = {key: was for key, (was, _) in planned.items() if was and key not in now}
        if OPERATION in wanted and stopped_at(wanted[OPERATION]) != position:
            return
    with suppress(Failed, TooMuchOutput):
        pruned = await copy.refs.bring_back(objects_of(wanted.items()))
        usable = {key: value for key, value in wanted.items() if pruned.isdisjoint(objects_of([(key, value)]))}
        operation = usable.pop(OPERATION, "")
        head = await copy.index.entries_of(position.partition(" ")[0])
        fitting = {path: value for path, value in usable.items() if head.get(path, "") == _if_present(in_head(value))}
        await copy.index.stage(fitting)
        if operation and len(fitting) + 1 == len(wanted):
            await copy.index.set_operation(operation)


async def older_moves(copy: WorkingCopy, change: Change) -> Moves:
    """Older versions stored only what was staged before a change, which one that moved refs may have committed."""
    moves = {}
    if change.staged and change.refs:
        with suppress(Failed, TooMuchOutput):
            head = await copy.index.entries_of(change.git_before.partition(" ")[0])
            for entry, _, path in (line.partition("\t") for line in change.staged):
                absent = f"000000 {'0' * len(entry.split()[1])}"
                moves[path] = [f"{head.get(path, absent)}|{entry} 0", ""]
    return moves


def outcome(moves: Moves, done: Moves, now: Listing) -> tuple[list[str], list[str]]:
    """In words: what went back, and what did not."""
    left = {key for key, (old, _) in moves.items() if now.get(key, "") != old}
    back = done.keys() - left
    went = ["what is staged"] if back - {OPERATION} else []
    # Paths are counted and not named, because a rule may guard their names.
    stayed = [f"what is staged of {len(paths):,} file(s)"] if (paths := left - {OPERATION}) else []
    old, present = moves.get(OPERATION, [""])[0], now.get(OPERATION, "")
    if OPERATION in back:
        went.append(f"the {kind_of(old)} (under way again)" if old else f"the {kind_of(moves[OPERATION][1])} (ended)")
    elif OPERATION in left:
        what = f"{kind_of(present)}, which is still" if present else f"{kind_of(old)}, which is no longer"
        stayed = [f"the {what} under way", *stayed]
    return went, stayed


def _folders(path: str) -> list[str]:
    return [str(folder) for folder in PurePosixPath(path).parents[:-1]]


def _if_present(entry: str) -> str:
    return "" if entry.startswith("0") else entry
