"""Where a thread's files live."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Folders:
    """Absolute paths, the same inside the sandbox and outside it."""

    root: Path
    """The workspace: the thread's copy of the project, or in the terminal the current folder."""
    scratch: Path
    """Attachments and long output. Tools can use it; diffs and publishing never include it."""
    home: Path
    """HOME for commands."""
    private: Path
    """Snapshots and bookkeeping. The model's commands never see it."""
    hidden: tuple[Path, ...] = ()
    """Closed to the file tools even inside the workspace. In the terminal, the bot's home can lie there."""
    skills: Path | None = None
    """The real path of the operator's skills, which tools and commands can read but not change."""

    @cached_property
    def reachable(self) -> tuple[str, ...]:
        """The real paths of what the file tools reach: the workspace, the scratch folder, and any skills."""
        return tuple(os.path.realpath(folder) for folder in (self.root, self.scratch, self.skills) if folder)

    @property
    def read_only(self) -> tuple[Path, ...]:
        """What commands may read of the bot's home."""
        return (self.skills,) if self.skills else ()

    @property
    def history(self) -> Path:
        """The project's git objects, which the workspace's repository borrows. Commands may only read them."""
        return self.private.parent / "history"

    @property
    def root_recreated(self) -> Path:
        """This file exists from when `create` found the workspace missing until its files are back."""
        return self.private / "root-recreated"

    @classmethod
    def under(cls, base: Path, *, in_place: Path | None = None) -> Self:
        return cls(in_place or base / "work", base / "scratch", base / "home", base / "private")

    def create(self) -> None:
        if self.private.exists() and not self.root.exists():
            self.root_recreated.touch()
        for folder in (self.root, self.scratch, self.home, self.private):
            if not folder.is_dir():
                folder.mkdir(parents=True, exist_ok=True)
