"""What `publish` shows before it pushes, and says afterwards."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from threadhand_tools.arguments import Arguments
from threadhand_tools.text.secrets import mask, masked_values
from threadhand_tools.tool import CallContext, FileChange, Output, Preview, ToolError
from threadhand_tools.workspace.git.diffs import readable_patch
from threadhand_tools.workspace.git.programs import Failed
from threadhand_tools.workspace.git.repository import EMPTY_TREE, Repository
from threadhand_tools.workspace.git.worktree import Reading
from threadhand_tools.workspace.publishing.address import pull_request_link
from threadhand_tools.workspace.record import Record

PREVIEW_BYTES = 10_000_000
_OWN_BRANCH = re.compile(r"threadhand/\w[\w./-]*")


class Publish(Arguments):
    title: str
    body: str = ""


@dataclass(frozen=True)
class Publication:
    record: Record
    branch: str
    base: str
    reading: Reading
    message: str
    last_published: str = ""
    """The branch's newest commit that the workspace has. Empty at the first publish."""

    async def preview(self, repository: Repository, context: CallContext) -> Preview:
        if not _OWN_BRANCH.fullmatch(self.branch):
            raise ToolError(f"Only a branch named threadhand/... can be published, and this one is {self.branch}.")
        tree = self.reading.tree
        paths = await repository.differing(self.base, tree)
        for path in paths:
            context.check_path(path)
        if not paths and not self.record.pushed:
            raise ToolError(f"There is nothing to publish: no file differs from the project. {self.left_out}".strip())
        patch = await readable_patch(repository, self.base, tree, most=PREVIEW_BYTES)
        await self._refuse_secrets(repository, patch.text, context.secrets)
        warnings = (*patch.warnings, *self._omissions)
        parts = (
            f"Push to {self.branch} of {self.record.source}",
            indented(self.message),
            # A card cuts its warnings short, so the body has them whole.
            *map(indented, warnings),
            *await self._since_last_publish(repository, context),
            patch.text or "No file differs.",
        )
        return Preview(
            f"{len(paths)} {'file' if len(paths) == 1 else 'files'} to {self.branch}",
            "\n\n".join(filter(None, parts)),
            "diff",
            paths=paths,
            fingerprint=self.base + tree,
            warnings=warnings,
            changes=await _changes(repository, self.base, tree),
        )

    def outcome(self, *, pushed: bool, was_missing: bool) -> Output:
        text = self.report(pushed=pushed, was_missing=was_missing)
        if not pushed:
            return Output(text)
        link = pull_request_link(self.record.source, self.branch, self.record.target)
        announcement = f"Published the branch `{self.branch}`." + (f" [Open a pull request]({link})" if link else "")
        return Output(f"{text} Pull request: {link}" if link else text, announcement=announcement)

    def report(self, *, pushed: bool, was_missing: bool) -> str:
        """What the model is told about the push."""
        if not pushed:
            return f"{self.branch} has these changes already."
        recreated = "The branch had been deleted, so it was made again." if was_missing and self.last_published else ""
        return " ".join(filter(None, (f"Pushed {self.branch} to {self.record.source}.", recreated, self.left_out)))

    @property
    def left_out(self) -> str:
        return " ".join(self._omissions)

    @property
    def _omissions(self) -> tuple[str, ...]:
        names = ", ".join(repr(name.decode(errors="replace")) for name in self.reading.skipped[:20])
        skipped = [f"Left out as too large or unreadable: {names}."] if names else []
        return (*skipped, *self.reading.left_out)

    async def _since_last_publish(self, repository: Repository, context: CallContext) -> tuple[str, ...]:
        """The parts of the card that come before the whole diff. None at the first publish."""
        if not self.last_published:
            return ()
        before, tree = await self._last_published_with_base(repository), self.reading.tree
        if not all(map(context.may_read, await repository.differing(before, tree))):
            return ("What is new since the last publish is not shown apart, because a rule guards one of its files.",)
        patch = await readable_patch(repository, before, tree, most=PREVIEW_BYTES)
        return "New since the last publish:", patch.text.rstrip("\n") or "Nothing.", "The whole branch:"

    async def _last_published_with_base(self, repository: Repository) -> str:
        """The last publish plus the project's commits that were merged since, so that those do not show as new."""
        if self.base == EMPTY_TREE or await repository.is_ancestor(self.base, self.last_published):
            return self.last_published
        try:
            return await repository.git("merge-tree", "--write-tree", self.last_published, self.base)
        except Failed:
            # The merge had conflicts, or git is older than 2.38. The card then shows the merged commits too.
            return self.last_published

    async def _refuse_secrets(self, repository: Repository, patch: str, secrets: Sequence[str]) -> None:
        """The card masks a secret, and hides one in a binary file, but the branch would get the real value."""
        lines = [value for value in masked_values(tuple(secrets)) if "\n" not in value]
        files = await repository.holding(self.reading.tree, lines)
        if files:
            files -= await repository.holding(self.base, lines)
        if files:
            raise ToolError(f"{min(files)} contains one of the bot's secrets. Take it out, then publish again.")
        added = "\n".join([self.message, *(line for line in patch.split("\n") if not line.startswith(("-", " ", "@")))])
        if mask(added, secrets) != added:
            raise ToolError("The changes or the message contain one of the bot's secrets. Take it out, then try again.")


async def _changes(repository: Repository, before: str, after: str) -> tuple[FileChange, ...]:
    listing = await repository.raw("diff-tree", "-r", "-z", "--numstat", before, after)
    rows = (row.split("\t", 2) for row in listing.decode(errors="replace").split("\0")[:-1])
    return tuple(
        FileChange(path) if added == "-" else FileChange(path, int(added), int(removed))
        for added, removed, path in rows
    )


def indented(text: str) -> str:
    """The model's words are indented on a card, so that they cannot pass for a part of the diff."""
    return "\n".join(f"    {line}".rstrip() for line in text.splitlines())


def commit_message(arguments: Publish, requesters: Sequence[str]) -> str:
    title = " ".join(arguments.title.split())
    credit = "\n".join(f"Requested-by: {' '.join(name.split())}" for name in requesters)
    message = "\n\n".join(filter(None, (title, arguments.body.strip(), credit))) + "\n"
    if not title or "\0" in message:
        raise ToolError("Give a title, with no NUL character in it or in the body.")
    return message
