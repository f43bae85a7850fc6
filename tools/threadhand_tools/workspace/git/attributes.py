"""Line endings and Git LFS: where a project asks more of git than to store bytes.

Line endings are converted, which git does by itself. No filter is run, because the project would choose the program.
"""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import mkdtemp

from threadhand_tools.workspace.disk import remove
from threadhand_tools.workspace.git.diffs import listing
from threadhand_tools.workspace.git.programs import output_of, outside
from threadhand_tools.workspace.git.repository import (
    BYTES_AS_THEY_ARE,
    FILE_MODES,
    NO_FILTERS,
    SUBMODULE_MODE,
    EntryChange,
    Repository,
    TreeEntry,
    index_info,
)

_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
_MAX_LFS_POINTER = 1_024


async def missing_from_copy(repository: Repository, commit: str) -> str:
    """Tells the model which files a copy of `commit` lacks the contents of."""
    if not (patterns := await _lfs_patterns(repository, commit)):
        return ""
    return f"Files in Git LFS hold only their pointers here, and new contents are not published: {listing(patterns)}."


async def converted(repository: Repository, base: str, tree: str) -> tuple[str, list[str]]:
    """`tree`, which is exact to the byte, with its line endings converted. Also the paths left out for Git LFS."""
    changes = [change for change in await repository.changes(base, tree) if change.new.mode in FILE_MODES]
    if not changes:
        return tree, []
    async with _index_of(repository, tree) as index:
        tree, in_lfs = await _convert(index, repository, tree, changes)
    return tree, [change.new.name for change in in_lfs]


async def paths_with(attribute: str, repository: Repository, tree: str, paths: Sequence[str]) -> set[str]:
    """Those of `paths` for which the tree's `.gitattributes` turn the attribute on, or give it a value."""
    async with _index_of(repository, tree) as index:
        found = await index.attributes(paths)
    return {path for path, given in found.items() if given.get(attribute, "unset") not in ("unset", "false")}


async def write_out(repository: Repository, tree: str, folder: Path) -> None:
    """Makes `folder`, with the files as a clone would have them."""
    async with _index_of(repository, tree) as index:
        (await index.check_out()).rename(folder)


async def submodules(repository: Repository, tree: str) -> list[TreeEntry]:
    return [entry for entry in await repository.entries(tree, options=("-r", "-d")) if entry.mode == SUBMODULE_MODE]


@asynccontextmanager
async def _index_of(repository: Repository, tree: str) -> AsyncIterator["_ConvertingIndex"]:
    folder = Path(mkdtemp(dir=repository.path))
    try:
        index = _ConvertingIndex(repository, folder)
        await index.load(tree)
        yield index
    finally:
        await remove(folder)


class _ConvertingIndex:
    """A throw-away index over the repository's objects. Unlike the repository, it obeys `.gitattributes`."""

    def __init__(self, repository: Repository, folder: Path) -> None:
        self._repository = Repository(folder / "git")
        self._repository.configure()
        self._work = folder / "work"
        self._work.mkdir()
        self._attributes = self._repository.path / "info/attributes"
        self._env = self._repository.environment(self._work)
        self._env["GIT_OBJECT_DIRECTORY"] = str(repository.path / "objects")

    async def load(self, tree: str) -> None:
        await self._git("read-tree", tree)

    async def attributes(self, paths: Sequence[str]) -> dict[str, dict[str, str]]:
        """For each path, the attributes that the project sets. `binary` and `-text` give `text` the value `unset`."""
        self._attributes.write_text("")
        output = await self._git("check-attr", "--cached", "--all", "-z", "--stdin", stdin=_joined(paths))
        fields = os.fsdecode(output).split("\0")[:-1]
        found: dict[str, dict[str, str]] = {path: {} for path in paths}
        for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            found[path][name] = value
        return found

    async def revert(self, changes: Sequence[EntryChange]) -> None:
        if changes:
            await self._git("update-index", "-z", "--index-info", stdin=index_info(change.old for change in changes))

    async def add_again(self, changes: Sequence[EntryChange]) -> None:
        """Writes the files out as they are, and adds them as `git add` would in a clone of the base."""
        paths = _joined([change.new.path for change in changes])
        self._attributes.write_text(f"* {BYTES_AS_THEY_ARE}\n")
        await self._git("checkout-index", "-z", "--stdin", stdin=paths)
        # Under `text=auto`, git keeps CRLF in a file whose indexed version has CRLF. That must be the base's version.
        await self.revert(changes)
        self._attributes.write_text(f"* {NO_FILTERS}\n")
        await self._git("update-index", "--add", "--replace", "-z", "--stdin", stdin=paths)

    async def check_out(self) -> Path:
        self._attributes.write_text(f"* {NO_FILTERS}\n")
        await self._git("checkout-index", "--all")
        return self._work

    async def tree(self) -> str:
        return (await self._git("write-tree")).decode().strip()

    async def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return await output_of(outside("git", "-C", self._work, *arguments, env=self._env), stdin=stdin)


async def _convert(
    index: _ConvertingIndex, repository: Repository, tree: str, changes: list[EntryChange]
) -> tuple[str, list[EntryChange]]:
    """Gives the converted tree, and the changes that were left out for Git LFS."""
    attributes = await index.attributes([change.new.path for change in changes])
    in_lfs, texts = [], []
    for change in changes:
        given = attributes[change.new.path]
        if given.get("filter") == "lfs":
            in_lfs.append(change)
        elif given.keys() & {"text", "eol", "crlf"} and given.get("text") != "unset":
            texts.append(change)
    left_out = await _not_pointers(repository, in_lfs) if in_lfs else []
    if not left_out and not texts:
        return tree, []
    await index.revert(left_out)
    if texts:
        await index.add_again(texts)
    return await index.tree(), left_out


async def _not_pointers(repository: Repository, changes: list[EntryChange]) -> list[EntryChange]:
    """A pointer that was moved or copied can be published, and so can an empty file, which LFS stores as it is."""
    sizes = await repository.sizes(change.new.object_id for change in changes)
    small = await repository.contents([blob for blob, size in sizes.items() if size <= _MAX_LFS_POINTER])
    pointers = {blob for blob, data in small.items() if not data or data.startswith(_LFS_POINTER)}
    return [change for change in changes if change.new.object_id not in pointers]


async def _lfs_patterns(repository: Repository, commit: str) -> list[str]:
    search = (
        "grep",
        "-hI",
        "-E",
        "^[^#].*[[:space:]]filter=lfs([[:space:]]|$)",
        commit,
        "--",
        ":(glob)**/.gitattributes",
    )
    lines = await output_of(outside("git", *search, env=repository.environment()), success=(0, 1))
    return list(dict.fromkeys(line.split()[0].decode(errors="replace") for line in lines.splitlines() if line.strip()))


def _joined(paths: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
