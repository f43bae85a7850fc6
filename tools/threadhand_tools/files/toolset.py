"""The file tools of one workspace, as the model reads about them."""

from dataclasses import replace
from functools import partial

from threadhand_tools.arguments import define
from threadhand_tools.files.editing.tools import (
    EditArguments,
    PatchArguments,
    WriteArguments,
    plan_edit,
    plan_patch,
    plan_write,
)
from threadhand_tools.files.grep import GrepArguments, plan_grep
from threadhand_tools.files.listing import ListArguments, plan_list
from threadhand_tools.files.read import ReadArguments, plan_read
from threadhand_tools.files.send import SendArguments, plan_send
from threadhand_tools.folders import Folders
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.tool import Risk, Tool


def file_tools(folders: Folders, sandbox: Sandbox) -> list[Tool]:
    folders = replace(folders, hidden=tuple(path.resolve() for path in sandbox.hidden))
    confined = partial(define, confined=True)
    return [
        confined(
            "read_file",
            "Read text, PDF, Office files or notebooks as numbered lines, list an archive, or see an image.",
            ReadArguments,
            Risk.READS,
            partial(plan_read, folders),
        ),
        confined(
            "list_directory",
            "List a folder, or find files by name.",
            ListArguments,
            Risk.READS,
            partial(plan_list, folders),
        ),
        confined(
            "grep",
            "Search inside files with ripgrep.",
            GrepArguments,
            Risk.READS,
            partial(plan_grep, folders, sandbox),
        ),
        confined(
            "write_file",
            "Create a file and its folders. Replacing a file needs overwrite.",
            WriteArguments,
            Risk.CHANGES_FILES,
            partial(plan_write, folders),
        ),
        confined(
            "edit_file",
            "Replace old_text with new_text in the file at path. Copy old_text exactly, without line numbers. "
            "It must match once, unless occurrence or replace_all is set.",
            EditArguments,
            Risk.CHANGES_FILES,
            partial(plan_edit, folders),
        ),
        confined(
            "apply_patch",
            "Change, add, move and delete files, all or nothing. `*** Begin Patch` format, or a unified diff.",
            PatchArguments,
            Risk.CHANGES_FILES,
            partial(plan_patch, folders),
        ),
        confined(
            "send_file",
            "Upload a file, or a folder as a zip, to the conversation.",
            SendArguments,
            Risk.READS,
            partial(plan_send, folders),
        ),
    ]
