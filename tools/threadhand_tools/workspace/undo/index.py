"""What the next commit in a person's own repository would be made of: what is staged, and the operation under way.

A listing has each path whose index entry differs from HEAD's, as `HEAD's entry|the index's entries`. An entry is a mode
and an object, and the index's have a stage too. A path that is not listed is as in HEAD.
"""

import base64
import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from threadhand_tools.workspace.git.checkout import Checkout
from threadhand_tools.workspace.git.programs import Failed, TooMuchOutput
from threadhand_tools.workspace.undo.refs import HEAD, Listing, Refs

OPERATION = ".git"
"""The key that no path can have. Its value holds git's files of a merge or the like, and the position of HEAD."""
_INTENT = "intent"
"""In place of the entries of a path that `git add --intent-to-add` has named."""
_KINDS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "`git am`",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "MERGE_HEAD": "merge",
    "SQUASH_MSG": "merge",
    "MERGE_MSG": "cherry-pick or revert",
}
_MARKS = [name for name in _KINDS if "/" not in name]
_FILES = " ".join([*_MARKS, "MERGE_MODE", "MERGE_RR", "MERGE_AUTOSTASH", "AUTO_MERGE", "REBASE_HEAD"])
_DIFF = "git diff-index --cached -r -z --raw --no-renames --no-abbrev --ignore-submodules=none"
# No record is empty, so an empty one ends each part.
_READ = f"""
base=$(git rev-parse -q --verify HEAD || git hash-object -t tree /dev/null)
{_DIFF} --ita-visible-in-index "$base" --; printf '\\0\\0'
{_DIFF} --ita-invisible-in-index "$base" --; printf '\\0\\0'
git ls-files -z --unmerged; printf '\\0\\0'
cd "$(git rev-parse --absolute-git-dir)"
for name in {_FILES}; do for file in "$name" "$name"/*; do
    if [[ -f $file ]]; then printf '%s\\0=' "$file"; base64 < "$file"; printf '\\0'; fi
done; done
"""
_WRITE_OPERATION = f"""
folder=$(git rev-parse --absolute-git-dir); cd "$folder"; rm -rf -- {_FILES}
while IFS= read -rd '' file && IFS= read -rd '' content; do
    if [[ $file == */* ]]; then mkdir -p -- "${{file%/*}}"; fi
    base64 -d <<< "$content" > "$file"
done
"""
_DIFFERENCE = re.compile(r":(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]+)")
_RECORD = re.compile(r"([^\t\0]+)\t([^\0]+)")


class Index:
    """Used while the copy's lock is held."""

    def __init__(self, checkout: Checkout, root: Path, refs: Refs) -> None:
        self._checkout = checkout
        self._root = root
        self._refs = refs
        self._last: tuple[str, dict[str, str]] = ("", {})
        """The version of the files that decide the listing, and the listing."""
        self._kept: set[str] = set()

    async def read(self) -> dict[str, str] | None:
        """None if there is no repository that git can read."""
        if not os.path.lexists(self._root / ".git"):
            return None
        position = position_of(await self._checkout.state())
        version = f"{position} {self._checkout.version_of('index', 'rebase-merge/git-rebase-todo', *_MARKS)}"
        if version != self._last[0]:
            try:
                self._last = (version, _parse(os.fsdecode(await self._checkout.script(_READ)), position))
            except (Failed, TooMuchOutput):
                return None
        return self._last[1]

    async def keep(self) -> dict[str, str] | None:
        """As `read`, and saves the objects from `git gc`."""
        listing = await self.read()
        if new := objects_of((listing or {}).items()) - self._kept:
            await self._refs.keep_objects(new)
            self._kept |= new
        return listing

    async def entries_of(self, commit: str) -> dict[str, str]:
        """In the form of a listing's entries of HEAD."""
        listed = await self._checkout.raw("ls-tree", "-r", "-z", commit) if commit else b""
        return {path: " ".join(entry.split()[::2]) for entry, path in _RECORD.findall(os.fsdecode(listed))}

    async def unstage(self, listing: Listing) -> None:
        await self.stage({path: f"{in_head(value)}|{in_head(value)} 0" for path, value in listing.items()})

    async def stage(self, listing: Listing) -> None:
        if not listing:
            return
        git = self._checkout.raw
        # A new entry has no marks, and without them a file that a sparse checkout leaves off would count as deleted.
        tagged = os.fsdecode(await git("ls-files", "-z", "-v")).split("\0")
        # Removals come first, and take all stages of a conflict with them.
        lines = [f"0 {'0' * len(value.partition('|')[0].split()[1])}\t{path}" for path, value in listing.items()]
        lines += [f"{entry}\t{path}" for path, value in listing.items() for entry in _entries(value)]
        await git("update-index", "-z", "--index-info", stdin=_records(lines))
        plain = {path for path, value in listing.items() if any(each.endswith(" 0") for each in _entries(value))}
        added = plain - {each[2:] for each in tagged if each[:1] != "M"}
        tagged += [f"S {path}" for path in await self._left_off(added)]
        for option, tags in (("--skip-worktree", "Ss"), ("--assume-unchanged", "hs")):
            if marked := [each[2:] for each in tagged if each[2:] in plain and each[0] in tags]:
                await git("update-index", "-z", option, "--stdin", stdin=_records(marked))
        if intended := [path for path, value in listing.items() if value.endswith(_INTENT)]:
            add = ("--literal-pathspecs", "add", "--force", "--intent-to-add", "--pathspec-file-nul")
            await git(*add, "--pathspec-from-file=-", stdin=_records(intended))

    async def _left_off(self, paths: Collection[str]) -> list[str]:
        """Those of the index's paths that are not on the disk and lie outside a sparse checkout."""
        git = self._checkout.raw
        absent = [path for path in paths if "\n" not in path and not os.path.lexists(self._root / path)]
        if not absent or await git("config", "--type=bool", "--default=false", "core.sparseCheckout") != b"true\n":
            return []
        # This changes nothing, and names only the paths inside. `sparse-checkout check-rules` needs git 2.41.
        rehearse = ("--literal-pathspecs", "rm", "--dry-run", "--cached", "--force", "--ignore-unmatch")
        listed = await git(*rehearse, "--pathspec-file-nul", "--pathspec-from-file=-", stdin=_records(absent))
        inside = set(os.fsdecode(listed).split("\n"))
        return [path for path in absent if f"rm '{path}'" not in inside]

    async def set_operation(self, operation: str) -> None:
        """Ends the one that is under way, and puts `operation` in its place unless that is empty."""
        files = _files(operation)
        await self._checkout.script(_WRITE_OPERATION, stdin=_records(part for pair in files.items() for part in pair))


def position_of(state: str) -> str:
    return " ".join(state.split()[:2])


def in_head(value: str) -> str:
    return value.partition("|")[0]


def stopped_at(operation: str) -> str:
    return str(json.loads(operation)[HEAD])


def kind_of(operation: str) -> str:
    return _kind(_files(operation))


def has_autostash(operation: str) -> bool:
    return any(name.lower().endswith("autostash") for name in _files(operation))


def objects_of(listing: Iterable[tuple[str, str]]) -> set[str]:
    """A submodule's commit is in another repository."""
    objects: set[str] = set()
    for key, value in listing:
        if key == OPERATION:
            texts = (base64.b64decode(each) for name, each in _files(value).items() if name.endswith("_HEAD"))
            objects.update(each.decode() for text in texts for each in re.findall(rb"[0-9a-f]{40,64}", text))
        else:
            objects.update(each.split()[1] for each in _entries(value) if not each.startswith("160000"))
    return objects


def _entries(value: str) -> list[str]:
    return [each for each in value.partition("|")[2].split(",") if each not in ("", _INTENT) and each[0] != "0"]


def _files(operation: str) -> dict[str, str]:
    return {name: content for name, content in json.loads(operation or "{}").items() if name != HEAD}


def _kind(files: Collection[str]) -> str:
    present = {*files, *(name.partition("/")[0] for name in files)}
    return next((kind for mark, kind in _KINDS.items() if mark in present), "")


def _parse(output: str, position: str) -> dict[str, str]:
    # A part that has records ends in one more NUL than an empty one.
    match = re.fullmatch(r"((?:[^\0]++\0)*+)\0\0" * 3 + "(.*)", output, re.DOTALL)
    if not match:
        raise Failed("git's index could not be read")
    visible, real, unmerged, rest = match.groups()
    stages: dict[str, list[str]] = {}
    for entry, path in _RECORD.findall(unmerged):
        stages.setdefault(path, []).append(entry)
    staged = {path: f"{mode} {blob} 0" for _, mode, _, blob, path in _DIFFERENCE.findall(real)}
    listing = {}
    for old_mode, mode, old_blob, blob, path in _DIFFERENCE.findall(visible):
        entry = f"{mode} {blob} 0"
        entries = stages.get(path) or [entry if staged.get(path) == entry else _INTENT]
        listing[path] = f"{old_mode} {old_blob}|{','.join(entries)}"
    files: Mapping[str, str] = dict(re.findall(r"([^\0]+)\0=([^\0]*)\0", rest))
    if _kind(files):
        listing[OPERATION] = json.dumps({**files, HEAD: position}, sort_keys=True)
    return listing


def _records(records: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{each}\0" for each in records))
