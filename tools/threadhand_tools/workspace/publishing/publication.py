"""What `publish` shows before it pushes, and says afterwards."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from threadhand_tools.tool import CallContext, FileChange, Preview, ToolError
from threadhand_tools.workspace.git.attributes import paths_with
from threadhand_tools.workspace.git.diffs import FileDiff, listing, readable_diff
from threadhand_tools.workspace.git.origin import Commit, Origin
from threadhand_tools.workspace.git.repository import Repository
from threadhand_tools.workspace.guarded import MayRead, shown_names
from threadhand_tools.workspace.publishing.attention import by_need_of_a_look, weakened_tests
from threadhand_tools.workspace.publishing.check import Check
from threadhand_tools.workspace.publishing.commands import cut_commands
from threadhand_tools.workspace.publishing.merges import Merge, merge_of
from threadhand_tools.workspace.publishing.reading import Committable
from threadhand_tools.workspace.publishing.refusals import refuse_conflict_markers, refuse_secrets
from threadhand_tools.workspace.record import Record

MAX_PREVIEW_BYTES = 10_000_000
_LATER_PUBLISH = ("New since the last publish:", "The whole branch:")
_RESOLUTION = ("Changes to the branch, besides what merged cleanly:", "As the pull request will show them:")


@dataclass(frozen=True)
class Publication:
    record: Record
    commit: Commit
    preview: Preview
    check: Check
    left_out: tuple[str, ...]

    def report(self, *, pushed: bool, was_missing: bool) -> str:
        """What the model is told about the push."""
        branch, record = self.commit.branch, self.record
        done = f"Pushed {branch} to {record.destination}." if pushed else f"{branch} has these changes already."
        recreated = "The branch had been deleted, so it was made again." if was_missing and record.published else ""
        return " ".join(filter(None, (done, recreated, *self.left_out)))


async def preview_of(
    origin: Origin, commit: Commit, left_out: Sequence[str], ran: Sequence[str], context: CallContext
) -> Preview:
    """`ran` is the evidence of the check or the commands. Raises `ToolError` if the commit must not be pushed."""
    repository, record, tree = origin.repository, origin.record, commit.tree
    merge = await merge_of(origin, commit)
    # On somebody else's pull request, only what the thread adds is up for approval.
    before = merge.theirs if record.pull else commit.base
    paths = await repository.differing(before, tree)
    if record.pull:
        paths = tuple(dict.fromkeys((*paths, *merge.conflicts)))
    for path in paths:
        context.check_path(path)
    if not paths and not record.published:
        raise ToolError(" ".join(["There is nothing to publish: no file differs from the project.", *left_out]))
    diff = await readable_diff(repository, before, tree, most=MAX_PREVIEW_BYTES)
    await refuse_conflict_markers(repository, tree, diff.files)
    added = [line for file in diff.files for line in (file.path, *file.lines("+"))]
    await refuse_secrets(repository, before, tree, [commit.message, *added], context)

    files = await _in_order(repository, commit.base, diff.files)
    guarded = {file.path for file in files if not file.is_readable(context.may_read)}
    evidence = (*ran, *await asyncio.to_thread(weakened_tests, files, guarded))
    warnings = (*_merge_warnings(merge, commit.branch, context.may_read), *diff.warnings, *left_out)
    push = f"Push to {commit.branch} of {record.destination}, as {commit.committer}"
    parts = [f"{push}, a commit by {commit.author}" if commit.author else push, indented(commit.message)]
    # A card cuts its warnings short, so the body has them whole.
    parts += map(indented, warnings)
    if cut := cut_commands(context.commands(), ran):
        parts += ["The commands that are cut above, whole:", *map(indented, cut)]
    if merge.ours and not record.pull:
        parts += await _since(repository, merge.ours, commit, _LATER_PUBLISH, context.may_read)
    elif merge.conflicts:
        # Against the target alone, a resolution that drops the author's lines would not show.
        parts += await _since(repository, merge.ours, commit, _RESOLUTION, context.may_read)
    parts.append(await asyncio.to_thread(_shown, files, context.may_read) or "No file differs.")
    return Preview(
        f"{len(paths)} {'file' if len(paths) == 1 else 'files'} to {commit.branch}",
        "\n\n".join(parts),
        "diff",
        paths=paths,
        fingerprint="".join((commit.base, tree, *commit.merged)),
        warnings=warnings,
        evidence=evidence,
        changes=tuple(_counted(file) for file in files),
    )


def left_out_of(files: Committable, written: Sequence[str], may_read: MayRead) -> tuple[str, ...]:
    """Sentences on what the branch will lack. `written` are the files that a file tool has written."""
    folders = tuple(path for path in files.ignored if path.endswith("/"))
    exact = set(files.ignored)
    if not (ignored := sorted({path for path in written if path in exact or path.startswith(folders)})):
        return files.omissions(may_read)
    names = listing(shown_names(ignored, may_read))
    return (*files.omissions(may_read), f"Written, but left out because git ignores them (see `git add -f`): {names}.")


def indented(text: str) -> str:
    """The model's words are indented on a card, so that they cannot pass for a part of the diff."""
    return "\n".join(f"    {line}".rstrip() for line in text.splitlines())


def _merge_warnings(merge: Merge, branch: str, may_read: MayRead) -> list[str]:
    if not merge.branches:
        return []
    resolved = (
        f" It resolves conflicts in {listing(shown_names(merge.conflicts, may_read))}." if merge.conflicts else ""
    )
    return [f"This merges {listing(merge.branches)} into {branch}.{resolved}"]


async def _since(
    repository: Repository, last_published: str, commit: Commit, headings: tuple[str, str], may_read: MayRead
) -> list[str]:
    """The parts of a card that come before its main diff. `headings` are this diff's and that one's."""
    if not all(map(may_read, await repository.differing(last_published, commit.tree))):
        return ["What is new since the last publish is not shown apart, because a rule guards one of its files."]
    diff = await readable_diff(repository, last_published, commit.tree, most=MAX_PREVIEW_BYTES)
    shown = await asyncio.to_thread(_shown, await _in_order(repository, commit.base, diff.files), may_read)
    return [headings[0], shown.rstrip("\n") or "Nothing.", headings[1]]


async def _in_order(repository: Repository, base: str, files: Sequence[FileDiff]) -> list[FileDiff]:
    # The base says what is generated, so that a change cannot send its own files to the end.
    generated = await paths_with("linguist-generated", repository, base, [file.path for file in files])
    return await asyncio.to_thread(by_need_of_a_look, files, generated)


def _shown(files: Sequence[FileDiff], may_read: MayRead) -> str:
    return "\n".join(
        f"{file.heading}\n{file.hunks if file.is_readable(may_read) else file.changed_lines}" for file in files
    )


def _counted(file: FileDiff) -> FileChange:
    if file.is_binary:
        return FileChange(file.path)
    return FileChange(file.path, len(file.lines("+")), len(file.lines("-")))
