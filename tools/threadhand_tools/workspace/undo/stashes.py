"""A person's uncommitted work that a request has put into a stash, which an undo must not take with it."""

import os
import re

from threadhand_tools.workspace.git.checkout import Checkout
from threadhand_tools.workspace.git.programs import Failed, TooMuchOutput

_RAW = ("-r", "-z", "--raw", "--no-renames", "--no-abbrev")
_NEW_SIDE = re.compile(r":\d+ (\d+) \w+ (\w+) \w+\0([^\0]+)\0")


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
