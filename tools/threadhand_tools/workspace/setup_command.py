"""Runs a project's setup command once, in the background, so that reading files need not wait for it."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from threadhand_tools.shell.job import Job
from threadhand_tools.shell.transcript import Transcript
from threadhand_tools.tool import ToolError, ToolLimits
from threadhand_tools.workspace.disk import leased
from threadhand_tools.workspace.downloads import SavedDownloads, downloads_key
from threadhand_tools.workspace.record import Record
from threadhand_tools.workspace.working_copy import Report, WorkingCopy

SETUP_SECONDS = 900
SETUP_LOCK = "setup.lock"
"""A file in the private folder. The workspace's own lock stays free meanwhile, so that reads can go on."""
RUNNING = "Running the project's setup command…"
FAILED = "⚠️ The project's setup command failed in this thread. Ask me for its output, or check `setup_command`."
_REPORT_SECONDS = 0.5
_SHOWN_CHARACTERS = 100


class SetupCommand:
    def __init__(self, copy: WorkingCopy) -> None:
        self._copy = copy
        self._task: asyncio.Task[ToolError | None] | None = None
        self._progress = RUNNING

    @property
    def running(self) -> bool:
        return self._task is not None and not self._task.done()

    def start(self) -> None:
        """Does nothing unless the files are there and the command has yet to run to its end."""
        if not self.running and (record := self._copy.record()) and record.setup_due:
            self._progress = RUNNING
            self._task = asyncio.create_task(self._run_once())

    async def wait(self, report: Report) -> None:
        """Cancelling the wait leaves the command running, since other calls may be waiting too."""
        self.start()
        if not (self.running and (task := self._task)):
            return
        shown = ""
        while not task.done():
            if shown != self._progress:
                shown = self._progress
                report(shown)
            await asyncio.wait([task], timeout=_REPORT_SECONDS)
        if task.cancelled():
            raise ToolError("The project's setup command was stopped. It runs again before the next edit or command.")
        if error := task.result():
            raise error

    async def stop(self) -> None:
        if self.running and (task := self._task):
            task.cancel()
            await asyncio.wait([task])

    async def _run_once(self) -> ToolError | None:
        """Returns its error, because nobody may be waiting to catch one."""
        try:
            async with leased(self._copy.folders.private / SETUP_LOCK) as is_held:
                await self._run_if_due(is_held)
        except ToolError as error:
            return error
        except OSError as error:
            return ToolError(f"The setup command could not run: {error}. Check the disk and its permissions.")
        return None

    async def _run_if_due(self, is_held: Callable[[], bool]) -> None:
        copy = self._copy
        async with copy.open() as record:
            if not (line := record.setup_due):
                return  # Another worker has run it meanwhile.
            downloads = await self._downloads(record)
            may_save = downloads is not None and not downloads.exists and await self._is_untouched(record)
            # A second try, after Stop or a crash, starts from whatever the first one left.
            record.may_share_downloads = False
            record.save(copy.repository)
        if downloads and downloads.exists:
            await downloads.copy_to_thread()
        failure = await self._run(line)
        # A worker that froze has lost the lock, and the thread may have been edited since.
        if downloads and may_save and not failure and is_held():
            await downloads.save_from_thread()
        async with copy.open() as record:
            if is_held():
                record.setup_due = ""
                if copy.project.check_command:
                    with suppress(ToolError):  # The first publish reports a workspace that cannot be read.
                        record.installed = [name.decode(errors="replace") for name in (await copy.read(record)).ignored]
                record.add_note(f"The setup command `{line}` {failure or 'has run.'}")
                if failure:
                    record.notice = f"{record.notice} {FAILED}".strip()
                record.save(copy.repository)

    async def _run(self, line: str) -> str:
        """Says how the command failed. Empty if it succeeded."""
        folders, sandbox = self._copy.folders, self._copy.sandbox
        transcript = Transcript(folders.scratch, ToolLimits(60, 4_000), sandbox.secrets)
        job = Job(
            line,
            sandbox,
            folders.root,
            {"npm_config_prefer_offline": "true"},
            transcript,
            interactive=False,
            read_only=False,
            cover=(),
        )
        try:
            await job.wait(SETUP_SECONDS, self._show_last_line)
            finished = job.code is not None
            await job.stop(f"it took over {SETUP_SECONDS // 60} minutes")
        finally:
            hosts = await job.audit("setup_command")
        if finished and job.code == 0:
            return ""
        cause = f"exit code {job.code}" if finished else job.stopped
        return f"failed ({cause}):\n{transcript.take()}\n{hosts.note}".rstrip()

    def _show_last_line(self, output: str) -> None:
        # In a code span, so that the output cannot format the status message.
        if line := output.strip().rpartition("\n")[2].replace("`", "'").strip():
            self._progress = f"{RUNNING} `{line[:_SHOWN_CHARACTERS]}`"

    async def _downloads(self, record: Record) -> SavedDownloads | None:
        """None without a sandbox, where a command could change the saved downloads."""
        copy = self._copy
        if not (record.source and record.base and copy.sandbox.enabled):
            return None
        # Channels with other credentials for a registry must not get each other's private packages.
        credentials = sorted([*copy.sandbox.secrets, *await copy.sandbox.credential_names()])
        conditions = (record.setup_due, copy.project.operators_ref, *credentials)
        key = await downloads_key(copy.repository, record.base, *conditions)
        saved = copy.mirror(record.source).repository.path.with_suffix(".downloads")
        return SavedDownloads(saved / key, copy.folders, copy.sandbox)

    async def _is_untouched(self, record: Record) -> bool:
        """Whether all that the command can see comes from the configured branch."""
        copy = self._copy
        if not record.may_share_downloads or copy.folders.others:
            return False
        if await asyncio.to_thread(_has_files, copy.folders.home, copy.folders.scratch):
            return False
        reading = await copy.read(record)
        is_as_committed = reading.tree == await copy.repository.resolve(record.base, "tree")
        return is_as_committed and not reading.ignored and not reading.skipped


def _has_files(*folders: Path) -> bool:
    for folder in folders:
        for parent, subfolders, files in os.walk(folder):
            if files or any(os.path.islink(os.path.join(parent, name)) for name in subfolders):
                return True
    return False
