"""Previews changes to files as one diff, then writes exactly those."""

import asyncio
import hashlib
from collections.abc import Sequence

from threadhand_tools.files.editing.diff import hunks
from threadhand_tools.files.editing.writing import FileWrite, refuse_oversize, write_all
from threadhand_tools.files.guards import CheckedPath
from threadhand_tools.files.safe_paths import SafePath
from threadhand_tools.text.encoding import (
    UTF_8,
    chosen_encoding,
    guess_note,
    has_cr_endings,
    is_binary,
    is_guess,
    name_of,
)
from threadhand_tools.text.likely_secrets import MIN_CHARACTERS, assigned_secrets
from threadhand_tools.text.secrets import MASK, mask
from threadhand_tools.tool import CallContext, Output, Plan, Preview, ToolError


def plan_changes(
    changes: Sequence[FileWrite], targets: Sequence[CheckedPath], asked: str | None, context: CallContext
) -> Plan:
    """The plan that gives files their new bytes. `asked` replaces a guessed encoding. Blocks: call it in a thread."""
    by_place = {change.place: change for change in changes}
    sources = {change.moved_from for change in changes}
    with_secrets = {target.place for target in targets if target.holds_secrets}
    diffs = []
    for change in changes:
        if change.place not in sources:
            source = by_place[change.moved_from or change.place]
            diffs.append(_FileDiff(change, source, asked, context, holds_secrets=source.place in with_secrets))
    subject = diffs[0].name if len(diffs) == 1 else f"{len(diffs)} files"
    states = ["absent" if change.before is None else hashlib.sha256(change.before).hexdigest() for change in changes]
    # Text is masked and decoded for the card, so only a hash of the bytes identifies what a diff is applied to.
    fingerprint = states[0] if len(states) == 1 else hashlib.sha256(" ".join(states).encode()).hexdigest()
    preview = Preview(
        f"{subject} +{sum(diff.added for diff in diffs)} −{sum(diff.removed for diff in diffs)}",
        mask("".join(diff.text for diff in diffs), context.secrets),
        "diff",
        paths=tuple(change.place.shown for change in changes),
        fingerprint=fingerprint,
    )

    async def run() -> Output:
        await asyncio.to_thread(write_all, changes, context)
        return Output("\n".join(diff.report for diff in diffs))

    return Plan(preview, run)


class _FileDiff:
    """One file's part of the card and of the result. `source` differs from `change` where the file was moved."""

    def __init__(
        self, change: FileWrite, source: FileWrite, asked: str | None, context: CallContext, *, holds_secrets: bool
    ) -> None:
        self._change, self._source, self._asked = change, source, asked
        before, after = source.before or b"", change.after or b""
        refuse_oversize("The new content", len(after), context)
        self._encoding = UTF_8 if is_binary(before) else chosen_encoding(source.place.shown, before, asked)
        if before == after:
            self._hunks = ""
        elif is_binary(before) and change.after is None:
            self._hunks = f"Binary file of {len(before):,} bytes\n"
        else:
            old, new = self._as_utf_8(before), self._as_utf_8(after)
            if new.count(MASK.encode()) > old.count(MASK.encode()):
                raise ToolError(
                    f"{MASK} stands for a hidden value, and writing it would lose that value. "
                    "Use edit_file on the text around it."
                )
            if has_cr_endings(old) and has_cr_endings(new):
                old, new = old.replace(b"\r", b"\n"), new.replace(b"\r", b"\n")
            self._hunks = hunks(old, new).decode(errors="backslashreplace")
            if holds_secrets:
                self._hunks = _without_secrets(self._hunks, old.decode(errors="backslashreplace"))
        self.added, self.removed = self._hunks.count("\n+"), self._hunks.count("\n-")

    def _as_utf_8(self, data: bytes) -> bytes:
        return data if self._encoding == UTF_8 else data.decode(self._encoding, errors="replace").encode()

    @property
    def name(self) -> str:
        name = self._change.place.printable
        return f"{self._source.place.printable} → {name}" if self._change.moved_from else name

    @property
    def text(self) -> str:
        change, source = self._change, self._source
        old = "/dev/null" if source.before is None else _labelled("a/", source.place)
        new = "/dev/null" if change.after is None else _labelled("b/", change.place)
        mode = ""
        if change.executable is not None and (change.executable or source.before is not None):
            mode = f"new mode {'100755' if change.executable else '100644'}\n"
        return f"{mode}--- {old}\n+++ {new}\n{self._hunks}"

    @property
    def report(self) -> str:
        if self._change.after is None:
            return f"Deleted {self.name}."
        verb = "Moved" if self._change.moved_from else "Created" if self._change.before is None else "Changed"
        encoding = "" if self._encoding == UTF_8 else f" It is still {name_of(self._encoding)}."
        if is_guess(self._encoding) and not self._asked:
            encoding = f" {guess_note(self._encoding)}"
        return f"{verb} {self.name} (+{self.added} −{self.removed} lines).{encoding}"


def _without_secrets(diff: str, before: str) -> str:
    """Masks the secrets that the file had. A new value stays, because whoever approves must see what is written."""
    values = {line.strip() for secret in assigned_secrets(before) for line in secret.splitlines()}
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= MIN_CHARACTERS:
            diff = diff.replace(value, MASK)
    return diff


def _labelled(prefix: str, place: SafePath) -> str:
    return prefix + place.printable if place.in_workspace else place.printable
