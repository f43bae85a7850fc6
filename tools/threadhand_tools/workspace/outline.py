"""The top of a commit's file tree and its instructions file, stored so that a prompt needs no run of git."""

import hashlib
import json
import os
import posixpath
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from threadhand_tools.atomic import write_atomically
from threadhand_tools.files.instructions import INSTRUCTION_FILES, MAX_BYTES
from threadhand_tools.ignored import IGNORED_FOLDERS
from threadhand_tools.workspace.git.repository import (
    FILE_MODES,
    FOLDER_MODE,
    LINK_MODE,
    SUBMODULE_MODE,
    Repository,
    TreeEntry,
)
from threadhand_tools.workspace.skill_files import skill_files_in

MAX_AT_THE_TOP = 80
MAX_IN_A_FOLDER = 12
MAX_IN_FOLDERS = 100
_FORGE_FOLDERS = (".github/", ".gitea/", ".gitlab/")
"""Hidden folders that are opened all the same, because they hold the pull request template and the CI's files."""
_MAX_LINKS = 8
_MAX_INSTRUCTIONS = 10_000_000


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
    instructions: dict[str, str] = field(default_factory=dict)
    """The start of each instructions file, decoded as file names are so that JSON can hold any bytes."""
    links: dict[str, list[str]] = field(default_factory=dict)
    """For each instructions file, the paths that it leads through if it is a link."""
    skills: dict[str, list[str]] = field(default_factory=dict)
    """As `skill_files_in` gives them."""

    @classmethod
    def load(cls, repository: Repository, ref: str) -> Self | None:
        return cls._read(_file_for(repository, ref))

    @classmethod
    def load_all(cls, repository: Repository) -> list[Self]:
        return [outline for path in (repository.path / "outlines").glob("*.json") if (outline := cls._read(path))]

    @classmethod
    def _read(cls, path: Path) -> Self | None:
        try:
            return cls(**json.loads(path.read_bytes()))
        except (OSError, ValueError):
            return None

    def save(self, repository: Repository) -> None:
        """Needs no lock. A failure costs only the time to make the outline again."""
        path = _file_for(repository, self.ref)
        with suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, json.dumps(asdict(self)), durable=False)


def _file_for(repository: Repository, ref: str) -> Path:
    return repository.path / "outlines" / f"{hashlib.sha256(os.fsencode(ref)).hexdigest()[:16]}.json"


async def outline_of(repository: Repository, commit: str, *, ref: str = "", branch: str = "") -> Outline:
    if not commit:
        return Outline(ref, branch=branch)
    top = await repository.entries(commit)
    listings = {"": [_marked(entry) for entry in top]}
    if folders := folders_to_open(listings[""]):
        for entry in await repository.entries(commit, *folders):
            listings.setdefault(posixpath.dirname(entry.name) + "/", []).append(_marked(entry))
    paths, unlisted = shortened(listings)
    instructions, links = {}, {}
    for name in INSTRUCTION_FILES:
        if name in listings[""] and (found := await _read_through_links(repository, commit, name)):
            followed, data = found
            instructions[name], links[name] = os.fsdecode(data[: MAX_BYTES + 1]), followed[1:]
    skills = await skill_files_in(repository, commit) if {".agents/", ".claude/"} & set(listings[""]) else {}
    return Outline(ref, commit, branch, paths, unlisted, instructions, links, skills)


def folders_to_open(top: Sequence[str]) -> list[str]:
    """Those whose contents are worth showing."""
    folders = [path for path in _in_order(top)[:MAX_AT_THE_TOP] if path.endswith("/")]
    return [path for path in folders if not path.startswith(".") or path in _FORGE_FOLDERS]


def shortened(listings: Mapping[str, Sequence[str]]) -> tuple[list[str], dict[str, int]]:
    """`Outline.paths` and `Outline.unlisted`, from the entries of the top level and of each opened folder."""
    share = min(MAX_IN_A_FOLDER, MAX_IN_FOLDERS // max(len(listings) - 1, 1))
    paths, unlisted = [], {}
    for folder in sorted(listings):
        entries, room = _in_order(listings[folder]), share if folder else MAX_AT_THE_TOP
        paths += entries[:room]
        if len(entries) > room:
            unlisted[folder] = len(entries) - room
    return paths, unlisted


def _in_order(paths: Sequence[str]) -> list[str]:
    wanted = [path for path in paths if posixpath.basename(path.rstrip("/")) not in IGNORED_FOLDERS]
    return sorted(wanted, key=lambda path: (not path.endswith("/"), path))


def _marked(entry: TreeEntry) -> str:
    return f"{entry.name}/" if entry.mode in (FOLDER_MODE, SUBMODULE_MODE) else entry.name


async def _read_through_links(repository: Repository, commit: str, name: str) -> tuple[list[str], bytes] | None:
    """Each path that was followed, and the file's bytes. None if a link leads out of the tree or to no file."""
    followed = [name]
    while len(followed) <= _MAX_LINKS:
        path = followed[-1]
        if path.startswith("/") or path.partition("/")[0] in (".", "..") or "\0" in path:
            return None
        # A folder on the way may be a link too.
        steps = [path, *map(str, Path(path).parents[:-1])]
        entries = [entry for entry in await repository.entries(commit, *steps) if entry.path in steps]
        entry = next((entry for entry in entries if entry.mode in (*FILE_MODES, LINK_MODE)), None)
        if not entry or (await repository.sizes([entry.object_id]))[entry.object_id] > _MAX_INSTRUCTIONS:
            return None
        data = await repository.raw("cat-file", "blob", entry.object_id)
        if entry.mode != LINK_MODE:
            return (followed, data) if entry.path == path else None
        target = posixpath.join(posixpath.dirname(entry.path), os.fsdecode(data))
        followed.append(posixpath.normpath(target + path.removeprefix(entry.path)))
    return None
