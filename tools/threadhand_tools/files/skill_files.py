"""Finds the SKILL.md files in a folder on disk, and reads their headers."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from threadhand_tools.files.guards import checked_path
from threadhand_tools.files.safe_paths import SafePath, is_link, locate, open_file, open_folder
from threadhand_tools.folders import Folders
from threadhand_tools.ignored import IGNORED_FOLDERS
from threadhand_tools.text.encoding import BOM, encoding_of
from threadhand_tools.tool import CallContext, ToolError

PROJECT_FOLDERS = (".agents/skills", ".claude/skills")
FILE_NAMES = ("SKILL.md", "skill.md", "Skill.md", "SKILL.MD")
HEADER_BYTES = 16_000
MAX_FOLDERS = 200
"""Of one place that holds skills."""


@dataclass(frozen=True)
class SkillFile:
    path: str
    """Relative to the workspace, or absolute for one of the operator's."""
    header: str = ""
    """The file's start, through the line that closes its YAML header."""
    problem: str = ""


def header_of(start: bytes) -> str:
    start = start[:HEADER_BYTES]
    encoding = encoding_of(start[: start.rfind(b"\n") + 1] if len(start) == HEADER_BYTES else start)
    lines = start.decode(encoding, errors="replace").removeprefix(BOM).strip().splitlines() or [""]
    last = next((number for number, line in enumerate(lines) if number and line.rstrip() == "---"), 0)
    return "\n".join(lines[: last + 1])


def project_skill_files(folders: Folders, may_read: Callable[[str], bool]) -> list[SkillFile]:
    """Blocks: call it in a thread."""
    found = (_skill_in(folders, child, may_read) for top in PROJECT_FOLDERS for child in _children(folders, top))
    return [file for file in found if file]


def operator_skill_files(folders: Folders, may_read: Callable[[str], bool]) -> list[SkillFile]:
    """Looks in deeper folders too, so that a whole published collection can be put there. Blocks."""
    found = []
    waiting = _children(folders, str(folders.skills)) if folders.skills else []
    for folder in islice(waiting, MAX_FOLDERS):
        if file := _skill_in(folders, folder, may_read):
            found.append(file)
        elif not os.path.islink(folder):
            waiting += _children(folders, folder)
    return found


def _children(folders: Folders, folder: str) -> list[str]:
    def names(place: SafePath) -> Iterator[str]:
        with open_folder(place) as descriptor, os.scandir(descriptor) as entries:
            for entry in islice(entries, 10 * MAX_FOLDERS):
                is_wanted = not entry.name.startswith(".") and entry.name not in IGNORED_FOLDERS
                if is_wanted and (entry.is_symlink() or entry.is_dir()):
                    yield entry.name

    with suppress(OSError, ToolError):
        return [f"{folder}/{name}" for name in sorted(names(locate(folders, folder)))[:MAX_FOLDERS]]
    return []


def _skill_in(folders: Folders, folder: str, may_read: Callable[[str], bool]) -> SkillFile | None:
    for name in FILE_NAMES:
        path = f"{folder}/{name}"
        if not may_read(path):
            return None
        try:
            target = checked_path(folders, path, CallContext(may_read=may_read))
            if target.guarded_names or ".git" in map(str.casefold, target.place.parts):
                return None
            with open_file(target.place) as file:
                return SkillFile(path, header_of(file.read(HEADER_BYTES)))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            return SkillFile(path, problem=f"It cannot be read: {error.strerror}.")
        except ToolError:
            if is_link(folders, folder) or is_link(folders, path):
                return SkillFile(path, problem="It is a link to a place that threads cannot read. Put a copy here.")
            return SkillFile(path, problem="It is not a regular file.")
    return None
