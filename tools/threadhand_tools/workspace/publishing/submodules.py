"""Submodules. One that is a configured project is filled from that project's mirror, to be read and built.

No other is fetched, because the project would choose the URL.
"""

import os
import posixpath
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path

from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.git.attributes import submodules, write_out
from threadhand_tools.workspace.git.diffs import listing
from threadhand_tools.workspace.git.mirror import Mirror
from threadhand_tools.workspace.git.programs import Failed
from threadhand_tools.workspace.git.repository import Repository, TreeEntry
from threadhand_tools.workspace.git.worktree import Worktree
from threadhand_tools.workspace.record import Record
from threadhand_tools.workspace.snapshots import THREAD
from threadhand_tools.workspace.source import repository_key

MAX_PACK_BYTES = 300_000_000


async def fill_submodules(
    repository: Repository, record: Record, work: Path, mirrors: Sequence[Mirror], report: Callable[[str], None]
) -> str:
    """`work` is a copy that no command has seen yet. Returns a note for the model."""
    if not (entries := await submodules(repository, record.base)):
        return ""
    urls, by_key = await declared_urls(repository, record.base), {repository_key(each.name): each for each in mirrors}
    filled, empty, problems = [], [], []
    for entry in entries:
        if not (mirror := by_key.get(_key_of(urls.get(entry.path, ""), record.source))):
            empty.append(entry.name)
            continue
        try:
            await _fill(_repository_of(repository, entry), entry, work / entry.path, mirror, report)
            filled.append(entry.name)
        except ToolError as error:
            problems.append(f"The submodule {entry.name} could not be filled. {error}")
    notes = {
        "These submodules hold their files, to read and build, but do not follow a merge": filled,
        "These submodules are empty here, and files written in them are not published": empty,
    }
    return " ".join([*(f"{note}: {listing(names)}." for note, names in notes.items() if names), *problems])


async def declared_urls(repository: Repository, tree: str) -> dict[str, str]:
    """By path, as the tree's `.gitmodules` has them."""
    try:
        found = await repository.raw("config", "-z", "--no-includes", "--blob", f"{tree}:.gitmodules", "--list")
    except Failed:
        return {}
    values = dict(entry.partition("\n")[::2] for entry in os.fsdecode(found).split("\0")[:-1])
    return {path: values.get(f"{key[:-5]}.url", "") for key, path in values.items() if key.endswith(".path")}


async def written_submodules(repository: Repository, root: Path, tree: str, sandbox: Sandbox) -> list[str]:
    """The submodules in whose folders somebody has written or changed files."""
    written = []
    for entry in await submodules(repository, tree):
        if _has_files(root, entry.path):
            own = _repository_of(repository, entry)
            as_filled = _as_filled(own)
            files = Worktree(own, root / entry.path, THREAD, hidden=(), sandbox=sandbox)
            if not as_filled or (await files.read([as_filled])).tree != as_filled:
                written.append(entry.name)
    return written


async def write_out_submodules(repository: Repository, tree: str, work: Path) -> list[str]:
    """Gives `work` those that were filled with the very commit that `tree` names, as that commit has them."""
    filled = []
    for entry in await submodules(repository, tree):
        if ((own := _repository_of(repository, entry)).path / entry.object_id).exists():
            await write_out(own, _as_filled(own), work / entry.path)
            filled.append(entry.path)
    return filled


async def _fill(own: Repository, entry: TreeEntry, folder: Path, mirror: Mirror, report: Callable[[str], None]) -> None:
    own.configure()
    async with mirror.fresh(report):
        # The mirror may still hold a commit that has been purged from its project.
        holder = ("for-each-ref", "--count=1", "--contains", entry.object_id)
        if not await mirror.repository.resolve(entry.object_id) or not await mirror.repository.git(*holder):
            raise ToolError(f"No branch or tag of its project has the commit {entry.object_id}.")
        tree = await mirror.repository.resolve(entry.object_id, "tree")
        pack = ("pack-objects", "--quiet", "--revs", "--stdout")
        objects = await mirror.repository.raw(*pack, stdin=f"{tree}\n".encode(), most=MAX_PACK_BYTES)
    await own.git("index-pack", "--stdin", stdin=objects)
    await own.git("read-tree", "--reset", "-u", tree, env=own.environment(folder))
    (own.path / entry.object_id).touch()
    (own.path / "filled").write_text(tree)


def _as_filled(own: Repository) -> str:
    return (own.path / "filled").read_text() if (own.path / "filled").exists() else ""


def _repository_of(repository: Repository, entry: TreeEntry) -> Repository:
    return Repository(repository.path / "submodules" / sha256(os.fsencode(entry.path)).hexdigest()[:16])


def _key_of(url: str, source: str) -> str:
    """A relative URL starts from the project's own."""
    if url.startswith(("./", "../")):
        return posixpath.normpath(f"{repository_key(source)}/{url}").removesuffix(".git").lower()
    return url and repository_key(url)


def _has_files(root: Path, path: str) -> bool:
    folder = root.resolve() / path
    try:
        if folder.resolve() != folder:
            return False  # A command has put a link there, which may lead out of the workspace.
        with os.scandir(folder) as entries:
            return any(entries)
    except OSError:
        return False
