"""read_file: a page of numbered lines from a text file or a document, an archive's entries, or an image."""

import asyncio
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from pydantic import Field

from threadhand_tools.arguments import Arguments
from threadhand_tools.documents import conversion
from threadhand_tools.documents.conversion import Converted, Unreadable, convert
from threadhand_tools.documents.kinds import DESCRIPTIONS, Kind, document_kind
from threadhand_tools.documents.paging import document_lines
from threadhand_tools.files.guards import checked_path, guard_notes, is_visible, is_visible_entry
from threadhand_tools.files.lines import CHUNK, CUT, fit, line_width, show_line, skip_lines
from threadhand_tools.files.safe_paths import SafePath, explained, open_file, similar_files
from threadhand_tools.folders import Folders
from threadhand_tools.images import fitted, image_type
from threadhand_tools.text.encoding import (
    BOM,
    NAMES,
    SAMPLE_BYTES,
    UTF_8,
    encoding_of,
    has_cr_endings,
    is_binary,
    open_lines,
)
from threadhand_tools.tool import CallContext, File, Output, Plan, Preview, ToolError

MAX_IMAGE_FILE_BYTES = 25_000_000
LINE_WIDTH = 2_000


class ReadArguments(Arguments):
    path: str
    offset: int | None = Field(None, ge=0, description="First line, from 1")
    limit: int | None = Field(None, ge=1, description="Lines")


@dataclass(frozen=True)
class _Document:
    kind: Kind
    data: bytes


async def plan_read(folders: Folders, arguments: ReadArguments, context: CallContext) -> Plan:
    # Resolving a path takes less time than a hop to a thread.
    target = checked_path(folders, arguments.path, context)
    reader = _Reader(folders, target.place, arguments, context)
    summary = f"{target.place.shown}:{arguments.offset}" if arguments.offset else target.place.shown
    return Plan(Preview(summary, paths=target.names), reader.run)


def refuse_binary(place: SafePath, start: bytes) -> None:
    """Stops a search or an edit of a file that is not text."""
    kind = document_kind("", start)
    if kind:
        raise ToolError(f"{place.shown} is {DESCRIPTIONS[kind]}, not text. Use read_file, or a program in run_shell.")
    if is_binary(start):
        raise ToolError(f"{place.shown} is a binary file, not text. Use a program for it in run_shell.")


@dataclass(frozen=True)
class _Reader:
    folders: Folders
    place: SafePath
    arguments: ReadArguments
    context: CallContext

    @property
    def first(self) -> int:
        return self.arguments.offset or 1

    @property
    def width(self) -> int:
        return line_width(self.context.limits, LINE_WIDTH)

    async def run(self) -> Output:
        found = await asyncio.to_thread(self._read)
        if isinstance(found, Output):
            return found
        try:
            converted = await convert(self.place.shown, found.kind, found.data)
        except Unreadable:
            if found.kind != "notebook":
                raise
            # The model needs the JSON itself to mend a notebook, for example after a merge conflict.
            return await asyncio.to_thread(self._read_damaged_notebook)
        return await asyncio.to_thread(self._document_page, found.kind, converted)

    def _open(self) -> BinaryIO:
        try:
            return open_file(self.place)
        except FileNotFoundError:
            similar = similar_files(self.place, lambda other: is_visible(self.folders, other, self.context))
            if similar:
                names = ", ".join(other.shown for other in similar)
                raise ToolError(f"{self.place.shown} does not exist. Similar: {names}") from None
            raise

    def _read(self) -> Output | _Document:
        with explained(self.place.shown), self._open() as file:
            start = file.read(4096)
            file.seek(0)
            if media_type := image_type(start):
                return self._image(file, media_type)
            kind = document_kind(self.place.name, start)
            if kind is None:
                refuse_binary(self.place, start)
                return self._text_page(file)
            data = file.read(conversion.MAX_BYTES + 1)
        if kind == "notebook" and len(data) <= conversion.MAX_BYTES:
            data = data.decode(encoding_of(data), errors="replace").removeprefix(BOM).encode()
        return _Document(kind, data)

    def _read_damaged_notebook(self) -> Output:
        with explained(self.place.shown), self._open() as file:
            return self._text_page(file, "This notebook is damaged or too large, so it is shown as plain text.")

    def _image(self, file: BinaryIO, media_type: str) -> Output:
        name, data = self.place.shown, file.read(MAX_IMAGE_FILE_BYTES + 1)
        if len(data) > MAX_IMAGE_FILE_BYTES or not (shown := fitted(data)):
            raise ToolError(f"{name} is too large an image to show. Make a smaller copy and read that.")
        return Output(f"{name}: {media_type}, {len(data):,} bytes", images=(File(self.place.name, media_type, shown),))

    def _text_page(self, file: BinaryIO, note: str = "") -> Output:
        source, encoding, encoding_name = open_lines(self.place.shown, file)
        with_lf = _cr_as_lf(source)
        source = with_lf or source
        skipped = skip_lines(source, self.first - 1)
        page, footer = self._page(self._lines(source, encoding), skipped, "The file is empty.")
        notes = [footer, note]
        if with_lf:
            notes.append("Lines end with a lone CR, which edits keep. To grep and commands this is one line.")
        if encoding_name != NAMES[UTF_8]:
            notes.append(f"Encoding: {encoding_name}.")
        if any("\ufffd" in line for line in page):
            notes.append("\ufffd marks bytes that are not UTF-8: `iconv` in run_shell reads other encodings.")
        if any(line.endswith(CUT) for line in page):
            notes.append(f"Long lines are cut at {CUT}: see the rest with `cut -c` in run_shell.")
        return Output(_with_footer(page, notes))

    def _lines(self, file: BinaryIO, encoding: str) -> Iterator[str]:
        while raw := file.readline(CHUNK):
            yield show_line(raw, self.context.secrets, self.width, encoding)
            if not raw.endswith(b"\n"):
                skip_lines(file, 1)

    def _document_page(self, kind: Kind, converted: Converted) -> Output:
        if kind == "archive":
            text, about = self._listing(converted), "These are an archive's entries: unpack it in run_shell."
        else:
            text, about = converted.text, f"Converted from {DESCRIPTIONS[kind]}."
        lines = list(document_lines(text, self.context.secrets, self.width))
        skipped = min(self.first - 1, len(lines))
        page, footer = self._page(iter(lines[skipped:]), skipped, "It holds no text.")
        shown = _with_footer(page, [footer, f"{len(lines):,} lines in all.", about, converted.note])
        return Output("\n".join([shown, *(guard_notes(self.context) if kind == "archive" else ())]))

    def _listing(self, archive: Converted) -> str:
        lines = []
        for name, size in archive.entries:
            if is_visible_entry(self.place, name, self.context):
                shown = name if name.isprintable() else repr(name)
                lines.append(shown if name.endswith("/") else f"{shown} ({size:,} B)")
        return "\n".join(lines)

    def _page(self, lines: Iterator[str], skipped: int, if_empty: str) -> tuple[list[str], str]:
        """The numbered lines that fit a result, and how to go on. `lines` starts after the `skipped` ones."""
        limits = self.context.limits
        numbered = (f"{number}\t{line}" for number, line in enumerate(lines, self.first))
        page, more = fit(numbered, limits, self.arguments.limit or limits.result_lines)
        if page:
            return page, f"More follows: use offset={self.first + len(page)}." if more else "End of file."
        if skipped:
            raise ToolError(f"{self.place.shown} ends at line {skipped}. Use a smaller offset.")
        return page, if_empty


def _cr_as_lf(file: BinaryIO) -> BinaryIO | None:
    """The rest of a file whose lines end with a lone CR, ready for `readline`. None for any other file."""
    start = file.tell()
    first_line = file.readline(SAMPLE_BYTES + 1)
    file.seek(start)
    if len(first_line) > SAMPLE_BYTES or not has_cr_endings(first_line):
        return None
    return io.BytesIO(first_line.replace(b"\r", b"\n"))


def _with_footer(page: list[str], notes: Sequence[str]) -> str:
    return "\n".join([*page, f"[{' '.join(filter(None, notes))}]"])
