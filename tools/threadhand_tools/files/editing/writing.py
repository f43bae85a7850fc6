"""Writes and deletes a set of files: all of them, or none."""

import os
import stat
import threading
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from threadhand_tools.files.safe_paths import SafePath, explained, open_file, open_folder
from threadhand_tools.tool import CallContext, ToolError

_replacing = threading.Lock()


@dataclass(frozen=True)
class FileWrite:
    """One file's bytes as they are, and as they will be."""

    place: SafePath
    before: bytes | None
    """None: there is no such file yet."""
    after: bytes | None
    """None: the file is deleted."""
    moved_from: SafePath | None = None
    """The file whose mode and owner this one takes. Its deletion is a change of its own."""
    executable: bool | None = None


def refuse_oversize(what: str, size: int, context: CallContext) -> None:
    if size > context.limits.edit_bytes:
        raise ToolError(f"{what} is over the limit of {context.limits.edit_bytes:,} bytes for editing. Use run_shell.")


def current_bytes(place: SafePath, context: CallContext) -> bytes | None:
    """None when there is no such file."""
    with explained(place.shown), suppress(FileNotFoundError), open_file(place) as file:
        data = file.read(context.limits.edit_bytes + 1)
        refuse_oversize(place.shown, len(data), context)
        return data
    return None


def write_all(changes: Sequence[FileWrite], context: CallContext) -> None:
    """Every new content is on the disk, under a draft's name, before the first file is replaced."""
    _refuse_changed(changes, context)
    with ExitStack() as cleanup:
        statuses = {change.place: _status(change.place) for change in changes if change.before is not None}
        drafts = {}
        for change in changes:
            if change.after is not None:
                _make_folders(change.place.parent, cleanup)
                status = statuses.get(change.moved_from or change.place)
                drafts[change.place] = _draft(change.place, change.after, status, change.executable, cleanup)
        with _replacing, ExitStack() as rollback:
            _refuse_changed(changes, context)
            # Deletions go last, so that a crash in the middle of a move leaves two copies and not none.
            for change in sorted(changes, key=lambda change: change.after is None):
                _replace(change.place, drafts.get(change.place))
                rollback.callback(_restore, change, statuses.get(change.place))
            rollback.pop_all()


def _refuse_changed(changes: Sequence[FileWrite], context: CallContext) -> None:
    for change in changes:
        if current_bytes(change.place, context) != change.before:
            raise ToolError(f"{change.place.shown} changed after the preview, so nothing was written. Read it again.")


def _status(place: SafePath) -> os.stat_result:
    with explained(place.shown), open_folder(place.parent) as folder:
        return os.stat(place.name, dir_fd=folder, follow_symlinks=False)


def _make_folders(place: SafePath, cleanup: ExitStack) -> None:
    """`cleanup` removes the new folders again if they are still empty."""
    for depth in range(1, len(place.parts) + 1):
        step = SafePath(place.base, place.parts[:depth], place.in_workspace, place.other_copy)
        with explained(step.shown), open_folder(step.parent) as parent, suppress(FileExistsError):
            os.mkdir(step.name, dir_fd=parent)
            cleanup.callback(_remove_if_empty, step)


def _remove_if_empty(place: SafePath) -> None:
    with suppress(OSError), open_folder(place.parent) as parent:
        os.rmdir(place.name, dir_fd=parent)


def _draft(
    place: SafePath, data: bytes, like: os.stat_result | None, executable: bool | None, cleanup: ExitStack
) -> str:
    """Writes `data` beside `place` with the mode and owner of `like`, and returns the draft's name."""
    name = f".threadhand-{uuid.uuid4().hex}"
    with explained(place.shown):
        folder = cleanup.enter_context(open_folder(place.parent))
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if like else 0o666, dir_fd=folder)
        cleanup.callback(_discard, name, folder)
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
            mode = stat.S_IMODE((like or os.fstat(descriptor)).st_mode)
            if executable is not None:
                # Whoever may read the file may run it.
                mode = mode | (mode & 0o444) >> 2 if executable else mode & ~0o111
            if like:
                with suppress(OSError):
                    os.fchown(descriptor, like.st_uid, like.st_gid)
            if like or executable:
                os.fchmod(descriptor, mode)
    return name


def _discard(name: str, folder: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)


def _replace(place: SafePath, draft: str | None) -> None:
    """Puts the draft in the file's place. With no draft, deletes the file."""
    with explained(place.shown), open_folder(place.parent) as folder:
        if draft is None:
            os.unlink(place.name, dir_fd=folder)
        else:
            os.replace(draft, place.name, src_dir_fd=folder, dst_dir_fd=folder)


def _restore(change: FileWrite, status: os.stat_result | None) -> None:
    try:
        with ExitStack() as cleanup:
            draft = None if change.before is None else _draft(change.place, change.before, status, None, cleanup)
            _replace(change.place, draft)
    except ToolError as error:
        raise ToolError(f"The change failed halfway, and could not be taken back: {error} Check the files.") from None
