"""Names and spellings that models bring from other agents. They are accepted, never advertised."""

import posixpath
import re
import shlex
from collections.abc import Collection, Mapping
from typing import Any

from pydantic.alias_generators import to_snake

from threadhand_tools.tool import Json

BUILT_IN_ARGUMENTS: Mapping[str, tuple[str, ...]] = {
    "read_file": ("path", "offset", "limit", "page", "encoding"),
    "list_directory": ("path", "glob"),
    "grep": ("pattern", "path", "glob", "ignore_case", "context", "output"),
    "write_file": ("path", "content", "overwrite", "encoding"),
    "edit_file": ("path", "old_text", "new_text", "occurrence", "replace_all", "edits", "patch", "encoding"),
    "apply_patch": ("patch", "encoding"),
    "send_file": ("path",),
    "run_shell": ("command", "cwd", "timeout", "hosts"),
    "process": ("id", "action", "text", "timeout"),
    "sync": (),
    "publish": ("title", "body", "draft"),
}

_SPELLINGS = {
    "file_path": "path",
    "directory_path": "path",
    "working_directory": "cwd",
    "old_string": "old_text",
    "new_string": "new_text",
    "time_zone": "timezone",
    "options": "choices",
    "workdir": "cwd",
    "output_mode": "output",
    "input": "patch",
    "diff": "patch",
    "patch_text": "patch",
    "plan": "steps",
    "todos": "steps",
    "content": "step",
    "prompt": "task",
}

BEGIN_PATCH = "*** Begin Patch"
_PATCH_COMMAND = re.compile(
    r"(?:cd +(?P<folder>[\w./-]+|'[^'\n]*'|\"[^\"$`\\\n]*\") *&& *)?"
    r"apply_?patch *<< *(?P<quote>['\"]?)(?P<marker>\w+)(?P=quote) *"
)


def respell(given: Mapping[str, Any], names: Collection[str]) -> Json:
    """Renames keys to `names`. A second value for one argument keeps its key, so that validation refuses it."""
    result = {key: value for key, value in given.items() if key in names}
    for key, value in given.items():
        if key in names:
            continue
        snake = to_snake(key)
        ours = snake if snake in names else _SPELLINGS.get(snake)
        if ours is None or ours not in names:
            result[key] = value
        elif result.get(ours) is None:
            result[ours] = value
        elif value not in (None, result[ours]):
            result[key] = value
    return result


def usual_call(name: str, arguments: Json) -> tuple[str, Json]:
    """The same call under the built-in names, so that rules and cards see one spelling."""
    if name == "execute_command":
        name = "run_shell"
    if name == "run_shell" and (patch := _patch_in_command(respell(arguments, BUILT_IN_ARGUMENTS[name]))):
        return "apply_patch", patch
    if name == "edit_file":
        name, arguments = _edit_with_content(arguments) or (name, arguments)
    # An operator's own tool may be called apply_patch, and must get its arguments as they were sent.
    if name not in BUILT_IN_ARGUMENTS or name == "apply_patch":
        return name, arguments
    return name, respell(arguments, BUILT_IN_ARGUMENTS[name])


def _edit_with_content(arguments: Json) -> tuple[str, Json] | None:
    """The call that edit_file stands for when it has `content`: a whole file, or a patch."""
    given = respell(arguments, (*BUILT_IN_ARGUMENTS["edit_file"], "content", "replace_entire_file"))
    given = {key: value for key, value in given.items() if value is not None}
    if "content" not in given or given.keys() & {"old_text", "new_text", "edits", "patch"}:
        return None
    if "replace_entire_file" in given:
        given["overwrite"] = given.pop("replace_entire_file")
    elif str(given["content"]).lstrip().startswith(BEGIN_PATCH):
        given["patch"] = given.pop("content")
        return "edit_file", given
    return "write_file", given


def _patch_in_command(arguments: Json) -> Json | None:
    """apply_patch's arguments, if the whole command is `[cd FOLDER &&] apply_patch <<'EOF' … EOF`."""
    command, cwd = arguments.get("command"), arguments.get("cwd") or ""
    if not isinstance(command, str) or not isinstance(cwd, str):
        return None
    first, *lines = command.strip().split("\n")
    start = _PATCH_COMMAND.fullmatch(first)
    # A marker before the last line means that other commands follow the patch.
    if not start or start["marker"] not in lines or lines.index(start["marker"]) != len(lines) - 1:
        return None
    patch = {"patch": "\n".join(lines[:-1]) + "\n"}
    if folder := posixpath.join(cwd, *shlex.split(start["folder"] or "")):
        patch["cwd"] = folder
    return patch
