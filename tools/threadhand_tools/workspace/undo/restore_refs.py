"""Moves branches, tags and stashes back. Whatever git refuses stays, and the caller finds it in the next listing."""

import os
from collections.abc import Mapping
from contextlib import suppress

from threadhand_tools.workspace.git.checkout import Checkout
from threadhand_tools.workspace.git.programs import Failed
from threadhand_tools.workspace.undo.refs import HEAD, Listing, Moves, is_stash
from threadhand_tools.workspace.working_copy import WorkingCopy


async def restore_refs(copy: WorkingCopy, moves: Moves, *, may_move_head: bool) -> None:
    """Takes back each of `moves` that is still as it was left, and is not in use."""
    if not moves:
        return
    checkout, now = copy.checkout, copy.refs.listing(await copy.refs.read())
    with suppress(Failed):
        in_use = await copy.refs.in_use()
        wanted = {key: old for key, (old, new) in moves.items() if now.get(key, "") == new and key not in in_use}
        checked_out = {HEAD, now.get(HEAD, "")}
        others = {key: old for key, old in wanted.items() if key not in checked_out and not is_stash(key)}
        # Deletions come first, because a branch `fix/one` would block `fix`.
        await _update(checkout, now, {key: old for key, old in others.items() if not old})
        await _update(checkout, now, {key: old for key, old in others.items() if old})
        await _restore_stashes(copy, {key: old for key, old in wanted.items() if is_stash(key)})
        if may_move_head and HEAD not in in_use and wanted.get(HEAD) not in in_use:
            await _move_head(copy, moves, wanted)


async def _update(checkout: Checkout, now: Listing, wanted: Mapping[str, str]) -> None:
    """Git compares each ref with `now` under its lock. One refusal fails a whole batch, so that is then halved."""
    if not wanted:
        return
    lines = (f"update {ref} {value} {now.get(ref, '')}\n" for ref, value in wanted.items())
    try:
        await checkout.git("update-ref", "-m", "undo", "--no-deref", "--stdin", stdin=os.fsencode("".join(lines)))
    except Failed:
        if middle := len(pairs := list(wanted.items())) // 2:
            await _update(checkout, now, dict(pairs[:middle]))
            await _update(checkout, now, dict(pairs[middle:]))


async def _restore_stashes(copy: WorkingCopy, wanted: Mapping[str, str]) -> None:
    for commit, message in wanted.items():
        with suppress(Failed):
            if message:
                await copy.checkout.git("stash", "store", f"--message={message}", commit)
            elif commit in (commits := [each for each, _ in await copy.refs.stashes()]):
                await copy.checkout.git("stash", "drop", f"stash@{{{commits.index(commit)}}}")


async def _move_head(copy: WorkingCopy, moves: Moves, wanted: Mapping[str, str]) -> None:
    """HEAD, its branch and the index go back together or not at all. No file changes."""
    git, now = copy.checkout.git, copy.refs.listing(await copy.refs.read())
    here = now.get(HEAD, "")
    there = wanted.get(HEAD, here)
    if not here or wanted.keys().isdisjoint((HEAD, here)):
        return
    if any(key in moves and key not in wanted and now.get(key, "") != moves[key][0] for key in (HEAD, here)):
        return
    is_branch = there.startswith("refs/")
    commit = (moves[there][0] if there in moves else now.get(there, "")) if is_branch else there
    if not commit or (is_branch and there != here and now.get(there) != commit):
        return
    # A merge of two trees keeps what the person has staged, and refuses where it cannot.
    await git("read-tree", "-m", "-i", now.get(here, here), commit)
    try:
        if there == here:
            await git("update-ref", "-m", "undo", here, commit, now[here])
        elif is_branch:
            await git("symbolic-ref", "-m", "undo", HEAD, there)
        else:
            await git("update-ref", "-m", "undo", "--no-deref", HEAD, commit)
    except Failed:
        await git("read-tree", "-m", "-i", commit, now.get(here, here))
        return
    if there != here and here in wanted:
        await _update(copy.checkout, now, {here: wanted[here]})
