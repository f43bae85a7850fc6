"""Opens a thread's files under its lock, whatever state they are in: not copied yet, packed, moved or deleted."""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from threadhand_tools.folders import Folders
from threadhand_tools.locks import locked
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.cleanup import LOCK, unpack
from threadhand_tools.workspace.copy import borrow_from, build, install, rebuild_own_repository
from threadhand_tools.workspace.deletions import note_deletions
from threadhand_tools.workspace.git.checkout import Checkout
from threadhand_tools.workspace.git.mirror import Mirror, located
from threadhand_tools.workspace.git.origin import Origin
from threadhand_tools.workspace.git.programs import Failed
from threadhand_tools.workspace.git.repository import EMPTY_TREE, Repository
from threadhand_tools.workspace.git.worktree import Reading, TooLarge
from threadhand_tools.workspace.project import GitCredentials, Project, without_credentials
from threadhand_tools.workspace.record import Record
from threadhand_tools.workspace.snapshots import TERMINAL, THREAD, Snapshots
from threadhand_tools.workspace.sparse import Sparse
from threadhand_tools.workspace.undo.index import Index
from threadhand_tools.workspace.undo.refs import Refs

Report = Callable[[str], None]
"""Shows one line of progress in place of the last."""

RESTORED = (
    "This thread's workspace had been deleted from the disk, so its files were restored from the newest snapshot. "
    "Ignored files, and changes made after that snapshot, are gone. Unpublished commits are now uncommitted changes."
)


def no_report(text: str) -> None:
    pass


class WorkingCopy:
    def __init__(
        self,
        folders: Folders,
        sandbox: Sandbox,
        project: Project,
        *,
        cache: Path,
        branch: str,
        environ: Mapping[str, str],
        credentials: GitCredentials,
    ) -> None:
        self.folders = folders
        self.sandbox = sandbox
        self.in_place = in_place = not folders.is_copy
        self.project = Project() if in_place else project
        self.branch = branch
        self._cache = cache
        self._environ = environ
        self._credentials = credentials
        # A terminal session can be resumed in another folder, so each folder gets snapshots of its own.
        suffix = f"-{hashlib.sha256(os.fsencode(folders.root)).hexdigest()[:16]}" if in_place else ""
        self.repository = Repository(folders.private_to_root(f"git{suffix}"))
        self.snapshots = Snapshots(self.repository, folders.root, sandbox, TERMINAL if in_place else THREAD)
        self.checkout = Checkout(folders.root, sandbox)
        self.refs = Refs(self.checkout, folders.root, self.repository.path / "kept-refs")
        self.index = Index(self.checkout, folders.root, self.refs)
        self.sparse = Sparse(self.checkout, folders.root, self.repository)
        self._refusal = ""
        """Why this folder gets no snapshots."""
        if in_place and Path.home().is_relative_to(folders.root):
            self._refusal = "A whole home folder gets no snapshots. Start in a project's folder for diff and undo."
        elif folders.root.resolve() in [path.resolve() for path in sandbox.hidden]:
            self._refusal = "The bot's own folder gets no snapshots. Start in a project's folder for diff and undo."

    def record(self) -> Record | None:
        """A look without the lock. None until the files have first been opened."""
        return Record.load(self.repository)

    @asynccontextmanager
    async def open(self, report: Report = no_report) -> AsyncIterator[Record]:
        """The files are on disk during the block, and the lock is held."""
        async with self._unpacked():
            record = self.record() or await self._first_copy(report)
            if record.history:
                await self._find_history(record, report)
            if self.folders.root_recreated.exists():
                await self._recover(record, report)
            yield record

    async def read(self, record: Record) -> Reading:
        """Takes a snapshot. Call it inside `open`."""
        if self._refusal:
            raise ToolError(self._refusal)
        try:
            reading = await self.snapshots.take(record.commits)
        except TooLarge as error:
            if self.in_place:
                # Remember the refusal, because measuring the folder again would delay every command.
                self._refusal = f"Diff and undo are off. {error}"
            raise
        if self.in_place and not record.base:
            record.base, record.sparse = reading.tree, await self.sparse.left_off()
            record.save(self.repository)
        await self.note_merges(record)
        if record.source:
            await note_deletions(self.repository, self.folders.root, record.base or EMPTY_TREE, reading.tree)
        return reading

    async def note_merges(self, record: Record) -> None:
        """Keeps `Record.merged` in step with the newest snapshot, for the day that the workspace is deleted."""
        merged = await self.base(record) if record.source and record.base != record.tip else ""
        if merged in (record.base, EMPTY_TREE):
            merged = ""
        if merged != record.merged:
            record.merged = merged
            record.save(self.repository)

    async def base(self, record: Record) -> str:
        """The commit or tree that changes are measured from."""
        return await self.origin(record).base() if record.source else record.base or EMPTY_TREE

    def source_of(self, record: Record) -> str:
        """Credentials in a URL are never stored, so they come from today's settings."""
        configured = located(self.project.source)
        return configured if without_credentials(configured) == record.source else record.source

    def mirror(self, source: str) -> Mirror:
        hidden = (*self.sandbox.hidden, self.folders.private.parent)
        return Mirror(self._cache, source, self._environ, hidden, credentials=self._credentials)

    def origin(self, record: Record) -> Origin:
        if not record.source:
            raise ToolError("This thread has no project. Use send_file to hand the work over.")
        return Origin(
            self.source_of(record), record, self.repository, self.checkout, self._environ, credentials=self._credentials
        )

    @asynccontextmanager
    async def _unpacked(self) -> AsyncIterator[None]:
        lock = self.folders.private / LOCK
        try:
            async with locked(lock):
                lock.touch()
                await unpack(self.folders)
                self.folders.create()
                await install(self.folders, self.repository)
                yield
        except OSError as error:
            raise ToolError(f"The workspace cannot be used: {error}. Check the disk and its permissions.") from None

    async def _first_copy(self, report: Report) -> Record:
        project = self.project
        if source := located(project.source):
            mirror, ref = self.mirror(source), project.ref.strip()
            may_share = ref == project.operators_ref
            await build(
                self.folders,
                mirror,
                ref,
                self.branch,
                project.setup_command,
                submodule_mirrors=[self.mirror(located(each)) for each in project.submodule_sources],
                may_share_downloads=may_share,
                report=report,
            )
            await install(self.folders, self.repository)
            # Store the outline now, so that the next thread's prompt needs no run of git.
            await mirror.outline(ref)
        else:
            self.folders.root_recreated.unlink(missing_ok=True)
            await asyncio.to_thread(Record(setup_due=project.setup_command).save, self.repository)
        record = self.record()
        assert record
        return record

    async def _find_history(self, record: Record, report: Report) -> None:
        """Git finds borrowed objects by an absolute path, which is wrong once the bot's home has moved."""
        history = self.folders.history / Path(record.history).name
        if not history.exists():
            mirror = self.mirror(self.source_of(record))
            async with mirror.fresh(report):
                await mirror.link_objects(history)
        if str(history) != record.history:
            borrow_from(self.repository.path, str(history))
            await self.checkout.borrow_from(history)
            record.history = str(history)
            record.save(self.repository)

    async def _recover(self, record: Record, report: Report) -> None:
        """Somebody deleted the workspace. Left empty, it would be published as the deletion of every file."""
        if not self.in_place:
            report("Restoring the workspace…")
            had_files = await self.snapshots.restore_newest()
            if record.source:
                await rebuild_own_repository(self.folders, record, self.repository, self.branch)
                with suppress(Failed):  # A command may have left something else in the repository's place.
                    await self.checkout.track(await self.snapshots.ignored_files())
            if had_files and record.notice != RESTORED:
                record.notice = RESTORED
                record.add_note(RESTORED)
            if record.source == without_credentials(located(self.project.source)):
                record.setup_due = self.project.setup_command
            record.save(self.repository)
        self.folders.root_recreated.unlink()
