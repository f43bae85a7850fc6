"""Fetching from the project and pushing to it. Credentials are used only in the bot's own repositories."""

import logging
import re
from collections.abc import Mapping

from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.git.checkout import Checkout
from threadhand_tools.workspace.git.mirror import EVERY_REF, FETCH, Mirror
from threadhand_tools.workspace.git.programs import FIRST_ANSWER_SECONDS, Failed, output_of, outside
from threadhand_tools.workspace.git.repository import EMPTY_TREE, Repository
from threadhand_tools.workspace.project import GitCredentials
from threadhand_tools.workspace.publishing.failures import cure_for
from threadhand_tools.workspace.record import Record

log = logging.getLogger(__name__)


class Origin:
    """Used while the workspace's lock is held."""

    def __init__(
        self,
        source: str,
        record: Record,
        repository: Repository,
        checkout: Checkout,
        environ: Mapping[str, str],
        *,
        credentials: GitCredentials,
    ) -> None:
        self.record = record
        self.repository = repository
        self.previous_head = ""
        """Set by `push`: the commit that the remote branch was at. Empty if there was no such branch."""
        self._source = source
        self._checkout = checkout
        self._environ = environ
        self._credentials = credentials

    async def base(self) -> str:
        """The commit that changes are measured from. It advances when the workspace merges newer commits."""
        base, tip = self.record.base, self.record.tip
        if base != tip:
            shared = await self._newest_merged(tip)
            if shared and (not base or await self.repository.is_ancestor(base, shared)):
                return shared
        return base or EMPTY_TREE

    async def last_published(self) -> str:
        """The newest commit of the thread's remote branch that the workspace has. Empty before the first publish."""
        published = self.record.published
        if published and (fetched := await self._fetched_head()):
            merged = await self._newest_merged(fetched)
            if merged and await self.repository.is_ancestor(published, merged):
                return merged
        return published

    async def fetch(self, mirror: Mirror) -> str:
        record, cached = self.record, mirror.repository.path
        async with mirror.fresh():
            await self.repository.git(*FETCH, cached, *EVERY_REF)
            record.tip = await self.repository.resolve(f"refs/heads/{record.target}") or record.tip
            record.save(self.repository)
        try:
            # --force because tags such as `nightly` move; --prune because a deleted `fix` would block `fix/one`.
            options = ("--quiet", "--update-shallow", "--force", "--tags", "--prune")
            await self._checkout.git("fetch", *options, str(cached), "refs/heads/*:refs/remotes/origin/*", read=cached)
        except Failed as error:
            raise ToolError(f"The project was fetched, but the workspace's repository refused it: {error}") from None
        return f"{await self._news_of_target()} {await self._news_of_own_branch()}".strip()

    async def push(self, branch: str, base: str, tree: str, message: str) -> bool:
        """Adds one commit to the branch, never by force. False if the branch already has these files."""
        repository, record, ref = self.repository, self.record, f"refs/heads/{branch}"
        listed = await self._reach_source("ls-remote", "--", self._source, ref, silence=FIRST_ANSWER_SECONDS)
        theirs = next((line[:40] for line in listed.splitlines() if line.endswith(f"\t{ref}")), "")
        self.previous_head = theirs
        if theirs and theirs not in record.pushed and await self._newest_merged(theirs) != theirs:
            raise ToolError(
                f"Somebody else has pushed to {branch}, or this thread did from an earlier copy, so nothing was "
                f"published. Call sync, commit your work, run `git merge origin/{branch}`, and publish again."
            )
        parents = [theirs] if theirs else []
        if base != EMPTY_TREE and not (theirs and await repository.is_ancestor(base, theirs)):
            parents.append(base)
        if parents == [theirs] and await repository.resolve(theirs, "tree") == tree:
            await self._note_published(branch, base, theirs)
            return False
        commit = await repository.commit(tree, parents, message)
        record.branch = branch
        record.pushed.append(commit)
        record.save(repository)
        only_this = ("--no-verify", "--no-follow-tags", "--recurse-submodules=no")
        await self._reach_source("push", "--quiet", *only_this, "--", self._source, f"{commit}:{ref}")
        await self._note_published(branch, base, commit)
        return True

    async def _note_published(self, branch: str, base: str, commit: str) -> None:
        self.record.branch, self.record.published = branch, commit
        if base != EMPTY_TREE:
            self.record.base = base
        self.record.save(self.repository)
        try:
            await self._add_to_checkout(branch, base, commit)
        except ToolError as error:
            # The push has succeeded. A command may have removed or locked the workspace's own repository.
            log.warning("The workspace's repository did not take the published commit: %s", error)

    async def _add_to_checkout(self, branch: str, base: str, commit: str) -> None:
        """Puts the published commit in the workspace's history, so a reviewer's commit on it merges cleanly.

        No file changes. The commit travels as a pack, since git in the workspace may not see the private repository.
        """
        git = self._checkout.git
        wanted = f"{commit}\n" if base == EMPTY_TREE else f"{commit}\n^{base}\n"
        packing = outside("git", "pack-objects", "--quiet", "--revs", "--stdout", env=self.repository.environment())
        await git("index-pack", "--stdin", stdin=await output_of(packing, stdin=wanted.encode()))
        await git("update-ref", f"refs/remotes/origin/{branch}", commit)

        head, _, ref = (await self._checkout.position()).partition(" ")
        shared = await self._newest_merged(commit)
        # HEAD is detached during a rebase. Replacing the index would spoil that, or an unfinished merge.
        if shared == commit or ref == "HEAD" or await git("rev-parse", "--revs-only", "MERGE_HEAD"):
            return
        new_head = commit
        if head and head != shared:
            # The model has commits of its own. A merge commit keeps them in `git log`.
            identity = ("-c", "user.name=Threadhand", "-c", "user.email=threadhand@localhost")
            merge = ("--no-gpg-sign", "-p", head, "-p", commit, "-m", f"Publish {branch}", f"{commit}^{{tree}}")
            new_head = await git(*identity, "commit-tree", *merge)
        await git("read-tree", commit)
        await git("update-ref", "-m", "publish", "HEAD", new_head)

    async def _news_of_target(self) -> str:
        target, tip = self.record.target, self.record.tip
        if not target or not tip:
            return "Fetched every branch as origin/NAME."
        behind = await self.repository.git("rev-list", "--count", tip, f"^{await self.base()}")
        if behind == "0":
            return f"Fetched. The workspace has all of origin/{target}."
        return (
            f"Fetched. origin/{target} has {behind} new commit(s). No file has changed yet: "
            f"commit your work, then run `git merge origin/{target}`."
        )

    async def _news_of_own_branch(self) -> str:
        branch = self.record.branch
        if not self.record.published:
            return ""
        if not (fetched := await self._fetched_head()):
            return f"This thread's branch {branch} has been deleted. No work is lost: publish makes it again."
        if fetched in self.record.pushed or (merged := await self._newest_merged(fetched)) == fetched:
            return ""
        known = [f"^{commit}" for commit in (merged, self.record.published) if commit]
        count = await self.repository.git("rev-list", "--count", fetched, *known)
        return (
            f"Somebody else has pushed {count} commit(s) to this thread's branch. "
            f"Commit your work, then run `git merge origin/{branch}` before you publish."
        )

    async def _fetched_head(self) -> str:
        """Where the thread's remote branch stood at the last fetch."""
        return await self.repository.resolve(f"refs/heads/{self.record.branch}")

    async def _reach_source(self, *arguments: str, silence: float | None = None) -> str:
        credentials = await self._credentials(self._source)
        try:
            return await self.repository.as_operator({**self._environ, **credentials}, *arguments, silence=silence)
        except Failed as error:
            cure = cure_for(str(error), with_token=bool(credentials))
            raise ToolError(
                f"Publishing to {self.record.source} failed, and the work is still in the workspace. "
                f"{cure} Git said: {error}"
            ) from None

    async def _newest_merged(self, commit: str) -> str:
        """The newest ancestor of `commit` that the workspace has merged.

        Commands control the workspace's repository, so its answer is checked against the private one.
        """
        try:
            claimed = await self._checkout.git("merge-base", "HEAD", commit)
        except Failed:
            return ""
        valid = re.fullmatch("[0-9a-f]{40}", claimed) and await self.repository.is_ancestor(claimed, commit)
        return claimed if valid else ""
