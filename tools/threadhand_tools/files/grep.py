"""grep: ripgrep finds the positions, and this module reads the lines.

Reading each line through `safe_paths` keeps results inside the workspace whatever happens to links meanwhile, and
lets a long line be masked before it is cut.
"""

import asyncio
import re
import shutil
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, Literal

from pydantic import Field, field_validator

from threadhand_tools.arguments import Arguments
from threadhand_tools.files.guards import checked_path, guard_notes, is_visible, refuse_guarded
from threadhand_tools.files.lines import CHUNK, fit, line_width, show_line, skip_lines
from threadhand_tools.files.read import refuse_binary
from threadhand_tools.files.ripgrep import Hit, search
from threadhand_tools.files.safe_paths import SafePath, explained, is_folder, open_file
from threadhand_tools.folders import Folders
from threadhand_tools.ignored import IGNORED_FOLDERS
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.text.encoding import UTF_8, WINDOWS_1252, open_lines
from threadhand_tools.tool import CallContext, Output, Plan, Preview, ToolError

MAX_LINES = 300
LINE_WIDTH = 400
_OTHER_NAMES = {"content": "lines", "files_with_matches": "files"}
_AS_WINDOWS_1252 = "--encoding=windows-1252"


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
        lines = _lines(hits, context) if arguments.output == "lines" else _files(hits, arguments.output == "count")
        page, more = await asyncio.to_thread(fit, lines, context.limits, MAX_LINES)
        if more or stopped or len(hits) > MAX_LINES:
            cause = stopped or f"Only the first {len(page)} {'lines' if arguments.output == 'lines' else 'files'}"
            page.append(f"[{cause}. Narrow `pattern`, `path` or `glob` for the rest.]")
        elif hits and arguments.output == "count":
            page.append(f"[Matching lines in all: {sum(hit.number for hit in hits):,}.]")
        elif not page:
            page.append("No matches. Binary and git-ignored files are not searched.")
        return Output("\n".join([*page, *guard_notes(context)]))

    where = "" if top.shown == "." else f" in {top.shown}"
    return Plan(Preview(f"“{arguments.pattern}”{where}", paths=(top.shown,)), run)


async def _find(
    folders: Folders, sandbox: Sandbox, top: SafePath, arguments: GrepArguments, context: CallContext
) -> tuple[list[Hit], str]:
    """ripgrep reads UTF-8, and UTF-16 by its BOM. Windows-1252 takes a search of its own."""
    encoding = await asyncio.to_thread(_check, top)
    options = _options(top, arguments, context)

    async def visible(place: SafePath) -> bool:
        return is_visible(folders, place, context)

    async def visible_windows_1252(place: SafePath) -> bool:
        return await visible(place) and await asyncio.to_thread(_encoding, place) == WINDOWS_1252

    if encoding == WINDOWS_1252:
        options.append(_AS_WINDOWS_1252)
    hits, stopped = await search(folders, sandbox, top, options, wanted=visible, most=MAX_LINES + 1)
    # In a folder, the second search is made only for a pattern with a letter such as é, which UTF-8 spells otherwise.
    if encoding or stopped or arguments.pattern.encode(WINDOWS_1252, errors="ignore").isascii():
        return hits, stopped
    options.append(_AS_WINDOWS_1252)
    others, stopped = await search(folders, sandbox, top, options, wanted=visible_windows_1252, most=MAX_LINES + 1)
    found_again = {hit.place for hit in others}
    hits = [hit for hit in hits if hit.place not in found_again] + others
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
            return open_lines(place.shown, file)[1]
    except (OSError, ToolError):
        return UTF_8


def _options(top: SafePath, arguments: GrepArguments, context: CallContext) -> list[str]:
    options = [f"--glob={arguments.glob}"] if arguments.glob else []
    named = (arguments.glob or "").split("/")
    options += [f"--glob=!{name}/" for name in IGNORED_FOLDERS if name not in named]
    # Hits in guarded files are dropped in any case. For the usual rules, ripgrep is also kept from opening the files.
    if top.in_workspace:
        plain = [glob for glob in context.guarded_paths if re.fullmatch(r"[\w.*-]+(/[\w.*-]+)*", glob)]
        options += [f"--iglob=!{glob}" for glob in plain]
    options.append("--ignore-case" if arguments.ignore_case else "--case-sensitive")
    if arguments.output == "lines":
        options.append(f"--context={min(arguments.context, MAX_LINES // 3)}")
    else:
        options += ["--count", "--max-count=1"] if arguments.output == "files" else ["--count"]
    return [*options, "--regexp", arguments.pattern]


def _files(hits: list[Hit], with_counts: bool) -> Iterator[str]:
    for hit in hits:
        yield f"{hit.place.printable}:{hit.number}" if with_counts else hit.place.printable


def _lines(hits: list[Hit], context: CallContext) -> Iterator[str]:
    for place, in_file in groupby(hits, lambda hit: hit.place):
        try:
            yield from _lines_of_file(place, in_file, context)
        except ToolError as error:
            yield f"[{error}]"
        except OSError:
            continue


def _lines_of_file(place: SafePath, hits: Iterable[Hit], context: CallContext) -> Iterator[str]:
    width = line_width(context.limits, LINE_WIDTH)
    with open_file(place) as file:
        source, encoding, _ = open_lines(place.shown, file)
        current = 1
        for hit in hits:
            skip_lines(source, hit.number - current)
            raw = source.readline(CHUNK)
            # A line that is longer than CHUNK has not been passed yet.
            current = hit.number + 1 if raw.endswith(b"\n") else hit.number
            mark = ":" if hit.column else "-"
            text = show_line(raw, context.secrets, width, encoding, hit.column)
            yield f"{place.shown}{mark}{hit.number}{mark}{text}"
