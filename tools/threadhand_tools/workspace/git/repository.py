"""A bare git repository whose configuration only the bot writes."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from threadhand_tools.atomic import write_atomically
from threadhand_tools.ignored import IGNORED_FOLDERS
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.git.programs import MAX_BYTES, Failed, TooMuchOutput, output_of, outside

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
NO_CONFIGURATION = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
NO_FILTERS = "-filter -ident -working-tree-encoding"
BYTES_AS_THEY_ARE = f"-text -eol {NO_FILTERS}"
FILE_MODES = ("100644", "100755")
FOLDER_MODE, LINK_MODE, SUBMODULE_MODE = "040000", "120000", "160000"
ALWAYS_IGNORED = tuple(f"{name}/" for name in IGNORED_FOLDERS)

_FILES = {
    "config": (
        "[core]\nrepositoryformatversion = 0\nbare = true\nquotePath = false\nlooseCompression = 1\n"
        "excludesFile = /dev/null\nattributesFile = /dev/null\nhooksPath = /dev/null\nfsmonitor = false\n"
        "[gc]\nauto = 0\n[maintenance]\nauto = false\n"
        # Each file of objects is linked into every new copy, so a fetch should make one pack, not many loose files.
        "[fetch]\nunpackLimit = 1\n"
    ),
    # Outranks a project's .gitattributes: bytes are stored as they are, and no file can hide from a diff.
    "info/attributes": f"* {BYTES_AS_THEY_ARE} !diff\n",
    "info/exclude": "\n".join(ALWAYS_IGNORED) + "\n",
    "HEAD": "ref: refs/heads/main\n",
}
# Git sets these when a hook or alias starts the bot. They would point our commands at that other repository.
_ANOTHER_REPOSITORY = ("GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_NAMESPACE")


@dataclass(frozen=True)
class TreeEntry:
    path: str
    """Decoded as file names are, so that bytes which are not UTF-8 survive."""
    mode: str
    object_id: str

    @property
    def name(self) -> str:
        """The path as people, models and rules know it."""
        return os.fsencode(self.path).decode(errors="replace")


@dataclass(frozen=True)
class EntryChange:
    """A side on which the path does not exist has a mode and an id of zeros."""

    old: TreeEntry
    new: TreeEntry


class Repository:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.index = path / "stage/index"
        self.stage_head = path / "stage/HEAD"
        """Names a commit with the index's files, as of the last snapshot."""

    @property
    def exists(self) -> bool:
        return (self.path / "HEAD").exists()

    def shallow_commits(self) -> str:
        """The commits whose parents the repository lacks, one a line."""
        return path.read_text() if (path := self.path / "shallow").exists() else ""

    def configure(self) -> None:
        """Creates the repository if it is missing, and rewrites its settings."""
        for folder in ("objects", "refs", "info", "stage"):
            (self.path / folder).mkdir(parents=True, exist_ok=True)
        for name, text in _FILES.items():
            write_atomically(self.path / name, text, durable=False)

    def environment(self, work: Path | None = None) -> dict[str, str]:
        files = {"GIT_WORK_TREE": str(work), "GIT_INDEX_FILE": str(self.index)} if work else {}
        return {**NO_CONFIGURATION, "GIT_DIR": str(self.path), **files}

    async def raw(self, *arguments: str | Path, most: int = MAX_BYTES, stdin: bytes = b"") -> bytes:
        return await output_of(outside("git", *arguments, env=self.environment()), most=most, stdin=stdin)

    async def git(self, *arguments: str | Path, env: Mapping[str, str] = {}, stdin: bytes = b"") -> str:
        command = outside("git", *arguments, env={**self.environment(), **env})
        return (await output_of(command, stdin=stdin)).decode(errors="replace").strip()

    async def as_operator(
        self,
        environ: Mapping[str, str],
        *arguments: str,
        silence: float | None = None,
        progress: Callable[[str], None] = lambda text: None,
    ) -> str:
        """Runs git with the operator's credentials and settings. `output_of` explains the keywords."""
        env = {name: value for name, value in environ.items() if name not in _ANOTHER_REPOSITORY}
        env |= {"GIT_DIR": str(self.path), "GIT_TERMINAL_PROMPT": "0"}
        env.setdefault("GIT_HTTP_LOW_SPEED_LIMIT", "1")
        env.setdefault("GIT_HTTP_LOW_SPEED_TIME", "120")
        output = await output_of(outside("git", *arguments, env=env), silence=silence, progress=progress)
        return output.decode(errors="replace")

    async def commit(self, tree: str, parents: list[str], message: str) -> str:
        identity = {"NAME": "Threadhand", "EMAIL": "threadhand@localhost"}
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
        options = [word for parent in parents if parent for word in ("-p", parent)]
        return await self.git("commit-tree", *options, tree, env=env, stdin=message.encode(errors="replace"))

    async def resolve(self, name: str, kind: str = "commit") -> str:
        """The id of the commit or tree that `name` stands for. Empty if there is none."""
        try:
            return await self.git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{{kind}}}")
        except Failed:
            return ""

    async def is_ancestor(self, older: str, newer: str) -> bool:
        try:
            await self.git("merge-base", "--is-ancestor", older, newer)
        except Failed:
            return False
        return True

    async def differing(self, before: str, after: str) -> tuple[str, ...]:
        if before == after:
            return ()
        names = await self.raw("diff-tree", "-r", "-z", "--name-only", before, after)
        return tuple(names.decode(errors="replace").split("\0")[:-1])

    async def entries(self, tree: str, *paths: str, options: Sequence[str] = ()) -> list[TreeEntry]:
        """What `git ls-tree` lists: by default the top level, and for a path that ends in a slash its contents."""
        listing = await self.raw("--literal-pathspecs", "ls-tree", "-z", *options, tree, "--", *paths)
        return await asyncio.to_thread(parse_entries, listing)

    async def changes(self, before: str, after: str) -> list[EntryChange]:
        fields = os.fsdecode(await self.raw("diff-tree", "-r", "-z", "--raw", before, after)).split("\0")[:-1]
        changes = []
        for details, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, _ = details.removeprefix(":").split()
            changes.append(EntryChange(TreeEntry(path, old_mode, old_id), TreeEntry(path, new_mode, new_id)))
        return changes

    async def with_entries(self, tree: str, entries: Sequence[TreeEntry]) -> str:
        """A tree like `tree`, with `entries` in place of its own. An entry with a mode of zeros removes its path."""
        if not entries:
            return tree
        with TemporaryDirectory(dir=self.path) as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index"}
            await self.git("read-tree", tree, env=env)
            await self.git("update-index", "-z", "--index-info", env=env, stdin=index_info(entries))
            return await self.git("write-tree", env=env)

    async def tree_of(self, entries: bytes) -> str:
        """`entries` are as `git ls-files -z --stage` gives them. Their blobs may be missing."""
        with TemporaryDirectory(dir=self.path) as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index"}
            await self.git("update-index", "-z", "--index-info", env=env, stdin=entries)
            return await self.git("write-tree", "--missing-ok", env=env)

    async def sizes(self, blobs: Iterable[str]) -> dict[str, int]:
        listing = await self.git("cat-file", "--batch-check", stdin="".join(f"{blob}\n" for blob in blobs).encode())
        return {blob: int(size) for blob, _, size in map(str.split, listing.splitlines())}

    async def contents(self, blobs: Sequence[str]) -> dict[str, bytes]:
        """The caller checks `sizes` first, since all of the blobs are held in memory."""
        output = await self.raw("cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in blobs).encode())
        contents, position = {}, 0
        for blob in blobs:
            # Each blob is a line that ends in its size, then its bytes, then a newline.
            start = output.index(b"\n", position) + 1
            end = start + int(output[position:start].split()[-1])
            contents[blob], position = output[start:end], end + 1
        return contents

    async def holding(self, tree: str, texts: Sequence[str]) -> set[str]:
        """The files, binary ones too, that contain any of `texts`."""
        if not texts:
            return set()
        command = outside("git", "grep", "-lzF", "-f", "-", tree, env=self.environment())
        names = await output_of(command, stdin="\n".join(texts).encode(errors="replace"), success=(0, 1))
        return {name.removeprefix(f"{tree}:") for name in names.decode(errors="replace").split("\0")[:-1]}

    async def patch(self, before: str, after: str, *options: str, most: int) -> bytes:
        try:
            return await self.raw("diff-tree", "-r", "-p", "-M", *options, before, after, most=most)
        except TooMuchOutput:
            raise ToolError(f"The diff is over {most // 1_000_000} MB. Add generated files to .gitignore.") from None


def index_info(entries: Iterable[TreeEntry]) -> bytes:
    """The input of `git update-index -z --index-info`."""
    return b"".join(os.fsencode(f"{entry.mode} {entry.object_id}\t{entry.path}\0") for entry in entries)


def parse_entries(listing: bytes) -> list[TreeEntry]:
    entries = []
    for line in os.fsdecode(listing).split("\0")[:-1]:
        details, _, path = line.partition("\t")
        mode, _, object_id = details.split()
        entries.append(TreeEntry(path, mode, object_id))
    return entries
