"""Finds the SKILL.md files of a project and of the operator, and reads their headers."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice

from threadhand_tools.folders import Folders
from threadhand_tools.ignored import IGNORED_FOLDERS
from threadhand_tools.text.encoding import BOM, encoding_of
from threadhand_tools.trees import FolderTree, Tree

PROJECT_FOLDERS = (".agents/skills", ".claude/skills")
FILE_NAMES = ("SKILL.md", "skill.md", "Skill.md", "SKILL.MD")
HEADER_BYTES = 16_000
MAX_FOLDERS = 200
"""How many folders are searched in each place that holds skills."""


@dataclass(frozen=True)
class SkillFile:
    path: str
    """Relative to the workspace, or absolute for one of the operator's."""
    header: str = ""
    """The file's start, through the line that closes its YAML header."""
    problem: str = ""
    via: tuple[str, ...] = ()
    """As in `Found`."""


def header_of(start: bytes) -> str:
    start = start[:HEADER_BYTES]
    encoding = encoding_of(start[: start.rfind(b"\n") + 1] if len(start) == HEADER_BYTES else start)
    lines = start.decode(encoding, errors="replace").removeprefix(BOM).strip().splitlines() or [""]
    last = next((number for number, line in enumerate(lines) if number and line.rstrip() == "---"), 0)
    return "\n".join(lines[: last + 1])


def project_skill_files(tree: Tree) -> list[SkillFile]:
    """Blocks. Pass the result through `readable` before it is shown."""
    found = (_skill_in(tree, child) for top in PROJECT_FOLDERS for child in _children(tree, top))
    return [file for file in found if file]


def operator_skill_files(folders: Folders, may_read: Callable[[str], bool]) -> list[SkillFile]:
    """Looks in deeper folders too, so that a whole published collection can be put there. Blocks."""
    if not folders.skills:
        return []
    tree, found = FolderTree(folders, str(folders.skills)), []
    waiting = _children(tree, ".")
    for folder in islice(waiting, MAX_FOLDERS):
        if file := _skill_in(tree, folder):
            found.append(replace(file, path=str(folders.skills / file.path)))
        elif folder.endswith("/"):  # A link has no slash, and could lead in a circle.
            waiting += _children(tree, folder)
    return readable(found, may_read)


def readable(files: Iterable[SkillFile], may_read: Callable[[str], bool]) -> list[SkillFile]:
    return [file for file in files if all(map(may_read, file.via))]


def _children(tree: Tree, folder: str) -> list[str]:
    names = (name for name in tree.entries(folder) if name[0] != "." and name.rstrip("/") not in IGNORED_FOLDERS)
    return [os.path.join(folder, name) for name in sorted(names, key=lambda name: name.rstrip("/"))[:MAX_FOLDERS]]


def _skill_in(tree: Tree, folder: str) -> SkillFile | None:
    for name in FILE_NAMES:
        found = tree.find(path := os.path.join(folder, name), HEADER_BYTES)
        if found.start is not None or found.problem:
            return SkillFile(path, header_of(os.fsencode(found.start or "")), found.problem, tuple(found.via))
    return None
