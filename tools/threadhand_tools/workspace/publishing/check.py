"""Runs a project's `check_command` on exactly the tree to be published, once for each tree.

The tree is written to a folder of its own, which the command sees in the workspace's place. So a file that git
ignores cannot make the check pass, and nothing that the check writes is published. `.git` and the submodules
are made anew, HOME and the scratch folder start empty, and the setup command installs the packages again. Only where
it cannot are the thread's own added, and the card says so.
"""

import asyncio
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path, PurePath

from threadhand_tools.atomic import write_atomically
from threadhand_tools.sandbox.guarded import guarded_files
from threadhand_tools.shell.job import Job
from threadhand_tools.shell.transcript import Transcript
from threadhand_tools.tool import CHECK_FAILED, CallContext, ToolError, ToolLimits
from threadhand_tools.workspace.copy import commit_in
from threadhand_tools.workspace.disk import leased, remove
from threadhand_tools.workspace.git.attributes import write_out
from threadhand_tools.workspace.git.diffs import listing
from threadhand_tools.workspace.publishing.commands import one_line, with_last_line
from threadhand_tools.workspace.publishing.reading import Committable
from threadhand_tools.workspace.publishing.submodules import write_out_submodules
from threadhand_tools.workspace.record import Record
from threadhand_tools.workspace.working_copy import WorkingCopy

MAX_CHECK_SECONDS = 900
PACKAGE_FOLDERS = ("node_modules", ".pnpm-store", ".venv", "venv")
_OUTPUT = ToolLimits(result_lines=150, result_bytes=12_000)


@dataclass(frozen=True)
class CheckResult:
    failure: str
    """Such as `exit code 2`. Empty if the check passed."""
    last_line: str
    is_whole: bool = True
    """False if guarded files of the tree were kept from the check."""
    borrowed: Sequence[str] = ()
    """The thread's own installed packages that the check saw."""
    setup_failure: str = ""


class Check:
    def __init__(self, copy: WorkingCopy, files: Committable, record: Record) -> None:
        self._copy, self._files, self._record = copy, files, record
        self._command = copy.project.check_command.strip()
        self._setup = copy.project.setup_command.strip()
        key = sha256(f"{files.tree} {self._setup}\0{self._command}".encode(errors="replace")).hexdigest()[:32]
        self._stored = copy.repository.path / "checks" / key
        self.result = self._load()

    @property
    def is_due(self) -> bool:
        """The check runs the agent's code without a card, so it needs the sandbox."""
        return bool(self._command) and self._copy.sandbox.enabled and not self.result

    def evidence(self) -> list[str]:
        if not self._command:
            return []
        command = one_line(self._command)
        if not self.result:
            reason = "the files keep changing" if self._copy.sandbox.enabled else "it needs the sandbox"
            return [f"⚠️ The check did not run, because {reason}: {command}"]
        files = "exactly these files" if self.result.is_whole else "these files, less those that a rule guards"
        failure = self.result.failure
        outcome = f"{CHECK_FAILED} on {files} ({failure})" if failure else f"✅ The check passed on {files}"
        lines = [with_last_line(f"{outcome}: {command}", self.result.last_line)]
        if self.result.setup_failure:
            lines.append(f"⚠️ The setup command failed on these files, before the check ({self.result.setup_failure}).")
        if self.result.borrowed:
            names = listing(self.result.borrowed, most=3)
            lines.append(f"⚠️ The check used installed files that the agent can change, so it could be faked: {names}")
        return lines

    async def run(self, context: CallContext) -> None:
        """Raises `ToolError` if the check fails. A check that is cancelled, or cannot start, stores nothing."""
        folder = self._copy.repository.path / "check"
        async with leased(folder.with_suffix(".lock")):
            if self._load():
                return  # Another worker has run it meanwhile.
            try:
                result, output = await self._run_in(folder, context)
            except OSError as error:
                raise ToolError(
                    f"The check could not be prepared: {error}. Check the disk, and publish again."
                ) from None
            finally:
                await asyncio.shield(remove(folder))
            self._stored.parent.mkdir(exist_ok=True)
            write_atomically(self._stored, json.dumps(asdict(result)), durable=True)
        if result.failure:
            raise ToolError(
                f"Not published: the project's check `{self._command}` failed ({result.failure}). It ran on the files "
                "that git would commit, less guarded ones, with an empty HOME and $SCRATCH, a fresh .git, and no "
                f"ignored file but installed packages.\n{output}\n"
                "Mend that and publish again. If you publish the same files again, the card shows the failure."
            )

    async def _run_in(self, folder: Path, context: CallContext) -> tuple[CheckResult, str]:
        folders = self._copy.folders
        # The check runs the agent's code without a card, so it must not see what a command would have to ask for.
        guarded = await asyncio.to_thread(guarded_files, folders, context) if context.guarded_paths else []
        own = [path.relative_to(folders.root) for path in guarded if path.is_relative_to(folders.root)]
        cover = [path for path in guarded if not path.is_relative_to(folders.root)]
        setup_failure = setup_output = ""
        with_git = not guarded  # The history holds earlier versions of the guarded files.
        if self._setup:
            is_whole, borrowed = await self._lay_out(folder, own, with_git=with_git, borrows=False)
            setup_failure, _, setup_output = await self._job("setup_command", self._setup, folder, cover, context)
        # The setup command gets no credential here, so one that needs a private registry fails.
        if setup_failure or not self._setup:
            is_whole, borrowed = await self._lay_out(folder, own, with_git=with_git, borrows=True)
        failure, last_line, output = await self._job("check_command", self._command, folder, cover, context)
        if setup_failure:
            output += f"\nBefore it, the setup command had failed on the same files:\n{setup_output}"
        return CheckResult(failure, last_line, is_whole, borrowed, setup_failure), output

    async def _lay_out(
        self, folder: Path, guarded: Sequence[Path], *, with_git: bool, borrows: bool
    ) -> tuple[bool, list[str]]:
        """Makes the check's folders. Gives whether they have every file of the tree, and the borrowed packages."""
        copy, files, work = self._copy, self._files, folder / "work"
        await remove(folder)
        (folder / "home").mkdir(parents=True)
        (folder / "scratch").mkdir()
        await write_out(copy.repository, files.tree, work)
        if with_git:
            await commit_in(work, self._record, copy.repository, copy.branch, files.base, files.tree)
        filled = await write_out_submodules(copy.repository, files.tree, work)
        packages = self._packages(filled) if borrows else []
        await asyncio.to_thread(_link, copy.folders.root, packages, work)
        removed = [path for path in guarded if await asyncio.to_thread(_remove_from, work, path)]
        return all(path.name == ".git" for path in removed), packages

    async def _job(
        self, setting: str, line: str, folder: Path, cover: Sequence[Path], context: CallContext
    ) -> tuple[str, str, str]:
        """How the line failed, if it did; its last line of output; and the output for the model."""
        folders = self._copy.folders
        transcript = Transcript(folders.scratch, _OUTPUT, context.secrets)
        own = {folders.root: folder / "work", folders.home: folder / "home", folders.scratch: folder / "scratch"}
        sandbox, env = self._copy.sandbox.showing(own).only_downloading(), {"CI": "true"}
        job = Job(line, sandbox, folders.root, env, transcript, interactive=False, read_only=False, cover=cover)
        context.progress(f"Running the check: {one_line(line)}")
        try:
            await job.wait(MAX_CHECK_SECONDS, lambda output: None)
            code = None if job.stopped else job.code
            await job.stop(f"it took over {MAX_CHECK_SECONDS // 60} minutes")
        finally:
            hosts = await job.audit(setting)
        if job.pid is None:
            raise ToolError(f"Not published: the check could not start. {job.stopped}. Mend that, and publish again.")
        failure = job.stopped if code is None else f"exit code {code}" if code else ""
        return failure, transcript.last_line, f"{transcript.take()}\n{hosts.note}".strip()

    def _packages(self, submodules: Sequence[str]) -> list[str]:
        inside = (f"{path}/{name}" for path in submodules for name in PACKAGE_FOLDERS)
        installed = self._record.installed
        return [
            path.rstrip("/")
            for path in (
                *self._files.ignored,
                *(each for each in inside if os.path.lexists(self._copy.folders.root / each)),
            )
            if PurePath(path).name in PACKAGE_FOLDERS or (path in installed and "__pycache__" not in path)
        ]

    def _load(self) -> CheckResult | None:
        return CheckResult(**json.loads(self._stored.read_bytes())) if self._stored.exists() else None


def _remove_from(folder: Path, path: Path) -> bool:
    """False if the folder has no such path, or only behind a symlink."""
    target = folder.resolve() / path
    if not target.exists() or target.resolve() != target:
        return False
    if target.is_dir():
        shutil.rmtree(target)
    else:
        target.unlink()
    return True


def _link(root: Path, paths: Sequence[str], folder: Path) -> None:
    """Hard links take no time or space. A running command may swap a folder for a symlink, so none is followed."""
    for path in map(PurePath, paths):
        with suppress(OSError), _opened(root, path.parent) as parent:
            target = folder / path
            if target.parent.resolve() != folder.resolve() / path.parent:
                continue  # The tree has a symlink there.
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(path.name, target, src_dir_fd=parent, follow_symlinks=False)
            except PermissionError:  # A folder cannot be linked.
                target.mkdir()
                _link_contents(parent, path.name, target.parent)


def _link_contents(parent: int, name: str, beside: Path) -> None:
    for above, subfolders, files, descriptor in os.fwalk(name, dir_fd=parent):
        for entry in (*subfolders, *files):
            target = os.path.join(beside, above, entry)
            with suppress(OSError):
                try:
                    os.link(entry, target, src_dir_fd=descriptor, follow_symlinks=False)
                except PermissionError:
                    os.mkdir(target)
        # What was linked as a symlink may be a folder by now, and writing below the link would leave `beside`.
        subfolders[:] = [each for each in subfolders if not os.path.islink(os.path.join(beside, above, each))]


@contextmanager
def _opened(root: Path, path: PurePath) -> Iterator[int]:
    with ExitStack() as stack:
        descriptor = os.open(root, os.O_DIRECTORY)
        stack.callback(os.close, descriptor)
        for part in path.parts:
            descriptor = os.open(part, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
            stack.callback(os.close, descriptor)
        yield descriptor
