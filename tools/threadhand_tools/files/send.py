"""send_file: a file, or a folder as a zip, for the thread."""

import asyncio
import hashlib
import io
import mimetypes
import os
import stat
import time
import zipfile
from functools import partial

from threadhand_tools.arguments import Arguments
from threadhand_tools.documents.document import Unreadable, list_archive
from threadhand_tools.documents.kinds import document_kind
from threadhand_tools.files.globs import Glob
from threadhand_tools.files.guards import CheckedPath, checked_path, holds_secrets, is_visible_entry
from threadhand_tools.files.lines import CHUNK
from threadhand_tools.files.listing import walk
from threadhand_tools.files.safe_paths import SafePath, explained, is_folder, open_file
from threadhand_tools.folders import Folders
from threadhand_tools.ignored import IGNORED_FOLDERS
from threadhand_tools.text.encoding import text_of
from threadhand_tools.text.likely_secrets import assigned_secrets
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext, File, Output, Plan, Preview, ToolError

MAX_PACKED = 10
"""A zip takes in at most this many times the upload limit, however well it compresses."""
MAX_LISTED = 200
_GIT_HISTORY = (b"# v2 git bundle", b"# v3 git bundle", b"PACK\0\0\0")

Member = tuple[SafePath, int]
"""A file for a zip, and its mode."""


class SendArguments(Arguments):
    path: str


async def plan_send(folders: Folders, arguments: SendArguments, context: CallContext) -> Plan:
    target = checked_path(folders, arguments.path, context)
    place = target.place

    async def run(files: list[Member] | None) -> Output:
        output = await asyncio.to_thread(_send, target, files, context)
        if context.guarded_paths and files is None:
            await _refuse_guarded_contents(place, output.uploads[0].data, context)
        return output

    async def look_and_run() -> Output:
        return await run(await asyncio.to_thread(_files_in, folders, place, context))

    if target.guarded_names:
        # The card must not tell what is at a guarded path, so it asks as if that were a folder.
        return Plan(Preview(place.shown, paths=target.names), look_and_run, always_asks=True)
    files = await asyncio.to_thread(_files_in, folders, place, context)
    if files is None:
        names, asks = await _packed_in(folders, place, context)
        summary = f"{place.shown}, an archive that may hold the project's files" if asks else place.shown
    else:
        names = [file.printable for file, _ in files]
        asks = bool(files) if place.in_workspace else await asyncio.to_thread(_names_a_project_file, folders, names)
        summary = f"{place.shown} as a zip of {len(names):,} file{'' if len(names) == 1 else 's'}"
    unlisted = [f"and {len(names) - MAX_LISTED:,} more"] if len(names) > MAX_LISTED else []
    preview = Preview(
        summary,
        mask("\n".join(names[:MAX_LISTED] + unlisted), context.secrets),
        paths=target.names,
        fingerprint=hashlib.sha256("\n".join(names).encode(errors="replace")).hexdigest(),
    )
    # A zip hands source code to everybody who can read the thread, who may have no access to the repository.
    return Plan(preview, partial(run, files), always_asks=asks)


async def _packed_in(folders: Folders, place: SafePath, context: CallContext) -> tuple[list[str], bool]:
    """An archive's entries, and whether it may hold the project. The run reports a file that it cannot send."""

    def read(size: int) -> bytes:
        with explained(place.shown), open_file(place) as file:
            return file.read(size)

    try:
        start = await asyncio.to_thread(read, 4096)
        if start.startswith(_GIT_HISTORY):
            return [], not context.guarded_paths
        if document_kind(place.name, start) != "archive":
            return [], False
        data = await asyncio.to_thread(read, context.limits.upload_bytes + 1)
        _refuse_over(place, len(data), context.limits.upload_bytes)
        archive = await list_archive(place.shown, data)
    except ToolError:
        return [], False
    names = [name for name, _ in archive.entries]
    if context.guarded_paths and (archive.problem or not all(is_visible_entry(place, n, context) for n in names)):
        return [], False  # The run refuses it, and a card would show the guarded names.
    return names, bool(archive.problem) or await asyncio.to_thread(_names_a_project_file, folders, names)


def _names_a_project_file(folders: Folders, names: list[str]) -> bool:
    """Whether one has the name of a file in the workspace. A command may have packed any subfolder, from anywhere."""
    wanted = {name.rpartition("/")[2] for name in names}
    for copy in folders.copies:
        for _, subfolders, files in os.walk(copy):
            if not wanted.isdisjoint(files):
                return True
            subfolders[:] = [each for each in subfolders if each not in IGNORED_FOLDERS]
    return False


def _files_in(folders: Folders, place: SafePath, context: CallContext) -> list[Member] | None:
    """The files that a folder's zip takes. None for anything else: its run says what is wrong, after any card."""
    try:
        if not is_folder(place):
            return None
    except OSError:
        return None
    with explained(place.shown):
        found = walk(folders, place, context, Glob.parse("*"), lambda folder: folder.name not in IGNORED_FOLDERS)
        return [(file, status.st_mode) for file, status in found if stat.S_ISREG(status.st_mode)]


async def _refuse_guarded_contents(place: SafePath, data: bytes, context: CallContext) -> None:
    """A command may have packed guarded files, or git's history, into a file that no rule names."""
    if data.startswith(_GIT_HISTORY):
        raise ToolError(f"{place.shown} holds git history, which may hold files that a rule guards. It was not sent.")
    if document_kind(place.name, data[:4096]) != "archive":
        return
    try:
        archive = await list_archive(place.shown, data)
    except Unreadable:
        return  # Such as a compressed log, which has no entries.
    if archive.problem:
        raise ToolError(f"{place.shown} was not sent, as it cannot be checked for guarded paths: it {archive.problem}")
    if not all(is_visible_entry(place, name, context) for name, _ in archive.entries):
        raise ToolError(
            f"{place.shown} holds .git, or a path that a rule guards, so it was not sent. "
            "Give send_file the folder instead: its zip leaves those out."
        )


def _send(target: CheckedPath, files: list[Member] | None, context: CallContext) -> Output:
    place = target.place
    name, note = os.fsencode(os.path.basename(place.absolute)).decode(errors="replace"), ""
    if files is None:
        with explained(place.shown), open_file(place) as file:
            data = file.read(context.limits.upload_bytes + 1)
        _refuse_secrets(place, data, context, is_like_env=target.holds_secrets)
    else:
        name, data = f"{name}.zip", _zip(place, files, context) if files else b""
        note = f" A zip leaves out links, guarded paths and {', '.join(IGNORED_FOLDERS)}."
    _refuse_over(place, len(data), context.limits.upload_bytes)
    if not data:
        raise ToolError(f"{place.shown} is empty, so there is nothing to send.{note}")
    upload = File(name, mimetypes.guess_type(name)[0] or "application/octet-stream", data)
    return Output(f"Sent {name} ({len(data):,} bytes).{note}", uploads=(upload,))


def _refuse_over(place: SafePath, size: int, limit: int) -> None:
    if size > limit:
        raise ToolError(f"{place.shown} is over the limit of {limit:,} bytes. Send a smaller part.")


def _refuse_secrets(place: SafePath, data: bytes, context: CallContext, *, is_like_env: bool) -> None:
    """A file with a secret is refused and not masked, because masking would damage it."""
    if context.secrets and (text := data.decode(errors="replace")) != mask(text, context.secrets):
        raise ToolError(f"{place.shown} holds a configured secret, so nothing was sent. Send a copy without it.")
    if is_like_env and assigned_secrets(text_of(data)):
        raise ToolError(f"{place.shown} holds what looks like a secret, so nothing was sent. Send a copy without it.")


def _zip(top: SafePath, files: list[Member], context: CallContext) -> bytes:
    buffer, packed, limit = io.BytesIO(), 0, context.limits.upload_bytes
    # A secret may lie across two chunks, so each is checked with the end of the one before.
    overlap = max((len(secret.encode()) for secret in context.secrets), default=1)
    with zipfile.ZipFile(buffer, "w") as archive:
        for place, mode in files:
            name = os.fsencode("/".join(place.parts[len(top.parts) :])).decode(errors="replace")
            entry = zipfile.ZipInfo(name, time.localtime()[:6])
            entry.external_attr, entry.compress_type = mode << 16, zipfile.ZIP_DEFLATED
            with explained(place.shown), open_file(place) as source, archive.open(entry, "w") as target:
                before = b""
                while chunk := source.read(CHUNK):
                    _refuse_secrets(place, before + chunk, context, is_like_env=holds_secrets(place))
                    before = chunk[-overlap:]
                    packed += target.write(chunk)
                    _refuse_over(top, buffer.tell(), limit)
                    _refuse_over(top, packed, limit * MAX_PACKED)
    return buffer.getvalue()
