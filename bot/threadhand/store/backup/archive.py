"""A backup's file: a gzipped tar archive of a manifest, and then the home's files under their own names."""

import gzip
import json
import os
import stat
import tarfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from threadhand.errors import Problem
from threadhand.store.backup.walk import Found
from threadhand.store.database.schema import HEAD

MANIFEST = "threadhand-backup.json"
FORMAT = 1
MAX_MANIFEST_BYTES = 10_000
_CHUNK_BYTES = 1 << 20

Advance = Callable[[int], None]
"""Told how many more bytes are done."""


class _Malformed(Exception):
    pass


def write_archive(file: Path, found: Iterable[Found], advance: Advance) -> None:
    """Writes the headers and contents itself, since `TarFile` fails on a file that shrinks while it is read."""
    first_names: dict[tuple[int, int, int], str] = {}
    # The name is empty, or gzip would store the draft's.
    with file.open("wb") as raw, gzip.GzipFile("", "wb", 1, raw) as output:
        manifest = tarfile.TarInfo(MANIFEST)
        manifest.size = tarfile.BLOCKSIZE
        output.write(manifest.tobuf() + json.dumps({"format": FORMAT, "schema": HEAD}).encode().ljust(manifest.size))
        for each in found:
            status, member = each.status, tarfile.TarInfo(each.path)
            member.mode, member.mtime = status.st_mode & 0o777, int(status.st_mtime)
            # Workspaces share a project's history through hard links, which would otherwise be stored for each.
            identity = (status.st_dev, status.st_ino, status.st_mtime_ns)
            if each.link:
                member.type, member.linkname = tarfile.SYMTYPE, each.link
            elif stat.S_ISDIR(status.st_mode):
                member.type = tarfile.DIRTYPE
            elif status.st_nlink > 1 and first_names.setdefault(identity, each.path) != each.path:
                member.type, member.linkname = tarfile.LNKTYPE, first_names[identity]
                advance(status.st_size)
            else:
                member.size = status.st_size
            output.write(member.tobuf())
            for start in range(0, member.size, _CHUNK_BYTES):
                size = min(_CHUNK_BYTES, member.size - start)
                output.write(os.pread(each.descriptor, size, start).ljust(size, b"\0"))
                advance(size)
            output.write(bytes(-member.size % tarfile.BLOCKSIZE))
        output.write(bytes(2 * tarfile.BLOCKSIZE))


def read_archive(file: Path, folder: Path, advance: Advance) -> None:
    """Unpacks into an empty folder. Raises `Problem` unless all of the file is sound, and of a known format."""
    with file.open("rb") as raw:
        if raw.peek(16).startswith(b"SQLite format 3"):
            raise Problem(
                f"{file} holds only a database, as `threadhand database backup` writes it. "
                "Stop the bot, and put it in the home as threadhand.db."
            )
        try:
            with gzip.GzipFile(fileobj=raw) as unzipped, tarfile.open(fileobj=unzipped, mode="r|") as archive:
                _check_manifest(file, archive)
                _unpack(archive, folder, _reporter(raw, advance))
                # Gzip compares its checksum only at the very end.
                while unzipped.read(_CHUNK_BYTES):
                    pass
        except (_Malformed, EOFError, gzip.BadGzipFile, tarfile.TarError, zlib.error, ValueError, OverflowError):
            raise Problem(
                f"{file} is damaged or cut short, or `threadhand backup` did not write it. "
                "Nothing was changed. Copy it again, or use another backup."
            ) from None


def _reporter(raw: BinaryIO, advance: Advance) -> Callable[[], None]:
    reported = 0

    def report() -> None:
        nonlocal reported
        before, reported = reported, raw.tell()
        advance(reported - before)

    return report


def _check_manifest(file: Path, archive: tarfile.TarFile) -> None:
    member = archive.next()
    contents = archive.extractfile(member) if member and member.name == MANIFEST and member.isfile() else None
    match json.loads(contents.read(MAX_MANIFEST_BYTES)) if contents else None:
        case {"format": int(format), "schema": str(schema)}:
            if format > FORMAT or schema > HEAD:
                raise Problem(f"{file} was written by a newer Threadhand. Nothing was changed. Upgrade Threadhand.")
        case _:
            raise _Malformed


def _unpack(archive: tarfile.TarFile, root: Path, report: Callable[[], None]) -> None:
    """Writes only into folders that it has made. `tarfile`'s safe filter would refuse a virtual environment's links."""
    folders: dict[str, tuple[int, float]] = {"": (0o700, 0)}
    while member := archive.next():
        archive.members.clear()  # type: ignore[attr-defined]  # It would keep every file's header in memory.
        parent, name = os.path.split(member.name)
        path = root / member.name
        if parent not in folders or name in ("", ".", "..") or os.path.lexists(path):
            raise _Malformed
        if member.isdir():
            path.mkdir(0o700)
            folders[member.name] = (member.mode, member.mtime)
        elif member.issym() and parent:
            path.symlink_to(member.linkname)
        elif member.islnk() and os.path.dirname(member.linkname) in folders:
            original = root / member.linkname
            if original.is_symlink() or not original.is_file():
                raise _Malformed
            os.link(original, path)
        elif member.isfile() and (contents := archive.extractfile(member)):
            with path.open("xb") as output:
                while chunk := contents.read(_CHUNK_BYTES):
                    output.write(chunk)
                    report()
            _set_status(path, member.mode, member.mtime)
        else:
            raise _Malformed
    # Last, because some folders are read-only, such as Go's module cache.
    for name, (mode, changed) in reversed(folders.items()):
        if name:
            _set_status(root / name, mode, changed)


def _set_status(path: Path, mode: int, changed: float) -> None:
    os.utime(path, (changed, changed))
    path.chmod(mode & 0o777)
