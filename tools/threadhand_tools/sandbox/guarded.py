"""Finds the files that a rule guards, so that the sandbox can hide them from a program."""

import os
from pathlib import Path

from threadhand_tools.folders import Folders
from threadhand_tools.tool import CallContext, ToolError

MAX_COVERED = 500
"""Hiding a file takes a mount, and each mount slows a command's start."""


def guarded_files(folders: Folders, context: CallContext) -> list[Path]:
    """The paths to hide. They include git's history, which may hold earlier versions of the guarded files."""
    guarded = [folders.history]
    for top in (*folders.copies, folders.scratch):
        for parent, subfolders, files in os.walk(top):
            for name in [*subfolders, *files]:
                path = Path(parent, name)
                shown = path if top == folders.scratch else path.relative_to(top)
                # A link's target is found under its own name, or lies outside the sandbox.
                if (name == ".git" or not context.may_read(str(shown))) and not path.is_symlink():
                    guarded.append(path)
                    if name in subfolders:
                        subfolders.remove(name)
            if len(guarded) > MAX_COVERED:
                raise ToolError(f"Rules guard over {MAX_COVERED} files here, which is too many to hide from a program.")
    return guarded
