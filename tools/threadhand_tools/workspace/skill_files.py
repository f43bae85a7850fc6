"""Finds a commit's SKILL.md files, so that the prompt can list a project's skills before a thread has its copy."""

import os
import posixpath

from threadhand_tools.files.skill_files import FILE_NAMES, MAX_FOLDERS, PROJECT_FOLDERS, header_of
from threadhand_tools.workspace.git.repository import FILE_MODES, FOLDER_MODE, LINK_MODE, Repository, TreeEntry

_MAX_FILE = 1_000_000

Found = dict[str, list[str]]
"""For each SKILL.md: its header, then the other paths that lead to it."""


async def skill_files_in(repository: Repository, commit: str) -> Found:
    """Follows a folder of skills that is a link, and a skill's folder that is one, as installers make them."""
    skills: dict[str, str] = {}
    for top, real in (await _folders(repository, await repository.entries(commit, *PROJECT_FOLDERS))).items():
        children = [
            entry for entry in await repository.entries(commit, f"{real}/") if "/." not in entry.path[len(real) :]
        ]
        for child, target in (await _folders(repository, children[:MAX_FOLDERS])).items():
            skills[f"{top}/{posixpath.basename(child)}"] = target
    if not skills:
        return {}
    entries = await repository.entries(commit, *(f"{real}/" for real in skills.values()))
    files = [entry for entry in entries if entry.mode in FILE_MODES and posixpath.basename(entry.path) in FILE_NAMES]
    contents = await _contents(repository, files)
    found: Found = {}
    for folder, real in sorted(skills.items()):
        if name := next((name for name in FILE_NAMES if f"{real}/{name}" in contents), None):
            found[f"{folder}/{name}"] = [header_of(contents[f"{real}/{name}"]), folder, f"{real}/{name}"]
    return found


async def _folders(repository: Repository, entries: list[TreeEntry]) -> dict[str, str]:
    """The real path of each entry that is a folder, or a link that stays inside the project."""
    real = {entry.path: entry.path for entry in entries if entry.mode == FOLDER_MODE}
    links = await _contents(repository, [entry for entry in entries if entry.mode == LINK_MODE])
    for path, target in links.items():
        joined = posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(target)))
        if joined.partition("/")[0] not in ("", ".", "..") and joined.isprintable() and len(joined) < 1_000:
            real[path] = joined
    return real


async def _contents(repository: Repository, entries: list[TreeEntry]) -> dict[str, bytes]:
    if not entries:
        return {}
    sizes = await repository.sizes({entry.object_id for entry in entries})
    blobs = await repository.contents([blob for blob, size in sizes.items() if size <= _MAX_FILE])
    return {entry.path: blobs[entry.object_id] for entry in entries if entry.object_id in blobs}
