"""Makes a thread's copy of a project. The copy is built aside and moved into place, so a crash leaves no half copy.

A copy has two repositories: the workspace's own `.git`, and a private one for snapshots. Both borrow the project's
objects from the thread's history folder, which commands can read but not write.
"""

import os
import secrets
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from threadhand_tools.folders import Folders
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.disk import remove
from threadhand_tools.workspace.git.attributes import missing_from_copy
from threadhand_tools.workspace.git.mirror import Mirror, is_git
from threadhand_tools.workspace.git.programs import output_of, outside
from threadhand_tools.workspace.git.repository import (
    ALWAYS_IGNORED,
    BYTES_AS_THEY_ARE,
    EMPTY_TREE,
    NO_CONFIGURATION,
    NO_FILTERS,
    Repository,
)
from threadhand_tools.workspace.outline import outline_of
from threadhand_tools.workspace.publishing.submodules import fill_submodules
from threadhand_tools.workspace.record import Record

ALTERNATES = "objects/info/alternates"


async def build(
    folders: Folders,
    mirror: Mirror,
    ref: str,
    branch: str,
    setup_command: str,
    *,
    submodule_mirrors: Sequence[Mirror],
    may_share_downloads: bool,
    report: Callable[[str], None],
) -> None:
    """Nothing here comes from a workspace, so git runs outside the sandbox. `install` finishes the job."""
    building = folders.private / "building"
    await remove(building)
    work, repository = building / "work", Repository(building / "git")
    work.mkdir(parents=True)
    record = await _borrow(mirror, ref, folders.history / mirror.key, repository, report)
    report("Copying the project…")
    await _check_out(record, repository, work, branch)
    if record.base and is_git(record.source):
        record.add_note(await fill_submodules(repository, record, work, submodule_mirrors, report))
    record.setup_due, record.may_share_downloads = setup_command, may_share_downloads
    record.save(repository)
    building.rename(folders.private_to_root("built"))


async def install(folders: Folders, repository: Repository) -> None:
    """Can be repeated from any point. Files that are in the way go to the scratch folder."""
    built = folders.private_to_root("built")
    if not built.exists():
        return
    folders.create()
    if (built / "work").exists():
        if os.listdir(folders.root) and (record := Record.load(Repository(built / "git"))):
            aside = folders.scratch / f"workspace-{secrets.token_hex(4)}"
            record.add_note(f"The workspace's earlier files are in {aside}.")
            record.save(Repository(built / "git"))
            folders.root.rename(aside)
        (built / "work").rename(folders.root)
    if (built / "git").exists():
        await remove(repository.path)
        (built / "git").rename(repository.path)
    folders.root_recreated.unlink(missing_ok=True)
    built.rmdir()


async def rebuild_own_repository(folders: Folders, record: Record, repository: Repository, branch: str) -> None:
    """Gives a workspace that was deleted a new `.git`, on the newest commit that its files are known to include."""
    head = record.merged or record.base
    if record.published and (not head or await repository.is_ancestor(head, record.published)):
        head = record.published
    building = folders.private / "building"
    await remove(building)
    await _clone(record, repository, building, branch, head)
    if not os.path.lexists(folders.root / ".git"):
        (building / ".git").rename(folders.root / ".git")
    await remove(building)


async def commit_in(work: Path, record: Record, repository: Repository, branch: str, base: str, tree: str) -> None:
    """Makes `work`, which has the files of `tree` and which no command has seen, a clean clone with them committed."""
    head = await repository.commit(tree, [] if base == EMPTY_TREE else [base], "Changes to publish")
    await _clone(record, repository, work, branch, head)
    # Without this, `git diff-index` takes every file to have changed.
    await _git("-C", work, "update-index", "-q", "--refresh")


async def _clone(record: Record, repository: Repository, work: Path, branch: str, head: str) -> None:
    """Makes `work/.git` with its objects and index, and writes no other file."""
    await _create_own_repository(record, repository, work, branch, head)
    if head:
        # Whatever `sync` and `publish` added is in the private repository, beside snapshots that must stay there.
        pack = ("pack-objects", "--quiet", "--revs", "--all", "--local", work / ".git/objects/pack/pack")
        await repository.git(*pack, stdin=f"{head}\n".encode())
        await _git("-C", work, "read-tree", head)


async def _borrow(
    mirror: Mirror, ref: str, history: Path, repository: Repository, report: Callable[[str], None]
) -> Record:
    """Makes `repository` a clone of the freshly fetched mirror, with no objects of its own."""
    async with mirror.fresh(report):
        commit, target = await mirror.find(ref)
        refs = await _refs(mirror.repository)
        if not commit and refs:
            missing = f"branch, tag or commit {target!r}" if target else "default branch"
            branches = await _newest_branches(mirror.repository)
            raise ToolError(f"The project {mirror.name} has no {missing}. Name one of its branches: {branches}.")
        shallow = await mirror.lend(history, commit)
        repository.configure()
        _fill(repository.path, refs, str(history), shallow)
    return Record(mirror.name, target, base=commit, tip=commit, history=str(history))


async def _check_out(record: Record, repository: Repository, work: Path, branch: str) -> None:
    await _create_own_repository(record, repository, work, branch, record.base)
    # The note leaves out where the original is, because a model that is told goes looking there.
    of_branch = f" ({record.target})" if record.target else ""
    record.add_note(f"The workspace is a fresh copy of the project{of_branch}, on the branch {branch}.")
    if not record.base:
        record.add_note("The project has no commit yet, so the copy is empty.")
        return
    await repository.git("read-tree", "--reset", "-u", record.base, env=repository.environment(work))
    shutil.copy2(repository.index, work / ".git/index")
    repository.stage_head.write_text(record.base)
    (await outline_of(repository, record.base, branch=record.target)).save(repository)
    if is_git(record.source):
        record.add_note(await missing_from_copy(repository, record.base))


async def _create_own_repository(record: Record, repository: Repository, work: Path, branch: str, head: str) -> None:
    """Makes `work/.git` as `git clone` would, but with no objects and no index."""
    await _git("init", "--quiet", "--template=", f"--initial-branch={branch}", work)
    await _git("-C", work, "remote", "add", "--", "origin", record.source)
    own = work / ".git"
    refs = {}
    for name, object_id in (await _refs(repository)).items():
        if name.startswith("refs/heads/"):
            name = name.replace("refs/heads/", "refs/remotes/origin/", 1)
        refs[name] = object_id
    if head:
        refs[f"refs/heads/{branch}"] = head
    if (remote_branch := f"refs/remotes/origin/{record.target}") in refs:
        refs.setdefault(f"refs/heads/{record.target}", record.merged or record.base or refs[remote_branch])
        (own / "refs/remotes/origin").mkdir(parents=True)
        (own / "refs/remotes/origin/HEAD").write_bytes(f"ref: {remote_branch}\n".encode())
    _fill(own, refs, record.history, repository.shallow_commits())
    (own / "info").mkdir(exist_ok=True)
    # `git status` and `git add` must leave out what publishing leaves out.
    (own / "info/exclude").write_text("\n".join(ALWAYS_IGNORED) + "\n")
    # A commit in the workspace converts line endings just as publishing does, or the two would not merge cleanly.
    # A plain folder is never published, and is copied byte for byte.
    (own / "info/attributes").write_text(f"* {NO_FILTERS if is_git(record.source) else BYTES_AS_THEY_ARE}\n")


def _fill(git_folder: Path, refs: Mapping[str, str], history: str, shallow: str) -> None:
    """Written by hand, because `git clone --shared` copies every object when the original is shallow."""
    lines = (f"{object_id} {name}\n" for name, object_id in sorted(refs.items()))
    (git_folder / "packed-refs").write_bytes(os.fsencode("".join(lines)))
    if history:
        borrow_from(git_folder, history)
    if shallow:
        (git_folder / "shallow").write_text(shallow)


def borrow_from(git_folder: Path, history: str) -> None:
    """Only for a repository that no command can have changed."""
    (git_folder / ALTERNATES).parent.mkdir(exist_ok=True)
    (git_folder / ALTERNATES).write_bytes(os.fsencode(f"{history}\n"))


async def _git(*arguments: str | Path) -> None:
    await output_of(outside("git", *arguments, env=NO_CONFIGURATION))


async def _refs(repository: Repository) -> dict[str, str]:
    listing = await repository.raw("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags")
    pairs = (line.split(b" ") for line in listing.splitlines())
    return {os.fsdecode(name): object_id.decode() for name, object_id in pairs}


async def _newest_branches(repository: Repository) -> str:
    newest = ("--count=10", "--sort=-committerdate", "--format=%(refname:lstrip=2)")
    return ", ".join((await repository.git("for-each-ref", *newest, "refs/heads")).split())
