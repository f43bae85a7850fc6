"""Fetching from the project and pushing to it. Credentials are used only in the bot's own repositories."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.git.checkout import Checkout
from threadhand_tools.workspace.git.mirror import EVERY_REF, FETCH, STALLED_FETCH_SECONDS, Mirror
from threadhand_tools.workspace.git.programs import FIRST_ANSWER_SECONDS, Failed
from threadhand_tools.workspace.git.repository import EMPTY_TREE, Repository
from threadhand_tools.workspace.project import GitCredentials
from threadhand_tools.workspace.publishing.failures import cure_for
from threadhand_tools.workspace.record import PullHead, Record

log = logging.getLogger(__name__)

DEFAULT_AUTHOR = "Threadhand <threadhand@localhost>"
MAX_MERGED = 20
_FORK_HEAD = "refs/fork-head"
"""Not under refs/heads, so that a fork's commits never count as the project's own."""


@dataclass(frozen=True)
class Commit:
    """What one publish adds to a branch."""

    branch: str
    base: str
    merged: tuple[str, ...]
    """Commits of the project's other branches that the workspace has merged. They become parents too."""
    tree: str
    message: str
    committer: str
    """`Name <address>`."""
    author: str = ""
    """Where it is somebody else."""


class Origin:
    """Used while the workspace's lock is held. Commands control the workspace's repository, so each of its answers
    is checked against the private one."""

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
        self._source = source
        self._checkout = checkout
        self._environ = environ
        self._credentials = credentials

    async def base(self) -> str:
        """The commit that changes are measured from: the merge base that a forge would find after a publish."""
        record = self.record
        if not record.tip or not (shared := await self._newest_merged_of_target()):
            return record.base or EMPTY_TREE
        if record.published and shared != record.tip:
            # The branch keeps what was published, even where the workspace has gone back since.
            return await self.repository.git("merge-base", record.tip, shared, record.published)
        return shared

    async def branches(self) -> set[str]:
        """The project's, as last fetched."""
        return set((await self.repository.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")).split())

    async def other_branches_merged(self, base: str) -> tuple[str, ...]:
        """The newest commits that the workspace has of branches other than its own, unless `base` has them too."""
        try:
            heads = await self._heads()
            edge = await self._checkout.git("rev-list", "--boundary", *heads, "--not", "--remotes=origin")
        except Failed:
            return ()
        claimed = dict.fromkeys([*heads, *re.findall("^-([0-9a-f]{40})$", edge, re.MULTILINE)])
        merged = []
        for commit in [each for each in claimed if each not in (base, *self.record.pushed)][:MAX_MERGED]:
            is_known = await self.repository.resolve(commit)
            if is_known and await self._is_of_another_branch(commit, base) and await self._keeps_base(commit, base):
                merged.append(commit)
        return tuple(merged)

    async def last_published(self) -> str:
        """The branch's newest commit that the workspace has. Empty before the first publish."""
        if not (published := self.record.published):
            return ""
        if (fetched := await self._fetched_head()) and (merged := await self._newest_merged(fetched)):
            return merged if await self.repository.is_ancestor(published, merged) else published
        return published

    async def require_others_commits(self, base: str) -> None:
        """Without this, a publish after an undo would revert what other people have committed."""
        if (pull := self.record.pull) and await self._newest_merged(pull.commit) != pull.commit:
            raise ToolError(
                f"The workspace no longer has the commits of pull request {pull.number}, and the bot never forces. "
                f"Commit your work and run `git merge {self._tracking_name}`, or check the pull request out again."
            )
        if not self.record.published or base == EMPTY_TREE:
            return
        for commit in (*await self._published_of_others(base), base):
            if await self._newest_merged(commit) not in ("", commit):
                raise ToolError(
                    "The branch has other people's commits that the workspace no longer has, so publishing would "
                    f"revert them. Commit your work, run `git merge {commit[:12]}`, and publish again."
                )

    async def _published_of_others(self, base: str) -> list[str]:
        """The newest commit that others put on top of the first publish, and what publishes took of other branches."""
        record = self.record
        listed = await self.repository.git("rev-list", "--first-parent", "--parents", record.published, f"^{base}")
        line = [row.split() for row in listed.splitlines()]
        first = max((at for at, (commit, *_) in enumerate(line) if commit in record.pushed), default=0)
        on_top = [commit for commit, *_ in line[:first] if commit not in record.pushed]
        parents = {each for commit, *parents in line if commit in record.pushed for each in parents}
        taken = sorted(parents - {base, record.base, *record.pushed})
        return [*on_top[:1], *[each for each in taken if await self._is_of_another_branch(each, base)]]

    async def _is_of_another_branch(self, commit: str, base: str) -> bool:
        if await self.repository.is_ancestor(commit, base):
            return False
        holders = await self.repository.git("branch", "--format=%(refname:lstrip=2)", "--contains", commit)
        return bool(set(holders.split()) - {self.record.branch})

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
            if record.pull and record.pull.fork:
                await self._track(await self.fetch_pull(record.pull))
        except Failed as error:
            raise ToolError(f"The project was fetched, but the workspace's repository refused it: {error}") from None
        return f"{await self._news_of_target()} {await self._news_of_own_branch()}".strip()

    async def fetch_pull(self, pull: PullHead | None) -> str:
        """After `fetch`: the pull request's newest commit, or for None that of the branch that the copy started from.

        A fork's commits come through the project's own ref for them, and never enter the mirror that threads share.
        """
        if pull and pull.fork:
            fetch = (*FETCH, "--", self._source, f"+{pull.ref}:{_FORK_HEAD}")
            try:
                await self._as_operator(*fetch, silence=STALLED_FETCH_SECONDS)
            except Failed as error:
                raise ToolError(f"Pull request {pull.number} could not be fetched. Git said: {error}") from None
            return await self.fork_head()
        branch = pull.branch if pull else self.record.own_target or self.record.target
        if not (head := await self.repository.resolve(f"refs/heads/{branch}")):
            raise ToolError(f"The project has no branch {branch!r} any more, so there is nothing to check out.")
        return head

    async def fork_head(self) -> str:
        """The fork's commit that was last fetched. Empty if there is none."""
        return await self.repository.resolve(_FORK_HEAD)

    async def switch_to(self, pull: PullHead | None, head: str, own_branch: str) -> None:
        """Replaces the workspace's files with those of `head`, and makes the pull request's branch the copy's."""
        record = self.record
        own_target = record.own_target or record.target
        target = pull.target if pull else own_target
        tip = await self.repository.resolve(f"refs/heads/{target}")
        try:
            base = await self.repository.git("merge-base", tip, head)
            await self._send_to_checkout(head, base)
            await self._checkout.git("checkout", "--force", "-B", f"pr-{pull.number}" if pull else own_branch, head)
        except Failed as error:
            raise ToolError(f"The checkout failed. Git said: {error}") from None
        record.target, record.own_target, record.tip, record.base, record.merged = target, own_target, tip, base, ""
        record.branch, record.published, record.pushed = (pull.branch, head, []) if pull else ("", "", [])
        record.pull = pull and replace(pull, commit=head)
        record.may_share_downloads = False
        record.save(self.repository)
        if pull:
            await self._track(head)

    async def push(self, commit: Commit) -> tuple[bool, str]:
        """Adds one commit to the branch, never by force.

        Returns False if the branch had these files already, and the commit that it was at, if it existed.
        """
        repository, record, ref = self.repository, self.record, f"refs/heads/{commit.branch}"
        listed = await self._reach_destination("ls-remote", "--", ref, silence=FIRST_ANSWER_SECONDS)
        theirs = next((line[:40] for line in listed.splitlines() if line.endswith(f"\t{ref}")), "")
        record.branch = commit.branch
        if record.pull and not theirs:
            raise ToolError(f"{commit.branch} has been deleted. It is not this thread's, so it is not made again.")
        is_known = theirs in record.pushed or (theirs and await self._newest_merged(theirs) == theirs)
        if theirs and not (is_known and await self._keeps_base(theirs, commit.base)):
            record.save(repository)
            raise ToolError(
                f"Somebody else has pushed to {commit.branch}, or this thread did from an earlier copy, so nothing "
                f"was published. Call sync, commit your work, run `git merge {self._tracking_name}`, and publish again."
            )
        parents = await self._parents(theirs, commit)
        if parents == [theirs] and await repository.resolve(theirs, "tree") == commit.tree:
            await self._note_published(commit.base, theirs)
            return False, theirs
        made = await repository.git(*_commit_tree(commit, parents), stdin=commit.message.encode(errors="replace"))
        record.pushed.append(made)
        record.save(repository)
        only_this = ("--no-verify", "--no-follow-tags", "--recurse-submodules=no")
        await self._reach_destination("push", "--quiet", *only_this, "--", f"{made}:{ref}")
        await self._note_published(commit.base, made)
        return True, theirs

    async def _keeps_base(self, parent: str, base: str) -> bool:
        """A parent with newer commits of the target would make the pull request's diff differ from the card's."""
        try:
            shared = await self.repository.git("merge-base", self.record.tip, parent)
        except Failed:
            return True
        return shared == base or await self.repository.is_ancestor(shared, base)

    async def _parents(self, theirs: str, commit: Commit) -> list[str]:
        others = [each for each in (commit.base, *commit.merged) if each != EMPTY_TREE]
        if not others or (not theirs and len(others) == 1):
            return [theirs] if theirs else others
        needed = (await self.repository.git("merge-base", "--independent", *filter(None, (theirs, *others)))).split()
        return list(dict.fromkeys(filter(None, (theirs, *(each for each in others if each in needed)))))

    async def _note_published(self, base: str, commit: str) -> None:
        self.record.published = commit
        if base != EMPTY_TREE:
            self.record.base = base
        self.record.save(self.repository)
        try:
            await self._add_to_checkout(base, commit)
        except ToolError as error:
            # The push has succeeded. A command may have removed or locked the workspace's own repository.
            log.warning("The workspace's repository did not take the published commit: %s", error)

    async def _add_to_checkout(self, base: str, commit: str) -> None:
        """Puts the published commit in the workspace's history, so a reviewer's commit on it merges cleanly.

        No file changes. A merge that was resolved but not committed is thereby concluded.
        """
        git = self._checkout.git
        await self._send_to_checkout(commit, base)
        await self._track(commit)
        heads = await self._heads() if await self._checkout.position() else []
        parents = (await git("merge-base", "--independent", *heads, commit)).split()
        if parents == heads[:1]:
            return
        if parents != [commit]:
            # The model has commits of its own. A merge commit keeps them in `git log`.
            merge = Commit("", "", (), f"{commit}^{{tree}}", "", DEFAULT_AUTHOR)
            commit = await git(*_commit_tree(merge, parents), "-m", f"Publish {self.record.branch}")
        await git("read-tree", commit)
        await git("update-ref", "-m", "publish", "HEAD", commit)
        await git("merge", "--quit")

    async def _send_to_checkout(self, commit: str, base: str) -> None:
        """The commit travels as a pack, since git in the workspace may not see the private repository."""
        wanted = f"{commit}\n" if base == EMPTY_TREE else f"{commit}\n^{base}\n"
        pack = await self.repository.raw("pack-objects", "--quiet", "--revs", "--stdout", stdin=wanted.encode())
        await self._checkout.git("index-pack", "--stdin", stdin=pack)

    async def _track(self, commit: str) -> None:
        await self._checkout.git("update-ref", f"refs/remotes/{self._tracking_name}", commit)

    @property
    def _tracking_name(self) -> str:
        """What git in the workspace calls the remote branch."""
        pull = self.record.pull
        return f"fork/pr-{pull.number}" if pull and pull.fork else f"origin/{self.record.branch}"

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
        record = self.record
        if not record.published:
            return ""
        if not (fetched := await self._fetched_head()):
            cure = "" if record.pull else " No work is lost: publish makes it again."
            return f"This thread's branch {record.branch} has been deleted.{cure}"
        if fetched in record.pushed or (merged := await self._newest_merged(fetched)) == fetched:
            return ""
        known = [f"^{commit}" for commit in (merged, record.published) if commit]
        count = await self.repository.git("rev-list", "--count", fetched, *known)
        return (
            f"Somebody else has pushed {count} commit(s) to this thread's branch. "
            f"Commit your work, then run `git merge {self._tracking_name}` before you publish."
        )

    async def _fetched_head(self) -> str:
        """Where the thread's remote branch stood at the last fetch."""
        pull = self.record.pull
        return await self.repository.resolve(_FORK_HEAD if pull and pull.fork else f"refs/heads/{self.record.branch}")

    async def _reach_destination(self, *arguments: str, silence: float | None = None) -> str:
        """The destination's address goes before the last argument."""
        fork = self.record.pull.fork if self.record.pull else ""
        # A rule that rewrites the project's URL would also match a fork's URL that begins the same way.
        as_it_is = ("-c", f"url.{fork}.insteadOf={fork}") if fork.startswith(self._source) else ()
        try:
            *before, last = arguments
            return await self._as_operator(*as_it_is, *before, fork or self._source, last, silence=silence)
        except Failed as error:
            cure = cure_for(str(error), with_token=bool(await self._credentials(self._source)), to_fork=bool(fork))
            raise ToolError(
                f"Publishing to {self.record.destination} failed, and the work is still in the workspace. "
                f"{cure} Git said: {error}"
            ) from None

    async def _as_operator(self, *arguments: str, silence: float | None) -> str:
        environ = {**self._environ, **await self._credentials(self._source)}
        return await self.repository.as_operator(environ, *arguments, silence=silence)

    async def _heads(self) -> list[str]:
        """The parents of the workspace's next commit: two during a merge."""
        listed = await self._checkout.git("rev-list", "--no-walk=unsorted", "--ignore-missing", "HEAD", "MERGE_HEAD")
        return re.findall("^[0-9a-f]{40}$", listed, re.MULTILINE)[:2]

    async def _newest_merged_of_target(self) -> str:
        """After a sync that was cut short, the workspace lacks the tip and has only an earlier commit of the target."""
        if merged := await self._newest_merged(self.record.tip):
            return merged
        merged = await self._newest_merged_as_claimed(f"refs/remotes/origin/{self.record.target}")
        return merged if merged and await self.repository.is_ancestor(merged, self.record.tip) else ""

    async def _newest_merged(self, commit: str) -> str:
        """The newest ancestor of `commit` that the workspace has merged, or is merging."""
        claimed = await self._newest_merged_as_claimed(commit)
        return claimed if claimed in ("", commit) or await self.repository.is_ancestor(claimed, commit) else ""

    async def _newest_merged_as_claimed(self, revision: str) -> str:
        """The workspace's own answer, which the model can forge."""
        try:
            heads = await self._heads() if self._checkout.is_merging else ["HEAD"]
            claimed = await self._checkout.git("merge-base", revision, *heads)
        except Failed:
            return ""
        return claimed if re.fullmatch("[0-9a-f]{40}", claimed) else ""


def _commit_tree(commit: Commit, parents: list[str]) -> list[str]:
    identity = []
    for role, person in (("author", commit.author or commit.committer), ("committer", commit.committer)):
        name, _, address = person.removesuffix(">").rpartition(" <")
        identity += ["-c", f"{role}.name={name}", "-c", f"{role}.email={address}"]
    return [
        *identity,
        "commit-tree",
        "--no-gpg-sign",
        *(word for each in parents for word in ("-p", each)),
        commit.tree,
    ]
