"""Replaces text: exactly, or else forgiving line endings, quotes, trailing space and a uniform indent shift."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import StringIO
from itertools import chain, islice
from typing import NamedTuple

from threadhand_tools.files.editing.matching import (
    SPACE,
    NoMatch,
    NormalizedText,
    bare,
    in_quote_style,
    line_ending,
    split_lines,
    straight,
    trimmed,
)
from threadhand_tools.tool import ToolError

MAX_LISTED = 20
MAX_NEAR_MISSES = 1_000


class _Match(NamedTuple):
    start: int
    end: int
    new: str


def replace_text(text: str, old: str, new: str, *, occurrence: int | None, replace_all: bool, most: int) -> str:
    """`most` bounds the result's length."""
    if "\r\n" in old and "\r\n" not in text:
        old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    finders: list[Callable[[str, str, str, bool], Iterator[_Match]]] = [_exact]
    # Each loose finder takes a pass over every line. None forgives a different word, so they are all skipped if the
    # longest word of `old` is not in the file.
    longest_word = max(straight(old).split(), key=len, default="")
    if longest_word in straight(text):
        finders += [partial(_by_column, normalise) for normalise in (str, straight, trimmed)]
        finders.append(_shifted)
    for find in finders:
        matches = find(text, old, new, replace_all)
        if first := next(matches, None):
            matches = chain([first], matches)
            return _splice(text, matches if replace_all else [_choose(text, matches, occurrence)], most)
    done = " new_text is already there, so the edit may have been made." if new.strip() and new in text else ""
    raise NoMatch(f"old_text is not in the file.{done} Copy it from read_file, without the line numbers.", old)


def _choose(text: str, matches: Iterator[_Match], occurrence: int | None) -> _Match:
    found = list(islice(matches, occurrence or MAX_LISTED + 1))
    if len(found) == (occurrence or 1):
        return found[-1]
    lines = ", ".join(str(text.count("\n", 0, match.start) + 1) for match in found[:MAX_LISTED])
    lines += " and more" if len(found) > MAX_LISTED else ""
    if occurrence:
        raise ToolError(f"There is no occurrence {occurrence}: old_text has {len(found)}, at lines {lines}.")
    raise ToolError(f"old_text matches at lines {lines}. Add surrounding text, or set `occurrence` or `replace_all`.")


def _splice(text: str, matches: Iterable[_Match], most: int) -> str:
    result, done = StringIO(newline=""), 0
    for start, end, new in matches:
        result.write(text[done:start] + new)
        done = end
        if result.tell() > most:
            raise ToolError(f"The new content is over the limit of {most:,} bytes for editing. Use run_shell.")
    return result.getvalue() + text[done:]


def _offsets(text: str, wanted: str, apart: bool) -> Iterator[int]:
    """Where `wanted` occurs. With `apart`, an occurrence that overlaps the one before it is skipped."""
    at = text.find(wanted)
    while at >= 0:
        yield at
        at = text.find(wanted, at + (len(wanted) if apart else 1))


def _ending_like(text: str, near: int, new: str) -> str:
    if "\n" in new and line_ending(text, near) == "\r\n":
        return "\r\n".join(split_lines(new))
    return new


def _exact(text: str, old: str, new: str, apart: bool) -> Iterator[_Match]:
    """Leaves a CRLF file to `_by_column`, which gives new lines that ending, unless `old` has a CR of its own."""
    if "\r" in old or "\r\n" not in text:
        for at in _offsets(text, old, apart):
            yield _Match(at, at + len(old), new)


def _by_column(normalise: Callable[[str], str], text: str, old: str, new: str, apart: bool) -> Iterator[_Match]:
    """Matches after `normalise`, which must not move a character within its line."""
    old_lines = split_lines(old)
    wanted = "\n".join(normalise(line) for line in old_lines)
    if not wanted or (normalise is trimmed and not wanted.strip()):
        return
    view = NormalizedText(text, normalise)
    # If trailing space was dropped from the last line of `old`, the match must reach the end of a line of the file.
    must_end_line = len(normalise(old_lines[-1])) < len(old_lines[-1])
    for at in _offsets(view.text, wanted, apart):
        stop = at + len(wanted)
        if must_end_line and view.text[stop : stop + 1] not in ("\n", ""):
            continue
        start = view.original_end(view.line_at(at)) if old_lines[0] == "" else view.original_offset(at)
        end = view.original_end(view.line_at(stop)) if must_end_line else view.original_offset(stop)
        styled = new if normalise is str else in_quote_style(new, old, text[start:end])
        yield _Match(start, end, _ending_like(text, start, styled))


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(SPACE))]


def _shift(written: list[str], real: list[str]) -> tuple[str, str] | None:
    """The indent to remove from every written line and the indent to add, if one such pair fits them all."""
    shifts = set()
    for one, other in zip(written, real, strict=True):
        if one.strip(SPACE):
            ours, theirs = _indent(one), _indent(other)
            if not (theirs.endswith(ours) or ours.endswith(theirs)):
                return None
            shared = min(len(ours), len(theirs))
            shifts.add((ours[: len(ours) - shared], theirs[: len(theirs) - shared]))
    return shifts.pop() if len(shifts) == 1 else None


def _shifted(text: str, old: str, new: str, apart: bool) -> Iterator[_Match]:
    """Matches whole lines that are all indented by the same amount more or less, and shifts `new` likewise."""
    if not old.strip():
        return
    old_lines = split_lines(old)
    with_ending = old_lines[-1] == ""
    if with_ending:
        old_lines.pop()
    view = NormalizedText(text, bare)
    wanted = "\n" + "\n".join(bare(line) for line in old_lines) + "\n"
    done = misses = 0
    for at in _offsets(f"\n{view.text}\n", wanted, apart=False):
        first = view.line_at(at)
        after, start = first + len(old_lines), view.original_starts[first]
        if apart and start < done:
            continue
        shift = _shift(old_lines, view.original_lines[first:after])
        if shift is None:
            misses += 1
            if misses > MAX_NEAR_MISSES:
                raise NoMatch("old_text is indented differently from the file. Copy it from read_file.", old)
            continue
        remove, add = shift
        if any(line.strip() and not line.startswith(remove) for line in split_lines(new)):
            raise NoMatch("old_text is indented more than the file. Copy it from read_file.", old)
        moved = "\n".join(add + line.removeprefix(remove) if line.strip() else line for line in split_lines(new))
        done = view.original_starts[after] if with_ending else view.original_end(after - 1)
        if done > len(text):
            done, moved = len(text), moved.removesuffix("\n")
        yield _Match(start, done, _ending_like(text, start, in_quote_style(moved, old, text[start:done])))
