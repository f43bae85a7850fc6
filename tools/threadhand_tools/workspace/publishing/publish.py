"""The `publish` tool: pushes a copy's changes to its branch. A forge's pull requests build on the same steps."""

import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from pydantic import Field

from threadhand_tools.arguments import Arguments, define
from threadhand_tools.tool import CallContext, Output, Plan, Preview, Pushed, Risk, Tool, ToolError
from threadhand_tools.workspace.git.origin import DEFAULT_AUTHOR, Commit
from threadhand_tools.workspace.git.repository import FILE_MODES
from threadhand_tools.workspace.guarded import MayRead, guarding
from threadhand_tools.workspace.publishing.address import pull_request_link
from threadhand_tools.workspace.publishing.branches import beside, titled_branch
from threadhand_tools.workspace.publishing.check import Check
from threadhand_tools.workspace.publishing.commands import commands_since, last_change
from threadhand_tools.workspace.publishing.message import Credit, commit_message
from threadhand_tools.workspace.publishing.publication import Publication, left_out_of, preview_of
from threadhand_tools.workspace.publishing.reading import read_as_committed
from threadhand_tools.workspace.publishing.refusals import refuse_incomplete, refuse_unfinished
from threadhand_tools.workspace.record import FORK_MARK, PullHead, Record
from threadhand_tools.workspace.working_copy import WorkingCopy

ABOUT = "Push all changed files, committed or not, to this thread's branch for a pull request."


class Publish(Arguments):
    title: str
    body: str = ""
    message: str = Field("", description="This commit's. Default: title and body")
    leave_out: list[str] = Field([], description="Only after a refusal")

    @property
    def commit_text(self) -> str:
        title = " ".join(self.title.split())
        return self.message.strip() or (title and f"{title}\n\n{self.body.strip()}")


@dataclass(frozen=True)
class PushResult:
    pushed: bool
    """False if the branch had these files already."""
    previous_head: str
    """Empty if the branch did not exist."""
    head: Pushed
    """Where the branch is now, for the audit."""
    report: str
    """For the model."""


class Publisher:
    def __init__(self, copy: WorkingCopy) -> None:
        self._copy = copy

    def tool(self) -> Tool:
        return define("publish", ABOUT, Publish, Risk.ACTS, self._plan, always_asks=True)

    def record(self) -> Record | None:
        return self._copy.record()

    async def prepare(
        self, arguments: Publish, context: CallContext, *, name_after_title: bool = False, credit: Credit | None = None
    ) -> Publication:
        """Changes nothing. `name_after_title` applies to a first publish only."""
        copy, may_read = self._copy, context.may_read
        credit = credit or Credit(context.requesters)
        committer = copy.project.commit_author or credit.committer or DEFAULT_AUTHOR
        # `commit_author` is for a forge that takes no other author, so then a person is only a co-author.
        author = "" if copy.project.commit_author else credit.author
        coauthors = [each for each in credit.coauthors if each != author]
        message = commit_message(arguments.commit_text, credit.requesters, committer, coauthors)
        with guarding(may_read):
            async with copy.open() as record:
                origin, files = copy.origin(record), await read_as_committed(copy, record)
                refuse_unfinished(files, may_read)
                refuse_incomplete(files, arguments.leave_out, may_read)
                await origin.require_others_commits(files.base)
                branch = record.branch or copy.branch
                # An older record has pushed commits but no branch, and keeps the name that it has used.
                if name_after_title and not record.branch and not record.pushed:
                    branch = titled_branch(copy.branch, arguments.title)
                if not record.pull:
                    branch = beside(await origin.branches(), branch)
                if branch == record.target and record.destination == record.source:
                    raise ToolError(f"The bot never pushes to {branch}, the branch that this thread started from.")
                merged = await origin.other_branches_merged(files.base)
                commit = Commit(branch, files.base, merged, files.tree, message, committer, author)

                check = Check(copy, files, record)
                ran = check.evidence()
                if not check.result:
                    changed_at = await last_change(copy, record, files.tree)
                    ran += commands_since(context.commands(), changed_at)
                left_out = left_out_of(files, self._still_there(context.written()), may_read)
                preview = await preview_of(origin, commit, left_out, ran, context)
                return Publication(record, commit, preview, check, left_out)

    def plan_for(
        self, publication: Publication, preview: Preview, run: Callable[[], Awaitable[Output]], context: CallContext
    ) -> Plan:
        check = publication.check
        return Plan(preview, run, first=partial(check.run, context) if check.is_due else None)

    async def push(self, publication: Publication) -> PushResult:
        commit, shown = publication.commit, publication.record
        async with self._copy.open() as record:
            is_same = (record.source, record.pull, record.branch) == (shown.source, shown.pull, shown.branch)
            if not is_same or not await self._copy.repository.resolve(commit.tree, "tree"):
                raise ToolError("The project or its branch has changed since this was shown. Publish again.")
            pushed, previous = await self._copy.origin(record).push(commit)
            head = Pushed(record.destination, record.branch, record.published)
            return PushResult(pushed, previous, head, publication.report(pushed=pushed, was_missing=not previous))

    async def check_out(self, pull: PullHead | None, may_read: MayRead) -> None:
        """Puts a pull request's files in the copy. None goes back to the branch that the copy started from."""
        copy = self._copy
        with guarding(may_read):
            async with copy.open() as record:
                origin = copy.origin(record)
                await origin.fetch(copy.mirror(copy.source_of(record)))
                head = await origin.fetch_pull(pull)
                # Files equal to `head` are left from a checkout that a crash cut short.
                await self._require_kept(record, head)
                if pull and pull.fork:
                    (copy.folders.private / FORK_MARK).touch()
                await origin.switch_to(pull, head, copy.branch)
                await copy.read(record)

    async def require_published(self, may_read: MayRead) -> None:
        with guarding(may_read):
            async with self._copy.open() as record:
                await self._require_kept(record, await self._copy.origin(record).fork_head())

    async def project_file(self, paths: Sequence[str], may_read: MayRead) -> str:
        """The text of the first of `paths`, in any letter case, that the project's own branch has. Else empty."""
        repository = self._copy.repository
        async with self._copy.open() as record:
            if not record.tip:
                return ""
            folders = {f"{path.rpartition('/')[0] or '.'}/" for path in paths}
            files = {
                entry.name.lower(): entry.object_id
                for entry in await repository.entries(record.tip, *sorted(folders))
                if entry.mode in FILE_MODES and may_read(entry.name)
            }
            found = next((files[path.lower()] for path in paths if path.lower() in files), None)
            if found is None:
                return ""
            return (await repository.raw("cat-file", "blob", found)).decode("utf-8-sig", errors="replace")

    async def _require_kept(self, record: Record, also_in: str) -> None:
        files = await read_as_committed(self._copy, record)
        kept = [await self._copy.repository.resolve(each, "tree") for each in (files.base, record.published, also_in)]
        if files.tree not in kept or files.omitted or files.held_back:
            raise ToolError(
                "The workspace has unpublished changes, which a checkout would replace. "
                "Publish them, or set them aside with `git stash --include-untracked`. "
                "Move away any file that only .git/info/exclude or skip-worktree hides."
            )

    def _still_there(self, written: Sequence[str]) -> list[str]:
        root = self._copy.folders.root
        return [os.path.relpath(root / path, root) for path in written if os.path.lexists(root / path)]

    async def _plan(self, arguments: Publish, context: CallContext) -> Plan:
        publication = await self.prepare(arguments, context)
        record, branch = publication.record, publication.commit.branch
        if record.pull:
            raise ToolError("This copy holds a pull request, but its project has no `forge` any more. Set it again.")

        async def run() -> Output:
            result = await self.push(publication)
            if not result.pushed:
                return Output(result.report, pushed=result.head)
            text, announcement = result.report, f"Published the branch `{branch}`."
            if link := pull_request_link(record.source, branch, record.target):
                text, announcement = f"{text} Pull request: {link}", f"{announcement} [Open a pull request]({link})"
            return Output(text, announcement=announcement, pushed=result.head)

        return self.plan_for(publication, publication.preview, run, context)
