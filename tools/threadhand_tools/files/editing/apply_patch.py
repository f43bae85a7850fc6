"""Works out, in memory, what a patch of several files leaves in each of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from threadhand_tools.files.editing.hunks import Patch, apply
from threadhand_tools.files.editing.text_edit import edit_text
from threadhand_tools.files.editing.writing import FileWrite, current_bytes
from threadhand_tools.files.guards import CheckedPath
from threadhand_tools.files.safe_paths import SafePath, is_link
from threadhand_tools.folders import Folders
from threadhand_tools.text.encoding import BOM
from threadhand_tools.tool import CallContext, ToolError

MAX_HELD = 5
"""The files of one patch may together be this many times the limit for one."""


@dataclass(frozen=True)
class FilePatch:
    patch: Patch
    written: str
    """The file's path as the patch has it."""
    source: CheckedPath
    destination: CheckedPath | None
    encoding: str | None
    """Replaces a guessed one."""


class _Files:
    """The files that the patch has touched so far, so that a later part of it sees what an earlier part did."""

    def __init__(self, context: CallContext) -> None:
        self._context = context
        self._room = MAX_HELD * context.limits.edit_bytes
        self.changes: dict[SafePath, FileWrite] = {}

    def get(self, place: SafePath) -> FileWrite:
        if place not in self.changes:
            data = current_bytes(place, self._context)
            self._room -= len(data or b"")
            if self._room < 0:
                limit = MAX_HELD * self._context.limits.edit_bytes
                raise ToolError(f"The patch's files together are over {limit:,} bytes. Split it.")
            self.changes[place] = FileWrite(place, data, data)
        return self.changes[place]

    def put(self, change: FileWrite) -> None:
        self.changes[change.place] = change


def changes_of(folders: Folders, file_patches: Sequence[FilePatch], context: CallContext) -> list[FileWrite]:
    files = _Files(context)
    for file in file_patches:
        if (file.patch.deletes or file.destination) and is_link(folders, file.written):
            raise ToolError(f"{file.written} is a link. Delete or move it in run_shell.")
        patched = _patched(files.get(file.source.place), file, context)
        if file.destination and file.destination.place != patched.place:
            _move(files, patched, file.source, file.destination)
        else:
            files.put(patched)
    changes = [
        _without_false_move(change, files)
        for change in files.changes.values()
        if change.before != change.after or (change.after is not None and change.executable is not None)
    ]
    if not changes:
        raise ToolError("This patch would leave every file as it is. Make the new text differ from the old.")
    return changes


def _patched(current: FileWrite, file: FilePatch, context: CallContext) -> FileWrite:
    patch, place, data = file.patch, current.place, current.after
    if patch.creates and data:
        raise ToolError(f"The patch creates {place.shown}, which exists. Update it instead, or delete it first.")
    if data is None and not patch.creates:
        raise ToolError(f"{place.shown} does not exist, so nothing was changed. Check the path, or add it as new.")
    data = data or b""
    if patch.hunks:
        edit = partial(apply, patch if patch.creates else _without_bom(patch))
        data = edit_text(file.source, data, [edit], file.encoding, context)
    if patch.deletes:
        return replace(current, after=None, moved_from=None)
    executable = current.executable if patch.executable is None else patch.executable
    return replace(current, after=data, executable=executable)


def _without_bom(patch: Patch) -> Patch:
    """git shows a BOM as part of the first line, but edits run on the text after it."""
    hunks = [
        replace(hunk, lines=[line[0] + line[1:].removeprefix(BOM) for line in hunk.lines])
        if (hunk.line or 0) <= 1
        else hunk
        for hunk in patch.hunks
    ]
    return replace(patch, hunks=hunks)


def _move(files: _Files, patched: FileWrite, source: CheckedPath, destination: CheckedPath) -> None:
    if source.guarded_names and not destination.guarded_names:
        raise ToolError(f"A rule guards {source.place.shown}, so it cannot be moved to a path that no rule guards.")
    target = files.get(destination.place)
    if target.after is not None:
        raise ToolError(f"The patch moves a file to {target.place.shown}, which exists. Delete that first.")
    origin = patched.moved_from or patched.place
    files.put(replace(target, after=patched.after, moved_from=origin, executable=patched.executable))
    files.put(replace(patched, after=None, moved_from=None, executable=None))


def _without_false_move(change: FileWrite, files: _Files) -> FileWrite:
    """A card shows a move only from a file that is then gone to one that is new. Otherwise each file gets its diff."""
    if change.moved_from:
        origin = files.get(change.moved_from)
        if change.before is not None or origin.before is None or origin.after is not None:
            return replace(change, moved_from=None)
    return change
