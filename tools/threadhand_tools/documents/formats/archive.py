"""The entries of a zip or tar archive."""

import codecs
import gzip  # noqa: F401 (tarfile would load it on first use)
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator

from threadhand_tools.documents.parts import DAMAGED, Part, Refusal

MAX_ENTRIES = 10_000
codecs.lookup("cp437")


def read(data: bytes) -> Iterator[Part]:
    try:
        for count, entry in enumerate(_entries(data)):
            if count == MAX_ENTRIES:
                raise Refusal(f"has more than the limit of {MAX_ENTRIES:,} entries. List it in run_shell.")
            yield Part(entry=entry)
    except tarfile.ReadError:
        raise Refusal("is cut short, or is one compressed file and no archive. Unpack it in run_shell.") from None
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError):
        raise Refusal(DAMAGED) from None


def _entries(data: bytes) -> Iterator[tuple[str, int]]:
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as zipped:
            yield from ((entry.filename, entry.file_size) for entry in zipped.infolist())
    else:
        with tarfile.open(fileobj=io.BytesIO(data), errors="replace") as tar:
            yield from ((entry.name + ("/" if entry.isdir() else ""), entry.size) for entry in tar)
