"""Globs over paths, and the paths that a command names."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from threadhand.policy.shell.parsing import Script, Word
from threadhand.policy.shell.programs import program
from threadhand_tools.folders import FIRST_COPY

_MAX_FOLDERS = 8
_MAX_FOLDER = 300
_OTHER_COPY = re.compile(rf"^\.\./{FIRST_COPY}(-[\w-]+)?(/|$)")


def in_its_copy(path: str) -> str:
    """A path in another project's copy, such as `../work-web/src`, from that copy's root. Any other is unchanged."""
    return _OTHER_COPY.sub("", path) or "."


def covers(glob: str, path: str) -> bool:
    """For allow rules: from the workspace's root, in the same letter case. A folder covers what is in it."""
    path = posixpath.normpath(path)
    if glob.startswith("/") != path.startswith("/") or path.partition("/")[0] == "..":
        return False
    return _matches(_parts(glob), _parts(path))


def guards(glob: str, path: str) -> bool:
    """For deny and ask rules: in any letter case, and a bare name at any depth.

    The workspace's own place is not known here, so a path from outside may lead into it at any depth too.
    """
    pattern, path = _parts(glob.casefold()), posixpath.normpath(path.casefold())
    if glob.startswith("/"):
        return path.startswith("/") and _matches(pattern, _parts(path))
    anywhere = len(pattern) == 1 or path.startswith(("/", "../", "~"))
    return _matches(["**", *pattern] if anywhere else pattern, _parts(path))


def leads_to(glob: str, path: str) -> bool:
    """Whether the path is a folder that the glob spells out on its way."""
    parts = _parts(in_its_copy(path).casefold())
    return bool(parts) and _parts(glob.casefold())[: len(parts)] == parts


def folders_of(script: Script, start: str) -> tuple[list[str], bool]:
    """Every folder that the line may work in, and whether the list is complete."""
    folders, complete = [posixpath.normpath(start)], True
    for command in script.commands:
        if program(command) not in ("cd", "pushd"):
            continue
        target = command[-1].text if len(command) > 1 else "~"
        reached = [posixpath.normpath(posixpath.join(folder, target)) for folder in folders]
        wider = list(dict.fromkeys(folders + reached))
        if len(wider) > _MAX_FOLDERS or len(target) > _MAX_FOLDER:
            complete = False
        else:
            folders = wider
    return folders, complete


def named(words: Iterable[Word], folders: list[str]) -> list[str]:
    """Each word as a path, and what follows `=`, `:`, `@` or a short option, as in `HEAD:.env` or `-o.env`."""
    texts: dict[str, None] = {}
    for text in dict.fromkeys(word.text for word in words):
        forms = [text.rpartition(mark)[2] for mark in "=:@"] + [text[2:] if text.startswith("-") else text]
        texts |= dict.fromkeys(form for form in forms if form and not form.startswith("-"))
    paths = (posixpath.normpath(posixpath.join(folder, text)) for folder in folders for text in texts)
    return list(dict.fromkeys(paths))


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def _matches(pattern: list[str], parts: list[str]) -> bool:
    """Whether the pattern matches the path or a folder above it. It tracks every place at once, so never backtracks."""
    reached = {0}
    for piece in pattern:
        if piece == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {index + 1 for index in reached if index < len(parts) and fnmatchcase(parts[index], piece)}
        if not reached:
            return False
    return True
