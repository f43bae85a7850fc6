"""grep: ripgrep finds the positions, and this module reads the lines.

Reading each line through `safe_paths` keeps results inside the workspace whatever happens to links meanwhile, and
lets a long line be masked before it is cut.
"""

import asyncio
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, Literal

from pydantic import Field, field_validator

from threadhand_tools.arguments import Arguments
from threadhand_tools.files.guards import (
    CheckedPath,
    checked_path,
    guard_notes,
    holds_secrets,
    is_visible,
    refuse_guarded,
)
from threadhand_tools.files.lines import CHUNK, open_lines, show_line, skip_lines
from threadhand_tools.files.read import refuse_binary
from threadhand_tools.files.ripgrep import Hit, search
from threadhand_tools.files.safe_paths import SafePath, explained, is_folder, open_file
from threadhand_tools.folders import Folders
from threadhand_tools.ignored import IGNORED_FOLDERS
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.text.encoding import UTF_8, is_guess, name_of
from threadhand_tools.text.fitting import fit, line_width
from threadhand_tools.tool import CallContext, Output, Plan, Preview, ToolError

MAX_LINES = 300
LINE_WIDTH = 400
_OTHER_NAMES = {"content": "lines", "files_with_matches": "files"}
# Once an encoding is named, ripgrep reads the bytes that do not fit it as U+FFFD.
_FIND_UNDECODABLE = ["--encoding=utf-8", "--count", "--max-count=1", "--regexp", "\ufffd"]


class GrepArguments(Arguments):
    pattern: str = Field(description="Regular expression")
    path: str = "."
    glob: str | None = Field(None, description="e.g. *.py")
    ignore_case: bool = False
    context: int = Field(0, ge=0, description="Lines around each match")
    output: Literal["lines", "files", "count"] = "lines"

    @field_validator("output", mode="before")
    @classmethod
    def _accept_other_names(cls, given: Any) -> Any:
        return _OTHER_NAMES.get(given, given) if isinstance(given, str) else given


async def plan_grep(folders: Folders, sandbox: Sandbox, arguments: GrepArguments, context: CallContext) -> Plan:
    target = checked_path(folders, arguments.path, context)
    refuse_guarded(target)
    top = target.place
    words = arguments.pattern + (arguments.glob or "")
    if "\0" in words or len(words) > 10_000:
        raise ToolError("A pattern and its glob have at most 10,000 characters and no NUL.")

    async def run() -> Output:
        hits, stopped = await _find(folders, sandbox, top, arguments, context)
        lines = (
            _lines(target, hits, context) if arguments.output == "lines" else _files(hits, arguments.output == "count")
        )
        page, more = await asyncio.to_thread(fit, lines, context.limits, MAX_LINES)
        if more or stopped or len(hits) > MAX_LINES:
            cause = stopped or f"Only the first {len(page)} {'lines' if arguments.output == 'lines' else 'files'}"
            page.append(f"[{cause}. Narrow `pattern`, `path` or `glob` for the rest.]")
        elif hits and arguments.output == "count":
            page.append(f"[Matching lines in all: {sum(hit.number for hit in hits):,}.]")
        elif not page:
            page.append("No matches. Binary and git-ignored files are not searched.")
            if not arguments.pattern.isascii():
                page.append("[Where a file is not UTF-8, a wrong guess at its encoding can hide a match.]")
        return Output("\n".join([*page, *guard_notes(context)]))

    where = "" if top.shown == "." else f" in {top.shown}"
    return Plan(Preview(f"“{arguments.pattern}”{where}", paths=(top.shown,)), run)


async def _find(
    folders: Folders, sandbox: Sandbox, top: SafePath, arguments: GrepArguments, context: CallContext
) -> tuple[list[Hit], str]:
    """ripgrep reads UTF-8, and UTF-16 by its BOM. Each other encoding takes a search of its own."""
    encoding = await asyncio.to_thread(_check, top)
    files = _file_options(top, arguments, context)

    async def find(options: list[str], is_wanted: Callable[[SafePath], bool]) -> tuple[list[Hit], str]:
        return await search(folders, sandbox, top, [*files, *options], wanted=is_wanted, most=MAX_LINES + 1)

    def visible(place: SafePath) -> bool:
        return is_visible(folders, place, context)

    hits, stopped = await find(_match_options(arguments, encoding or UTF_8), visible)
    # ASCII is spelt alike in all of them, so a folder is searched again only for a pattern with a letter such as é.
    if encoding or stopped or arguments.pattern.isascii():
        return hits, stopped
    not_utf_8, stopped = await find(_FIND_UNDECODABLE, visible)
    if len(not_utf_8) > MAX_LINES:
        stopped = f"Of the files that are not UTF-8, only {len(not_utf_8)} were searched"
    by_encoding = await asyncio.to_thread(_by_encoding, [hit.place for hit in not_utf_8])
    for guess, places in by_encoding.items():
        others, cut = await find(_match_options(arguments, guess), places.__contains__)
        hits, stopped = [hit for hit in hits if hit.place not in places] + others, stopped or cut
    return sorted(hits, key=lambda hit: hit.place.parts), stopped


def _check(top: SafePath) -> str | None:
    """Raises unless `top` can be searched. Returns its encoding, or None for a folder."""
    if not shutil.which("rg"):
        raise ToolError("ripgrep (`rg`) is not installed. Use `grep -rn` in run_shell.")
    with explained(top.shown):
        if is_folder(top):
            return None
        with open_file(top) as file:
            refuse_binary(top, file.read(4096))
    return _encoding(top)


def _encoding(place: SafePath) -> str:
    try:
        with open_file(place) as file:
            return open_lines(place.shown, file, holds_secrets=False).stored_as
    except (OSError, ToolError):
        return UTF_8


def _by_encoding(places: list[SafePath]) -> dict[str, set[SafePath]]:
    groups: dict[str, set[SafePath]] = {}
    for place in places:
        if is_guess(encoding := _encoding(place)):
            groups.setdefault(encoding, set()).add(place)
    return groups


def _file_options(top: SafePath, arguments: GrepArguments, context: CallContext) -> list[str]:
    options = [f"--glob={arguments.glob}"] if arguments.glob else []
    named = (arguments.glob or "").split("/")
    options += [f"--glob=!{name}/" for name in IGNORED_FOLDERS if name not in named]
    # Hits in guarded files are dropped in any case. For the usual rules, ripgrep is also kept from opening the files.
    if top.in_workspace:
        plain = [glob for glob in context.guarded_paths if re.fullmatch(r"[\w.*-]+(/[\w.*-]+)*", glob)]
        options += [f"--iglob=!{glob}" for glob in plain]
    return options


def _match_options(arguments: GrepArguments, encoding: str) -> list[str]:
    options = ["--ignore-case" if arguments.ignore_case else "--case-sensitive"]
    if is_guess(encoding):
        options.append(f"--encoding={name_of(encoding)}")
    if arguments.output == "lines":
        options.append(f"--context={min(arguments.context, MAX_LINES // 3)}")
    else:
        options += ["--count", "--max-count=1"] if arguments.output == "files" else ["--count"]
    return [*options, "--regexp", arguments.pattern]


def _files(hits: list[Hit], with_counts: bool) -> Iterator[str]:
    for hit in hits:
        yield f"{hit.place.printable}:{hit.number}" if with_counts else hit.place.printable


def _lines(target: CheckedPath, hits: list[Hit], context: CallContext) -> Iterator[str]:
    for place, in_file in groupby(hits, lambda hit: hit.place):
        try:
            yield from _lines_of_file(
                place, in_file, context, masked=holds_secrets(place) or (place == target.place and target.holds_secrets)
            )
        except ToolError as error:
            yield f"[{error}]"
        except OSError:
            continue


def _lines_of_file(place: SafePath, hits: Iterable[Hit], context: CallContext, *, masked: bool) -> Iterator[str]:
    width = line_width(context.limits, LINE_WIDTH)
    with open_file(place) as file:
        lines = open_lines(place.shown, file, holds_secrets=masked)
        current, shows_guess = 1, False
        for hit in hits:
            skip_lines(lines.source, hit.number - current)
            raw = lines.source.readline(CHUNK)
            # A line that is longer than CHUNK has not been passed yet.
            current = hit.number + 1 if raw.endswith(b"\n") else hit.number
            mark = ":" if hit.column else "-"
            text = show_line(raw, context.secrets, width, lines.encoding, hit.column)
            shows_guess |= is_guess(lines.stored_as) and not text.isascii()
            yield f"{place.shown}{mark}{hit.number}{mark}{text}"
        if shows_guess:
            yield f"[Read as {name_of(lines.stored_as)}, a guess. read_file takes another `encoding`.]"
