"""Applies the rules on paths before a file tool looks at anything.

A denied path raises `PathDenied` whether or not it exists. A guarded path (one that `may_read` refuses) may still be
named in a call that a person approves, but searches, listings, zips and hints leave it out.
"""

from dataclasses import dataclass

from threadhand_tools.files.safe_paths import SafePath, follow, is_private
from threadhand_tools.folders import Folders
from threadhand_tools.text.likely_secrets import names_secret_file
from threadhand_tools.tool import CallContext, PathDenied, ToolError

LEFT_OUT = "[Paths that a rule guards are left out.]"


@dataclass(frozen=True)
class CheckedPath:
    place: SafePath
    guarded_names: tuple[str, ...]
    """Which of these a rule guards: the path as typed, the links on the way, and the target."""
    holds_secrets: bool
    """Whether one of them is named like `.env`."""

    @property
    def names(self) -> tuple[str, ...]:
        """For `Preview.paths`, so that a rule which asks about a link's own name does ask."""
        return tuple(dict.fromkeys((self.place.shown, *self.guarded_names)))


def checked_path(folders: Folders, path: str, context: CallContext) -> CheckedPath:
    """Every path from a model passes through here first."""
    guarded: dict[str, None] = {}
    seen = []

    def check(place: SafePath) -> None:
        seen.append(place)
        context.check_path(place.shown)
        if is_guarded_history(place.parts, context):
            raise PathDenied(f"{place.shown} is closed, because git's history may hold files that a rule guards")
        if not context.may_read(place.shown):
            guarded[place.shown] = None

    try:
        place = follow(folders, path, check)
    except PathDenied:
        raise
    except ToolError:
        if not guarded:
            raise
        raise ToolError(f"{path} leads through a path that a rule guards, and cannot be used.") from None
    return CheckedPath(place, tuple(guarded), any(map(holds_secrets, seen)))


def holds_secrets(place: SafePath) -> bool:
    """Whether a file is one like `.env`. Its own name decides, as a folder `.env` is a virtual environment."""
    return names_secret_file(place.name) or place.parts[-2:] == (".aws", "credentials")


def writable_path(folders: Folders, path: str, context: CallContext) -> CheckedPath:
    target = checked_path(folders, path, context)
    if not target.place.in_workspace and target.place.base != folders.reachable[1]:
        raise ToolError(f"{path} belongs to the operator's skills, which are read-only. Change a copy of it.")
    return target


def is_guarded_history(parts: tuple[str, ...], context: CallContext) -> bool:
    """git stores files under other names, so no rule on a path could cover them there."""
    return bool(context.guarded_paths) and any(part.casefold() == ".git" for part in parts)


def is_visible(folders: Folders, place: SafePath, context: CallContext) -> bool:
    """Whether a search, a listing, a zip or a hint may include `place`."""
    if is_private(folders, place.absolute) or is_guarded_history(place.parts, context):
        return False
    return context.may_read(place.shown)


def is_visible_entry(archive: SafePath, name: str, context: CallContext) -> bool:
    """Whether an entry of an archive is free of every guard, were it unpacked in the workspace or beside the archive.

    Archives often wrap their contents in one folder, so the name is also tried without its first part.
    """
    parts = tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))
    paths = ("/".join(parts), "/".join(parts[1:]), archive.parent.child(*parts).shown)
    return not is_guarded_history(parts, context) and all(context.may_read(path) for path in paths if path)


def refuse_guarded(target: CheckedPath) -> None:
    """Stops a search or a listing of a guarded path, since its errors would tell what exists there."""
    if target.guarded_names:
        raise ToolError(
            f"A rule guards {target.guarded_names[0]}, so it is not searched or listed. Use read_file on one file."
        )


def guard_notes(context: CallContext) -> list[str]:
    """The same note whether or not anything was left out, since the difference would tell what a guarded file holds."""
    return [LEFT_OUT] if context.guarded_paths else []
