"""What `publish` shows before it pushes, and says afterwards."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tools.arguments import Arguments
from tools.secrets import mask, masked_values
from tools.tool import CallContext, Output, Preview, ToolError
from tools.workspace.copy import Record
from tools.workspace.project import pull_request_link
from tools.workspace.repository import Repository
from tools.workspace.worktree import Reading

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

    async def preview(self, repository: Repository, context: CallContext) -> Preview:
        if not _OWN_BRANCH.fullmatch(self.branch):
            raise ToolError(f"Only a branch named threadhand/... can be published, and this one is {self.branch}.")
        tree = self.reading.tree
        paths = await repository.differing(self.base, tree)
        if not paths and not self.record.pushed:
            raise ToolError(f"There is nothing to publish: no file differs from the project. {self._skipped}".strip())
        patch = (await repository.patch(self.base, tree, most=PREVIEW_BYTES)).decode(errors="replace")
        await self._refuse_secrets(repository, patch, context.secrets)
        # Indented, so that a message cannot pass for a part of the diff.
        message = "\n".join(f"    {line}".rstrip() for line in self.message.splitlines())
        parts = (f"Push to {self.branch} of {self.record.source}", message, self._skipped, patch or "No file differs.")
        summary = f"{len(paths)} file(s) to {self.branch}"
        return Preview(summary, "\n\n".join(filter(None, parts)), "diff", paths=paths, fingerprint=self.base + tree)

    def outcome(self, *, pushed: bool) -> Output:
        if not pushed:
            return Output(f"{self.branch} has these changes already.")
        link = pull_request_link(self.record.source, self.branch, self.record.target)
        text = f"Pushed {self.branch} to {self.record.source}. {self._skipped}".strip()
        announcement = f"Published the branch `{self.branch}`." + (f" [Open a pull request]({link})" if link else "")
        return Output(f"{text} Pull request: {link}" if link else text, announcement=announcement)

    async def _refuse_secrets(self, repository: Repository, patch: str, secrets: Sequence[str]) -> None:
        """The card would show a mask, or for a binary file nothing, where the branch gets the real value."""
        lines = [value for value in masked_values(tuple(secrets)) if "\n" not in value]
        files = await repository.holding(self.reading.tree, lines)
        if files and (files := files - await repository.holding(self.base, lines)):
            raise ToolError(f"{min(files)} contains one of the bot's secrets. Take it out, then publish again.")
        added = "\n".join([self.message, *(line for line in patch.split("\n") if not line.startswith(("-", " ", "@")))])
        if mask(added, secrets) != added:
            raise ToolError("The changes or the message contain one of the bot's secrets. Take it out, then try again.")

    @property
    def _skipped(self) -> str:
        names = ", ".join(repr(name.decode(errors="replace")) for name in self.reading.skipped[:20])
        return names and f"Left out as too large or unreadable: {names}."


def commit_message(arguments: Publish, requesters: Sequence[str]) -> str:
    title = " ".join(arguments.title.split())
    credit = "\n".join(f"Requested-by: {' '.join(name.split())}" for name in requesters)
    message = "\n\n".join(filter(None, (title, arguments.body.strip(), credit))) + "\n"
    if not title or "\0" in message:
        raise ToolError("Give a title, with no NUL character in it or in the body.")
    return message
