"""list_directory, and the walk that zipping shares."""

import asyncio
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import filterfalse, islice

from pydantic import Field

from threadhand_tools.arguments import Arguments
from threadhand_tools.files.globs import Glob, IgnoreFile, Names
from threadhand_tools.files.guards import checked_path, guard_notes, is_visible, refuse_guarded
from threadhand_tools.files.safe_paths import FOLDER_FLAGS, SafePath, explained, open_file, open_folder
from threadhand_tools.folders import Folders
from threadhand_tools.ignored import IGNORED_FOLDERS
from threadhand_tools.text.encoding import text_of
from threadhand_tools.text.fitting import fit
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext, Output, Plan, Preview, ToolError

MAX_LISTED = 500
MAX_VISITED = 200_000
MAX_IGNORE_BYTES = 100_000
MAX_SKIPPED_NAMED = 5


class ListArguments(Arguments):
    path: str = "."
    glob: str | None = Field(None, description="Find at any depth, e.g. *.py or src/**/*.{ts,tsx}")


def walk(
    folders: Folders, top: SafePath, context: CallContext, glob: Glob, enter: Callable[[SafePath], bool]
) -> Iterator[tuple[SafePath, os.stat_result]]:
    """The visible entries under `top` that match, sorted, a folder at a time. A link is never followed."""
    waiting, room = [top], MAX_VISITED
    with _Siblings() as siblings:
        while waiting:
            current, inner = waiting.pop(), []
            below_top = current.parts[len(top.parts) :]
            try:
                with siblings.open(current) as folder, os.scandir(folder) as scan:
                    entries = list(islice(scan, room + 1))
                    room -= len(entries)
                    if room < 0:
                        raise ToolError(f"{top.shown} holds over {MAX_VISITED:,} entries. Name a folder inside it.")
                    not_links = filterfalse(os.DirEntry.is_symlink, entries)
                    inner = sorted(entry.name for entry in filter(os.DirEntry.is_dir, not_links))
                    for name in sorted(filter(glob.may_end_with, [entry.name for entry in entries])):
                        place = current.child(name)
                        if glob.matches((*below_top, name)) and is_visible(folders, place, context):
                            try:
                                status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                            except FileNotFoundError:
                                continue
                            yield place, status
            except OSError:
                if current is top:
                    raise
            promising = [current.child(name) for name in inner if glob.may_match_below((*below_top, name))]
            waiting += reversed([place for place in promising if is_visible(folders, place, context) and enter(place)])


class _Siblings(ExitStack):
    """Keeps the last folder's parent open, so that most folders take one `open` and not one for each part."""

    _parent: tuple[Names, int] | None = None

    @contextmanager
    def open(self, place: SafePath) -> Iterator[int]:
        if not self._parent or self._parent[0] != place.parts[:-1]:
            self._parent = None
            self.close()
            self._parent = (place.parts[:-1], self.enter_context(open_folder(place.parent)))
        folder = os.open(place.name, FOLDER_FLAGS, dir_fd=self._parent[1])
        try:
            yield folder
        finally:
            os.close(folder)


class _Skipping:
    """Keeps a search out of `IGNORED_FOLDERS` and the folders that git ignores, unless the glob names them."""

    def __init__(self, top: SafePath, glob: Glob) -> None:
        self._top, self._glob = top, glob
        self._files: dict[Names, IgnoreFile | None] = {}
        self.skipped: list[str] = []

    def enters(self, folder: SafePath) -> bool:
        if self._glob.spells_out(folder.name):
            return True
        if folder.name in IGNORED_FOLDERS:
            return False
        if is_ignored := self._is_ignored(folder):
            self.skipped.append(f"{folder.printable}/")
        return not is_ignored

    def _is_ignored(self, folder: SafePath) -> bool:
        """The nearest `.gitignore` with a rule about the folder decides."""
        for depth in reversed(range(len(folder.parts))):
            file = self._file_in(folder.parts[:depth])
            if file and (verdict := file.ignores(folder.parts[depth:])) is not None:
                return verdict
        return False

    def _file_in(self, parts: Names) -> IgnoreFile | None:
        if parts not in self._files:
            try:
                with open_file(replace(self._top, parts=(*parts, ".gitignore"))) as file:
                    self._files[parts] = IgnoreFile.parse(text_of(file.read(MAX_IGNORE_BYTES)))
            except (OSError, ToolError):
                self._files[parts] = None
        return self._files[parts]


def _describe(place: SafePath, status: os.stat_result) -> str:
    name = place.printable
    if stat.S_ISDIR(status.st_mode):
        return f"{name}/"
    if stat.S_ISREG(status.st_mode):
        return f"{name} ({status.st_size:,} B)"
    return f"{name} ({'link' if stat.S_ISLNK(status.st_mode) else 'special file'})"


def _list(folders: Folders, top: SafePath, wanted: str | None, context: CallContext) -> Output:
    glob = Glob.parse(wanted or "./*")
    skipping = _Skipping(top, glob)
    found = walk(folders, top, context, glob, skipping.enters)
    with explained(top.shown):
        page, more = fit((mask(_describe(*each), context.secrets) for each in found), context.limits, MAX_LISTED)
    if more:
        page.append(f"[Only the first {len(page)} entries. Narrow `path` or `glob` for the rest.]")
    elif not page:
        never = ", ".join(name for name in IGNORED_FOLDERS if not glob.spells_out(name))
        page.append(f"Nothing matches. Not searched: {never}." if wanted else "The folder is empty.")
    if skipped := skipping.skipped:
        names = ", ".join(skipped[:MAX_SKIPPED_NAMED]) + (" and more" if len(skipped) > MAX_SKIPPED_NAMED else "")
        page.append(f"[Not searched, as git ignores them: {names}. Give one as `path` to search it.]")
    return Output("\n".join([*page, *guard_notes(context)]))


async def plan_list(folders: Folders, arguments: ListArguments, context: CallContext) -> Plan:
    target = checked_path(folders, arguments.path, context)
    refuse_guarded(target)
    top = target.place
    preview = Preview(f"{top.shown} {arguments.glob or ''}".strip(), paths=(top.shown,))
    return Plan(preview, lambda: asyncio.to_thread(_list, folders, top, arguments.glob, context))
