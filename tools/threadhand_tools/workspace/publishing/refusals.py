"""Why a branch would be broken or would leak, each with its cure."""

import asyncio
import re
from collections.abc import Collection, Sequence

from threadhand_tools.text.secrets import mask, masked_values
from threadhand_tools.tool import CallContext, ToolError
from threadhand_tools.workspace.git.attributes import paths_with
from threadhand_tools.workspace.git.diffs import FileDiff, listing
from threadhand_tools.workspace.git.repository import Repository
from threadhand_tools.workspace.guarded import MayRead, shown_names
from threadhand_tools.workspace.publishing.reading import Committable

_CONFLICT_MARKER = re.compile(r"^\+(?:<{7}|>{7}) ", re.MULTILINE)


def refuse_unfinished(files: Committable, may_read: MayRead) -> None:
    if command := files.unfinished:
        raise ToolError(f"A {command} is under way. Finish it with `git {command} --continue`, or abort it.")
    if files.unmerged:
        names = listing(shown_names(files.unmerged, may_read))
        raise ToolError(f"These files still have conflicts: {names}. Resolve each, `git add` it, and publish again.")


def refuse_incomplete(files: Committable, leave_out: Collection[str], may_read: MayRead) -> None:
    accepted = {path.removeprefix("./").rstrip("/") for path in leave_out}
    if strays := accepted - files.omitted.keys():
        raise ToolError(
            f"`leave_out` is only for what cannot be published, unlike {listing(sorted(strays))}. "
            "To keep any other change off the branch, take it back or add the file to .gitignore."
        )
    if files.omitted.keys() - accepted:
        raise ToolError(
            f"Not published, because the branch would be incomplete. {' '.join(files.omissions(may_read))} Remove or "
            "restore those. If the person who asked agrees to a branch without them, name each in `leave_out`."
        )


async def refuse_conflict_markers(repository: Repository, tree: str, diffs: Sequence[FileDiff]) -> None:
    marked = [file.path for file in diffs if _CONFLICT_MARKER.search(file.hunks)]
    if marked and (unmeant := set(marked) - await paths_with("conflict-marker-size", repository, tree, marked)):
        raise ToolError(
            f"These files have conflict markers: {listing(sorted(unmeant))}. Resolve them, and publish again. "
            "If such lines belong in a file, give it a `conflict-marker-size` in .gitattributes."
        )


async def refuse_secrets(
    repository: Repository, before: str, tree: str, texts: Sequence[str], context: CallContext
) -> None:
    """The card masks a secret, and hides one in a binary file, but the branch would get the real value."""
    lines = [value for value in masked_values(context.secrets) if "\n" not in value]
    files = await repository.holding(tree, lines)
    if files:
        files -= await repository.holding(before, lines)
    if files:
        raise ToolError(f"{min(files)} contains one of the bot's secrets. Take it out, then publish again.")
    added = "\n".join(texts)
    if await asyncio.to_thread(mask, added, context.secrets) != added:
        raise ToolError("The changes or the message contain one of the bot's secrets. Take it out, then try again.")
