"""Reads the two kinds of patch that models write: unified diffs, git's included, and OpenAI's `*** Begin Patch`."""

import codecs
import re
from contextlib import suppress

from threadhand_tools.files.editing.hunks import Hunk, Patch
from threadhand_tools.tool import ToolError

MAX_HUNKS = 1_000
MAX_FILES = 200
NO_FILE = "/dev/null"
_UNIFIED_FORM = "A unified diff has `--- a/FILE`, `+++ b/FILE`, then `@@` hunks whose lines start with space, - or +."
_OPENAI_FORM = (
    "Each file starts with `*** Update File: PATH`, `*** Add File: PATH` or `*** Delete File: PATH`, "
    "and the lines of a hunk start with space, - or +."
)
_OPENAI_FILE = re.compile(r"\*\*\* (Update|Add|Delete) File:(.*)")
_OPENAI_MARKER = re.compile(r"([ \t]*)\*\*\* (Begin Patch|End Patch|End of File|Move to:|(?:Update|Add|Delete) File:)")
_GIT_MODE = re.compile(r"(?:new file mode|new mode|deleted file mode|old mode|index \S+) (\d{6})")
_HUNK_START = re.compile(r"@@ *-(\d{1,12})")


def parse_files(text: str) -> list[Patch]:
    """What the patch does to each file, in order. Hunks with no header give a `Patch` with no paths."""
    lines = _with_markers_unindented(_lines(text))
    is_openai = any(_OPENAI_FILE.match(line) for line in lines)
    patches = _parse_openai(lines) if is_openai else _parse_unified(lines)
    for patch in patches:
        patch.hunks = [hunk for hunk in patch.hunks if hunk.lines]
    idle = [patch for patch in patches if not _does_something(patch)]
    if idle or not patches:
        subject = f" for {idle[0].paths[0]}" if idle and idle[0].paths else ""
        raise ToolError(f"The patch has no hunks{subject}. {_OPENAI_FORM if is_openai else _UNIFIED_FORM}")
    if len(patches) > MAX_FILES or sum(len(patch.hunks) for patch in patches) > MAX_HUNKS:
        raise ToolError(f"A patch has at most {MAX_FILES} files and {MAX_HUNKS:,} hunks. Split it.")
    return patches


def _does_something(patch: Patch) -> bool:
    return bool(patch.hunks or patch.creates or patch.deletes or patch.move_to) or patch.executable is not None


def _lines(text: str) -> list[str]:
    """A line keeps its CR, unless the patch's own markers have one too: then the whole patch was saved with CRLF."""
    lines = text.removeprefix("\ufeff").split("\n")
    marker = next((line for line in lines if line.lstrip().startswith(("*** ", "diff ", "--- ", "@@"))), "")
    if marker.endswith("\r"):
        lines = [line.removesuffix("\r") for line in lines]
    while lines and _is_padding(lines[-1]):
        lines.pop()
    return lines


def _with_markers_unindented(lines: list[str]) -> list[str]:
    """Models indent the `***` lines of OpenAI's format, or all of the patch, as in an indented here-document."""
    first = next((line for line in lines if line.lstrip().startswith(("*** ", "diff ", "--- ", "@@"))), "")
    markers = {at: match for at, line in enumerate(lines) if (match := _OPENAI_MARKER.match(line))}
    files = [at for at, match in markers.items() if match[2].endswith("File:")]
    if not files or not _OPENAI_MARKER.match(first):
        return lines
    indent = markers[files[0]][1]
    if all(
        line.startswith(indent) or not line.strip() or at in markers for at, line in enumerate(lines) if at > files[0]
    ):
        lines = [line.removeprefix(indent) for line in lines]

    def is_context(at: int) -> bool:
        """In a file that shows a patch, an unchanged line is a marker after one space, and more of the hunk follows."""
        following = lines[at + 1] if at + 1 < len(lines) else ""
        is_heading = markers[at][2].endswith("File:")
        goes_on = following.startswith(" ") if is_heading else bool(following) and not following.startswith("***")
        return at > files[0] + 1 and lines[at].startswith(" *") and lines[files[0]].startswith("*") and goes_on

    return [line.lstrip() if at in markers and not is_context(at) else line for at, line in enumerate(lines)]


def _is_padding(line: str) -> bool:
    """A code fence or a blank line after the patch. One space alone is an unchanged empty line of the last hunk."""
    return line.rstrip() == "```" or (not line.strip(" \t\r") and line.removesuffix("\r") != " ")


def _add_line(hunk: Hunk, line: str, number: int, form: str) -> None:
    text = line.removesuffix("\r")
    if text.startswith("\\") and hunk.lines:
        hunk.unterminated.add(hunk.lines[-1][0])
    elif text[:1] in ("", " ", "+", "-"):
        if text != line:
            hunk.crlf.add(len(hunk.lines))
        hunk.lines.append(text or " ")
    else:
        raise ToolError(f"Line {number} of the patch has no sign. {form}")


def _gaps(lines: list[str], starts: set[int]) -> set[int]:
    """The empty lines just above `starts`. They set two files apart, and are no lines of a hunk."""
    gaps = set()
    for start in starts:
        above = start - 1
        while above >= 0 and not lines[above]:
            gaps.add(above)
            above -= 1
    return gaps


def _parse_openai(lines: list[str]) -> list[Patch]:
    gaps = _gaps(lines, {at for at, line in enumerate(lines) if line.startswith("*** ")})
    patches: list[Patch] = []
    is_open = False
    for at, line in enumerate(lines):
        if start := _OPENAI_FILE.match(line):
            action, path = start[1], start[2].strip()
            if not path:
                raise ToolError(f"Line {at + 1} of the patch names no file. {_OPENAI_FORM}")
            patches.append(Patch((path,), creates=action == "Add", deletes=action == "Delete", in_order=True))
            is_open = True
        elif line.rstrip() in ("*** Begin Patch", "*** End Patch"):
            is_open = False
        elif is_open and at not in gaps:
            _add_openai_line(patches[-1], line, at + 1)
        elif line.startswith(("+", "-", "@@", "*** ")):
            raise ToolError(f"Line {at + 1} of the patch belongs to no file. {_OPENAI_FORM}")
    return patches


def _add_openai_line(patch: Patch, line: str, number: int) -> None:
    if line.startswith("*** Move to:"):
        destination = line.partition(":")[2].strip()
        if not destination or patch.creates or patch.deletes or patch.move_to:
            raise ToolError(f"Line {number} of the patch: give one `*** Move to: PATH`, after `*** Update File`.")
        patch.move_to = destination
        return
    # The first hunk needs no `@@`, and several `@@` lines in a row narrow down one place.
    if not patch.hunks or (line.startswith("@@") and patch.hunks[-1].lines):
        patch.hunks.append(Hunk(None))
    hunk = patch.hunks[-1]
    if numbered := _HUNK_START.match(line):
        hunk.line = int(numbered[1])
    elif line.startswith("@@"):
        if anchor := line[2:].strip().removesuffix("@@").strip():
            hunk.anchors.append(anchor)
    elif line.rstrip() == "*** End of File":
        hunk.at_end = True
    elif patch.creates and not line.startswith(("+", "\\")) and line:
        raise ToolError(f"Line {number} of the patch: each line of an added file starts with +.")
    else:
        _add_line(hunk, line or ("+" if patch.creates else " "), number, _OPENAI_FORM)


def _parse_unified(lines: list[str]) -> list[Patch]:
    headers = {at for at in range(len(lines)) if _is_header(lines, at)}
    git_headers = {at for at, line in enumerate(lines) if line.startswith("diff ")}
    skipped = _gaps(lines, headers | git_headers) | {at + 1 for at in headers}
    patches: list[Patch] = []
    in_git_header = False
    for at, line in enumerate(lines):
        if at in skipped:
            continue
        if at in git_headers:
            patches.append(Patch(_git_paths(line)))
            in_git_header = True
        elif at in headers:
            if not in_git_header:
                patches.append(Patch())
            _read_names(patches[-1], _name(line[4:]), _name(lines[at + 1][4:]))
            in_git_header = False
        elif line.startswith("@@"):
            patches = patches or [Patch()]
            numbered = _HUNK_START.match(line)
            patches[-1].hunks.append(Hunk(int(numbered[1]) if numbered else None))
            in_git_header = False
        elif line.rstrip() == "*** End Patch" or _is_mail_signature(lines, at):
            continue
        elif patches and patches[-1].hunks:
            _add_line(patches[-1].hunks[-1], line, at + 1, _UNIFIED_FORM)
        elif line.startswith(("+", "-")) and line != "---":
            raise ToolError(f"Line {at + 1} of the patch is outside any hunk. {_UNIFIED_FORM}")
        elif patches:
            _read_git_line(patches[-1], line)
    return patches


def _is_header(lines: list[str], at: int) -> bool:
    """A removed `-- x` and an added `++ y` look like a header too, but no hunk starts right after them."""
    if not lines[at].startswith("--- ") or at + 1 == len(lines) or not lines[at + 1].startswith("++"):
        return False
    hunk_follows = at + 2 < len(lines) and lines[at + 2].startswith("@@")
    return hunk_follows or NO_FILE in (_name(lines[at][4:]), _name(lines[at + 1][4:]))


def _is_mail_signature(lines: list[str], at: int) -> bool:
    """`git format-patch` ends with `-- ` and git's version."""
    return at >= len(lines) - 2 and lines[-2:-1] == ["-- "] and lines[-1][:1].isdigit()


def _name(written: str) -> str:
    """A file's name without the date after it, and without git's quoting."""
    name = written.split("\t")[0].strip()
    if re.fullmatch(r'"(?:[^\\]|\\[0-3][0-7]{2}|\\["\\tn])*"', name):
        with suppress(UnicodeError):
            return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode()
    return name


def _git_paths(line: str) -> tuple[str, ...]:
    """The file in `diff --git a/NAME b/NAME`, which is its only mention if it is empty or only its mode changes."""
    both = line.removeprefix("diff --git ").strip()
    old, new = _name(both[: len(both) // 2]), _name(both[len(both) // 2 :])
    return (new.removeprefix("b/"),) if old.removeprefix("a/") == new.removeprefix("b/") else ()


def _read_names(patch: Patch, old: str, new: str) -> None:
    if patch.move_to:
        return
    if old == new == NO_FILE:
        raise ToolError(f"A header of the patch names no file. {_UNIFIED_FORM}")
    if new == NO_FILE:
        patch.paths, patch.deletes = (old.removeprefix("a/"), old), True
    elif old == new:
        patch.paths = (new,)
    elif old == NO_FILE or old.removeprefix("a/") == new.removeprefix("b/"):
        patch.paths, patch.creates = (new.removeprefix("b/"), new), old == NO_FILE
    elif old in (f"{new}.orig", f"{new}.bak", f"{new}.old"):
        patch.paths = (new,)
    elif old.startswith("a/") and new.startswith("b/"):
        patch.paths, patch.move_to = (old[2:],), new[2:]
    else:
        patch.paths, patch.move_to = (old,), new


def _read_git_line(patch: Patch, line: str) -> None:
    """One of the lines between `diff --git` and the hunks."""
    mode = _GIT_MODE.match(line)
    is_special = mode is not None and not mode[1].startswith("100")
    if is_special or line.startswith(("GIT binary patch", "copy from ")) or _is_binary_change(patch, line):
        raise ToolError("A patch here cannot copy a file, or hold a link, a submodule or binary data. Use `git apply`.")
    if line.startswith("rename from "):
        patch.paths = (_name(line.removeprefix("rename from ")),)
    elif line.startswith("rename to "):
        patch.move_to = _name(line.removeprefix("rename to "))
    elif line.startswith("deleted file mode"):
        patch.deletes = True
    elif mode and line.startswith("new "):
        patch.creates = line.startswith("new file")
        patch.executable = mode[1] == "100755"


def _is_binary_change(patch: Patch, line: str) -> bool:
    return line.startswith("Binary files ") and not patch.deletes
