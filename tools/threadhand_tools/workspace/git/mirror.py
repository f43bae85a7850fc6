"""One cached repository for each project, so that a new thread fetches only what is new."""

import hashlib
import re
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from threadhand_tools.atomic import write_atomically
from threadhand_tools.locks import locked
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.disk import last_change, process_name
from threadhand_tools.workspace.git.programs import FIRST_ANSWER_SECONDS, Failed, NoAnswer
from threadhand_tools.workspace.git.repository import Repository
from threadhand_tools.workspace.git.shared_objects import SharedObjects
from threadhand_tools.workspace.git.worktree import Budget, Worktree
from threadhand_tools.workspace.outline import Outline, outline_of
from threadhand_tools.workspace.project import GitCredentials, is_url, without_credentials

EVERY_REF = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_FETCH_OPTIONS = ("--prune", "--no-tags", "--update-shallow", "--no-write-fetch-head")
FETCH = ("fetch", "--quiet", *_FETCH_OPTIONS)
PLAIN_FOLDER_BRANCH = "main"
STALLED_FETCH_SECONDS = 300
_CHECK_THE_TOKEN = "Check that the forge's token is current and may read the repository: `threadhand doctor` tests it."
_CHECK_THE_SETTING = "Check the `project` setting, and that the bot's user can run `git fetch` on it unprompted."
_PLAIN_FOLDER = Budget(files=100_000, total_bytes=2_000_000_000, new_file_bytes=2_000_000_000, seconds=600)
_RECEIVED = re.compile(r"Receiving objects: +(\d+)%")


def located(source: str) -> str:
    source = source.strip()
    return source if not source or is_url(source) else str(Path(source).expanduser().absolute())


def is_git(source: str) -> bool:
    folder = Path(source)
    bare = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
    return bool(source) and (is_url(source) or bare or (folder / ".git").exists())


class Mirror:
    def __init__(
        self,
        cache: Path,
        source: str,
        environ: Mapping[str, str],
        hidden: Iterable[Path],
        *,
        credentials: GitCredentials,
    ) -> None:
        self.name = without_credentials(source)
        self.key = hashlib.sha256(self.name.encode(errors="replace")).hexdigest()[:24]
        self.repository = Repository(cache / f"{self.key}.git")
        self._objects = SharedObjects(self.repository)
        self._source = source
        self._environ = environ
        self._credentials = credentials
        self._hidden = (*hidden, cache)
        self._default_branch = self.repository.path / "default-branch"
        """A file with the name that the last fetch found. The mirror is cold until this file exists."""
        self._no_answer = self.repository.path / "no-answer"
        """A file with the error of the last fetch that ran into a time limit."""

    @asynccontextmanager
    async def fresh(self, report: Callable[[str], None] = lambda text: None) -> AsyncIterator[str]:
        """Fetches, and gives the default branch if there is one. Nobody else changes the mirror during the block."""
        self.check_source()
        report("Fetching the project…")
        last_silence = last_change(self._no_answer)
        async with locked(lock := self.repository.path.with_suffix(".lock")):
            # Otherwise each of the threads that queued behind a silent remote would wait out the limit in turn.
            if last_change(self._no_answer) != last_silence:
                raise ToolError(self._no_answer.read_text(errors="replace"))
            # The holder's name lets a cluster tell whether the lock belongs to a worker that has frozen.
            lock.write_text(process_name())
            self.repository.configure()
            for left_by_a_kill in ("*.lock", "refs/**/*.lock", "objects/pack/tmp_*"):
                for stale in list(self.repository.path.glob(left_by_a_kill)):
                    stale.unlink()
            last_tips = self._objects.take_tips()
            default = await self._update(report)
            write_atomically(self._default_branch, default, durable=False)
            await self._objects.keep_only_reachable(last_tips, (await self.find(""))[0])
            for stored in Outline.load_all(self.repository):
                await self._renew_outline(stored.ref, stored)
            yield default

    def check_source(self) -> None:
        if is_url(self._source):
            return
        if not Path(self._source).is_dir():
            raise ToolError(f"The project {self.name} is not a folder or a git URL. Correct the `project` setting.")
        if Path(self._source).resolve() in [path.resolve() for path in self._hidden]:
            raise ToolError(f"The project {self.name} is the bot's own folder, with its keys. Choose another.")

    async def find(self, ref: str) -> tuple[str, str]:
        """The commit that `ref` names, or else the default branch's, and the branch if `ref` is one."""
        name = ref or self._default_branch.read_bytes().decode()
        if commit := await self.repository.resolve(f"refs/heads/{name}"):
            return commit, name
        commit = await self.repository.resolve(name)
        return commit, "" if commit else name

    async def outline(self, ref: str) -> Outline | None:
        """Of the mirror as it stands, without a fetch or a wait for one. None while the mirror is cold."""
        if stored := Outline.load(self.repository, ref):
            return stored
        return await self._renew_outline(ref, None) if self._default_branch.exists() else None

    async def link_objects(self, folder: Path) -> None:
        """Gives `folder` all of the mirror's objects. Call it inside `fresh`."""
        await self._objects.link_into(folder)

    async def lend(self, folder: Path, commit: str) -> str:
        """Gives `folder` the objects for a new copy, and returns its shallow commits. Call it inside `fresh`."""
        if is_git(self._source):
            await self._objects.link_into(folder)
            return self.repository.shallow_commits()
        # A plain folder's earlier commits hold files that have been deleted from it.
        await self._objects.link_one_commit_into(folder, commit)
        return f"{commit}\n"

    async def _update(self, report: Callable[[str], None]) -> str:
        credentials = await self._credentials(self._source)
        try:
            if is_git(self._source):
                return await self._fetch({**self._environ, **credentials}, report)
            return await self._import()
        except NoAnswer as error:
            cure = "Check the `project` setting, and that the bot can reach the server."
            message = f"The project {self.name} could not be fetched: {error}. {cure}"
            self._no_answer.write_text(message, errors="replace")
            raise ToolError(message) from None
        except Failed as error:
            cure = _CHECK_THE_TOKEN if credentials else _CHECK_THE_SETTING
            raise ToolError(f"The project {self.name} could not be fetched. {cure} Git said: {error}") from None

    async def _fetch(self, environ: Mapping[str, str], report: Callable[[str], None]) -> str:
        def show_progress(text: str) -> None:
            if percentages := _RECEIVED.findall(text):
                report(f"Fetching the project… {percentages[-1]}%")

        list_head = ("ls-remote", "--symref", "--", self._source, "HEAD")
        head = await self.repository.as_operator(environ, *list_head, silence=FIRST_ANSWER_SECONDS)
        default, refs = "", list(EVERY_REF)
        (self.repository.path / "refs/detached").unlink(missing_ok=True)  # Fetching does not prune this ref.
        if branch := re.search(r"^ref: refs/heads/(\S+)\tHEAD$", head, re.MULTILINE):
            default = branch[1]
        elif "\tHEAD" in head:
            default = "refs/detached"
            refs.append(f"+HEAD:{default}")
        fetch = ("fetch", "--progress", *_FETCH_OPTIONS, "--", self._source, *refs)
        await self.repository.as_operator(environ, *fetch, silence=STALLED_FETCH_SECONDS, progress=show_progress)
        return default

    async def _import(self) -> str:
        """A plain folder becomes a branch, with a commit for each state that the folder was seen in."""
        repository = self.repository
        folder = Worktree(repository, Path(self._source), _PLAIN_FOLDER, hidden=self._hidden, sandbox=None)
        tree = (await folder.read([])).tree
        branch = f"refs/heads/{PLAIN_FOLDER_BRANCH}"
        if tree != await repository.resolve(branch, "tree"):
            commit = await repository.commit(tree, [await repository.resolve(branch)], "Copy the project's folder")
            await repository.git("update-ref", branch, commit)
        return PLAIN_FOLDER_BRANCH

    async def _renew_outline(self, ref: str, stored: Outline | None) -> Outline:
        commit, branch = await self.find(ref)
        if stored and (stored.commit, stored.branch) == (commit, branch):
            return stored
        outline = await outline_of(self.repository, commit, ref=ref, branch=branch)
        outline.save(self.repository)
        return outline
