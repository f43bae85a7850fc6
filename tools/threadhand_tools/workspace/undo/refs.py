"""The branches, tags and stashes of a copy's own repository, and the objects that they need, kept for undo.

A listing maps a ref's name to its object, a stash's commit to its message, and `HEAD` to its branch or commit.
Commands control the repository, so a stored pack is never opened here: it only goes back to git in the sandbox.
"""

import asyncio
import json
import os
import re
import secrets
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from threadhand_tools.atomic import replacing, write_atomically
from threadhand_tools.workspace.git.checkout import Checkout
from threadhand_tools.workspace.git.programs import Failed, TooMuchOutput

Listing = Mapping[str, str]
Moves = dict[str, list[str]]
"""For each key of a listing, its value before and after. Empty where the key was missing."""

HEAD = "HEAD"
MAX_LISTINGS = 10
"""Only a call or an undo that is under way needs an earlier one, and each is as large as the list of tags."""
MAX_PACK_SECONDS = 10
STASH = "refs/stash"
_NOT_OURS = ("refs/remotes/", "refs/prefetch/", "refs/bisect/", "refs/rewritten/")
"""These mirror another repository, or belong to a git command that is under way."""
_GIT_PATH = re.compile(r"(?:\.\./([^/]+)/)?\.git(?:/(HEAD|index|refs/.+))?")
_GONE = "the repository is gone or damaged"
_EMPTY_PACK_BYTES = 32
_PACK = """
git rev-list --objects --ignore-missing --stdin --not --remotes |
    git pack-objects --quiet --local --window=0 --compression=1 --delta-base-offset --stdout"""
# The branches that other worktrees are on or that a rebase or a bisection will return to, and HEAD if a command has
# stopped half way here. `%(worktreepath)` knows only the first kind.
_IN_USE = """
own=$(git rev-parse --absolute-git-dir); common=$(git rev-parse --git-common-dir)
for each in "$common" "$common"/worktrees/*; do
    if [[ $each -ef $own ]]; then
        if [[ $only_elsewhere ]]; then continue; fi
        for mark in {MERGE,CHERRY_PICK,REVERT}_HEAD BISECT_START rebase-{merge,apply} sequencer; do
            if [[ -e $each/$mark ]]; then echo HEAD; fi
        done
    elif [[ -f $each/HEAD ]]; then cat "$each/HEAD"; fi
    for name in "$each"/rebase-{merge,apply}/head-name; do if [[ -f $name ]]; then cat "$name"; fi; done
    if [[ -f $each/BISECT_START ]]; then echo "refs/heads/$(< "$each/BISECT_START")"; fi
done
"""


class Refs:
    """Used while the copy's lock is held."""

    def __init__(self, checkout: Checkout, root: Path, folder: Path) -> None:
        self._checkout = checkout
        self._git_folder = root / ".git"
        self._folder = folder
        self._last = ("", "")
        """The version of the files that hold the refs, and the name of their listing."""

    async def read(self) -> str:
        """Stores the present listing, and gives its name. Empty if there is no repository that git can read."""
        if not os.path.lexists(self._git_folder):
            return ""
        version = await asyncio.to_thread(self._version)
        if version != self._last[0] or not self._has(self._last[1]):
            try:
                listing = await self._list()
            except (Failed, TooMuchOutput):
                return ""
            self._last = (version, await asyncio.to_thread(self._store, listing))
        return self._last[1]

    def listing(self, name: str) -> Listing:
        listing: Listing = json.loads((self._folder / name).read_bytes()) if self._has(name) else {}
        return listing

    def moves(self, before: str, after: str) -> Moves:
        """Between two listings. None are known if either could not be read or is no longer kept."""
        if before == after or not (self._has(before) and self._has(after)):
            return {}
        return moves_between(self.listing(before), self.listing(after))

    async def keep(self) -> str:
        """As `read`, and saves the objects from `git gc`. Those that a remote or an earlier pack has are left out."""
        name, newest = await self.read(), self._folder / "newest"
        earlier = newest.read_text() if newest.exists() else ""
        if name in ("", earlier):
            return name
        kept = _objects(self.listing(earlier))
        if new := _objects(self.listing(name)) - kept:
            await self.keep_objects(new, kept)
        write_atomically(newest, name, durable=False)
        return name

    async def keep_objects(self, new: Collection[str], kept: Collection[str] = ()) -> None:
        # A history that is too large is not tried again. Git itself keeps lost commits for two weeks.
        with suppress(Failed, TooMuchOutput, TimeoutError):
            async with asyncio.timeout(MAX_PACK_SECONDS):
                pack = await self._checkout.script(_PACK, stdin=_lines([*new, *(f"^{each}" for each in kept)]))
            if len(pack) > _EMPTY_PACK_BYTES:
                await asyncio.to_thread(self._store_pack, pack)

    async def bring_back(self, objects: Collection[str]) -> set[str]:
        """Gives the repository what it has pruned of these objects. Returns those that still lack a part."""
        if await self._has_all(objects):
            return set()
        for pack in self._folder.glob("*.pack"):
            with suppress(Failed):
                await self._checkout.git("index-pack", "--stdin", stdin=await asyncio.to_thread(pack.read_bytes))
        if await self._has_all(objects):
            return set()
        return {each for each in objects if not await self._has_all([each])}

    async def in_use(self, *, only_elsewhere: bool = False) -> set[str]:
        """The keys that must not move. Raises `Failed` if git cannot tell."""
        listed = await self._checkout.script(f"only_elsewhere={'yes' * only_elsewhere}{_IN_USE}")
        return {os.fsdecode(word) for word in listed.split()}

    async def stashes(self) -> list[tuple[str, str]]:
        """Each commit with its message, newest first."""
        log = ("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "--ignore-missing", STASH, "--")
        lines = os.fsdecode(await self._checkout.raw(*log)).split("\n")[:-1]
        return [(commit, message or "stash") for commit, _, message in (line.partition(" ") for line in lines)]

    async def _list(self) -> Listing:
        listed = await self._checkout.raw("for-each-ref", "--format=%(HEAD)%(objectname) %(refname) %(symref)")
        listing = {}
        for line in os.fsdecode(listed).split("\n")[:-1]:
            object_id, ref, points_to = line[1:].split(" ")
            if not points_to and not ref.startswith(_NOT_OURS):
                listing[ref] = object_id
            if line[0] == "*":
                listing[HEAD] = ref
        if HEAD not in listing and (position := await self._checkout.position()):
            listing[HEAD] = position.split()[0]
        if listing.pop(STASH, ""):
            listing.update(reversed(await self.stashes()))
        return listing

    async def _has_all(self, objects: Collection[str]) -> bool:
        try:
            if objects:
                # In this place, `--ignore-missing` forgives a damaged ref, and not one of `objects`.
                walk = ("rev-list", "--objects", "--quiet", "--stdin", "--ignore-missing", "--not", "--all")
                await self._checkout.git(*walk, stdin=_lines(objects))
        except Failed:
            return False
        return True

    def _has(self, name: str) -> bool:
        return (self._folder / name).is_file()

    def _version(self) -> str:
        if self._git_folder.is_symlink() or (self._git_folder / "refs").is_symlink():
            return secrets.token_hex(8)  # A link may lead anywhere, so it is not walked.
        names = [HEAD, "packed-refs", "reftable/tables.list", f"logs/{STASH}"]
        for above, folders, files in os.walk(self._git_folder / "refs"):
            inside = os.path.relpath(above, self._git_folder)
            folders[:] = [each for each in folders if f"{inside}/{each}/" not in _NOT_OURS]
            names += [f"{inside}/{each}" for each in files]
        return f"{names} {self._checkout.version_of(*names)}"

    def _store(self, listing: Listing) -> str:
        text = json.dumps(listing)
        path = self._folder / sha256(text.encode()).hexdigest()[:32]
        if not path.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(path, text, durable=True)
        os.utime(path, ns=(time.time_ns(), time.time_ns()))
        others = sorted(set(self._folder.glob("?" * len(path.name))) - {path}, key=lambda each: each.stat().st_mtime_ns)
        for old in others[: 1 - MAX_LISTINGS]:
            old.unlink()
        return path.name

    def _store_pack(self, pack: bytes) -> None:
        with replacing(self._folder / f"{sha256(pack).hexdigest()[:32]}.pack", durable=True) as draft:
            draft.write_bytes(pack)


def moves_between(old: Listing, new: Listing) -> Moves:
    return {key: [old.get(key, ""), new.get(key, "")] for key in {**old, **new} if old.get(key) != new.get(key)}


def followed_by(first: Moves, then: Moves) -> Moves:
    """Where somebody else changed a key between the two, their value is the one to go back to."""
    joined = dict(first)
    for key, (old, new) in then.items():
        joined[key] = [first[key][0] if key in first and first[key][1] == old else old, new]
    return {key: move for key, move in joined.items() if move[0] != move[1]}


def is_stash(key: str) -> bool:
    return key != HEAD and not key.startswith("refs/")


def object_of(key: str, value: str) -> str:
    """Empty for a missing key, and for a `HEAD` that is on a branch."""
    return "" if not value or (key == HEAD and value.startswith("refs/")) else key if is_stash(key) else value


def describe(key: str) -> str:
    if is_stash(key):
        return f"stash {key[:12]}"
    for prefix, kind in (("refs/heads/", "branch "), ("refs/tags/", "tag ")):
        if key.startswith(prefix):
            key = kind + key.removeprefix(prefix)
    return os.fsencode(key).decode(errors="replace")


def describe_path(path: str) -> str:
    """For people, if `Changes.paths` gave this path for a ref or for the whole repository. Empty for a file."""
    if not (match := _GIT_PATH.fullmatch(path)):
        return ""
    project, key = match.groups()
    what = {STASH: "the stashes", "index": "what is staged"}.get(key, describe(key)) if key else _GONE
    return f"{what} ({project})" if project else what


def _objects(listing: Listing) -> set[str]:
    return {object_of(key, value) for key, value in listing.items()} - {""}


def _lines(lines: Collection[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
