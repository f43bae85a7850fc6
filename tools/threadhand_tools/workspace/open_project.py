"""One of a thread's projects: its copy, with the setup command, the diff and the tools that reach its origin."""

from threadhand_tools.arguments import Arguments, define
from threadhand_tools.tool import CallContext, Output, Plan, Preview, Risk, Tool
from threadhand_tools.workspace.git.diffs import applicable_patch
from threadhand_tools.workspace.git.mirror import is_git, located
from threadhand_tools.workspace.guarded import MayRead, guarding
from threadhand_tools.workspace.overview import OverviewReader
from threadhand_tools.workspace.project import without_credentials
from threadhand_tools.workspace.publishing.publish import Publisher
from threadhand_tools.workspace.publishing.reading import read_as_committed
from threadhand_tools.workspace.setup_command import SetupCommand
from threadhand_tools.workspace.source import repository_key, repository_name
from threadhand_tools.workspace.undo.changes import Changes
from threadhand_tools.workspace.working_copy import Report, WorkingCopy, no_report

MAX_DIFF_BYTES = 25_000_000


class OpenProject:
    def __init__(self, files: WorkingCopy) -> None:
        self.files = files
        self.folder = files.folders.root.name
        """The name of the copy's folder, which lasts as long as the thread."""
        self.changes = Changes(files)
        self.setup = SetupCommand(files)
        self.overviews = OverviewReader(files)
        self.publisher = Publisher(files)

    @property
    def source(self) -> str:
        """The project's folder or URL, without credentials. Empty in the terminal, and with no project."""
        record = None if self.files.in_place else self.files.record()
        return record.source if record else without_credentials(located(self.files.project.source))

    @property
    def name(self) -> str:
        """What people and the model call the project."""
        project, source = self.files.project, self.source
        # A copy stays what it is when the settings come to name another repository.
        is_as_configured = repository_key(project.source) == repository_key(source)
        return (project.name if is_as_configured else "") or repository_name(source) or "default"

    async def diff(self, may_read: MayRead) -> bytes:
        """For `git apply`: against the project, or in the terminal against the session's first snapshot."""
        copy = self.files
        if copy.project.source.strip() and not copy.record():
            return b""
        with guarding(may_read):
            async with copy.open() as record:
                files = await read_as_committed(copy, record)
                notes = files.omissions(may_read)
                return await applicable_patch(
                    copy.repository, files.base, files.tree, most=MAX_DIFF_BYTES, may_read=may_read, notes=notes
                )

    async def fetch(self, *, report: Report = no_report) -> str:
        """Brings in the project's branches as `origin/*`, and tells the model what is new."""
        copy = self.files
        async with copy.open(report) as record:
            report("Fetching the project…")
            return await copy.origin(record).fetch(copy.mirror(copy.source_of(record)))

    def tools(self) -> list[Tool]:
        if not (source := self.source):
            return []
        about_sync = "Fetch the project's newest commits as origin/*. Commands have no credentials to do so."
        # The last step of a sync obeys the workspace's git settings, so without a sandbox a person decides.
        safe = self.files.sandbox.enabled
        sync = define("sync", about_sync, Arguments, Risk.ACTS, self._plan_sync, confined=safe, always_asks=not safe)
        return [sync, self.publisher.tool()] if is_git(source) else [sync]

    async def _plan_sync(self, arguments: Arguments, context: CallContext) -> Plan:
        async def run() -> Output:
            return Output(await self.fetch(report=context.progress))

        exposed = "Runs `git fetch` in the workspace, with its git settings, and without a sandbox."
        return Plan(Preview("fetch the project", "" if self.files.sandbox.enabled else exposed), run)
