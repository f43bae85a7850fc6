"""Cuts one result out of a document: the lines that fit, and pictures of the pages among them that need some."""

import base64
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, replace

from threadhand_tools.documents.conversion import convert
from threadhand_tools.documents.document import Document, Page, Source, open_document
from threadhand_tools.text.fitting import fit, line_width
from threadhand_tools.tool import CallContext, File, ToolError

LINE_WIDTH = 2_000
MAX_PICTURES = 4
MIN_RESULT_BYTES = 600
NOTES_BYTES = 400
"""Room for a document's notes, beyond that of any footer."""


@dataclass(frozen=True)
class Place:
    """Where a result starts, and how many lines it has at most."""

    offset: int | None
    page: int | None
    limit: int | None


@dataclass(frozen=True)
class Excerpt:
    lines: list[str]
    next_line: int | None
    """None at the document's end."""
    line_count: int | None
    """Of the whole document. None while it is still being converted."""
    notes: list[str]
    images: tuple[File, ...]


async def excerpt(source: Source, place: Place, context: CallContext, show: Callable[[int, str], str]) -> Excerpt:
    """`show` gives a line, with its number, the form that it has in the result."""
    room = max(context.limits.result_bytes - NOTES_BYTES, MIN_RESULT_BYTES)
    limits = replace(context.limits, result_bytes=room)
    document = await open_document(source, context.secrets, line_width(limits, LINE_WIDTH))
    # Some models fill in every argument, and so keep `page` when they go on with `offset`.
    asked = await _page(source, document, place.page) if place.page and (place.offset or 1) == 1 else None
    first = asked.line if asked and asked.number > 1 else place.offset or 1
    while True:
        shown = (show(number, line) for number, line in enumerate(document.lines_from(first), first))
        lines, more = fit(shown, limits, place.limit or limits.result_lines)
        if more or document.is_whole:
            break
        await document.grow()
    notes = list(document.notes)
    if document.problem:
        notes.append(f"Only its first {document.line_count:,} lines can be read: it {document.problem}")
    if not lines and first > 1:
        raise ToolError(" ".join([f"{source.name} ends at line {document.line_count}. Use a smaller offset.", *notes]))

    pictures: list[str] = []
    for page in document.pages:
        if page is asked or (page.needs_pictures and first <= page.line < first + len(lines)):
            if pictures and len(pictures) + len(page.pictures) > MAX_PICTURES:
                lines, more = lines[: page.line - first], True
                break
            pictures += _pictures_of(page, notes)
    images = await _draw(source, pictures, notes) if pictures else ()
    line_count = document.line_count if document.is_whole else None
    return Excerpt(lines, first + len(lines) if more else None, line_count, notes, images)


async def _page(source: Source, document: Document, number: int) -> Page | None:
    while len(document.pages) < number and not document.is_whole:
        await document.grow()
    if number <= len(document.pages):
        return document.pages[number - 1]
    if number == 1:
        return None
    if document.problem:
        raise ToolError(f"Page {number} cannot be reached: {source.name} {document.problem}")
    if len(document.pages) < 2:
        raise ToolError(f"{source.name} is read as a single page. Leave out page, and use offset to go on.")
    raise ToolError(f"The last page, slide or sheet of {source.name} is number {len(document.pages)}.")


def _pictures_of(page: Page, notes: list[str]) -> tuple[str, ...]:
    if page.has_secret:
        notes.append(f"Page {page.number} is not shown, as it holds a secret, which a picture cannot mask.")
        return ()
    if len(page.pictures) > MAX_PICTURES:
        notes.append(f"Only {MAX_PICTURES} of {len(page.pictures)} pictures are shown: `unzip` gets the others.")
    return page.pictures[:MAX_PICTURES]


async def _draw(source: Source, pictures: list[str], notes: list[str]) -> tuple[File, ...]:
    async with aclosing(convert("pictures", source.data, pictures)) as batches:
        drawn = {part.text: part.jpeg async for batch in batches for part in batch.parts}
    names = {each: f"page {each}" if source.kind == "pdf" else each[:60] for each in pictures}
    if drawn:
        notes.append(f"Shown as pictures, in order: {', '.join(names[each] for each in drawn)}.")
    if failed := [names[each] for each in pictures if each not in drawn]:
        notes.append(f"Could not be shown: {', '.join(failed)}.")
    return tuple(
        File(f"picture-{at}.jpg", "image/jpeg", base64.b64decode(jpeg)) for at, jpeg in enumerate(drawn.values(), 1)
    )
