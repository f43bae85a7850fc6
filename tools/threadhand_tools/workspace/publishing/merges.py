"""What a publish merges into its branch, and which files its card compares with."""

import os
from dataclasses import dataclass

from threadhand_tools.workspace.git.origin import Commit, Origin
from threadhand_tools.workspace.git.programs import Failed, output_of, outside
from threadhand_tools.workspace.git.repository import EMPTY_TREE, Repository


@dataclass(frozen=True)
class Merge:
    """The published branch with its target merged in, and nothing else changed. Both are empty before a publish."""

    ours: str
    """A file that conflicts is as the branch has it."""
    theirs: str
    """A file that conflicts is as the target has it."""
    branches: tuple[str, ...]
    """All that the commit merges, the target included."""
    conflicts: tuple[str, ...] = ()


async def merge_of(origin: Origin, commit: Commit) -> Merge:
    repository, published = origin.repository, await origin.last_published()
    new = [each for each in commit.merged if not (published and await repository.is_ancestor(each, published))]
    branches = tuple(dict.fromkeys([await _branch_of(repository, each, commit.branch) for each in new]))
    if not published or commit.base == EMPTY_TREE or await repository.is_ancestor(commit.base, published):
        return Merge(published, published, branches)
    branches = (origin.record.target or commit.base[:12], *branches)
    merge_tree = ("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", published, commit.base)
    try:
        # Exit code 1 is a merge with conflicts.
        output = await output_of(outside("git", *merge_tree, env=repository.environment()), success=(0, 1))
    except Failed:
        output = b""
    if not output:
        return Merge(published, published, branches)  # Git is older than 2.38. The card shows the merged commits too.
    tree, *paths = os.fsdecode(output).rstrip("\0").split("\0")
    conflicts = set(paths)

    async def taking(side: str) -> str:
        """In `tree` those files have conflict markers, which neither branch ever had."""
        changes = await repository.changes(tree, side) if conflicts else []
        return await repository.with_entries(tree, [each.new for each in changes if each.new.path in conflicts])

    names = tuple(os.fsencode(path).decode(errors="replace") for path in paths)
    return Merge(await taking(published), await taking(commit.base), branches, names)


async def _branch_of(repository: Repository, commit: str, own: str) -> str:
    for relation in ("--points-at", "--contains"):
        names = (await repository.git("branch", "--format=%(refname:lstrip=2)", relation, commit)).split()
        if name := next((name for name in names if name != own), ""):
            return name
    return commit[:12]
