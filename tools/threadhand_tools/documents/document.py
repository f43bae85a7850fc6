"""A converted document as masked, numbered lines. Its start can be read while the rest is still being converted."""

import asyncio
import hashlib
import re
from bisect import bisect_right
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from itertools import islice, pairwise

from cachetools import TTLCache

from threadhand_tools.documents.conversion import Batch, convert
from threadhand_tools.documents.kinds import Kind
from threadhand_tools.documents.parts import Part
from threadhand_tools.documents.split_secrets import mask_across, mask_split
from threadhand_tools.text.secrets import MASK, mask
from threadhand_tools.tool import ToolError

MAX_BYTES = 50_000_000
MAX_CACHED_CHARACTERS = 60_000_000
_CHUNK_CHARACTERS = 64_000
_MARKDOWN_ESCAPE = re.compile(r"\\([^\w\s]|_)")
_MARKDOWN_EMPHASIS = re.compile(r"(?<!\\)[*`]")


class Unreadable(ToolError):
    """A document is encrypted, damaged, too large or of a format that has no reader."""


@dataclass(frozen=True)
class Source:
    name: str
    """For messages."""
    kind: Kind
    data: bytes
    """Text, a notebook and a web page are in UTF-8. A web page has its address as its first line."""


@dataclass(frozen=True)
class Page:
    """A page, a slide or a sheet."""

    number: int
    line: int
    pictures: tuple[str, ...]
    needs_pictures: bool
    has_secret: bool


class Document:
    def __init__(self, secrets: tuple[str, ...], width: int) -> None:
        self._secrets, self._width = secrets, width
        # Lines are kept joined in chunks, since millions of short strings would take many times their length.
        self._chunks: list[str] = []
        self._first_lines: list[int] = []
        self.line_count = self.size = 0
        self.pages: list[Page] = []
        self.entries: list[tuple[str, int]] = []
        self.notes: dict[str, None] = {}
        self.problem = ""
        self.is_whole = False
        self._grown = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._readers = 0

    def lines_from(self, first: int) -> Iterator[str]:
        """The lines that there are so far. The first of all has the number 1."""
        for index in range(max(0, bisect_right(self._first_lines, first) - 1), len(self._chunks)):
            yield from islice(self._chunks[index].split("\n"), max(0, first - self._first_lines[index]), None)

    async def grow(self) -> None:
        """Waits for the next batch. If the last reader who waits is cancelled, the conversion ends."""
        self._readers += 1
        try:
            await self._grown.wait()
        except asyncio.CancelledError:
            if self._task and self._readers == 1:
                self._task.cancel()
                await asyncio.wait([self._task])
            raise
        finally:
            self._readers -= 1

    def start(self, source: Source, key: object) -> None:
        self._task = asyncio.create_task(self._fill(source))
        _converting[key] = self
        self._task.add_done_callback(lambda task: self._finish(key))

    async def _fill(self, source: Source) -> None:
        held: list[Part] = []
        async with aclosing(_batches(source)) as batches:
            async for batch in batches:
                parts = [*held, *batch.parts]
                if source.kind == "pdf" and self._secrets:
                    await asyncio.to_thread(self._mask_across_pages, parts)
                    # The last page waits for the next one, which may have the rest of a secret.
                    parts, held = (parts, []) if batch.is_last else (parts[:-1], parts[-1:])
                prepared = await asyncio.to_thread(self._prepare, parts)
                for part, chunks in zip(parts, prepared, strict=True):
                    self._add(part, chunks)
                if batch.is_last:
                    self.problem, self.is_whole = batch.problem, True
                else:
                    self._grown.set()
                    self._grown = asyncio.Event()

    def _finish(self, key: object) -> None:
        del _converting[key]
        if not self.is_whole:
            self.problem, self.is_whole = "was not converted to its end. Read it again.", True
        elif (self.line_count or self.entries) and self.size <= MAX_CACHED_CHARACTERS:
            _recent[key] = self
        self._task = None
        self._grown.set()

    def _mask_across_pages(self, pages: list[Part]) -> None:
        for before, after in pairwise(pages):
            before.text, after.text = mask_across(before.text, after.text, self._secrets)

    def _prepare(self, parts: list[Part]) -> list[list[tuple[str, int]]]:
        """Each part's chunks, with their numbers of lines."""
        return [[self._wrapped(piece) for piece in _pieces(self._masked(part.text))] for part in parts]

    def _masked(self, text: str) -> str:
        secrets, text = self._secrets, mask(text, self._secrets)
        if secrets and any(sign in text for sign in "\\*`"):
            lines = (line for piece in _pieces(text) for line in piece.splitlines(keepends=True))
            text = "".join(_masked_despite_markdown(line, secrets) for line in lines)
        return mask_split(text, secrets, _pieces)

    def _wrapped(self, text: str) -> tuple[str, int]:
        # `splitlines` ends a line at every character that a model or a chat may take for a line break.
        lines = text.splitlines()
        if max(map(len, lines)) > self._width:
            lines = [piece for line in lines for piece in _wrap(line, self._width)]
        return "\n".join(lines), len(lines)

    def _add(self, part: Part, chunks: list[tuple[str, int]]) -> None:
        if part.page:
            has_secret = bool(part.pictures) and any(MASK in chunk for chunk, _ in chunks)
            self.pages.append(
                Page(part.page, self.line_count + 1, tuple(part.pictures), part.needs_pictures, has_secret)
            )
        if part.note:
            self.notes[part.note] = None
        if part.entry:
            self.entries.append((part.entry[0], part.entry[1]))
            self.size += len(part.entry[0])
        for chunk, count in chunks:
            self._chunks.append(chunk)
            self._first_lines.append(self.line_count + 1)
            self.line_count += count
            self.size += len(chunk)


# Reading a document page by page converts it once. The key has a hash of the bytes, so only their holder gets a hit.
_converting: dict[object, Document] = {}
_recent: TTLCache[object, Document] = TTLCache(MAX_CACHED_CHARACTERS, ttl=600, getsizeof=lambda each: each.size)


async def open_document(source: Source, secrets: tuple[str, ...], width: int) -> Document:
    """Returns once there is something to read. A line longer than `width` is wrapped. Raises `Unreadable`."""
    if len(source.data) > MAX_BYTES:
        raise Unreadable(
            f"{source.name} is over the limit of {MAX_BYTES:,} bytes for reading. Use a program in run_shell."
        )
    key = (source.kind, await asyncio.to_thread(lambda: hashlib.sha256(source.data).digest()), secrets, width)
    document = _recent.get(key) or _converting.get(key)
    if document is None:
        document = Document(secrets, width)
        document.start(source, key)
    while not (document.line_count or document.is_whole):
        await document.grow()
    if document.problem and not (document.line_count or document.entries):
        raise Unreadable(f"{source.name} {document.problem}")
    return document


async def list_archive(name: str, data: bytes) -> Document:
    """An archive has `entries` and no lines, so it is whole when it is returned."""
    return await open_document(Source(name, "archive", data), (), 1)


async def _batches(source: Source) -> AsyncGenerator[Batch]:
    if source.kind == "text":
        yield Batch([Part(await asyncio.to_thread(source.data.decode))], is_last=True)
        return
    async with aclosing(convert(source.kind, source.data)) as batches:
        async for batch in batches:
            yield batch


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find("\n", start + _CHUNK_CHARACTERS) + 1 or len(text)
        yield text[start:end]
        start = end


def _masked_despite_markdown(line: str, secrets: tuple[str, ...]) -> str:
    """A backslash before one of a secret's characters, or the stars around a bold part of it, hide it from `mask`."""
    plain = _MARKDOWN_ESCAPE.sub(r"\1", _MARKDOWN_EMPHASIS.sub("", line))
    for form in (plain, _MARKDOWN_ESCAPE.sub(r"\1", line)):
        if form != line and (masked := mask(form, secrets)) != form:
            return masked
    return line


def _wrap(line: str, width: int) -> Iterator[str]:
    """Not textwrap, whose time grows with the square of a line that has no spaces."""
    start = 0
    while len(line) - start > width:
        space = line.rfind(" ", start + width // 2, start + width)
        end = space + 1 if space >= 0 else start + width
        yield line[start:end]
        start = end
    yield line[start:]
