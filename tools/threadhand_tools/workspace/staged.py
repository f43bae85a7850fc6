"""A person's uncommitted work that a request has put into a commit or a stash, which an undo must not take with it."""

import os
import re
from collections.abc import Collection
from contextlib import suppress

from threadhand_tools.workspace.git.checkout import Checkout
from threadhand_tools.workspace.git.programs import Failed, TooMuchOutput

_RAW = ("-r", "-z", "--raw", "--no-renames", "--no-abbrev")
_NEW_SIDE = re.compile(r":\d+ (\d+) \w+ (\w+) \w+\0([^\0]+)\0")


async def staged(checkout: Checkout) -> list[str]:
    """Where the index differs from HEAD, as lines for `git update-index --index-info`."""
    with suppress(Failed, TooMuchOutput):
        return _entries(await checkout.raw("diff-index", "--cached", *_RAW, "HEAD", "--"))
    return []


async def stage_again(checkout: Checkout, entries: Collection[str], back_at: str, undone: str) -> None:
    """Only what the commit `undone` has as it was staged. Any other entry would keep a redo from moving HEAD."""
    if entries:
        committed = _entries(await checkout.raw("diff-tree", *_RAW, back_at, undone, "--"))
        lines = "".join(f"{each}\0" for each in sorted(set(committed).intersection(entries)))
        await checkout.git("update-index", "-z", "--index-info", stdin=os.fsencode(lines))


async def holds_more(checkout: Checkout, stash: str, blobs: set[str]) -> bool:
    """Whether a stash has a changed, staged or untracked file that is not among `blobs`."""
    try:
        base, *parts = (await checkout.git("rev-parse", f"{stash}^@")).split()
        # A pair is compared, and the commit of the untracked files has no parent.
        lines = [f"{stash} {base}", *parts]
        listed = await checkout.raw("diff-tree", *_RAW, "--root", "--stdin", stdin="\n".join([*lines, ""]).encode())
    except (Failed, TooMuchOutput, ValueError):
        return True
    return any(int(mode) and blob not in blobs for mode, blob, _ in _NEW_SIDE.findall(os.fsdecode(listed)))


def _entries(raw: bytes) -> list[str]:
    return [f"{mode} {blob}\t{path}" for mode, blob, path in _NEW_SIDE.findall(os.fsdecode(raw))]
