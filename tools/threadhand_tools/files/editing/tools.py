"""write_file, edit_file and apply_patch: from a call's arguments to the files' new bytes."""

import asyncio
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from threadhand_tools.arguments import Arguments
from threadhand_tools.files.editing.apply_patch import FilePatch, changes_of
from threadhand_tools.files.editing.change import plan_changes
from threadhand_tools.files.editing.hunks import Patch
from threadhand_tools.files.editing.matching import split_lines
from threadhand_tools.files.editing.patch_formats import parse_files
from threadhand_tools.files.editing.replace import replace_text
from threadhand_tools.files.editing.text_edit import edit_text
from threadhand_tools.files.editing.writing import FileWrite, current_bytes, refuse_oversize
from threadhand_tools.files.guards import CheckedPath, writable_path
from threadhand_tools.files.safe_paths import SafePath
from threadhand_tools.folders import Folders
from threadhand_tools.text.encoding import (
    BEFORE_CONVERTING,
    BOM,
    chosen_encoding,
    decode,
    encode,
    has_undecodable,
    in_style_of,
    is_binary,
)
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext, Output, Plan, Preview, ToolError

MAX_EDITS = 100
_NOT_OPENED = "A guarded file is not opened before approval: this is the request, not a diff of the file."


class WriteArguments(Arguments):
    path: str
    content: str
    overwrite: bool = False
    encoding: str | None = None


class Replacement(Arguments):
    old_text: str
    new_text: str
    occurrence: SkipJsonSchema[int | None] = Field(None, ge=1, le=10_000)
    replace_all: bool = False


class EditArguments(Arguments):
    path: str | None = None
    old_text: str | None = None
    new_text: str | None = None
    occurrence: int | None = Field(None, ge=1, le=10_000, description="Which match, from 1")
    replace_all: bool = False
    edits: list[Replacement] | None = Field(None, description="Several replacements, in order")
    patch: str | None = Field(None, description="Or a unified diff, of any files")
    encoding: str | None = None


class PatchArguments(Arguments):
    patch: str
    encoding: str | None = None
    cwd: SkipJsonSchema[str] = ""
    """The folder that the patch's paths start from, when it came as a shell command."""


async def plan_write(folders: Folders, arguments: WriteArguments, context: CallContext) -> Plan:
    return await asyncio.to_thread(_plan_write, folders, arguments, context)


async def plan_edit(folders: Folders, arguments: EditArguments, context: CallContext) -> Plan:
    forms = [arguments.old_text or arguments.new_text, arguments.edits, arguments.patch]
    if sum(map(bool, forms)) > 1:
        raise ToolError("Give only one of: `old_text` with `new_text`, `edits`, or `patch`.")
    if arguments.patch:
        return await asyncio.to_thread(
            _plan_patch, folders, arguments.patch, arguments.encoding, context, path=arguments.path or ""
        )
    return await asyncio.to_thread(_plan_replacements, folders, arguments, context)


async def plan_patch(folders: Folders, arguments: PatchArguments, context: CallContext) -> Plan:
    return await asyncio.to_thread(
        _plan_patch, folders, arguments.patch, arguments.encoding, context, cwd=arguments.cwd
    )


def _now_or_after_approval(
    targets: Sequence[CheckedPath], request: Callable[[], str], make_plan: Callable[[], Plan], context: CallContext
) -> Plan:
    """`make_plan` opens the files. If one is guarded that waits for the run, and the card shows `request` instead.

    Otherwise the card's diff would show the file to the whole thread, and a guess at its text would fail before any
    card if wrong and raise one if right.
    """
    if not any(target.guarded_names for target in targets):
        return make_plan()

    async def run() -> Output:
        plan = await asyncio.to_thread(make_plan)
        return await plan.run()

    summary = ", ".join(dict.fromkeys(target.place.printable for target in targets))
    paths = tuple(dict.fromkeys(name for target in targets for name in target.names))
    return Plan(Preview(summary, mask(request(), context.secrets), "diff", paths=paths, warnings=(_NOT_OPENED,)), run)


def _signed(sign: str, text: str) -> str:
    return "".join(f"{sign}{line}\n" for line in split_lines(text.removesuffix("\n"))) if text else ""


def _plan_write(folders: Folders, arguments: WriteArguments, context: CallContext) -> Plan:
    if arguments.path.endswith("/"):
        raise ToolError(f"{arguments.path} names a folder. Add the file's name.")
    target = writable_path(folders, arguments.path, context)
    place = target.place
    refuse_oversize("The new content", len(arguments.content), context)

    def request() -> str:
        scope = "the whole file, replacing any that exists" if arguments.overwrite else "a new file"
        return f"+++ {place.printable}\n@@ {scope} @@\n{_signed('+', arguments.content)}"

    def make_plan() -> Plan:
        before = current_bytes(place, context)
        if before is not None and not arguments.overwrite:
            raise ToolError(f"{place.shown} exists. Use edit_file, or set `overwrite` to replace all of it.")
        after = _rewritten(place, before, arguments.content, arguments.encoding)
        return plan_changes([FileWrite(place, before, after)], [target], arguments.encoding, context)

    return _now_or_after_approval([target], request, make_plan, context)


def _rewritten(place: SafePath, before: bytes | None, content: str, asked: str | None) -> bytes:
    """`content` in the encoding, and with the BOM and line endings, of the file that it replaces."""
    if not before or is_binary(before):
        return content.encode()
    encoding = chosen_encoding(place.shown, before, asked)
    if has_undecodable(before, encoding):
        raise ToolError(
            f"{place.shown} has bytes that could not be decoded, and writing it whole would lose them. "
            f"Use edit_file, which keeps them. {BEFORE_CONVERTING}"
        )
    return encode(place.shown, in_style_of(decode(place.shown, before, encoding), content), encoding, before)


def _replacements(arguments: EditArguments, context: CallContext) -> list[Replacement]:
    if arguments.edits:
        if arguments.occurrence or arguments.replace_all:
            raise ToolError("With `edits`, set `occurrence` or `replace_all` inside the edit that needs it.")
        edits = arguments.edits
    elif arguments.old_text is None or arguments.new_text is None:
        raise ToolError("Give `path` with `old_text` and `new_text`, or with `edits`; or give `patch`.")
    else:
        edits = [Replacement.model_validate(arguments.model_dump(include=set(Replacement.model_fields)))]
    if len(edits) > MAX_EDITS:
        raise ToolError(f"A call has at most {MAX_EDITS} edits. Split it.")
    for edit in edits:
        refuse_oversize("The edit", max(len(edit.old_text), len(edit.new_text)), context)
        if not edit.old_text.removeprefix(BOM):
            raise ToolError("old_text is empty. Give the text to replace, or use write_file for a whole file.")
        if edit.replace_all and edit.occurrence:
            raise ToolError("Set `occurrence` or `replace_all`, not both.")
    return edits


def _replace_one(edit: Replacement, most: int, text: str) -> str:
    old, new = edit.old_text, edit.new_text
    if old.startswith(BOM):
        old, new = old.removeprefix(BOM), new.removeprefix(BOM)
    return replace_text(text, old, new, occurrence=edit.occurrence, replace_all=edit.replace_all, most=most)


def _plan_replacements(folders: Folders, arguments: EditArguments, context: CallContext) -> Plan:
    edits = _replacements(arguments, context)
    if not arguments.path:
        raise ToolError("Give `path`: the file to change.")
    target = writable_path(folders, arguments.path, context)
    place = target.place

    def request() -> str:
        hunks = [
            f"@@ {'every match' if edit.replace_all else f'match {edit.occurrence or 1}'} @@\n"
            + _signed("-", edit.old_text)
            + _signed("+", edit.new_text)
            for edit in edits
        ]
        return f"+++ {place.printable}\n{''.join(hunks)}"

    def make_plan() -> Plan:
        before = current_bytes(place, context)
        if before is None:
            raise ToolError(f"{place.shown} does not exist. Check the path, or create it with write_file.")
        steps = [partial(_replace_one, edit, context.limits.edit_bytes) for edit in edits]
        after = edit_text(target, before, steps, arguments.encoding, context)
        if after == before:
            raise ToolError(f"This edit would leave {place.shown} as it is. Make the new text differ from the old.")
        return plan_changes([FileWrite(place, before, after)], [target], arguments.encoding, context)

    return _now_or_after_approval([target], request, make_plan, context)


def _plan_patch(
    folders: Folders, text: str, encoding: str | None, context: CallContext, *, path: str = "", cwd: str = ""
) -> Plan:
    refuse_oversize("The patch", len(text), context)
    patches = parse_files(text)
    if path:
        patches = _with_path(folders, patches, path, context)
    if not all(patch.paths for patch in patches):
        raise ToolError("The patch has hunks with no `---` and `+++` header. Add one that names the file.")

    def checked(name: str) -> tuple[str, CheckedPath]:
        written = posixpath.join(cwd, name)
        return written, writable_path(folders, written, context)

    files = []
    for patch in patches:
        written, source = checked(patch.paths[0])
        destination = checked(patch.move_to)[1] if patch.move_to else None
        files.append(FilePatch(patch, written, source, destination, encoding))
    targets = [target for file in files for target in (file.source, file.destination) if target]

    def make_plan() -> Plan:
        return plan_changes(changes_of(folders, files, context), targets, encoding, context)

    return _now_or_after_approval(targets, lambda: text, make_plan, context)


def _with_path(folders: Folders, patches: list[Patch], path: str, context: CallContext) -> list[Patch]:
    """edit_file's `path` names the file of hunks that have no header. Otherwise it must be one of the patch's files."""
    if len(patches) == 1 and not patches[0].paths:
        return [replace(patches[0], paths=(path,))]
    place = writable_path(folders, path, context).place
    for index, patch in enumerate(patches):
        if patch.move_to and writable_path(folders, patch.move_to, context).place == place:
            return patches
        for name in patch.paths:
            if writable_path(folders, name, context).place == place:
                return [*patches[:index], replace(patch, paths=(name,)), *patches[index + 1 :]]
    named = ", ".join(patch.paths[0] for patch in patches if patch.paths)
    raise ToolError(f"`path` is {path}, but the patch is for {named}. Make them agree.")
