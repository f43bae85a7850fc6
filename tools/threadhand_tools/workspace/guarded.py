"""Keeps the files that a rule guards out of the lists and errors that leave a workspace."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from threadhand_tools.tool import PathDenied, ToolError

MayRead = Callable[[str], bool]
GUARDED_NAME = "(a guarded file)"
_MAX_WORDS_IN_A_PATH = 5


def shown_names(names: Iterable[str], may_read: MayRead) -> list[str]:
    """A guarded file keeps its place in the list, so that counts stay true, but loses its name."""
    return [name if may_read(name) else GUARDED_NAME for name in names]


def without_guarded(text: str, may_read: MayRead) -> str:
    """Git's messages name paths in many forms, so a line goes if any run of its words is a guarded path."""
    lines = text.split("\n")
    kept = [line for line in lines if all(may_read(path) for path in _possible_paths(line))]
    if len(kept) == len(lines):
        return text
    return "\n".join([*kept, "What git said about a guarded file is left out."])


@contextmanager
def guarding(may_read: MayRead) -> Iterator[None]:
    """Applies `without_guarded` to an error that the block raises."""
    try:
        yield
    except PathDenied:
        raise  # This names only a path that the caller already knows.
    except ToolError as error:
        text = without_guarded(str(error), may_read)
        if text == str(error):
            raise
        raise ToolError(text) from None


def _possible_paths(line: str) -> set[str]:
    paths = set()
    for part in re.split(r"""['"`]|: """, line):
        words = part.split()
        for start in range(len(words)):
            for length in range(1, _MAX_WORDS_IN_A_PATH + 1):
                paths.add(" ".join(words[start : start + length]).rstrip(".,:"))
    return paths - {""}
