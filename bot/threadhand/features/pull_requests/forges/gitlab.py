"""GitLab, where a pull request is called a merge request."""

import re
from collections.abc import AsyncIterator, Sequence
from typing import Literal
from urllib.parse import quote

from threadhand.features.pull_requests.forge import (
    AccessProbe,
    Account,
    Check,
    CheckState,
    Comment,
    ForgeError,
    Fork,
    Issue,
    LineComment,
    Listing,
    PullRequest,
    Verdict,
)
from threadhand.features.pull_requests.forges.api import ForgeApi, checking_replies
from threadhand_tools.tool import Json
from threadhand_tools.workspace.git.diffs import FileDiff

DEVELOPER = 30
"""The lowest access level that may push."""
_DRAFT = re.compile(r"\A(?:\s*(?:\[draft\]|\(draft\)|draft:))+\s*", re.IGNORECASE)
_STATES: dict[str, Literal["open", "merged", "closed"]] = {"merged": "merged", "closed": "closed"}
_JOB_STATES: dict[str, CheckState] = {
    "success": "passed",
    "failed": "failed",
    "canceled": "skipped",
    "skipped": "skipped",
    "manual": "skipped",
}
# GitLab records a verdict as a system note.
_VERDICTS: dict[str, Verdict] = {
    "approved this merge request": "approved",
    "requested changes": "changes requested",
}
DIFFS_PAGE_SIZE = 20
"""Before about 17.11, a page of over 30 diffs gets a 500."""
_BOT_NAME = re.compile(r"(project|group)_\d+_bot")
# Each line of a log may begin with a time and a stream, such as `01O`. A plus joins it to the line before.
_STREAM_MARK = re.compile(r"(\n|\A)\d{4}-\d\d-\d\dT[\d:.]+Z [0-9a-f]{2}[OE]([ +])")


@checking_replies
class GitLab:
    needs = "the `api` and `write_repository` scopes, and the Developer role"
    git_user = "oauth2"
    pull_ref = "refs/merge-requests/{}/head"
    templates: tuple[str, ...] = (".gitlab/merge_request_templates/default.md",)

    def __init__(self, api: ForgeApi) -> None:
        self._api = api
        self._project = f"/projects/{quote(api.project.path, safe='')}"

    @staticmethod
    def api_root(site: str) -> str:
        return f"{site}/api/v4"

    async def account(self) -> Account:
        user = await self._api.get("/user")
        return Account(user["id"], user["username"], user.get("commit_email") or user["email"], user["name"])

    async def default_branch(self) -> str:
        return str((await self._api.get(self._project)).get("default_branch") or "")

    async def has_branch(self, name: str) -> bool:
        return await self._api.exists(f"{self._project}/repository/branches/{quote(name, safe='')}")

    async def find(self, branch: str) -> PullRequest | None:
        found = await self._api.listed(f"{self._project}/merge_requests", {"source_branch": branch, "state": "opened"})
        # A fork may have a branch of the same name.
        own = [each for each in found if each["source_project_id"] == each["target_project_id"]]
        return _pull_request(own[0]) if own else None

    async def create(self, branch: str, target: str, title: str, description: str, *, draft: bool) -> PullRequest:
        fields = {"source_branch": branch, "target_branch": target, **_texts(title, description, draft)}
        return _pull_request(await self._api.send("POST", f"{self._project}/merge_requests", fields))

    async def update(self, pull: PullRequest, title: str, description: str, *, draft: bool) -> PullRequest:
        return _pull_request(await self._api.send("PUT", self._path_of(pull), _texts(title, description, draft)))

    async def pull_request(self, number: int) -> PullRequest:
        return _pull_request(await self._api.get(f"{self._project}/merge_requests/{number}"))

    async def issue(self, number: int) -> Issue:
        found = await self._api.get(f"{self._project}/issues/{number}")
        if found.get("confidential"):
            raise ForgeError(f"Issue #{number} is confidential, so the bot does not read it into a chat.")
        return _issue(found)

    async def recent_pulls(self, state: Listing) -> AsyncIterator[Sequence[PullRequest]]:
        async for page in self._recent("merge_requests", state):
            yield [_pull_request(each) for each in page]

    async def recent_issues(self, state: Listing, since: str) -> AsyncIterator[Sequence[Issue]]:
        async for page in self._recent("issues", state):
            yield [_issue(each) for each in page if not each.get("confidential")]

    async def fork_of(self, pull: PullRequest) -> Fork | None:
        source = pull.details["source_project_id"]
        if not source or not (fork := await self._api.get_if_exists(f"/projects/{source}")):
            return None
        levels = [each["access_level"] for each in (fork.get("permissions") or {}).values() if each]
        is_writable = pull.details.get("allow_collaboration") or max(levels, default=0) >= DEVELOPER
        return Fork(fork["path_with_namespace"], fork["default_branch"], bool(is_writable))

    async def checks(self, pull: PullRequest) -> list[Check]:
        if not (pipeline := pull.details.get("head_pipeline")):
            return []
        if pipeline["sha"] != pull.head and not await self._is_merge_of(pipeline, pull.head):
            # After a push, the head pipeline stays the earlier commit's until the new one is made.
            return []
        # A fork's pipeline runs in the fork, whose jobs may be hidden from the token.
        project = f"/projects/{pipeline['project_id']}" if pull.from_fork else self._project
        try:
            checks = [
                _job(project, job) for job in await self._api.listed(f"{project}/pipelines/{pipeline['id']}/jobs")
            ]
        except ForgeError as error:
            if not pull.from_fork or error.status not in (403, 404):
                raise
            checks = []
        # An outside CI, a child pipeline or a broken .gitlab-ci.yml shows only in the pipeline's own state.
        state = _JOB_STATES.get(pipeline["status"], "pending")
        if state not in {check.state for check in checks}:
            checks.append(Check("pipeline", state, pipeline["web_url"], pipeline.get("yaml_errors") or ""))
        return checks

    async def log(self, pull: PullRequest, check: Check) -> str:
        log = await self._api.end_of_log(f"{check.job}/trace") if check.job else ""
        log = _STREAM_MARK.sub(lambda mark: "" if mark[2] == "+" else mark[1], log)
        return re.sub(r"section_(?:start|end):\d+:\S{1,300}\r", "", log)

    async def comments(self, subject: Issue) -> list[Comment]:
        discussions = await self._api.listed(f"{self._path_of(subject)}/discussions")
        notes = [
            (note, each["id"])
            for each in discussions
            for note in each["notes"]
            # An internal note is for the project's members, and a chat may have other readers.
            if not (note.get("internal") or note.get("confidential"))
            if not note["system"] or note["body"] in _VERDICTS
        ]
        comments = [_comment(*pair) for pair in sorted(notes, key=lambda pair: pair[0]["id"])]
        if not any(comment.verdict == "approved" for comment in comments):
            return comments
        # The note stays when an approval is withdrawn, or reset by a push.
        standing = (await self._api.get(f"{self._path_of(subject)}/approvals"))["approved_by"]
        approvers = {each["user"]["id"] for each in standing}
        return [each for each in comments if each.verdict != "approved" or each.author_id in approvers]

    async def is_reviewer(self, comment: Comment) -> bool:
        member = await self._api.get_if_exists(f"{self._project}/members/all/{comment.author_id}")
        if not member or member["access_level"] < DEVELOPER:
            return False
        return not (await self._api.get(f"/users/{comment.author_id}")).get("bot")

    async def diff(self, pull: PullRequest) -> list[FileDiff]:
        files = await self._api.listed(f"{self._path_of(pull)}/diffs", size=DIFFS_PAGE_SIZE)
        return [FileDiff(each["old_path"], each["new_path"], each["diff"]) for each in files]

    async def add_comment(self, subject: Issue, text: str) -> str:
        made = await self._api.send("POST", f"{self._path_of(subject)}/notes", {"body": text})
        return f"note-{made['id']}"

    async def reply(self, subject: Issue, to: Comment, text: str) -> str:
        made = await self._api.send("POST", f"{self._path_of(subject)}/discussions/{to.thread}/notes", {"body": text})
        return f"note-{made['id']}"

    async def review(
        self, pull: PullRequest, text: str, comments: Sequence[LineComment], *, request_changes: bool
    ) -> str:
        # Not through draft notes: publishing those would also publish the drafts of the person whose token it is.
        for posted, each in enumerate(comments):
            place = {"old_path": each.old_path, "new_path": each.path, "new_line": each.line}
            place |= {"old_line": each.old_line} if each.old_line else {}
            fields = {"body": each.text, "position": {"position_type": "text", **pull.details["diff_refs"], **place}}
            try:
                await self._api.send("POST", f"{self._path_of(pull)}/discussions", fields)
            except ForgeError as error:
                text = f"The first {posted} of {len(comments)} comments are posted, and no more of the review. {error}"
                raise ForgeError(text, status=error.status) from None
        await self.add_comment(pull, text)
        if request_changes and not await self._request_changes(pull):
            return "GitLab did not record the request for changes: the bot's account must be one of the reviewers."
        return ""

    async def create_issue(self, title: str, description: str) -> Issue:
        fields = {"title": title, "description": description}
        return _issue(await self._api.send("POST", f"{self._project}/issues", fields))

    async def labels(self) -> list[str]:
        return [label["name"] for label in await self._api.listed(f"{self._project}/labels")]

    async def add_labels(self, pull: PullRequest, names: Sequence[str]) -> None:
        await self._api.send("PUT", self._path_of(pull), {"add_labels": ",".join(names)})

    async def request_reviews(self, pull: PullRequest, logins: Sequence[str]) -> None:
        ids = [reviewer["id"] for reviewer in pull.details.get("reviewers") or ()]
        for login in logins:
            if not (users := await self._api.get("/users", {"username": login})):
                raise ForgeError(f"GitLab has no user {login}.")
            ids.append(users[0]["id"])
        await self._api.send("PUT", self._path_of(pull), {"reviewer_ids": list(dict.fromkeys(ids))})

    def probes(self, default_branch: str) -> list[AccessProbe]:
        return [
            AccessProbe("open merge requests", "POST", f"{self._project}/merge_requests"),
            AccessProbe("read pipelines", "GET", f"{self._project}/pipelines", "no check is watched"),
            AccessProbe("read issues", "GET", f"{self._project}/issues", "the agent cannot read an issue"),
        ]

    async def _recent(self, kind: str, state: Listing) -> AsyncIterator[list[Json]]:
        # GitLab's `closed` leaves out what is merged.
        query = {"state": "opened" if state == "open" else "all", "order_by": "updated_at", "sort": "desc"}
        async for page in self._api.pages(f"{self._project}/{kind}", query):
            yield [each for each in page if state != "closed" or each["state"] in _STATES]

    async def _request_changes(self, pull: PullRequest) -> bool:
        """The REST API has no call for this."""
        query = (
            "mutation($path: ID!, $iid: String!) "
            "{ mergeRequestRequestChanges(input: {projectPath: $path, iid: $iid}) { errors } }"
        )
        fields = {"query": query, "variables": {"path": self._api.project.path, "iid": str(pull.number)}}
        try:
            reply = await self._api.send("POST", self._api.root.removesuffix("/v4") + "/graphql", fields)
        except ForgeError:
            return False
        return not reply.get("errors") and not reply["data"]["mergeRequestRequestChanges"]["errors"]

    def _path_of(self, subject: Issue) -> str:
        return f"{self._project}/{'merge_requests' if isinstance(subject, PullRequest) else 'issues'}/{subject.number}"

    async def _is_merge_of(self, pipeline: Json, head: str) -> bool:
        """A merged results pipeline runs on a commit that merges the head into the target."""
        if not pipeline["ref"].startswith("refs/merge-requests/"):
            return False
        commit = await self._api.get_if_exists(f"{self._project}/repository/commits/{pipeline['sha']}")
        return bool(commit) and head in commit["parent_ids"]


def _texts(title: str, description: str, draft: bool) -> Json:
    return {"title": ("Draft: " if draft else "") + _DRAFT.sub("", title), "description": description}


def _issue(found: Json) -> Issue:
    return Issue(
        number=found["iid"],
        title=found["title"],
        description=found["description"] or "",
        author=found["author"]["username"],
        state=_STATES.get(found["state"], "open"),
        url=found["web_url"],
        author_id=found["author"]["id"],
        by_bot=bool(_BOT_NAME.match(found["author"]["username"])),
        created_at=found["created_at"],
        updated_at=found["updated_at"],
    )


def _pull_request(found: Json) -> PullRequest:
    return PullRequest(
        **vars(_issue(found | {"title": _DRAFT.sub("", found["title"])})),
        branch=found["source_branch"],
        target=found["target_branch"],
        head=found["sha"] or "",
        draft=found["draft"],
        # The detailed status names only the first obstacle to a merge.
        has_conflicts=bool(found.get("has_conflicts")) or found.get("detailed_merge_status") == "conflict",
        merged_by=(found.get("merge_user") or {}).get("username", ""),
        from_fork=found["source_project_id"] != found["target_project_id"],
        details=found,
    )


def _job(project: str, job: Json) -> Check:
    state = _JOB_STATES.get(job["status"], "pending")
    if state == "failed" and job["allow_failure"]:
        state = "skipped"
    return Check(job["name"], state, job["web_url"], job.get("failure_reason") or "", f"{project}/jobs/{job['id']}")


def _comment(note: Json, thread: str) -> Comment:
    position = note.get("position") or {}
    return Comment(
        id=f"note-{note['id']}",
        author=note["author"]["username"],
        text="" if note["system"] else note["body"],
        written_at=note["created_at"],
        path=position.get("new_path") or "",
        line=position.get("new_line") or position.get("old_line"),
        verdict=_VERDICTS[note["body"]] if note["system"] else "",
        resolved=bool(note.get("resolved")),
        author_id=note["author"]["id"],
        thread=thread,
    )
