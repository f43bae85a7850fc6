"""A command's output as clean, masked text, in bounded memory and disk."""

import codecs
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from tools.secrets import MaskedStream
from tools.tool import ToolLimits
from tools.truncate import truncate

SAVED_CHARACTERS = 10_000_000
SAVED_FILES = 20
NEWEST_CHARACTERS = 1_000
_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]{0,500}(?:\x07|\x1b\\)|[\x00-\x08\x0e-\x1f]")


class Transcript:
    def __init__(self, scratch: Path, limits: ToolLimits, secrets: Iterable[str]) -> None:
        self.newest = ""
        self.length = 0
        self._scratch = scratch
        # Leaves room for the closing lines, so that the result is not cut a second time.
        self._limits = ToolLimits(max(3, limits.result_lines - 5), max(400, limits.result_bytes - 600))
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._masked = MaskedStream(secrets)
        self._head = self._tail = ""
        self._unread = 0
        self._file: IO[bytes] | None = None

    def feed(self, data: bytes) -> None:
        self._add(self._masked.feed(_CONTROLS.sub("", self._decoder.decode(data))))

    def close(self) -> None:
        self._add(self._masked.feed(self._decoder.decode(b"", final=True)) + self._masked.flush())
        if self._file:
            self._file.close()

    def take(self) -> str:
        """What has arrived since the last call."""
        text, unread = self._head + self._tail, self._unread
        if truncate(text, self._limits) != text and not self._file:
            self._start_file()
        self._head, self._tail, self._unread = "", "", 0
        rest = f"{unread:,} characters were printed. " if unread > len(text) else ""
        if self._file:
            part = f"The first {SAVED_CHARACTERS:,} are" if self.length > SAVED_CHARACTERS else "The output is"
            rest += f"{part} in {self._file.name}"
        return truncate(text, self._limits, rest=rest)

    def _add(self, text: str) -> None:
        keep = self._limits.result_bytes
        if not self._file and self._unread + len(text) > keep:
            self._start_file()
        if self.length < SAVED_CHARACTERS:
            self._save(text[: SAVED_CHARACTERS - self.length])
        self.length += len(text)
        self._unread += len(text)
        self.newest = (self.newest + text)[-NEWEST_CHARACTERS:]
        room = keep - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-keep:]

    def _start_file(self) -> None:
        with suppress(OSError):
            earlier = sorted(self._scratch.glob("output-*.log"), key=lambda path: path.lstat().st_mtime)
            for path in earlier[: 1 - SAVED_FILES]:
                path.unlink()
        with suppress(OSError):
            # A new, random name: commands can plant links in this folder.
            descriptor, name = tempfile.mkstemp(".log", "output-", self._scratch)
            self._file = open(name, "wb", buffering=0, opener=lambda *_: descriptor)  # noqa: SIM115
            self._save(self._head + self._tail)

    def _save(self, text: str) -> None:
        # On a full disk the model still gets both ends.
        with suppress(OSError):
            if self._file:
                self._file.write(text.encode())
