"""One thread's files: its copy of the project, its snapshots, and the tools that reach the origin."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from threadhand_tools.arguments import Arguments, define
from threadhand_tools.folders import Folders
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.tool import CallContext, Output, Plan, Preview, Risk, Tool, ToolError
from threadhand_tools.workspace.disk import leased
from threadhand_tools.workspace.git.diffs import applicable_patch
from threadhand_tools.workspace.git.mirror import is_git, located
from threadhand_tools.workspace.git.programs import Failed
from threadhand_tools.workspace.git.worktree import TooLarge
from threadhand_tools.workspace.guarded import MayRead, guarding, shown_names
from threadhand_tools.workspace.overview import Overview, OverviewReader
from threadhand_tools.workspace.project import GitCredentials, Project, without_credentials
from threadhand_tools.workspace.publishing.publish import Publisher
from threadhand_tools.workspace.publishing.reading import read_as_committed
from threadhand_tools.workspace.setup_command import SETUP_LOCK, SetupCommand
from threadhand_tools.workspace.working_copy import Report, WorkingCopy, no_report

MAX_DIFF_BYTES = 25_000_000


@dataclass(frozen=True)
class News:
    """What has happened to the workspace since the last wait. Each text is given out once."""

    note: str = ""
    """For the model."""
    notice: str = ""
    """For the people in the thread."""


@dataclass(frozen=True)
class Undone:
    files: list[str]
    notes: tuple[str, ...] = ()
    """Sentences on what the undo did not reach."""


class Workspace:
    def __init__(
        self,
        folders: Folders,
        sandbox: Sandbox,
        project: Project,
        *,
        in_place: bool,
        cache: Path,
        branch: str,
        environ: Mapping[str, str],
        credentials: GitCredentials,
    ) -> None:
        """`project` is what the first copy is made of. A copy that exists stays until `switch`."""
        self._copy = WorkingCopy(
            folders,
            sandbox,
            project,
            in_place=in_place,
            cache=cache,
            branch=branch,
            environ=environ,
            credentials=credentials,
        )
        self._repository = self._copy.repository
        self._setup = SetupCommand(self._copy)
        self._overviews = OverviewReader(self._copy)
        self.publisher = Publisher(self._copy)

    @property
    def source(self) -> str:
        """The project's folder or URL, without credentials. Empty in the terminal, and with no project."""
        record = None if self._copy.in_place else self._copy.record()
        return record.source if record else without_credentials(located(self._copy.project.source))

    async def overview(self, *, may_read: MayRead) -> Overview:
        """For the prompt. Copies nothing, fetches nothing and waits for no lock."""
        return await self._overviews.read(may_read)

    async def wait_for_files(self, report: Report) -> News:
        """The first time, fetches and copies the project. Does not wait for the setup command."""
        async with self._copy.open(report) as record:
            news = News(record.note.strip(), record.notice)
            if record.note or record.notice:
                record.note = record.notice = ""
                record.save(self._repository)
            return news

    def start_setup(self) -> None:
        """Lets the setup command run in the background, once `wait_for_files` has returned."""
        self._setup.start()

    @property
    def setting_up(self) -> bool:
        return self._setup.running

    async def wait_for_setup(self, report: Report) -> News:
        """Waits for the files and the setup command. Cancelling leaves the command running: see `stop_setup`."""
        # The news is taken last, so that a cancelled wait loses none.
        async with self._copy.open(report):
            pass
        await self._setup.wait(report)
        return await self.wait_for_files(report)

    async def stop_setup(self) -> None:
        """A setup command that is stopped runs again at the next wait."""
        await self._setup.stop()

    async def snapshot(self) -> str:
        async with self._copy.open() as record:
            tree = (await self._copy.read(record)).tree
            if record.source:
                record.positions[tree] = await self._copy.checkout.position()
                record.save(self._repository)
            return tree

    async def changed(self, since: str, *, may_read: MayRead) -> tuple[str, ...]:
        with guarding(may_read):
            async with self._copy.open() as record:
                self._copy.snapshots.require(since)
                names = await self._repository.differing(since, (await self._copy.read(record)).tree)
        return tuple(shown_names(names, may_read))

    async def diff(self, *, may_read: MayRead) -> bytes:
        """For `git apply`: against the project, or in the terminal against the session's first snapshot."""
        if self._is_not_copied_yet():
            return b""
        with guarding(may_read):
            async with self._copy.open() as record:
                files = await read_as_committed(self._copy, record)
                notes = files.omissions(may_read)
                return await applicable_patch(
                    self._repository, files.base, files.tree, most=MAX_DIFF_BYTES, may_read=may_read, notes=notes
                )

    async def has_unpublished_changes(self) -> bool:
        """Whether the files differ both from the project and from what was last published. Makes no copy."""
        if not self._copy.record():
            return False
        async with self._copy.open() as record:
            try:
                files = await read_as_committed(self._copy, record)
            except TooLarge:
                return True
            if files.omitted:
                return True
            kept_elsewhere = filter(None, (files.base, record.published))
            return files.tree not in [await self._repository.resolve(commit, "tree") for commit in kept_elsewhere]

    async def undo(self, tree: str, *, key: str, may_read: MayRead) -> Undone:
        """Goes back to a snapshot. Repeated with the same `key` after a crash, it reports all that both tries did."""
        with guarding(may_read):
            async with self._copy.open() as record:

                def remember(files: list[str]) -> None:
                    earlier = record.undo_files if key == record.undo_key else []
                    record.undo_key, record.undo_files = key, sorted({*earlier, *files})
                    record.save(self._repository)

                await self._copy.snapshots.restore(tree, record.commits, remember)
                notes = []
                try:
                    await self._copy.checkout.return_to(record.positions.get(tree, ""))
                except Failed:
                    notes.append("The workspace's git repository is damaged or gone, so its branch did not go back.")
                await self._copy.note_merges(record)
                if record.published:
                    notes.append(
                        f"Undo does not change the published branch {record.branch or self._copy.branch}, which "
                        "still has all that was published. To take a change back there, publish again."
                    )
                return Undone(shown_names(record.undo_files, may_read), tuple(notes))

    async def switch(self, project: Project, *, report: Report) -> None:
        """The earlier files move to the scratch folder. A switch that fails or is cancelled leaves them in place."""
        if self._copy.in_place:
            raise ToolError("The terminal works in the current folder. Start it in the other project's folder.")
        await self.stop_setup()
        async with leased(self._copy.folders.private / SETUP_LOCK):
            await self._copy.replace(project, report)

    async def fetch(self, *, report: Report = no_report) -> str:
        """Brings in the project's branches as `origin/*`, and tells the model what is new."""
        async with self._copy.open(report) as record:
            report("Fetching the project…")
            return await self._copy.origin(record).fetch(self._copy.mirror(self._copy.source_of(record)))

    def tools(self) -> list[Tool]:
        if not (source := self.source):
            return []
        about_sync = "Fetch the project's newest commits as origin/*. Commands have no credentials to do so."
        # The last step of a sync obeys the workspace's git settings, so without a sandbox a person decides.
        safe = self._copy.sandbox.enabled
        sync = define("sync", about_sync, Arguments, Risk.ACTS, self._plan_sync, confined=safe, always_asks=not safe)
        return [sync, self.publisher.tool()] if is_git(source) else [sync]

    def _is_not_copied_yet(self) -> bool:
        return bool(self._copy.project.source.strip()) and not self._copy.record()

    async def _plan_sync(self, arguments: Arguments, context: CallContext) -> Plan:
        async def run() -> Output:
            return Output(await self.fetch(report=context.progress))

        exposed = "Runs `git fetch` in the workspace, with its git settings, and without a sandbox."
        return Plan(Preview("fetch the project", "" if self._copy.sandbox.enabled else exposed), run)
