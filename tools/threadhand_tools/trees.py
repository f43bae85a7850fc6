"""A project's files as the prompt reads them, whether they lie in a folder or in a commit."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Protocol

from threadhand_tools.files.safe_paths import follow, is_private, locate, open_file, open_folder
from threadhand_tools.folders import Folders
from threadhand_tools.tool import ToolError

MAX_ENTRIES = 2_000
LEADS_OUTSIDE = "It is a link to a place that threads cannot read. Put a copy here."
NOT_A_FILE = "It is not a regular file."


@dataclass(frozen=True)
class Found:
    """What a path leads to. No guard has been applied, because rules differ from thread to thread."""

    via: list[str] = field(default_factory=list)
    """The path itself, each link on the way, and the target. A reader must be allowed all of them."""
    start: str | None = None
    """The file's first bytes, decoded as file names are so that JSON can hold them. None if there is no file."""
    problem: str = ""


class Tree(Protocol):
    """Both methods follow links that stay inside the tree, and block."""

    def entries(self, folder: str) -> list[str]:
        """A subfolder's name ends in a slash. Empty if there is no such folder."""

    def find(self, path: str, most: int) -> Found: ...


class FolderTree:
    def __init__(self, folders: Folders, top: str = ".") -> None:
        """Paths start at `top`: the workspace, or the absolute path of another folder that the file tools reach."""
        self._folders = folders
        self._top = top

    def entries(self, folder: str) -> list[str]:
        with suppress(OSError, ToolError):
            place = locate(self._folders, f"{self._top}/{folder}")
            with open_folder(place) as descriptor, os.scandir(descriptor) as entries:
                return [
                    entry.name + ("/" if entry.is_dir(follow_symlinks=False) else "")
                    for entry in islice(entries, MAX_ENTRIES)
                    if not is_private(self._folders, place.child(entry.name).absolute)
                ]
        return []

    def find(self, path: str, most: int) -> Found:
        via: list[str] = []
        try:
            place = follow(self._folders, f"{self._top}/{path}", lambda step: via.append(step.shown))
        except ToolError:
            return Found(via, problem=LEADS_OUTSIDE)
        is_inside = place.in_workspace if self._top == "." else place.base == os.path.realpath(self._top)
        # A link into .git would put history, or a remote's address and password, into the prompt.
        if not is_inside or ".git" in map(str.casefold, place.parts):
            return Found(via, problem=LEADS_OUTSIDE)
        try:
            with open_file(place) as file:
                return Found(via, os.fsdecode(file.read(most)))
        except (FileNotFoundError, NotADirectoryError):
            return Found(via)
        except OSError as error:
            return Found(via, problem=f"It cannot be read: {error.strerror}.")
        except ToolError:
            return Found(via, problem=NOT_A_FILE)
