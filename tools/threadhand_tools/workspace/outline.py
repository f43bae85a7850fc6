"""The top of a project's file tree, its instructions and its skills. Stored, a prompt needs no run of git."""

import asyncio
import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from threadhand_tools.atomic import write_atomically
from threadhand_tools.files.instructions import MAX_BYTES, instruction_files
from threadhand_tools.files.skill_files import SkillFile, project_skill_files
from threadhand_tools.ignored import IGNORED_FOLDERS
from threadhand_tools.trees import Found, Tree
from threadhand_tools.workspace.git.commit_tree import CommitTree
from threadhand_tools.workspace.git.repository import Repository

MAX_AT_THE_TOP = 80
MAX_IN_A_FOLDER = 12
MAX_IN_FOLDERS = 100
_FORGE_FOLDERS = (".github/", ".gitea/", ".gitlab/")
"""Hidden folders that are opened all the same, because they hold the pull request template and the CI's files."""


@dataclass(frozen=True)
class Outline:
    """No guard has been applied to it, because rules differ from thread to thread."""

    ref: str = ""
    """The branch, tag or commit as the settings name it. Empty for the default branch."""
    commit: str = ""
    branch: str = ""
    paths: list[str] = field(default_factory=list)
    """A folder's path ends in a slash."""
    unlisted: dict[str, int] = field(default_factory=dict)
    """How many more entries each folder has. The top level's key is empty."""
    instructions: dict[str, Found] = field(default_factory=dict)
    skills: list[SkillFile] = field(default_factory=list)

    @classmethod
    def load(cls, repository: Repository, ref: str) -> Self | None:
        return cls._read(_file_for(repository, ref))

    @classmethod
    def load_all(cls, repository: Repository) -> list[Self]:
        return [outline for path in (repository.path / "overviews").glob("*.json") if (outline := cls._read(path))]

    @classmethod
    def _read(cls, path: Path) -> Self | None:
        try:
            stored = json.loads(path.read_bytes())
        except (OSError, ValueError):
            return None
        stored["instructions"] = {name: Found(**found) for name, found in stored["instructions"].items()}
        stored["skills"] = [SkillFile(**skill | {"via": tuple(skill["via"])}) for skill in stored["skills"]]
        return cls(**stored)

    def with_texts_of(self, tree: Tree) -> Self:
        """Reads the instructions and the skills. Blocks."""
        return replace(self, instructions=instruction_files(tree, "", MAX_BYTES), skills=project_skill_files(tree))

    def save(self, repository: Repository) -> None:
        """Needs no lock. A failure costs only the time to make the outline again."""
        path = _file_for(repository, self.ref)
        with suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, json.dumps(asdict(self)), durable=False)


def _file_for(repository: Repository, ref: str) -> Path:
    return repository.path / "overviews" / f"{hashlib.sha256(os.fsencode(ref)).hexdigest()[:16]}.json"


async def outline_of(repository: Repository, commit: str, *, ref: str = "", branch: str = "") -> Outline:
    tree = CommitTree(repository, commit)
    outline = await asyncio.to_thread(lambda: listing_of(tree).with_texts_of(tree)) if commit else Outline()
    return replace(outline, ref=ref, commit=commit, branch=branch)


def listing_of(tree: Tree) -> Outline:
    """The top level, and the first entries of the folders in it that are worth showing. Blocks."""
    top = _in_order(tree.entries("."))
    folders = [name for name in top[:MAX_AT_THE_TOP] if name.endswith("/")]
    opened = [name for name in folders if not name.startswith(".") or name in _FORGE_FOLDERS]
    share = min(MAX_IN_A_FOLDER, MAX_IN_FOLDERS // max(len(opened), 1))
    paths, unlisted = [], {}
    for folder in ("", *opened):
        names, room = (_in_order(tree.entries(folder)), share) if folder else (top, MAX_AT_THE_TOP)
        paths += [os.fsencode(folder + name).decode(errors="replace") for name in names[:room]]
        if len(names) > room:
            unlisted[os.fsencode(folder).decode(errors="replace")] = len(names) - room
    return Outline(paths=paths, unlisted=unlisted)


def _in_order(names: Sequence[str]) -> list[str]:
    wanted = [name for name in names if name.rstrip("/") not in IGNORED_FOLDERS]
    return sorted(wanted, key=lambda name: (not name.endswith("/"), name))
