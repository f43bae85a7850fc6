"""Keeps file access inside the workspace and the scratch folder.

`follow` resolves links and checks where they lead. Opening then walks that resolved path one folder at a time
and follows none, so a link that a command swaps in after the check is an error, not a way out.
"""

import difflib
import errno
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO

from threadhand_tools.folders import Folders
from threadhand_tools.tool import ToolError

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
MAX_PATH = 4096
MAX_LINKS = 40
MAX_COMPARED = 2_000
_VARIABLE = re.compile(r"\$(?:\{(?P<braced>[A-Z_]+)\}|(?P<bare>[A-Z_]+))(?=/|$)")


@dataclass(frozen=True)
class SafePath:
    base: str
    parts: tuple[str, ...]
    in_workspace: bool
    """The path is in one of the thread's copies."""
    other_copy: tuple[str, ...] = ()
    """The way from the workspace to `base`, if that is another project's copy."""

    @property
    def absolute(self) -> str:
        return "/".join((self.base.rstrip("/"), *self.parts)) or "/"

    @property
    def shown(self) -> str:
        """The path in results, cards and rules: relative to the workspace, or else absolute."""
        path = ("/".join(self.other_copy + self.parts) or ".") if self.in_workspace else self.absolute
        return path if path.isascii() else os.fsencode(path).decode(errors="replace")

    @property
    def printable(self) -> str:
        """`shown`, quoted if it holds a line break or another character that could fake a line of a list."""
        return self.shown if self.shown.isprintable() else repr(self.shown)

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else "."

    @property
    def parent(self) -> "SafePath":
        return SafePath(self.base, self.parts[:-1], self.in_workspace, self.other_copy)

    def child(self, *names: str) -> "SafePath":
        return SafePath(self.base, self.parts + names, self.in_workspace, self.other_copy)


def _below(path: str, folder: str) -> tuple[str, ...] | None:
    if path == folder:
        return ()
    prefix = folder.rstrip("/") + "/"
    return tuple(path[len(prefix) :].split("/")) if path.startswith(prefix) else None


def is_private(folders: Folders, path: str) -> bool:
    """Whether `path` is in a hidden folder. The workspace and scratch are open even where a hidden one holds them."""
    for hidden in map(str, (folders.private, *folders.hidden)):
        if _below(path, hidden) is not None:
            inside = [own for own in folders.reachable if _below(own, hidden)]
            if all(_below(path, own) is None for own in inside):
                return True
    return False


def _inside(folders: Folders, path: str) -> SafePath | None:
    for folder, base in zip(folders.for_file_tools, folders.reachable, strict=True):
        if (parts := _below(path, base)) is not None:
            return SafePath(
                base, parts, folder in folders.copies, ("..", folder.name) if folder in folders.others else ()
            )
    return None


def _expand(folders: Folders, path: str) -> str:
    """Replaces a leading `$SCRATCH` or `$PWD`, which models write in a path as they do in a command."""
    variable = _VARIABLE.match(path)
    if not variable:
        return path
    root, scratch, *_ = folders.reachable
    known = {"SCRATCH": scratch, "PWD": root}
    name = variable["braced"] or variable["bare"]
    if name not in known:
        raise ToolError(f"File tools expand only $SCRATCH, not ${name}. If that is a file's name, write ./{path}.")
    return known[name] + path[variable.end() :]


def _resolve(path: str, check: Callable[[str], None]) -> str:
    """As `os.path.realpath`, but `check` first sees each path that could steer the result without being part of it.

    Those are the links on the way, and the folders that `..` leaves.
    """
    resolved, links = "/", 0
    waiting = path.split("/")[::-1]
    while waiting:
        name = waiting.pop()
        if name == "..":
            check(resolved)
            resolved = os.path.dirname(resolved)
        elif name not in ("", "."):
            step = os.path.join(resolved, name)
            if not os.path.islink(step):
                resolved = step
                continue
            check(step)
            links += 1
            if links > MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            target = os.readlink(step)
            waiting += target.split("/")[::-1]
            if os.path.isabs(target):
                resolved = "/"
    return resolved


def locate(folders: Folders, path: str) -> SafePath:
    """Where a path leads that the bot itself names. No rule is applied: a model's path goes to `checked_path`."""
    return follow(folders, path, lambda place: None)


def follow(folders: Folders, path: str, check: Callable[[SafePath], None]) -> SafePath:
    """Where `path` leads. `check` may raise: it sees the path as typed, each link on the way, and the result."""
    if len(path) > MAX_PATH or "\0" in path:
        raise ToolError(f"A path has at most {MAX_PATH} characters and no NUL.")

    def check_if_inside(absolute: str) -> None:
        if place := _inside(folders, absolute):
            check(place)

    typed = os.path.join(folders.reachable[0], _expand(folders, path))
    check_if_inside(os.path.normpath(typed))
    with explained(path):
        real = _resolve(typed, check_if_inside)
    place = _inside(folders, real)
    if place is None or path.startswith("~/") or is_private(folders, real):
        raise ToolError(
            f"{path} is, or links to, a place outside the workspace. "
            f"Use a path relative to {folders.root}, or one under {folders.scratch}."
        )
    check(place)
    return place


def is_link(folders: Folders, path: str) -> bool:
    """Whether the last name in `path` is a link. Call `checked_path` first."""
    return os.path.islink(os.path.join(folders.reachable[0], _expand(folders, path)))


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Turns an OSError about `path` into a ToolError with the cause and the cure."""
    try:
        yield
    except OSError as error:
        causes = {
            errno.ENOENT: "does not exist. Use list_directory to see what does",
            errno.ELOOP: "is a link that loops or has just changed. Check it with list_directory",
            errno.ENOTDIR: "needs a folder where there is a file or a changed link. Check it with list_directory",
        }
        cause = causes.get(error.errno or 0, f"cannot be used: {error.strerror}")
        raise ToolError(f"{path} {cause}.") from None


@contextmanager
def open_folder(place: SafePath, *, create: bool = False) -> Iterator[int]:
    folder = os.open(place.base, FOLDER_FLAGS)
    try:
        for name in place.parts:
            if name == "..":  # ripgrep's output also becomes a SafePath, without passing `follow`.
                raise PermissionError(errno.EACCES, "it leads out of its folder")
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            outer, folder = folder, os.open(name, FOLDER_FLAGS, dir_fd=folder)
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


def open_file(place: SafePath) -> BinaryIO:
    with open_folder(place.parent) as folder:
        # Without O_NONBLOCK, opening a FIFO waits for a writer.
        file = os.open(place.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
    mode = os.fstat(file).st_mode
    if stat.S_ISREG(mode):
        return os.fdopen(file, "rb")
    os.close(file)
    if stat.S_ISDIR(mode):
        raise ToolError(f"{place.shown} is a folder. Use list_directory, or name a file in it.")
    raise ToolError(f"{place.shown} is a pipe or a device. File tools work on regular files only.")


def is_folder(place: SafePath) -> bool:
    with open_folder(place.parent) as folder:
        return stat.S_ISDIR(os.stat(place.name, dir_fd=folder, follow_symlinks=False).st_mode)


def similar_files(place: SafePath, allowed: Callable[[SafePath], bool]) -> list[SafePath]:
    """The `allowed` files beside `place` whose names are most like its own."""
    try:
        with open_folder(place.parent) as folder, os.scandir(folder) as entries:
            neighbours = [place.parent.child(entry.name) for entry in islice(entries, MAX_COMPARED)]
    except OSError:
        return []
    by_name = {other.name.casefold(): other for other in neighbours if allowed(other)}
    return [by_name[name] for name in difflib.get_close_matches(place.name.casefold(), by_name)]
