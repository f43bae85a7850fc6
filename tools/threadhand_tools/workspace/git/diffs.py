"""Diffs in which no file can hide. Git alone would call a source file binary for one NUL byte in a comment."""

import asyncio
import codecs
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from threadhand_tools.text.encoding import UTF_8, encoding_of, has_undecodable
from threadhand_tools.workspace.git.repository import FILE_MODES, LINK_MODE, EntryChange, Repository, TreeEntry
from threadhand_tools.workspace.guarded import MayRead

MAX_TEXT_BYTES = 5_000_000
"""A larger file that git calls binary is taken to be so, unread."""
MAX_NAMED = 20
_BATCH_BYTES = 20_000_000
_MAX_UNPRINTABLE_SHARE = 0.2
_UNPRINTABLE = re.compile("[\\x00-\\x08\\x0e-\\x1f\\x7f\\ufffd]+")
_NAME_IN_HEADER = re.compile(r'^(?:--- "?a/|\+\+\+ "?b/|rename from "?|rename to "?)(.*?)("?)\t?$', re.MULTILINE)
_REMARKS = {
    "^new file mode": "new",
    "^deleted file mode": "deleted",
    "^new (file )?mode 100755": "executable",
    "^new mode 100644": "no longer executable",
    "^(new|index).* 120000$": "a link",
    "^(new|index).* 160000$": "a submodule",
    "^Binary files ": "binary",
}


@dataclass(frozen=True)
class FileDiff:
    old_path: str
    path: str
    hunks: str
    remarks: tuple[str, ...] = ()
    """What git's header lines say, such as `new` or `executable`."""

    @property
    def is_deleted(self) -> bool:
        return "deleted" in self.remarks

    @property
    def is_binary(self) -> bool:
        return "binary" in self.remarks

    @property
    def heading(self) -> str:
        """One line in place of git's header. No line of a hunk can begin like it."""
        name = self.path if self.old_path == self.path else f"{self.old_path} → {self.path}"
        return "=== " + name.replace("\n", "␊") + (f" ({', '.join(self.remarks)})" if self.remarks else "")

    @property
    def changed_lines(self) -> str:
        """The hunks without any line that stays as it was. Git also quotes one after each hunk's `@@`."""
        lines = (line for line in self._lines if line.startswith(("+", "-", "@@")))
        return "".join(f"{line[: line.index('@@', 2) + 2] if line[0] == '@' else line}\n" for line in lines)

    def lines(self, sign: str) -> list[str]:
        """The added (`+`) or the removed (`-`) lines, without their sign."""
        return [line[1:] for line in self._lines if line.startswith(sign)]

    def is_readable(self, may_read: MayRead) -> bool:
        return may_read(self.path) and may_read(self.old_path)

    @cached_property
    def _lines(self) -> list[str]:
        return self.hunks.split("\n")


@dataclass(frozen=True)
class ReadableDiff:
    files: list[FileDiff]
    binaries: dict[str, int]
    """The size in bytes of each binary file that was added or changed."""
    has_nul: bool

    @property
    def warnings(self) -> tuple[str, ...]:
        warnings = []
        if self.binaries:
            warnings.append(f"The contents of binary files cannot be shown: {_with_sizes(self.binaries)}.")
        if self.has_nul:
            warnings.append("A text file holds NUL bytes, shown as ␀. Other tools may hide that file as binary.")
        return tuple(warnings)


async def readable_diff(repository: Repository, before: str, after: str, *, most: int) -> ReadableDiff:
    """For a person to read. Binary files come last, with no contents."""
    patch, binaries = await _patch(repository, before, after, most=most)
    text = await asyncio.to_thread(lambda: "".join(map(_decoded, re.split(b"(?m)^(?=diff --git )", patch))))
    return ReadableDiff(await asyncio.to_thread(parse_diff, text.replace("\0", "␀")), binaries, has_nul="\0" in text)


def parse_diff(text: str) -> list[FileDiff]:
    return [_file_diff(section) for section in re.split("^diff --git ", text, flags=re.MULTILINE)[1:]]


async def applicable_patch(
    repository: Repository, before: str, after: str, *, most: int, may_read: MayRead, notes: Sequence[str]
) -> bytes:
    """For `git apply`, which skips the comment lines at the top. Those hold `notes`, and say what is left out."""
    guarded = [change.old for change in await repository.changes(before, after) if not may_read(change.old.name)]
    after = await repository.with_entries(after, guarded)
    patch, binaries = await _patch(repository, before, after, "--binary", most=most)
    comments = list(notes)
    if guarded:
        comments.append(f"{len(guarded)} changed file(s) are left out, because a rule guards them.")
    if binaries:
        comments.append(f"Binary files: {_with_sizes(binaries)}.")
    # On one line each, or a file's name could pass for a part of the patch.
    header = "".join(f"# {' '.join(comment.split())}\n" for comment in comments)
    return header.encode(errors="replace") + patch


def listing(names: Sequence[str], *, most: int = MAX_NAMED) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")


def _decoded(section: bytes) -> str:
    """One file's part of a patch, in that file's encoding."""
    if not has_undecodable(section, UTF_8):
        return section.decode()
    lines = section.split(b"\n")
    encoding = encoding_of(b"\n".join(line for line in lines if has_undecodable(line, UTF_8)))
    return "\n".join(_decoded_line(line, encoding) for line in lines)


def _decoded_line(line: bytes, encoding: str) -> str:
    """A guess must not swallow an ASCII character, such as a quote, that a compiler would obey."""
    if has_undecodable(line, UTF_8) and not has_undecodable(line, encoding):
        text = line.decode(encoding)
        if text.encode("ascii", "ignore") == line.decode("ascii", "ignore").encode():
            return text
    return line.decode(errors="backslashreplace")


def _file_diff(section: str) -> FileDiff:
    """`section` follows `diff --git `."""
    header, marker, hunks = section.partition("\n@@")
    paths = [_unquoted(name) if quoted else name for name, quoted in _NAME_IN_HEADER.findall(header)]
    if not paths:
        # A binary or empty file is named only in the first line: `a/NAME b/NAME`.
        names = header.partition("\n")[0]
        second = names[len(names) // 2 + 1 :]
        paths = [_unquoted(second[3:-1]) if second.startswith('"') else second[2:]]
    remarks = tuple(remark for pattern, remark in _REMARKS.items() if re.search(pattern, header, re.MULTILINE))
    return FileDiff(paths[0], paths[-1], f"@@{hunks}" if marker else "", remarks)


def _unquoted(name: str) -> str:
    """Git writes a name's unusual bytes as C escapes."""
    return codecs.decode(name.encode(), "unicode_escape").encode("latin-1").decode(errors="replace")


def _with_sizes(binaries: dict[str, int]) -> str:
    return listing([f"{name} ({size:,} bytes)" for name, size in binaries.items()])


async def _patch(
    repository: Repository, before: str, after: str, *binary_options: str, most: int
) -> tuple[bytes, dict[str, int]]:
    """`--text` holds for a whole diff, so the text files and the binary ones get a diff each."""
    binaries = await _binary_changes(repository, before, after)
    only_text_changed = await repository.with_entries(after, [change.old for change in binaries])
    patch = await repository.patch(before, only_text_changed, "--text", most=most)
    if binaries:
        patch += await repository.patch(only_text_changed, after, *binary_options, most=most)
    return patch, {change.new.name: size for change, size in binaries.items() if _is_blob(change.new)}


async def _binary_changes(repository: Repository, before: str, after: str) -> dict[EntryChange, int]:
    """Each change to a file that really is binary, with the file's size. A deleted file is judged by what it held."""
    counts = os.fsdecode(await repository.raw("diff-tree", "-r", "-z", "--numstat", before, after)).split("\0")
    binary_to_git = {line.removeprefix("-\t-\t") for line in counts if line.startswith("-\t-\t")}
    if not binary_to_git:
        return {}
    blobs = {
        change: (change.new if _is_blob(change.new) else change.old).object_id
        for change in await repository.changes(before, after)
        if change.new.path in binary_to_git
    }
    sizes = await repository.sizes(blobs.values())
    texts = set()
    for batch in _batches({blob: size for blob, size in sizes.items() if size <= MAX_TEXT_BYTES}):
        for blob, data in (await repository.contents(batch)).items():
            if await asyncio.to_thread(_is_mostly_text, data):
                texts.add(blob)
    return {change: sizes[blob] for change, blob in blobs.items() if blob not in texts}


def _is_blob(entry: TreeEntry) -> bool:
    return entry.mode in (*FILE_MODES, LINK_MODE)


def _batches(sizes: dict[str, int]) -> Iterator[list[str]]:
    batch: list[str] = []
    total = 0
    for blob, size in sizes.items():
        batch.append(blob)
        total += size
        if total >= _BATCH_BYTES:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def _is_mostly_text(data: bytes) -> bool:
    text = data.decode(errors="replace")
    unprintable = len(text) - len(_UNPRINTABLE.sub("", text))
    return unprintable <= len(text) * _MAX_UNPRINTABLE_SHARE
