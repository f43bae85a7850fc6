"""A command's output as clean, masked text, in bounded memory and disk."""

import codecs
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from threadhand_tools.shell.screen import Screen
from threadhand_tools.text.likely_secrets import mask_assignments, names_secret_file
from threadhand_tools.text.secrets import MaskedStream, mask
from threadhand_tools.text.truncate import Original, truncate
from threadhand_tools.tool import ToolLimits

MAX_SAVED_CHARACTERS = 10_000_000
MAX_SAVED_FILES = 20
NEWEST_CHARACTERS = 2_000
MAX_LINE_CHARACTERS = 200
READ_BYTES = 1 << 14
"""How much to feed at once. Drawing happens on the event loop, and takes longest for output full of cursor moves."""


class Transcript:
    def __init__(
        self, scratch: Path, limits: ToolLimits, secrets: Iterable[str], *, has_assignments: bool = False
    ) -> None:
        """With `has_assignments`, the output may hold a file such as `.env`, whose likely secrets are masked too."""
        self._has_assignments = has_assignments
        self.length = 0
        """How many characters the command has printed, redrawn ones included."""
        self._scratch = scratch
        # Leaves room for the closing lines, so that the result is not cut a second time.
        self._limits = ToolLimits(max(3, limits.result_lines - 5), max(400, limits.result_bytes - 600))
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._secrets = tuple(secrets)
        # Output is masked before drawing, since a redraw can leave part of a secret, and again after,
        # since colours can split one.
        self._masked_before = MaskedStream(self._secrets)
        self._screen = Screen()
        self._masked_after = MaskedStream(self._secrets)
        self._head = self._tail = self._newest_final = ""
        self._unread = self._final = 0
        self._unread_bytes = self._unread_newlines = self._saved_lines_read = 0
        self._file: IO[bytes] | None = None

    @property
    def newest(self) -> str:
        """The end of the output as it stands, for the status message."""
        return mask(self._newest_final + self._without_likely_secrets(self._screen.text), self._secrets)[
            -NEWEST_CHARACTERS:
        ]

    @property
    def last_line(self) -> str:
        return self.newest.rstrip().rpartition("\n")[2].strip()[:MAX_LINE_CHARACTERS]

    def feed(self, data: bytes) -> None:
        text = self._decoder.decode(data)
        self.length += len(text)
        self._add(self._masked_after.feed(self._screen.feed(self._masked_before.feed(text))))

    def close(self) -> None:
        rest = self._masked_before.feed(self._decoder.decode(b"", final=True)) + self._masked_before.flush()
        drawn = self._screen.feed(rest) + self._screen.flush()
        self._add(self._masked_after.feed(drawn) + self._masked_after.flush())
        if self._file:
            self._file.close()

    def take(self) -> str:
        """What has arrived since the last call."""
        self._add(self._masked_after.feed(self._screen.flush()))
        text, unread = self._head + self._tail, self._unread
        if truncate(text, self._limits) != text and not self._file:
            self._start_file()
        original = Original(self._unread_bytes, self._unread_newlines, self._saved_lines_read)
        self._head = self._tail = ""
        self._unread = self._unread_bytes = self._unread_newlines = 0
        rest = f"{unread:,} characters were printed. " if unread > len(text) else ""
        if self._file:
            self._saved_lines_read += original.newlines
            part = f"The first {MAX_SAVED_CHARACTERS:,} are" if self._final > MAX_SAVED_CHARACTERS else "The output is"
            rest += f"{part} in {self._file.name}"
        return truncate(text, self._limits, rest=rest, original=original)

    def _without_likely_secrets(self, text: str) -> str:
        if self._has_assignments:
            return mask_assignments(text)
        if ".env" not in text:
            return text
        # A search through folders, such as `grep -r`, begins each line with the name of its file.
        lines = text.split("\n")
        return "\n".join(
            mask_assignments(line) if names_secret_file(line.partition(":")[0]) else line for line in lines
        )

    def _add(self, text: str) -> None:
        text = self._without_likely_secrets(text)
        keep = self._limits.result_bytes
        if not self._file and self._unread + len(text) > keep:
            self._start_file()
        if self._final < MAX_SAVED_CHARACTERS:
            self._save(text[: MAX_SAVED_CHARACTERS - self._final])
        self._final += len(text)
        self._unread += len(text)
        self._unread_bytes += len(text.encode())
        self._unread_newlines += text.count("\n")
        self._newest_final = (self._newest_final + text)[-NEWEST_CHARACTERS:]
        room = keep - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-keep:]

    def _start_file(self) -> None:
        with suppress(OSError):
            earlier = sorted(self._scratch.glob("output-*.log"), key=lambda path: path.lstat().st_mtime)
            for path in earlier[: 1 - MAX_SAVED_FILES]:
                path.unlink()
        with suppress(OSError):
            # The file gets a new, random name, since commands can plant links in this folder.
            descriptor, name = tempfile.mkstemp(".log", "output-", self._scratch)
            self._file = open(name, "wb", buffering=0, opener=lambda *_: descriptor)  # noqa: SIM115
            self._save(self._head + self._tail)

    def _save(self, text: str) -> None:
        # If the output cannot be saved to a file, the model still gets its first and last lines.
        with suppress(OSError):
            if self._file and text:
                self._file.write(text.encode())
