"""The `publish` tool: pushes a thread's changes to its branch. A forge's pull requests build on the same steps."""

import os
import re
import unicodedata
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace

from threadhand_tools.arguments import define
from threadhand_tools.tool import CallContext, Output, Plan, Preview, Pushed, Risk, Tool, ToolError
from threadhand_tools.workspace.git.attributes import as_git_would_commit
from threadhand_tools.workspace.git.origin import Origin
from threadhand_tools.workspace.git.repository import FILE_MODES
from threadhand_tools.workspace.git.worktree import Reading
from threadhand_tools.workspace.guarded import MayRead, guarding, shown_names
from threadhand_tools.workspace.publishing.publication import Publication, Publish, commit_message
from threadhand_tools.workspace.record import Record
from threadhand_tools.workspace.working_copy import WorkingCopy

ABOUT = "Push all changed files, committed or not, to this thread's branch for a pull request."
SLUG_CHARACTERS = 40
ID_CHARACTERS = 8


@dataclass(frozen=True)
class PushResult:
    pushed: bool
    """False if the branch had these files already."""
    previous_head: str
    """Empty if the branch did not exist."""
    head: Pushed
    """Where the branch is now, for the audit."""


class BranchPublisher:
    def __init__(
        self,
        open_origin: Callable[[], AbstractAsyncContextManager[Origin]],
        read: Callable[[Record, MayRead], Awaitable[Reading]],
        branch: str,
    ) -> None:
        """`read` gives the files to publish. `branch` is `threadhand/ID`."""
        self._open_origin = open_origin
        self._read = read
        self._branch = branch

    def tool(self) -> Tool:
        return define("publish", ABOUT, Publish, Risk.ACTS, self._plan, always_asks=True)

    async def prepare(
        self, arguments: Publish, context: CallContext, *, name_after_title: bool = False
    ) -> tuple[Publication, Preview]:
        """Changes nothing. `name_after_title` applies to a thread's first publish only."""
        message = commit_message(arguments, context.requesters)
        with guarding(context.may_read):
            async with self._open_origin() as origin:
                record = origin.record
                branch = record.branch or self._branch
                # An older record has pushed commits but no branch, and keeps the name that it has used.
                if name_after_title and not record.branch and not record.pushed:
                    branch = titled_branch(self._branch, arguments.title)
                base, reading = await origin.base(), await self._read(record, context.may_read)
                skipped = shown_names(map(os.fsdecode, reading.skipped), context.may_read)
                reading = replace(reading, skipped=[os.fsencode(name) for name in skipped])
                publication = Publication(record, branch, base, reading, message, await origin.last_published())
                return publication, await publication.preview(origin.repository, context)

    async def push(self, publication: Publication) -> PushResult:
        tree = publication.reading.tree
        async with self._open_origin() as origin:
            record = origin.record
            if record.source != publication.record.source or not await origin.repository.resolve(tree, "tree"):
                raise ToolError("The project has changed since this was shown. Publish again.")
            if record.branch not in ("", publication.branch):
                raise ToolError(f"This thread has published to {record.branch} since this was shown. Publish again.")
            pushed = await origin.push(publication.branch, publication.base, tree, publication.message)
            return PushResult(pushed, origin.previous_head, Pushed(record.source, record.branch, record.published))

    async def project_file(self, paths: Sequence[str], may_read: MayRead) -> str:
        """The text of the first of `paths`, in any letter case, that the project's own branch has. Else empty."""
        async with self._open_origin() as origin:
            if not (tip := origin.record.tip):
                return ""
            folders = {f"{path.rpartition('/')[0] or '.'}/" for path in paths}
            entries = await origin.repository.entries(tip, *sorted(folders))
            files = {
                entry.name.lower(): entry.object_id
                for entry in entries
                if entry.mode in FILE_MODES and may_read(entry.name)
            }
            found = next((files[path.lower()] for path in paths if path.lower() in files), None)
            if found is None:
                return ""
            return (await origin.repository.raw("cat-file", "blob", found)).decode("utf-8-sig", errors="replace")

    async def _plan(self, arguments: Publish, context: CallContext) -> Plan:
        publication, preview = await self.prepare(arguments, context)

        async def run() -> Output:
            result = await self.push(publication)
            outcome = publication.outcome(pushed=result.pushed, was_missing=not result.previous_head)
            return replace(outcome, pushed=result.head)

        return Plan(preview, run)


class Publisher(BranchPublisher):
    def __init__(self, copy: WorkingCopy) -> None:
        @asynccontextmanager
        async def open_origin() -> AsyncIterator[Origin]:
            async with copy.open() as record:
                yield copy.origin(record)

        async def read(record: Record, may_read: MayRead) -> Reading:
            reading, base = await copy.read(record), await copy.base(record)
            return await as_git_would_commit(copy.repository, copy.folders.root, base, reading, may_read)

        super().__init__(open_origin, read, copy.branch)


def titled_branch(branch: str, title: str) -> str:
    """`threadhand/69792efd33f897ef` and `Fix the tide` give `threadhand/fix-the-tide-69792efd`."""
    prefix, _, thread_id = branch.rpartition("/")
    unaccented = "".join(char for char in unicodedata.normalize("NFKD", title) if not unicodedata.combining(char))
    slug = "-".join(re.findall("[a-z0-9]+", unaccented.lower()))
    if len(slug) > SLUG_CHARACTERS:
        whole_words = slug[: SLUG_CHARACTERS + 1].rpartition("-")[0]
        slug = whole_words or slug[:SLUG_CHARACTERS]
    return f"{prefix}/{slug or 'change'}-{thread_id[:ID_CHARACTERS]}"
