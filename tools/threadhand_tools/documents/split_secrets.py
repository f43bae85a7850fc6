"""Masks a secret that a document has in pieces: wrapped or hyphenated, on two pages, or around a change or comment."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, product

from threadhand_tools.text.secrets import MASK, SHORTEST_SECRET, masked_values

_FILLER = r"[\s*`~\\\]\-\u00ad\u2010]+"
_OPENING = r"\[(?:Inserted|Deleted|Moved \w+|Hidden)(?: by [^:\n]{0,100})?: "
# What is left out to read the text with its changes accepted, with them rejected, and as it stands on the screen.
_VIEWS = [
    re.compile(rf"\[(?:{skipped})\b[^\[\]]{{0,2000}}\]|({_OPENING})|{_FILLER}")
    for skipped in ("Comment|Hidden|Deleted|Moved away", "Comment|Hidden|Inserted|Moved here", "Comment")
]
MAX_MARGIN_LINES = 5
"""Of a page's footer, or of its title and header, which may stand between the halves of a secret."""
_HAS_MARK = re.compile(rf"{_OPENING}|\[Comment")


def mask_split(text: str, secrets: tuple[str, ...], pieces: Callable[[str], Iterable[str]]) -> str:
    """`pieces` cuts a text at line ends, so that no search holds the interpreter's lock for long."""
    if not (values := _bare(secrets)):
        return text
    for view in _VIEWS if any(map(_HAS_MARK.search, pieces(text))) else _VIEWS[:1]:
        seen = "".join(view.sub("", piece) for piece in pieces(text))
        if present := [value for value in values if value in seen]:
            found = re.finditer("|".join(map(re.escape, present)), seen)
            text = "".join(_masked(text, view, pieces(text), found))
    return text


def mask_across(before: str, after: str, secrets: tuple[str, ...]) -> tuple[str, str]:
    """Two pages, with both halves masked of each secret that starts on one and ends on the other."""
    if not (values := _bare(secrets)):
        return before, after
    # The first page is read backwards, so that both are searched from their edge.
    backwards, longest = before[::-1], len(values[0])
    for (end, tail), (start, head), value in product(_edges(backwards, longest), _edges(after, longest), values):
        opening = tail[: len(value) - 1][::-1]
        if (at := (opening + head[: len(value) - 1]).find(value)) >= 0:
            taken = len(opening) - at
            return _masked_from(backwards, end, taken, MASK[::-1])[::-1], _masked_from(
                after, start, len(value) - taken, MASK
            )
    return before, after


def _bare(secrets: tuple[str, ...]) -> list[str]:
    bare = {re.sub(_FILLER, "", value) for value in masked_values(secrets)}
    return sorted((value for value in bare if len(value) >= SHORTEST_SECRET), key=len, reverse=True)


def _edges(text: str, length: int) -> Iterator[tuple[int, str]]:
    """Each place where a page's own text may start, with enough of what follows it for a secret of this length."""
    for line in islice(re.finditer(r"\S.*", text), MAX_MARGIN_LINES + 1):
        yield line.start(), re.sub(_FILLER, "", text[line.start() : line.start() + 4 * length + 300])


def _masked_from(text: str, start: int, characters: int, mask: str) -> str:
    half = re.compile(f"(?:(?:{_FILLER})?+.){{{characters}}}")
    return text[:start] + half.sub(mask, text[start:], count=1)


def _masked(text: str, view: re.Pattern[str], pieces: Iterable[str], found: Iterable[re.Match[str]]) -> Iterator[str]:
    """`found` has places in the text as `view` leaves it."""
    gaps, removed, offset = [0], [0], 0
    for piece in pieces:
        for gap in view.finditer(piece):
            gaps.append(offset + gap.start() - removed[-1])
            removed.append(removed[-1] + len(gap[0]))
        offset += len(piece)
    done = 0
    for match in found:
        first, last = (at + removed[bisect_right(gaps, at) - 1] for at in (match.start(), match.end() - 1))
        # Marks keep both their ends, or the text after them would read as inserted or deleted.
        ends = (gap[1] or "]" * gap[0].count("]") for gap in view.finditer(text, first, last) if _is_end(gap))
        yield text[done:first] + MASK + "".join(ends)
        done = last + 1
    yield text[done:]


def _is_end(gap: re.Match[str]) -> bool:
    return bool(gap[1]) or not gap[0].startswith("[")
