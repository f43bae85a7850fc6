"""list_directory, and the walk that zipping shares."""

import asyncio
import os
import re
import stat
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from itertools import islice

from pydantic import Field

from threadhand_tools.arguments import Arguments
from threadhand_tools.files.guards import checked_path, guard_notes, is_visible, refuse_guarded
from threadhand_tools.files.lines import fit
from threadhand_tools.files.safe_paths import SafePath, explained, open_folder
from threadhand_tools.folders import Folders
from threadhand_tools.ignored import IGNORED_FOLDERS
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext, Output, Plan, Preview, ToolError

MAX_LISTED = 500
MAX_VISITED = 200_000
MAX_PATTERNS = 64


class ListArguments(Arguments):
    path: str = "."
    glob: str | None = Field(None, description="Find at any depth, e.g. *.py or src/**/*.{ts,tsx}")


def walk(
    folders: Folders, top: SafePath, context: CallContext, enter: Callable[[SafePath], bool]
) -> Iterator[tuple[SafePath, os.stat_result]]:
    """The visible entries under `top`, sorted, a folder at a time. A link is an entry, and is never followed."""
    waiting, room = [top], MAX_VISITED
    while waiting:
        current, inner = waiting.pop(), []
        try:
            with open_folder(current) as folder, os.scandir(folder) as entries:
                names = sorted(entry.name for entry in islice(entries, room + 1))
                room -= len(names)
                if room < 0:
                    raise ToolError(f"{top.shown} holds over {MAX_VISITED:,} entries. Name a folder inside it.")
                for name in names:
                    place = current.child(name)
                    if not is_visible(folders, place, context):
                        continue
                    try:
                        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                    except FileNotFoundError:
                        continue
                    yield place, status
                    if stat.S_ISDIR(status.st_mode) and enter(place):
                        inner.append(place)
        except OSError:
            if current is top:
                raise
        waiting += reversed(inner)


def _patterns(glob: str) -> list[list[str]]:
    """One pattern for each `{a,b}` alternative, split at slashes. A glob with no slash matches at any depth."""
    waiting = [glob]
    patterns: list[list[str]] = []
    while waiting:
        if len(waiting) + len(patterns) > MAX_PATTERNS or len(glob) > 1_000:
            raise ToolError(f"A glob has at most 1,000 characters and {MAX_PATTERNS} alternatives.")
        one = waiting.pop()
        if braces := re.search(r"\{([^{}]*)\}", one):
            waiting += [one[: braces.start()] + choice + one[braces.end() :] for choice in braces[1].split(",")]
        elif "/" in one:
            patterns.append([part for part in one.split("/") if part not in ("", ".")])
        else:
            patterns.append(["**", one])
    return patterns


def _matches(pattern: list[str], names: tuple[str, ...]) -> bool:
    """Tracks every number of `names` that the pattern so far may have used up, so `**` never backtracks."""
    used = {0}
    for part in pattern:
        if part == "**":
            used = set(range(min(used), len(names) + 1))
        else:
            used = {at + 1 for at in used if at < len(names) and fnmatchcase(names[at], part)}
        if not used:
            return False
    return len(names) in used


def _describe(place: SafePath, status: os.stat_result) -> str:
    name = place.printable
    if stat.S_ISDIR(status.st_mode):
        return f"{name}/"
    if stat.S_ISREG(status.st_mode):
        return f"{name} ({status.st_size:,} B)"
    return f"{name} ({'link' if stat.S_ISLNK(status.st_mode) else 'special file'})"


def _list(folders: Folders, top: SafePath, glob: str | None, context: CallContext) -> Output:
    patterns = _patterns(glob) if glob else [["*"]]
    skipped = [name for name in IGNORED_FOLDERS if not any(name in pattern for pattern in patterns)]
    lines = (
        mask(_describe(place, status), context.secrets)
        for place, status in walk(folders, top, context, lambda folder: bool(glob) and folder.name not in skipped)
        if any(_matches(pattern, place.parts[len(top.parts) :]) for pattern in patterns)
    )
    with explained(top.shown):
        page, more = fit(lines, context.limits, MAX_LISTED)
    if more:
        page.append(f"[Only the first {len(page)} entries. Narrow `path` or `glob` for the rest.]")
    nothing = f"Nothing matches. Not searched: {', '.join(skipped)}." if glob else "The folder is empty."
    return Output("\n".join([*(page or [nothing]), *guard_notes(context)]))


async def plan_list(folders: Folders, arguments: ListArguments, context: CallContext) -> Plan:
    target = checked_path(folders, arguments.path, context)
    refuse_guarded(target)
    top = target.place
    preview = Preview(f"{top.shown} {arguments.glob or ''}".strip(), paths=(top.shown,))
    return Plan(preview, lambda: asyncio.to_thread(_list, folders, top, arguments.glob, context))
