"""Fetching from the project and pushing to it. Credentials are used in the bot's own repositories alone."""

import re
from collections.abc import Mapping

from tools.tool import ToolError
from tools.workspace.checkout import Checkout
from tools.workspace.copy import Record
from tools.workspace.mirror import EVERY_REF, FETCH, Mirror
from tools.workspace.programs import Failed
from tools.workspace.repository import EMPTY_TREE, Repository


class Origin:
    """Used while the workspace's lock is held."""

    def __init__(
        self, source: str, record: Record, repository: Repository, checkout: Checkout, environ: Mapping[str, str]
    ) -> None:
        self._source = source
        self._record = record
        self._repository = repository
        self._checkout = checkout
        self._environ = environ

    async def base(self) -> str:
        """What changes are measured from. It moves on when the workspace has merged newer commits."""
        base, tip = self._record.base, self._record.tip
        if base != tip:
            shared = await self._shared_with(tip)
            if shared and (not base or await self._repository.is_ancestor(base, shared)):
                return shared
        return base or EMPTY_TREE

    async def fetch(self, mirror: Mirror) -> str:
        record, cached = self._record, mirror.repository.path
        async with mirror.fresh():
            await self._repository.git(*FETCH, cached, *EVERY_REF)
            record.tip = await self._repository.resolve(f"refs/heads/{record.target}") or record.tip
            record.save(self._repository)
        try:
            # Tags such as `nightly` move, and a deleted branch `fix` would be in the way of `fix/one`.
            options = ("--quiet", "--update-shallow", "--force", "--tags", "--prune")
            await self._checkout.git("fetch", *options, str(cached), "refs/heads/*:refs/remotes/origin/*", read=cached)
        except Failed as error:
            raise ToolError(f"The project was fetched, but the workspace's repository refused it: {error}") from None
        if not record.target or not record.tip:
            return "Fetched every branch as origin/NAME."
        base = await self.base()
        behind = await self._repository.git("rev-list", "--count", record.tip, f"^{base}")
        if behind == "0":
            return f"Fetched. The workspace has all of origin/{record.target}."
        return (
            f"Fetched. origin/{record.target} has {behind} new commit(s). No file has changed yet: "
            f"commit your work, then run `git merge origin/{record.target}`."
        )

    async def push(self, branch: str, base: str, tree: str, message: str) -> bool:
        """Adds one commit to the branch, never by force. False if the branch is like this already."""
        repository, record, ref = self._repository, self._record, f"refs/heads/{branch}"
        listed = await self._as_operator("ls-remote", "--", self._source, ref)
        theirs = next((line[:40] for line in listed.splitlines() if line.endswith(f"\t{ref}")), "")
        if theirs and theirs not in record.pushed and await self._shared_with(theirs) != theirs:
            raise ToolError(
                f"Somebody else has pushed to {branch}, or this thread did from an earlier copy, so nothing was "
                f"published. Call sync, commit your work, run `git merge origin/{branch}`, and publish again."
            )
        parents = [theirs] if theirs else []
        if base != EMPTY_TREE and not (theirs and await repository.is_ancestor(base, theirs)):
            parents.append(base)
        if parents == [theirs] and await repository.resolve(theirs, "tree") == tree:
            return False
        commit = await repository.commit(tree, parents, message)
        record.pushed.append(commit)
        record.save(repository)
        only_this = ("--no-verify", "--no-follow-tags", "--recurse-submodules=no")
        await self._as_operator("push", "--quiet", *only_this, "--", self._source, f"{commit}:{ref}")
        if base != EMPTY_TREE:
            record.base = base
            record.save(repository)
        return True

    async def _as_operator(self, *arguments: str) -> str:
        try:
            return await self._repository.as_operator(self._environ, *arguments)
        except Failed as error:
            cure = "The bot's user must be able to run `git push` there unprompted."
            raise ToolError(f"Publishing to {self._record.source} failed. {cure} Git said: {error}") from None

    async def _shared_with(self, commit: str) -> str:
        """The newest ancestor of `commit` that the workspace has merged. Its word is checked before use."""
        try:
            claimed = await self._checkout.git("merge-base", "HEAD", commit)
        except Failed:
            return ""
        valid = re.fullmatch("[0-9a-f]{40}", claimed) and await self._repository.is_ancestor(claimed, commit)
        return claimed if valid else ""
