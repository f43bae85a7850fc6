"""A copy's files as `git add --all` and `git commit` would take them, and what such a commit cannot hold."""

from collections.abc import Sequence
from dataclasses import dataclass

from threadhand_tools.workspace.git.attributes import converted, written_submodules
from threadhand_tools.workspace.git.diffs import listing
from threadhand_tools.workspace.git.mirror import is_git
from threadhand_tools.workspace.guarded import MayRead, shown_names
from threadhand_tools.workspace.record import Record
from threadhand_tools.workspace.working_copy import WorkingCopy

TOO_LARGE = "new files over 50 MB and unreadable files cannot be published"
IN_LFS = "the project keeps them in Git LFS, which the bot does not use"
IN_SUBMODULE = "a submodule is another repository"


@dataclass(frozen=True)
class Committable:
    base: str
    tree: str
    omitted: dict[str, str]
    """Each changed path that `tree` lacks although git would take it, with the reason."""
    ignored: Sequence[str]
    """A folder's name ends in a slash."""

    def omissions(self, may_read: MayRead) -> tuple[str, ...]:
        by_reason: dict[str, list[str]] = {}
        for path, reason in self.omitted.items():
            by_reason.setdefault(reason, []).append(path)
        return tuple(
            f"Left out, because {reason}: {listing(shown_names(paths, may_read))}."
            for reason, paths in by_reason.items()
        )


async def read_as_committed(copy: WorkingCopy, record: Record) -> Committable:
    """Call it inside `copy.open`. The files of a folder that is no git project are taken byte for byte."""
    repository, root = copy.repository, copy.folders.root
    if not is_git(record.source):
        reading = await copy.read(record)
        omitted = dict.fromkeys(_decoded(reading.skipped), TOO_LARGE)
        return Committable(await copy.base(record), reading.tree, omitted, _decoded(reading.ignored))

    base, reading = await copy.base(record), await copy.read(record)
    tree = reading.tree
    tree, in_lfs = await converted(repository, base, tree)
    omitted = {
        **dict.fromkeys(_decoded(reading.skipped), TOO_LARGE),
        **dict.fromkeys(in_lfs, IN_LFS),
        **dict.fromkeys(await written_submodules(repository, root, tree), IN_SUBMODULE),
    }
    return Committable(base, tree, omitted, _decoded(reading.ignored))


def _decoded(names: Sequence[bytes]) -> list[str]:
    return [name.decode(errors="replace") for name in names]
