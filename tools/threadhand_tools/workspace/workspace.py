"""One thread's files: a lasting copy of each project that it has opened, and the changes that can be taken back."""

import hashlib
import logging
import re
import secrets
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from threadhand_tools.folders import FIRST_COPY, Folders
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.tool import Tool, ToolError
from threadhand_tools.workspace.guarded import MayRead, guarding, shown_names
from threadhand_tools.workspace.open_project import OpenProject
from threadhand_tools.workspace.overview import Overview
from threadhand_tools.workspace.project import GitCredentials, Project
from threadhand_tools.workspace.source import repository_key, repository_name
from threadhand_tools.workspace.undo.take_back import Undone, take_back
from threadhand_tools.workspace.working_copy import Report, WorkingCopy

log = logging.getLogger(__name__)

MAX_PROJECTS = 10
_ANOTHER_REF = "--"
"""In the folder's name of a repository's second copy, which therefore has a branch of its own."""


@dataclass(frozen=True)
class News:
    """What has happened to the workspace since the last wait. Each text is given out once."""

    note: str = ""
    """For the model."""
    notice: str = ""
    """For the people in the thread."""


class Workspace:
    def __init__(
        self,
        folders: Folders,
        sandbox: Sandbox,
        projects: Sequence[Project],
        *,
        cache: Path,
        branch: str,
        environ: Mapping[str, str],
        credentials: GitCredentials,
    ) -> None:
        """`projects` says what each of `folders.copies` is made of, if it does not exist yet."""

        def open_project(copy: Path, project: Project) -> OpenProject:
            files = WorkingCopy(
                folders.with_root(copy),
                sandbox,
                project,
                cache=cache,
                branch=_branch_of(copy, branch),
                environ=environ,
                credentials=credentials,
            )
            return OpenProject(files)

        self._open_project = open_project
        self._folders = folders
        self.projects = [open_project(copy, project) for copy, project in zip(folders.copies, projects, strict=True)]
        self.current = self.projects[0]
        """The project in which commands start, and which `sync` and `publish` act on."""
        self._running_calls = 0
        self._just_read = ""
        self._untracked: set[str] = set()
        """The changes of which a part could not be read."""

    @property
    def source(self) -> str:
        return self.current.source

    def tools(self) -> list[Tool]:
        return self.current.tools()

    async def overview(self, *, may_read: MayRead) -> Overview:
        """For the prompt. Copies nothing, fetches nothing and waits for no lock."""
        overview = await self.current.overviews.read(may_read)
        if not (others := [f"{each.name} in ../{each.folder}" for each in self.projects[1:]]):
            return overview
        also = f"This thread's other projects, which file tools and commands reach too: {', '.join(others)}."
        return replace(overview, text=f"{overview.text}\n{also}".strip())

    async def wait_for_files(self, report: Report) -> News:
        """The first time, fetches and copies the project. Does not wait for the setup command."""
        taken = []
        for project in self.projects:
            async with project.files.open(report) as record:
                if record.note or record.notice:
                    taken.append(project)
        notes, notices = [], []
        # The news is taken once every copy is there, so that a failed or cancelled fetch loses none.
        for project in taken:
            async with project.files.open(report) as record:
                notes.append(self._about(project, record.note.strip()))
                notices.append(self._about(project, record.notice))
                record.note = record.notice = ""
                record.save(project.files.repository)
        return News(" ".join(filter(None, notes)), " ".join(filter(None, notices)))

    def start_setup(self) -> None:
        """Lets the setup command run in the background, once `wait_for_files` has returned."""
        self.current.setup.start()

    @property
    def setting_up(self) -> bool:
        return any(project.setup.running for project in self.projects)

    async def wait_for_setup(self, report: Report) -> News:
        """Waits for the files and each setup command. Cancelling leaves the command running: see `stop_setup`."""
        for project in self.projects:
            async with project.files.open(report):
                pass
            await project.setup.wait(report)
        return await self.wait_for_files(report)

    async def stop_setup(self) -> None:
        """A setup command that is stopped runs again at the next wait."""
        for project in self.projects:
            await project.setup.stop()

    async def open(self, project: Project, report: Report) -> OpenProject:
        """The thread's copy of `project`, which is made if there is none. The next `Workspace` has it in `folders`."""
        if not self._folders.is_copy:
            raise ToolError("The terminal works in the current folder. Start it in the other project's folder.")
        held = [each for each in self.projects if each.files.record()]
        same = [each for each in held if repository_key(each.source) == repository_key(project.source)]
        found = next((each for each in same if _is_on(each, project.ref.strip())), None)
        if not found and len(held) >= MAX_PROJECTS:
            raise ToolError(f"A thread holds at most {MAX_PROJECTS} projects. Start another thread for this one.")
        folder = (
            found.folder
            if found
            else self._free_folder(project, is_first=not held and len(self.projects) == 1, is_second_copy=bool(same))
        )
        opened = self._open_project(self._folders.root.with_name(folder), project)
        try:
            async with opened.files.open(report) as record:
                # Two projects of the settings can share a repository, and each has its own setup command.
                if found and project.setup_command not in ("", found.files.project.setup_command):
                    record.setup_due = project.setup_command
                    record.save(opened.files.repository)
        except BaseException:
            with suppress(OSError):
                if not opened.files.record():
                    opened.files.folders.root.rmdir()
            raise
        return opened

    async def snapshot(self) -> str:
        """Begins a request's change, and returns its name. Run each call that can change files inside `tracking`."""
        await self._begin(name := secrets.token_hex(8))
        self._just_read = name
        return name

    async def read_ahead(self, change: str) -> None:
        """Takes the reading that the change's next call would begin with. No file may change until then."""
        await self._read_between_calls(change)
        self._just_read = change

    @asynccontextmanager
    async def tracking(self, change: str) -> AsyncIterator[None]:
        """In a person's own folder only what happens inside the block is the request's, since they may edit too."""
        self._running_calls += 1
        try:
            with self._noting_failure(change):
                await self._begin(change)
            await self._read_between_calls(change)
            yield
        except Exception:
            await self._end_call(change)
            raise
        except BaseException:
            self._running_calls -= 1  # The request is being stopped, and `changed` ends its change.
            raise
        await self._end_call(change)

    async def _end_call(self, change: str) -> None:
        self._running_calls -= 1
        if not self._folders.is_copy:
            with self._noting_failure(change):
                async with self.current.files.open() as record:
                    if not self._running_calls:
                        await self.current.changes.end(record, change)

    async def changed(self, change: str, *, may_read: MayRead, only: Collection[str] = ()) -> tuple[str, ...]:
        """Ends the change for now, and names its files. `only` has the paths written, if only file tools wrote."""
        if change in self._untracked:
            raise ToolError("The workspace could not be read before one of the request's calls.")
        names: list[str] = []
        with guarding(may_read):
            for project in self._having([change]):
                async with project.files.open() as record:
                    if ended := await project.changes.end(record, change, only if len(self.projects) == 1 else ()):
                        names += self._named(project, await project.changes.paths(ended), may_read)
        return tuple(names)

    def has(self, change: str) -> bool:
        return any(project.changes.has(change) for project in self.projects)

    async def diffs(self, *, may_read: MayRead) -> dict[OpenProject, bytes]:
        """A patch for each project that has changes."""
        return {project: patch for project in self.projects if (patch := await project.diff(may_read))}

    async def undo(self, changes: Sequence[str], *, name: str, may_read: MayRead) -> Undone:
        """Takes back `changes`, which come oldest first. The undo is a change called `name`: undo that to redo.

        Repeated with the same `name` after a crash, it reports all that both tries did. One that fails puts back
        what it has written, since no later redo would know of that part.
        """
        whole = Undone()
        with guarding(may_read):
            for project in self._having(changes):
                try:
                    undone = await _take_back(project, changes, name)
                except ToolError as error:
                    raise ToolError(f"{error}\n{await self._put_back(name)}") from None
                whole.files += self._named(project, undone.files, may_read)
                whole.left += self._named(project, undone.left, may_read)
                whole.by_others += self._named(project, undone.by_others, may_read)
                whole.unsaved += self._named(project, undone.unsaved, may_read)
                whole.lost += self._named(project, undone.lost, may_read)
                whole.refs += [self._about(project, ref) for ref in undone.refs]
                whole.refs_left += [self._about(project, ref) for ref in undone.refs_left]
                whole.notes += [self._about(project, note) for note in undone.notes]
                whole.lacks_more |= undone.lacks_more
        return whole

    async def _put_back(self, undo: str) -> str:
        outcome = "The files are as they were. Mend the cause, and try again."
        for project in [each for each in self.projects if each.changes.has(undo)]:
            try:
                is_whole = (await _take_back(project, [undo], f"{undo}-back")).is_whole
            except ToolError:
                is_whole = False
            if not is_whole:
                outcome = "Some files may have changed already. `diff` shows how they are now."
        return outcome

    async def _begin(self, change: str) -> None:
        for project in self.projects:
            if self._folders.is_copy and (known := project.changes.load(change)) and known.is_open:
                continue
            async with project.files.open() as record:
                await project.changes.begin(record, change)

    async def _read_between_calls(self, change: str) -> None:
        """Lets a publish card tell which commands ran after a deletion."""
        is_read, self._just_read = change == self._just_read, ""
        for project in () if is_read else self.projects:
            files = project.files
            if project.source and not (files.project.check_command and files.sandbox.enabled):
                with suppress(ToolError):  # A publish reports a workspace that cannot be read.
                    async with files.open() as record:
                        await files.read(record)

    @contextmanager
    def _noting_failure(self, change: str) -> Iterator[None]:
        try:
            yield
        except ToolError as error:
            log.warning("This request cannot be undone: %s", error)
            self._untracked.add(change)

    def _having(self, changes: Sequence[str]) -> list[OpenProject]:
        having = [project for project in self.projects if any(map(project.changes.has, changes))]
        if not having:
            where = (
                "are missing from the bot's disk"
                if self._folders.is_copy
                else "are missing, or belong to another folder"
            )
            raise ToolError(f"That request's snapshots {where}, so its changes cannot be found.")
        return sorted(having, key=lambda project: project.folder)

    def _named(self, project: OpenProject, paths: Iterable[str], may_read: MayRead) -> list[str]:
        """Rules apply to a path from its own copy's root. It is shown from the current one's."""
        way = "" if project is self.current else f"../{project.folder}/"
        return [way + name for name in shown_names(paths, may_read)]

    def _about(self, project: OpenProject, text: str) -> str:
        return f"{project.name}: {text}" if text and len(self.projects) > 1 else text

    def _free_folder(self, project: Project, *, is_first: bool, is_second_copy: bool) -> str:
        if is_first:
            return self.current.folder
        name = f"{FIRST_COPY}-{_slug(project.name.partition(' ')[0] or repository_name(project.source))}"
        if is_second_copy:
            name += _ANOTHER_REF + _slug(project.ref)
        taken = {each.folder for each in self.projects}
        folder, numbers = name, count(2)
        while True:
            # A copy that no log entry names was made just before a crash, and serves if it is of this project.
            stray = self._open_project(self._folders.root.with_name(folder), project)
            if folder not in taken and repository_key(stray.source) == repository_key(project.source):
                return folder
            folder = f"{name}-{next(numbers)}"


async def _take_back(project: OpenProject, changes: Sequence[str], name: str) -> Undone:
    async with project.files.open() as record:
        own = [change for change in map(project.changes.load, changes) if change]
        return await take_back(project.files, project.changes, record, own, name)


def _is_on(project: OpenProject, ref: str) -> bool:
    record = project.files.record()
    return ref == project.files.project.ref.strip() or bool(ref and record and ref == record.target)


def _slug(text: str) -> str:
    return "-".join(re.findall("[a-z0-9_]+", text.lower()))[:40].rstrip("-") or "default"


def _branch_of(copy: Path, thread_branch: str) -> str:
    """`thread_branch` ends in the thread's id, which is also the name of the folder that holds its copies."""
    if _ANOTHER_REF not in copy.name:
        return thread_branch
    thread_id = copy.parent.name
    return thread_branch.removesuffix(thread_id) + hashlib.sha256(f"{thread_id} {copy.name}".encode()).hexdigest()[:16]
