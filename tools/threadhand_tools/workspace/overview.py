"""What the prompt says of a project, with guarded files left out."""

import asyncio
import logging
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from threadhand_tools.files.instructions import MAX_BYTES, Instructions, first_readable
from threadhand_tools.files.safe_paths import locate, open_file
from threadhand_tools.files.skill_files import SkillFile, readable
from threadhand_tools.folders import Folders
from threadhand_tools.tool import ToolError
from threadhand_tools.trees import FolderTree
from threadhand_tools.workspace.git.mirror import PLAIN_FOLDER_BRANCH, is_git, located
from threadhand_tools.workspace.git.repository import Repository
from threadhand_tools.workspace.guarded import MayRead
from threadhand_tools.workspace.outline import Outline, listing_of, outline_of
from threadhand_tools.workspace.project import is_url
from threadhand_tools.workspace.record import FORK_MARK, Record
from threadhand_tools.workspace.working_copy import WorkingCopy

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Overview:
    text: str = ""
    """The branch, the top of the file tree and the setup command, as far as they are known."""
    instructions: Instructions | None = None
    skills: tuple[SkillFile, ...] = ()


class OverviewReader:
    """Reads whichever exists: the thread's copy, the project's mirror, or a project on this machine."""

    def __init__(self, copy: WorkingCopy) -> None:
        self._copy = copy
        self._folders = replace(copy.folders, hidden=tuple(copy.sandbox.hidden))
        self._terminal_outline: Outline | None = None

    async def read(self, may_read: MayRead) -> Overview:
        try:
            outline = await self._outline()
        except (ToolError, OSError) as error:
            # The first tool call meets the same fault and reports it. A question that needs no files is answered.
            log.warning("The prompt goes without the project's overview: %s", error)
            outline = Outline()
        text = _describe(outline, may_read)
        # The model writes its first command before it hears that setup has run, so it must know what will be there.
        if command := self._copy.project.setup_command:
            text += (
                f"\nSetup runs by itself, once. Edits and commands wait for it, but reading files does not: {command}"
            )
        instructions = first_readable(outline.instructions, may_read, MAX_BYTES)
        return Overview(text.strip(), instructions, tuple(readable(outline.skills, may_read)))

    async def _outline(self) -> Outline:
        copy, tree = self._copy, FolderTree(self._folders)
        if copy.in_place:
            # The folder is listed once, because a prompt that changed with each new file would lose its cache.
            if not self._terminal_outline:
                listing = await asyncio.to_thread(listing_of, tree)
                self._terminal_outline = replace(listing, branch=_branch_on_disk(self._folders))
            return await asyncio.to_thread(self._terminal_outline.with_texts_of, tree)
        if record := copy.record():
            return await self._of_copy(record)
        source = located(copy.project.source)
        return await self._of_project(source, copy.project.ref.strip()) if source else Outline()

    async def _of_copy(self, record: Record) -> Outline:
        """The tree is shown as it was copied, which keeps the prompt the same. The instructions are today's."""
        repository, folders = self._copy.repository, self._folders
        if not (outline := Outline.load(repository, "")):
            outline = await outline_of(repository, record.base, branch=record.target)
            outline.save(repository)
        if (folders.private / FORK_MARK).exists():
            return outline  # A stranger's instructions and skills must not enter the prompt.
        is_packed_or_deleted = not folders.root.exists() or folders.root_recreated.exists()
        return outline if is_packed_or_deleted else await asyncio.to_thread(outline.with_texts_of, FolderTree(folders))

    async def _of_project(self, source: str, ref: str) -> Outline:
        mirror = self._copy.mirror(source)
        if (outline := await mirror.outline(ref)) or is_url(source):
            return outline or Outline()
        mirror.check_source()
        if is_git(source):
            return await _outline_of_local_repository(Path(source), ref)
        tree = FolderTree(replace(self._folders, root=Path(source), others=()))
        outline = await asyncio.to_thread(lambda: listing_of(tree).with_texts_of(tree))
        return replace(outline, branch=PLAIN_FOLDER_BRANCH)


async def _outline_of_local_repository(folder: Path, ref: str) -> Outline:
    repository = Repository(folder / ".git" if (folder / ".git").exists() else folder)
    name = ref or await repository.git("branch", "--show-current")
    if commit := await repository.resolve(f"refs/heads/{name}"):
        return await outline_of(repository, commit, branch=name)
    return await outline_of(repository, await repository.resolve(ref or "HEAD"))


def _describe(outline: Outline, may_read: MayRead) -> str:
    """Does not name the thread's own branch, so that all of a project's threads share one cached prompt."""
    shown = [path for path in outline.paths if may_read(path.rstrip("/"))]
    contents: dict[str, list[str]] = {"": []}
    for path in shown:
        folder, slash, name = path.partition("/")
        if name:
            contents.setdefault(folder + slash, []).append(_quoted(name))
        elif not slash:
            contents[""].append(_quoted(path))
    for folder, count in outline.unlisted.items():
        contents.setdefault(folder, []).append(f"(+{count:,} more)")
    folders = [path for path in shown if path.endswith("/") and path.count("/") == 1]
    tree = [" ".join([_quoted(folder), *contents.get(folder, [])]) for folder in folders]
    if contents[""]:
        tree.append(" ".join(["./", *contents[""]]))

    lines = [f"Branch: {outline.branch}"] if outline.branch else []
    if tree:
        lines += ["The top of the file tree, each folder followed by its entries:", *tree]
    if len(shown) < len(outline.paths):
        lines.append("Paths that a rule guards are left out.")
    return "\n".join(lines)


def _quoted(name: str) -> str:
    """A name with a space or a line break must not read as two names, or as a line of the prompt."""
    return name if name.isprintable() and " " not in name else repr(name)


def _branch_on_disk(folders: Folders) -> str:
    with suppress(OSError, ToolError), open_file(locate(folders, ".git/HEAD")) as file:
        if match := re.match(rb"ref: refs/heads/(\S+)", file.read(300)):
            return match[1].decode(errors="replace")
    return ""
