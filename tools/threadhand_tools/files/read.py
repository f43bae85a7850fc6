"""read_file: a page of numbered lines from a text file or a document, an archive's entries, or an image."""

import asyncio
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO

from pydantic import Field

from threadhand_tools.arguments import Arguments
from threadhand_tools.documents import document
from threadhand_tools.documents.document import Source, Unreadable, list_archive
from threadhand_tools.documents.kinds import DESCRIPTIONS, document_kind
from threadhand_tools.documents.paging import LINE_WIDTH, Place, excerpt
from threadhand_tools.files.guards import CheckedPath, checked_path, guard_notes, is_visible, is_visible_entry
from threadhand_tools.files.lines import CHUNK, CUT, SAMPLE_BYTES, open_lines, show_line, skip_lines
from threadhand_tools.files.safe_paths import SafePath, explained, open_file, similar_files
from threadhand_tools.folders import Folders
from threadhand_tools.images import fitted, image_type
from threadhand_tools.text.encoding import UTF_8, guess_note, has_cr_endings, is_binary, is_guess, name_of, text_of
from threadhand_tools.text.fitting import fit, line_width
from threadhand_tools.tool import CallContext, File, Output, Plan, Preview, ToolError

MAX_IMAGE_FILE_BYTES = 25_000_000


class ReadArguments(Arguments):
    path: str
    offset: int | None = Field(None, ge=0, description="First line, from 1")
    limit: int | None = Field(None, ge=1, description="Lines")
    page: int | None = Field(None, ge=0, description="Page, slide or sheet to start at")
    encoding: str | None = None


async def plan_read(folders: Folders, arguments: ReadArguments, context: CallContext) -> Plan:
    # Resolving a path takes less time than a hop to a thread.
    target = checked_path(folders, arguments.path, context)
    summary = target.place.shown
    if arguments.offset or arguments.page:
        summary += f":{arguments.offset}" if arguments.offset else f", page {arguments.page}"
    return Plan(Preview(summary, paths=target.names), _Reader(folders, target, arguments, context).run)


def refuse_binary(place: SafePath, start: bytes) -> None:
    """Stops a search or an edit of a file that is not text."""
    kind = document_kind("", start)
    if kind:
        raise ToolError(f"{place.shown} is {DESCRIPTIONS[kind]}, not text. Use read_file, or a program in run_shell.")
    if is_binary(start):
        raise ToolError(f"{place.shown} is a binary file, not text: it has NUL bytes. Use a program in run_shell.")


@dataclass(frozen=True)
class _Reader:
    folders: Folders
    target: CheckedPath
    arguments: ReadArguments
    context: CallContext

    @property
    def place(self) -> SafePath:
        return self.target.place

    async def run(self) -> Output:
        found = await asyncio.to_thread(self._read)
        if isinstance(found, Output):
            return found
        if found.kind == "archive":
            return await self._archive_page(found)
        try:
            return await self._document_page(found, f"Converted from {DESCRIPTIONS[found.kind]}.")
        except Unreadable:
            if found.kind != "notebook":
                raise
            # The model needs the JSON itself to mend a notebook, for example after a merge conflict.
            return await asyncio.to_thread(self._read_damaged_notebook)

    def _open(self) -> BinaryIO:
        try:
            return open_file(self.place)
        except FileNotFoundError:
            similar = similar_files(self.place, lambda other: is_visible(self.folders, other, self.context))
            if similar:
                names = ", ".join(other.shown for other in similar)
                raise ToolError(f"{self.place.shown} does not exist. Similar: {names}") from None
            raise

    def _read(self) -> Output | Source:
        with explained(self.place.shown), self._open() as file:
            start = file.read(4096)
            file.seek(0)
            if media_type := image_type(start):
                return self._image(file, media_type)
            kind = document_kind(self.place.name, start)
            if kind is None:
                refuse_binary(self.place, start)
                return self._text_page(file)
            data = file.read(document.MAX_BYTES + 1)
        if kind == "notebook" and len(data) <= document.MAX_BYTES:
            data = text_of(data).encode()
        return Source(self.place.shown, kind, data)

    def _read_damaged_notebook(self) -> Output:
        with explained(self.place.shown), self._open() as file:
            return self._text_page(file, "This notebook is damaged or too large, so it is shown as plain text.")

    def _image(self, file: BinaryIO, media_type: str) -> Output:
        name, data = self.place.shown, file.read(MAX_IMAGE_FILE_BYTES + 1)
        if len(data) > MAX_IMAGE_FILE_BYTES or not (shown := fitted(data)):
            raise ToolError(f"{name} is too large an image to show. Make a smaller copy and read that.")
        return Output(f"{name}: {media_type}, {len(data):,} bytes", images=(File(self.place.name, media_type, shown),))

    def _text_page(self, file: BinaryIO, note: str = "") -> Output:
        name, first, limits = self.place.shown, self.arguments.offset or 1, self.context.limits
        if (self.arguments.page or 1) > 1:
            raise ToolError(f"{name} is text, which has no pages. Use offset.")
        lines = open_lines(name, file, holds_secrets=self.target.holds_secrets, asked=self.arguments.encoding)
        with_lf = _cr_as_lf(lines.source)
        source = with_lf or lines.source
        skipped = skip_lines(source, first - 1)
        numbered = (_numbered(*each) for each in enumerate(self._lines(source, lines.encoding), first))
        page, more = fit(numbered, limits, self.arguments.limit or limits.result_lines)
        if skipped and not page:
            raise ToolError(f"{name} ends at line {skipped}. Use a smaller offset.")
        notes = [_how_to_go_on(first + len(page) if more else None) if page else "The file is empty.", note]
        if with_lf:
            notes.append("Lines end with a lone CR, which edits keep. To grep and commands this is one line.")
        if is_guess(lines.stored_as) and not self.arguments.encoding:
            notes.append(guess_note(lines.stored_as))
        elif lines.stored_as != UTF_8:
            notes.append(f"Encoding: {name_of(lines.stored_as)}.")
        if any("\ufffd" in line for line in page):
            notes.append("\ufffd marks bytes that could not be decoded: `encoding` names another encoding.")
        if any(line.endswith(CUT) for line in page):
            notes.append(f"Long lines are cut at {CUT}: see the rest with `cut -c` in run_shell.")
        return Output(_with_footer(page, notes))

    def _lines(self, file: BinaryIO, encoding: str) -> Iterator[str]:
        width = line_width(self.context.limits, LINE_WIDTH)
        while raw := file.readline(CHUNK):
            yield show_line(raw, self.context.secrets, width, encoding)
            if not raw.endswith(b"\n"):
                skip_lines(file, 1)

    async def _document_page(self, source: Source, about: str) -> Output:
        place = Place(self.arguments.offset, self.arguments.page, self.arguments.limit)
        page = await excerpt(source, place, self.context, _numbered)
        footer = _how_to_go_on(page.next_line) if page.lines else "It holds no text."
        length = f"{page.line_count:,} lines in all." if page.line_count else ""
        return Output(_with_footer(page.lines, [footer, length, about, *page.notes]), images=page.images)

    async def _archive_page(self, source: Source) -> Output:
        archive = await list_archive(source.name, source.data)
        listing = await asyncio.to_thread(self._listing, archive.entries)
        about = "These are an archive's entries: unpack it in run_shell."
        if archive.problem:
            about += f" Some are missing: it {archive.problem}"
        page = await self._document_page(replace(source, kind="text", data=listing.encode()), about)
        return Output("\n".join([page.text, *guard_notes(self.context)]))

    def _listing(self, entries: Sequence[tuple[str, int]]) -> str:
        lines = []
        for name, size in entries:
            if is_visible_entry(self.place, name, self.context):
                shown = name if name.isprintable() else repr(name)
                lines.append(shown if name.endswith("/") else f"{shown} ({size:,} B)")
        return "\n".join(lines)


def _numbered(number: int, line: str) -> str:
    return f"{number}\t{line}"


def _how_to_go_on(next_line: int | None) -> str:
    return f"More follows: use offset={next_line}." if next_line else "End of file."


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
