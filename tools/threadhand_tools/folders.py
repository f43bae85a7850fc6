"""Where a thread's files live."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

FIRST_COPY = "work"
"""The folder of a thread's first project. Each later project lies beside it, in `work-NAME`."""


@dataclass(frozen=True)
class Folders:
    """Absolute paths, the same inside the sandbox and outside it."""

    root: Path
    """The workspace: the thread's copy of its current project, or in the terminal the current folder."""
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
    others: tuple[Path, ...] = ()
    """The thread's copies of its other projects, which lie beside `root`."""

    @property
    def copies(self) -> tuple[Path, ...]:
        return (self.root, *self.others)

    @property
    def writable(self) -> tuple[Path, ...]:
        """What commands may change."""
        return (self.root, self.scratch, self.home, *self.others)

    @property
    def for_file_tools(self) -> tuple[Path, ...]:
        """What the file tools reach: the workspace, the scratch folder, the other copies, and any skills."""
        return (self.root, self.scratch, *self.others, *self.read_only)

    @cached_property
    def reachable(self) -> tuple[str, ...]:
        """The real paths of `for_file_tools`."""
        return tuple(map(os.path.realpath, self.for_file_tools))

    @property
    def read_only(self) -> tuple[Path, ...]:
        """What commands may read of the bot's home."""
        return (self.skills,) if self.skills else ()

    @property
    def history(self) -> Path:
        """The project's git objects, which the workspace's repository borrows. Commands may only read them."""
        return self.private.parent / "history"

    @property
    def is_copy(self) -> bool:
        """False in the terminal, where the workspace is a person's own folder."""
        return self.root.parent == self.private.parent

    @property
    def root_recreated(self) -> Path:
        """This file exists from when `create` found the workspace missing until its files are back."""
        return self.private_to_root("root-recreated")

    def private_to_root(self, name: str) -> Path:
        """A place in the private folder, of which each copy has its own."""
        return self.private / (name + (self.root.name.removeprefix(FIRST_COPY) if self.is_copy else ""))

    def shown(self, path: Path) -> str:
        """A path in results, cards and rules: relative to the workspace if it is in a copy, or else absolute."""
        return os.path.relpath(path, self.root) if any(map(path.is_relative_to, self.copies)) else str(path)

    @classmethod
    def under(cls, base: Path, *, in_place: Path | None = None) -> Self:
        return cls(in_place or base / FIRST_COPY, base / "scratch", base / "home", base / "private")

    def with_root(self, copy: Path) -> Self:
        """The same thread's folders, with this copy as the workspace."""
        return replace(self, root=copy, others=tuple(sorted(set(self.copies) - {copy})))

    def create(self) -> None:
        for copy in self.copies:
            if not copy.exists() and (own := self.with_root(copy)).private_to_root("git").exists():
                own.root_recreated.touch()
        for folder in (*self.writable, self.private):
            if not folder.is_dir():
                folder.mkdir(parents=True, exist_ok=True)
