"""Matches paths against a model's glob and against `.gitignore`, in time that no pattern can blow up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase, translate
from typing import Self

from threadhand_tools.tool import ToolError

MAX_PATTERNS = 64
MAX_GLOB = 1_000
MAX_IGNORE_RULES = 1_000

Names = tuple[str, ...]
"""A path, or a pattern, split at its slashes."""


class Glob:
    def __init__(self, patterns: Sequence[Names]) -> None:
        self.patterns = patterns
        # Most paths fail on their last name, and one expression for all patterns finds that quickly.
        self.may_end_with = re.compile("|".join(translate(each[-1]) for each in patterns if each) or "(?!)").match
        self._is_by_name = bool(patterns) and all(len(each) == 2 and each[0] == "**" for each in patterns)
        """As for `*.py`, where the folders on the way do not matter."""

    @classmethod
    def parse(cls, glob: str) -> Self:
        """Makes one pattern of each `{a,b}` alternative."""
        waiting = [glob]
        patterns: list[Names] = []
        while waiting:
            if len(waiting) + len(patterns) > MAX_PATTERNS or len(glob) > MAX_GLOB:
                raise ToolError(f"A glob has at most {MAX_GLOB:,} characters and {MAX_PATTERNS} alternatives.")
            one = waiting.pop()
            if braces := re.search(r"\{([^{}]*)\}", one):
                waiting += [one[: braces.start()] + choice + one[braces.end() :] for choice in braces[1].split(",")]
            else:
                patterns.append(_split(one))
        return cls(patterns)

    def matches(self, path: Names) -> bool:
        if self._is_by_name and path:
            return bool(self.may_end_with(path[-1]))
        return any(_matches(pattern, path) for pattern in self.patterns)

    def may_match_below(self, folder: Names) -> bool:
        return self._is_by_name or any(
            min(_positions(pattern, folder), default=len(pattern)) < len(pattern) for pattern in self.patterns
        )

    def spells_out(self, name: str) -> bool:
        return any(name in pattern for pattern in self.patterns)


@dataclass(frozen=True)
class IgnoreFile:
    """One `.gitignore`, as far as it is about folders."""

    rules: Glob
    negated: tuple[bool, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        lines = [line.rstrip() for line in text.splitlines() if line.strip() and not line.startswith("#")]
        lines = [line for line in lines if len(line) <= MAX_GLOB][:MAX_IGNORE_RULES]
        # `build/**` is what lies in the folder, and not the folder itself.
        patterns = [_split(re.sub(r"/\*\*$", "/**/*", line.removeprefix("!")).rstrip("/")) for line in lines]
        return cls(Glob(patterns), tuple(line.startswith("!") for line in lines))

    def ignores(self, folder: Names) -> bool | None:
        """`folder` is relative to the file's own. None if no rule is about it."""
        if self.rules.may_end_with(folder[-1]):
            for pattern, negated in zip(reversed(self.rules.patterns), reversed(self.negated), strict=True):
                if _matches(pattern, folder):
                    return not negated
        return None


def _split(pattern: str) -> Names:
    """A pattern with no slash matches at any depth."""
    return tuple(part for part in pattern.split("/") if part not in ("", ".")) if "/" in pattern else ("**", pattern)


def _matches(pattern: Names, path: Names) -> bool:
    return len(pattern) in _positions(pattern, path)


def _positions(pattern: Names, path: Names) -> set[int]:
    """Each number of the pattern's parts that `path` may have used up. Tracking all means `**` never backtracks."""

    def past_stars(positions: set[int]) -> set[int]:
        for at, part in enumerate(pattern):
            if part == "**" and at in positions:
                positions.add(at + 1)
        return positions

    positions = past_stars({0})
    for name in path:
        matching = (at for at in positions if at < len(pattern) and fnmatchcase(name, pattern[at]))
        positions = past_stars({at if pattern[at] == "**" else at + 1 for at in matching})
    return positions
