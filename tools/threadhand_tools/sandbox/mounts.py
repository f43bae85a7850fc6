"""The file system that a sandboxed command sees, as bubblewrap's arguments."""

import subprocess
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from pathlib import Path

from threadhand_tools.folders import Folders
from threadhand_tools.sandbox.system import program, within

THROWAWAY = Path("/run/tmp")
"""The one place where a read-only command can write. It goes when the command ends."""
_TMP = Path("/tmp")
_SHARED_MEMORY = Path("/dev/shm")
IN_MEMORY = (_SHARED_MEMORY, THROWAWAY, _TMP)
"""Where a command may have a tmpfs, whose files count towards its memory."""

Options = tuple[str | Path, ...]


class Mounts:
    """Collects mounts in any order. `arguments` sorts them so that each follows the mounts above it."""

    def __init__(self, folders: Folders, hidden: Iterable[Path], *, read_only: bool, tmpfs_bytes: int) -> None:
        self._scratch = folders.scratch
        self._own = folders.writable
        self._hidden = [path.resolve() for path in hidden if path.exists()]
        self._read_only = read_only
        self._bind = "--ro-bind" if read_only else "--bind"
        self._tmpfs: Options = ("--size", str(tmpfs_bytes), "--tmpfs") if _can_size_tmpfs() else ("--tmpfs",)
        self._sources: dict[Path, Path] = {}
        self._options: dict[Path, Options] = {
            Path("/proc"): ("--proc",),
            Path("/dev"): ("--dev",),
            _SHARED_MEMORY: self._tmpfs,
        }
        # These lie in memory and have no size, so they become read-only once the mount points in them are made.
        self._sealed = [Path("/"), Path("/dev")]

    def add_system(self, paths: Iterable[Path]) -> None:
        """Read-only. A path that is missing, hidden or already visible is left out."""
        for path in _outermost(frozenset(paths), self._own):
            if (source := _real(path)) and not within(source, *self._hidden):
                self._add(path, "--ro-bind", source)

    def add_own(self, read: Sequence[Path], write: Sequence[Path]) -> None:
        """The thread's folders, and those that the caller opens besides."""
        for path in (*read, *self._own, *write):
            self._add(path, "--ro-bind" if path in read else self._bind, path.resolve())

    def replace_path(self, path: Path, source: Path) -> None:
        """Shows `source`, which commands can read already, in the place of a path of the system's."""
        if self._sources.keys().isdisjoint(path.parents):
            # A link costs a command's start less than a mount.
            self._sources.pop(path, None)
            self._options[path] = ("--symlink", source)
        elif path.exists():
            self._options[path.resolve()] = ("--ro-bind", source)

    def replace_folder(self, path: Path, source: Path) -> None:
        self._add(path, self._bind, source)

    def arguments(self) -> list[str]:
        self._cover_hidden()
        self._add_temporary()
        words: list[str | Path] = []
        for path in sorted(self._options, key=attrgetter("parts")):
            words += [*self._options[path], path]
        for path in self._sealed:
            if path not in self._sources:
                words += ["--remount-ro", path]
        return [str(word) for word in words]

    def _add(self, path: Path, option: str, source: Path) -> None:
        self._sources[path] = source
        self._options[path] = (option, source)

    def _cover_hidden(self) -> None:
        for path, source in self._sources.items():
            for secret in self._hidden:
                if not within(secret, source):
                    continue
                inside = path / secret.relative_to(source)
                if path in self._own:
                    self._pin_parents(inside, path)
                if secret.is_dir():
                    self._options[inside] = ("--tmpfs",)
                    self._sealed.append(inside)
                else:
                    self._options[inside] = ("--ro-bind", "/dev/null")

    def _pin_parents(self, covered: Path, top: Path) -> None:
        """A mount point cannot be renamed, so no command can move a hidden path away from its cover."""
        for parent in covered.parents:
            if within(parent, top):
                self._options.setdefault(parent, (self._bind, parent))

    def _add_temporary(self) -> None:
        if self._read_only:
            self._options[THROWAWAY] = self._tmpfs
        if not any(within(path, _TMP) for path in self._options):
            self._options[_TMP] = (self._bind, self._sources.get(self._scratch, self._scratch))
        elif _TMP not in self._options:
            # Other mounts lie under /tmp. Their mount points must not be made in the scratch folder,
            # where an earlier command could have left links.
            self._options[_TMP] = self._tmpfs
            if self._read_only:
                self._sealed.append(_TMP)


def _real(path: Path) -> Path | None:
    """None if the path is missing. Following its links anew for each command would take a third of the start."""
    try:
        status = path.stat()
    except OSError:
        return None
    return _resolved(path, (status.st_dev, status.st_ino, status.st_ctime_ns))


@lru_cache(maxsize=1024)
def _resolved(path: Path, identity: object) -> Path:
    return path.resolve()


@lru_cache(maxsize=32)
def _outermost(paths: frozenset[Path], own: tuple[Path, ...]) -> list[Path]:
    """The paths that lie in none of the others, and in none of the thread's own folders."""
    return [path for path in paths if paths.isdisjoint(path.parents) and not within(path, *own)]


@lru_cache(maxsize=1)
def _can_size_tmpfs() -> bool:
    """bubblewrap has `--size` from version 0.7, and Ubuntu 22.04 ships 0.6."""
    bwrap = program("bwrap")
    return bwrap is not None and b"--size" in subprocess.run([bwrap, "--help"], capture_output=True, check=False).stdout
