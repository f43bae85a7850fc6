"""send_file: a file, or a folder as a zip, for the thread."""

import asyncio
import io
import mimetypes
import os
import stat
import time
import zipfile

from threadhand_tools.arguments import Arguments
from threadhand_tools.documents.conversion import Unreadable, convert
from threadhand_tools.documents.kinds import document_kind
from threadhand_tools.files.guards import checked_path, is_visible_entry
from threadhand_tools.files.lines import CHUNK
from threadhand_tools.files.listing import walk
from threadhand_tools.files.safe_paths import SafePath, explained, is_folder, open_file
from threadhand_tools.folders import Folders
from threadhand_tools.ignored import IGNORED_FOLDERS
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext, File, Output, Plan, Preview, ToolError

MAX_PACKED = 10
"""A zip takes in at most this many times the upload limit, however well it compresses."""
_GIT_HISTORY = (b"# v2 git bundle", b"# v3 git bundle", b"PACK\0\0\0")


class SendArguments(Arguments):
    path: str


async def plan_send(folders: Folders, arguments: SendArguments, context: CallContext) -> Plan:
    target = checked_path(folders, arguments.path, context)
    place = target.place

    async def run() -> Output:
        output, is_own_zip = await asyncio.to_thread(_send, folders, place, context)
        if context.guarded_paths and not is_own_zip:
            await _refuse_guarded_contents(place, output.uploads[0].data, context)
        return output

    return Plan(Preview(place.shown, paths=target.names), run)


async def _refuse_guarded_contents(place: SafePath, data: bytes, context: CallContext) -> None:
    """A command may have packed guarded files, or git's history, into a file that no rule names."""
    if data.startswith(_GIT_HISTORY):
        raise ToolError(f"{place.shown} holds git history, which may hold files that a rule guards. It was not sent.")
    if document_kind(place.name, data[:4096]) != "archive":
        return
    try:
        archive = await convert(place.shown, "archive", data)
    except Unreadable:
        return  # Such as a compressed log, which has no entries.
    if not all(is_visible_entry(place, name, context) for name, _ in archive.entries):
        raise ToolError(
            f"{place.shown} holds .git, or a path that a rule guards, so it was not sent. "
            "Give send_file the folder instead: its zip leaves those out."
        )


def _send(folders: Folders, place: SafePath, context: CallContext) -> tuple[Output, bool]:
    """The result, and whether its upload is a zip that was made here."""
    name, note = os.fsencode(os.path.basename(place.absolute)).decode(errors="replace"), ""
    with explained(place.shown):
        is_zipped = is_folder(place)
        if is_zipped:
            name, data = f"{name}.zip", _zip(folders, place, context)
            note = f" A zip leaves out links, guarded paths and {', '.join(IGNORED_FOLDERS)}."
        else:
            with open_file(place) as file:
                data = file.read(context.limits.upload_bytes + 1)
            _refuse_secrets(place, data, context)
    _refuse_over(place, len(data), context.limits.upload_bytes)
    if not data:
        raise ToolError(f"{place.shown} is empty, so there is nothing to send.{note}")
    upload = File(name, mimetypes.guess_type(name)[0] or "application/octet-stream", data)
    return Output(f"Sent {name} ({len(data):,} bytes).{note}", uploads=(upload,)), is_zipped


def _refuse_over(place: SafePath, size: int, limit: int) -> None:
    if size > limit:
        raise ToolError(f"{place.shown} is over the limit of {limit:,} bytes. Send a smaller part.")


def _refuse_secrets(place: SafePath, data: bytes, context: CallContext) -> None:
    """A file with a secret is refused and not masked, because masking would damage it."""
    if context.secrets and (text := data.decode(errors="replace")) != mask(text, context.secrets):
        raise ToolError(f"{place.shown} holds a configured secret, so nothing was sent. Send a copy without it.")


def _zip(folders: Folders, top: SafePath, context: CallContext) -> bytes:
    buffer, packed, limit = io.BytesIO(), 0, context.limits.upload_bytes
    # A secret may lie across two chunks, so each is checked with the end of the one before.
    overlap = max((len(secret.encode()) for secret in context.secrets), default=1)
    with zipfile.ZipFile(buffer, "w") as archive:
        for place, status in walk(folders, top, context, lambda folder: folder.name not in IGNORED_FOLDERS):
            if not stat.S_ISREG(status.st_mode):
                continue
            name = os.fsencode("/".join(place.parts[len(top.parts) :])).decode(errors="replace")
            entry = zipfile.ZipInfo(name, time.localtime()[:6])
            entry.external_attr, entry.compress_type = status.st_mode << 16, zipfile.ZIP_DEFLATED
            with explained(place.shown), open_file(place) as source, archive.open(entry, "w") as target:
                before = b""
                while chunk := source.read(CHUNK):
                    _refuse_secrets(place, before + chunk, context)
                    before = chunk[-overlap:]
                    packed += target.write(chunk)
                    _refuse_over(top, buffer.tell(), limit)
                    _refuse_over(top, packed, limit * MAX_PACKED)
        empty = not archive.filelist
    return b"" if empty else buffer.getvalue()
