"""Gitea."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from urllib.parse import quote, urlsplit

from threadhand.features.pull_requests.forge import (
    AccessProbe,
    Account,
    Check,
    CheckState,
    Comment,
    ForgeError,
    Fork,
    Issue,
    Listing,
    PullRequest,
    Verdict,
)
from threadhand.features.pull_requests.forges.api import checking_replies
from threadhand.features.pull_requests.forges.github_style import GitHubStyle
from threadhand_tools.tool import Json
from threadhand_tools.workspace.git.diffs import FileDiff, parse_diff

_DRAFT = re.compile(r"\A(?:WIP:|\[WIP\])\s*", re.IGNORECASE)
_STATUSES: dict[str, CheckState] = {"success": "passed", "failure": "failed", "error": "failed", "pending": "pending"}
_VERDICTS: dict[str, Verdict] = {"APPROVED": "approved", "REQUEST_CHANGES": "changes requested", "COMMENT": ""}
# Gitea's API does not say which accounts are bots, so their usual names have to do.
_BOT_NAME = re.compile(r"[-_.]bot$", re.IGNORECASE)
_GHOST: Json = {"login": "Ghost", "id": -1}
_ACTIONS_JOB = re.compile(r"/actions/runs/\d+/jobs/\d+(?:/attempt/\d+)?$")
_NO_LOG = {
    403: "Gitea lists a repository's jobs only for its owner. "
    "For logs, the bot needs a token of the owner, or of a member of the organisation's Owners team.",
    404: "This forge has no API for a job's log: Forgejo and older versions of Gitea lack it. Read it on its page.",
}


@checking_replies
class Gitea(GitHubStyle):
    needs = "the `write:repository`, `write:issue` and `read:user` scopes, for a user who may write to the repository"
    git_user = "oauth2"
    templates: tuple[str, ...] = tuple(f"{folder}pull_request_template.md" for folder in ("", ".gitea/", ".github/"))

    @staticmethod
    def api_root(site: str) -> str:
        return f"{site}/api/v1"

    async def account(self) -> Account:
        user = await self._api.get("/user")
        # A user's own record has the address even if they hide it. This is the one that Gitea shows by default then.
        hidden = f"{user['login'].lower()}@noreply.{urlsplit(self._api.project.site).hostname}"
        email = hidden if (await self._api.get("/user/settings"))["hide_email"] else user["email"]
        return Account(user["id"], user["login"], email, user["full_name"])

    async def has_branch(self, name: str) -> bool:
        return await self._api.exists(f"{self._repo}/branches/{quote(name)}")

    async def find(self, branch: str) -> PullRequest | None:
        # Gitea ignores `?head=`, and /pulls/BASE/HEAD may give a closed pull request of the same branch.
        for each in await self._api.listed(f"{self._repo}/pulls", {"state": "open"}):
            if each["head"]["ref"] == branch and each["head"]["repo_id"] == each["base"]["repo_id"]:
                return _pull_request(each)
        return None

    async def create(self, branch: str, target: str, title: str, description: str, *, draft: bool) -> PullRequest:
        fields = {"head": branch, "base": target, **_texts(title, description, draft)}
        return _pull_request(await self._api.send("POST", f"{self._repo}/pulls", fields))

    async def update(self, pull: PullRequest, title: str, description: str, *, draft: bool) -> PullRequest:
        fields = _texts(title, description, draft)
        return _pull_request(await self._api.send("PATCH", f"{self._repo}/pulls/{pull.number}", fields))

    async def pull_request(self, number: int) -> PullRequest:
        return _pull_request(await self._api.get(f"{self._repo}/pulls/{number}"))

    async def recent_pulls(self, state: Listing) -> AsyncIterator[Sequence[PullRequest]]:
        async for page in self._api.pages(f"{self._repo}/pulls", {"state": state, "sort": "recentupdate"}):
            yield [_pull_request(each) for each in page]

    async def recent_issues(self, state: Listing, since: str) -> AsyncIterator[Sequence[Issue]]:
        query = {"state": state, "type": "issues"} | ({"since": since} if since else {})
        async for page in self._api.pages(f"{self._repo}/issues", query):
            yield [_issue(each) for each in page]

    async def fork_of(self, pull: PullRequest) -> Fork | None:
        if not (fork := pull.details["head"]["repo"]):
            return None
        is_writable = pull.details["allow_maintainer_edit"] or fork["permissions"]["push"]
        return Fork(fork["full_name"], fork["default_branch"], is_writable)

    async def checks(self, pull: PullRequest) -> list[Check]:
        statuses = await self._api.listed(f"{self._repo}/commits/{pull.head}/status", under="statuses")
        return [self._check(status) for status in statuses]

    async def log(self, pull: PullRequest, check: Check) -> str:
        if not check.job:
            return ""
        # A status names its job only by the address of the job's page.
        try:
            runs = await self._api.listed(f"{self._repo}/actions/runs", {"head_sha": pull.head}, under="workflow_runs")
            for run in runs:
                for job in await self._api.listed(f"{self._repo}/actions/runs/{run['id']}/jobs", under="jobs"):
                    if job["html_url"].endswith(check.job):
                        return await self._api.end_of_log(f"{self._repo}/actions/jobs/{job['id']}/logs")
        except ForgeError as error:
            if error.status not in _NO_LOG:
                raise
            raise ForgeError(_NO_LOG[error.status], status=error.status) from None
        return ""

    async def comments(self, subject: Issue) -> list[Comment]:
        # Gitea gives a conversation's comments, and a review's, without pages.
        talk = await self._api.get(f"{self._repo}/issues/{subject.number}/comments")
        comments = [_comment("comment", each) for each in talk]
        reviews = f"{self._repo}/pulls/{subject.number}/reviews"
        for review in await self._api.listed(reviews) if isinstance(subject, PullRequest) else ():
            if review["state"] not in _VERDICTS or review["dismissed"]:
                continue
            # A review's `submitted_at` is the time of its first draft. Submitting it sets `updated_at`.
            official, shown_at = review["official"], review.get("updated_at") or review["submitted_at"]
            whole = replace(_comment("review", review), verdict=_VERDICTS[review["state"]], by_writer=official)
            comments.append(replace(whole, written_at=shown_at))
            for each in await self._api.get(f"{reviews}/{review['id']}/comments") if review["comments_count"] else ():
                line = each["position"] or each["original_position"] or None
                side = "new_position" if each["position"] else "old_position"
                place = replace(_comment("line", each), path=each["path"], line=line, thread=side)
                at = max(place.written_at, shown_at)
                comments.append(replace(place, written_at=at, resolved=bool(each["resolver"]), by_writer=official))
        return sorted(comments, key=lambda comment: comment.written_at)

    async def is_reviewer(self, comment: Comment) -> bool:
        if comment.by_bot:
            return False
        if comment.by_writer:
            return True
        try:
            found = await self._api.get_if_exists(f"{self._repo}/collaborators/{quote(comment.author)}/permission")
        except ForgeError as error:
            if error.status != 403:
                raise
            return await self._is_writing_collaborator(comment.author)
        return bool(found) and found["permission"] in ("write", "admin", "owner")

    async def diff(self, pull: PullRequest) -> list[FileDiff]:
        whole = await self._api.text(f"{self._repo}/pulls/{pull.number}.diff")
        return await asyncio.to_thread(parse_diff, whole)

    async def reply(self, subject: Issue, to: Comment, text: str) -> str:
        # Gitea has no call for a reply, but shows the comments on one line as one conversation.
        fields = {"event": "COMMENT", "comments": [{"path": to.path, to.thread: to.line, "body": text}]}
        await self._api.send("POST", f"{self._repo}/pulls/{subject.number}/reviews", fields)
        return ""

    def probes(self, default_branch: str) -> list[AccessProbe]:
        owner = quote(self._api.project.path.partition("/")[0])
        without_user = "commits are not by that account, and only @threadhand names the bot. Add `read:user`"
        without_admin = "people who write through a team are heeded only when they approve or request changes"
        return [
            AccessProbe("open pull requests", "POST", f"{self._repo}/pulls"),
            AccessProbe("comment", "POST", f"{self._repo}/issues/0/comments"),
            AccessProbe("read its own account", "GET", "/user", without_user),
            AccessProbe("act as an admin", "GET", f"{self._repo}/collaborators/{owner}/permission", without_admin),
            AccessProbe("list jobs as an owner", "GET", f"{self._repo}/actions/runs", "Gitea Actions give no log"),
        ]

    def _as_issue(self, found: Json) -> Issue:
        return _issue(found)

    def _position(self, line: int) -> Json:
        return {"new_position": line}

    async def _is_writing_collaborator(self, login: str) -> bool:
        """Only a repository's admin may ask for somebody's permission. Any writer may read these two lists.

        Assignees are the writers, but also the members of teams that can only read. Hence the second list.
        """
        if login not in [user["login"] for user in await self._api.get(f"{self._repo}/assignees")]:
            return False
        collaborators = [user["login"] for user in await self._api.listed(f"{self._repo}/collaborators")]
        return login in collaborators or login.lower() == self._api.project.path.partition("/")[0].lower()

    def _check(self, status: Json) -> Check:
        url = status["target_url"]
        job = _ACTIONS_JOB.search(url)
        if url.startswith("/"):
            site = urlsplit(self._api.project.site)
            url = f"{site.scheme}://{site.netloc}{url}"
        state = _STATUSES.get(status["status"], "skipped")
        return Check(status["context"], state, url, status["description"], job[0] if job else "")


def _texts(title: str, description: str, draft: bool) -> Json:
    return {"title": ("WIP: " if draft else "") + _DRAFT.sub("", title), "body": description}


def _issue(found: Json) -> Issue:
    user = found["user"] or _GHOST
    return Issue(
        number=found["number"],
        title=found["title"],
        description=found["body"],
        author=user["login"],
        state="merged" if found.get("merged") else found["state"],
        url=found["html_url"],
        author_id=user["id"],
        by_bot=_is_bot(user),
        created_at=found["created_at"],
        updated_at=found["updated_at"],
    )


def _pull_request(found: Json) -> PullRequest:
    is_draft = bool(_DRAFT.match(found["title"]))
    return PullRequest(
        **vars(_issue(found | {"title": _DRAFT.sub("", found["title"])})),
        branch=found["head"]["label"],
        target=found["base"]["ref"],
        head=found["head"]["sha"],
        draft=is_draft,
        # A draft is never `mergeable`. Nor is any pull request for the moment in which Gitea looks for conflicts.
        has_conflicts=found["state"] == "open" and not found["mergeable"] and not is_draft,
        merged_by=(found["merged_by"] or {}).get("login", ""),
        from_fork=found["head"]["repo_id"] != found["base"]["repo_id"],
        details=found,
    )


def _is_bot(user: Json) -> bool:
    """Gitea's own accounts, such as the one for Actions, have negative ids."""
    return bool(user["id"] < 0 or _BOT_NAME.search(user["login"]))


def _comment(kind: str, found: Json) -> Comment:
    user = found["user"] or _GHOST
    return Comment(
        id=f"{kind}-{found['id']}",
        author=user["login"],
        text=found["body"],
        written_at=found.get("submitted_at") or found["created_at"],
        author_id=user["id"],
        by_bot=_is_bot(user),
    )
