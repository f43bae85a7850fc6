"""Reads single files and folders of a commit, without a checkout."""

import os
import posixpath
import subprocess

from threadhand_tools.files.safe_paths import MAX_LINKS, MAX_PATH
from threadhand_tools.trees import LEADS_OUTSIDE, NOT_A_FILE, Found
from threadhand_tools.workspace.git.programs import outside
from threadhand_tools.workspace.git.repository import (
    FILE_MODES,
    FOLDER_MODE,
    LINK_MODE,
    SUBMODULE_MODE,
    Repository,
    TreeEntry,
    parse_entries,
)


class CommitTree:
    """A `Tree`. Git runs once for each folder and file that is looked at."""

    def __init__(self, repository: Repository, commit: str) -> None:
        self._repository = repository
        self._top = TreeEntry("", FOLDER_MODE, commit)
        self._listings: dict[str, dict[str, TreeEntry]] = {}

    def entries(self, folder: str) -> list[str]:
        target = self._resolve(folder, [])
        listing = self._listing(self._entry(target) if target is not None else None).values()
        return [entry.name + ("/" if entry.mode in (FOLDER_MODE, SUBMODULE_MODE) else "") for entry in listing]

    def find(self, path: str, most: int) -> Found:
        via = [path]
        if (target := self._resolve(path, via)) is None:
            return Found(via, problem=LEADS_OUTSIDE)
        via.append(target)
        if not (entry := self._entry(target)):
            return Found(via)
        return Found(via, self._start(entry, most)) if entry.mode in FILE_MODES else Found(via, problem=NOT_A_FILE)

    def _resolve(self, path: str, links: list[str]) -> str | None:
        """The path without links, which are added to `links`. None if it leads out of the tree, or loops."""
        resolved, waiting = "", path.split("/")[::-1]
        while waiting:
            step = posixpath.normpath(posixpath.join(resolved, waiting.pop()))
            if step == ".." or len(links) > MAX_LINKS:
                return None
            if (entry := self._entry(step)) and entry.mode == LINK_MODE:
                links.append(step)
                if (target := self._start(entry, MAX_PATH)).startswith("/"):
                    return None
                waiting += target.split("/")[::-1]
            else:
                resolved = step
        return resolved

    def _entry(self, path: str) -> TreeEntry | None:
        entry: TreeEntry | None = self._top
        for name in path.split("/") if path != "." else ():
            entry = self._listing(entry).get(name)
        return entry

    def _listing(self, folder: TreeEntry | None) -> dict[str, TreeEntry]:
        if not folder or folder.mode != FOLDER_MODE:
            return {}
        if folder.object_id not in self._listings:
            entries = parse_entries(self._git("ls-tree", "-z", folder.object_id))
            self._listings[folder.object_id] = {entry.path: entry for entry in entries}
        return self._listings[folder.object_id]

    def _start(self, blob: TreeEntry, most: int) -> str:
        return os.fsdecode(self._git("cat-file", "blob", blob.object_id, most=most))

    def _git(self, *arguments: str, most: int = -1) -> bytes:
        git = outside("git", *arguments, env=self._repository.environment())
        with subprocess.Popen(git.argv, env=git.env, cwd=git.cwd, stdout=subprocess.PIPE) as process:
            assert process.stdout
            return process.stdout.read(most)
