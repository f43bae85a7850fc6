"""What the prompt says of a project, with guarded files left out."""

import asyncio
import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from threadhand_tools.files.instructions import Instructions, root_instructions
from threadhand_tools.files.safe_paths import is_private, locate, open_file, open_folder
from threadhand_tools.files.skill_files import SkillFile, project_skill_files
from threadhand_tools.folders import Folders
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.git.mirror import PLAIN_FOLDER_BRANCH, is_git, located
from threadhand_tools.workspace.git.repository import Repository
from threadhand_tools.workspace.guarded import MayRead
from threadhand_tools.workspace.outline import Outline, folders_to_open, outline_of, shortened
from threadhand_tools.workspace.project import is_url
from threadhand_tools.workspace.record import Record
from threadhand_tools.workspace.working_copy import WorkingCopy

log = logging.getLogger(__name__)

_MAX_SCANNED = 2_000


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
        overview = await self._of_files(may_read)
        if not (command := self._copy.project.setup_command):
            return overview
        # The model writes its first command before it hears that setup has run, so it must know what will be there.
        setup = f"Setup runs by itself, once. Edits and commands wait for it, but reading files does not: {command}"
        return replace(overview, text=f"{overview.text}\n{setup}".strip())

    async def _of_files(self, may_read: MayRead) -> Overview:
        copy = self._copy
        try:
            if copy.in_place:
                # Listed once, because a prompt that changed with each new file would lose the provider's cache.
                if not self._terminal_outline:
                    self._terminal_outline = await asyncio.to_thread(_outline_on_disk, self._folders)
                return await _of_folder(self._terminal_outline, self._folders, may_read)
            if record := copy.record():
                return await self._of_copy(record, may_read)
            if source := located(copy.project.source):
                return await self._of_project(source, copy.project.ref.strip(), may_read)
        except (ToolError, OSError) as error:
            # The first tool call meets the same fault and reports it. A question that needs no files is answered.
            log.warning("The prompt goes without the project's overview: %s", error)
        return Overview()

    async def _of_copy(self, record: Record, may_read: MayRead) -> Overview:
        """The tree is shown as it was copied, which keeps the prompt the same. The instructions are today's."""
        repository, folders = self._copy.repository, self._folders
        if not (outline := Outline.load(repository, "")):
            outline = await outline_of(repository, record.base, branch=record.target)
            outline.save(repository)
        is_packed_or_deleted = not folders.root.exists() or folders.root_recreated.exists()
        return _of_commit(outline, may_read) if is_packed_or_deleted else await _of_folder(outline, folders, may_read)

    async def _of_project(self, source: str, ref: str, may_read: MayRead) -> Overview:
        mirror = self._copy.mirror(source)
        if outline := await mirror.outline(ref):
            return _of_commit(outline, may_read)
        if is_url(source):
            return Overview()
        mirror.check_source()
        folder = Path(source)
        if is_git(source):
            return _of_commit(await _outline_of_local_repository(folder, ref), may_read)
        # The scratch folder is the project's too, so that no link can lead anywhere else.
        folders = replace(self._folders, root=folder, scratch=folder)
        outline = await asyncio.to_thread(_outline_on_disk, folders)
        return await _of_folder(replace(outline, branch=PLAIN_FOLDER_BRANCH), folders, may_read)


def _of_commit(outline: Outline, may_read: MayRead) -> Overview:
    skills = tuple(
        SkillFile(path, header) for path, (header, *via) in outline.skills.items() if all(map(may_read, (path, *via)))
    )
    return Overview(_describe(outline, may_read), _instructions_in_outline(outline, may_read), skills)


async def _of_folder(outline: Outline, folders: Folders, may_read: MayRead) -> Overview:
    skills = tuple(await asyncio.to_thread(project_skill_files, folders, may_read))
    return Overview(_describe(outline, may_read), await root_instructions(folders, may_read), skills)


async def _outline_of_local_repository(folder: Path, ref: str) -> Outline:
    repository = Repository(folder / ".git" if (folder / ".git").exists() else folder)
    name = ref or await repository.git("branch", "--show-current")
    if commit := await repository.resolve(f"refs/heads/{name}"):
        return await outline_of(repository, commit, branch=name)
    return await outline_of(repository, await repository.resolve(ref or "HEAD"))


def _describe(outline: Outline, may_read: MayRead) -> str:
    """Does not name the thread's own branch, so that all of a project's threads share one cached prompt."""
    readable = [path for path in outline.paths if may_read(path.rstrip("/"))]
    contents: dict[str, list[str]] = {"": []}
    for path in readable:
        folder, slash, name = path.partition("/")
        if name:
            contents.setdefault(folder + slash, []).append(_quoted(name))
        elif not slash:
            contents[""].append(_quoted(path))
    for folder, count in outline.unlisted.items():
        contents.setdefault(folder, []).append(f"(+{count:,} more)")
    folders = [path for path in readable if path.endswith("/") and path.count("/") == 1]
    tree = [" ".join([_quoted(folder), *contents.get(folder, [])]) for folder in folders]
    if contents[""]:
        tree.append(" ".join(["./", *contents[""]]))

    lines = [f"Branch: {outline.branch}"] if outline.branch else []
    if tree:
        lines += ["The top of the file tree, each folder followed by its entries:", *tree]
    if len(readable) < len(outline.paths):
        lines.append("Paths that a rule guards are left out.")
    return "\n".join(lines)


def _quoted(name: str) -> str:
    """A name with a space or a line break must not read as two names, or as a line of the prompt."""
    return name if name.isprintable() and " " not in name else repr(name)


def _instructions_in_outline(outline: Outline, may_read: MayRead) -> Instructions | None:
    """Chooses as `root_instructions` does on disk, so the prompt stays the same once the copy is made."""
    for name, start in outline.instructions.items():
        if not may_read(name):
            continue
        if not all(may_read(path) for path in outline.links[name]):
            return Instructions.withheld(name)
        instructions = Instructions.from_bytes(name, os.fsencode(start))
        if instructions.text:
            return instructions
    return None


def _outline_on_disk(folders: Folders) -> Outline:
    """For a folder with no commit to read: the terminal's, or a plain one that has not been copied yet."""
    listings = {"": _scan(folders, "")}
    for folder in folders_to_open(listings[""]):
        listings[folder] = _scan(folders, folder)
    paths, unlisted = shortened(listings)
    return Outline(branch=_branch_on_disk(folders), paths=paths, unlisted=unlisted)


def _scan(folders: Folders, folder: str) -> list[str]:
    paths = []
    with suppress(OSError, ToolError):
        place = locate(folders, folder)
        with open_folder(place) as descriptor, os.scandir(descriptor) as entries:
            for entry in islice(entries, _MAX_SCANNED):
                child = place.child(entry.name)
                if not is_private(folders, child.absolute):
                    paths.append(child.shown + ("/" if entry.is_dir(follow_symlinks=False) else ""))
    return paths


def _branch_on_disk(folders: Folders) -> str:
    with suppress(OSError, ToolError), open_file(locate(folders, ".git/HEAD")) as file:
        if match := re.match(rb"ref: refs/heads/(\S+)", file.read(300)):
            return match[1].decode(errors="replace")
    return ""
